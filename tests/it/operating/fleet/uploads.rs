//! Buckets that are particular about uploads, or slow to take them.

use std::time::Duration;

use super::super::{PAGE, monitor, with_large_file};
use super::Fleet;
use crate::support::{Upstream, eventually};

fn emptied_fleet(file_size: usize) -> Fleet {
    let upstream = Upstream::with_catalogue();
    let (operator, ..) = with_large_file(&upstream, file_size);
    let fleet = Fleet::around(upstream, operator);
    fleet.bucket.take("/files/");
    fleet
}

#[test]
fn a_bucket_under_object_lock_takes_files_parts_and_logs() {
    let fleet = emptied_fleet(9 << 20);
    fleet.bucket.state().checksums = Some(true);
    fleet.operator.door(&["store", "push"]).success().says("Pushed 3 files");
    fleet.replica("a").serve().stop();
    assert_eq!(fleet.bucket.count("/checkpoint"), 1);
}

#[test]
fn checksums_can_be_left_out_for_a_server_that_refuses_them() {
    let fleet = emptied_fleet(1);
    fleet.bucket.state().checksums = Some(false);
    fleet.operator.door(&["store", "push"]).exits(1).says("400 Bad Request: InvalidRequest");
    fleet.operator.configure("[fleet]\nchecksums = false");
    fleet.operator.door(&["store", "push"]).success();
}

#[test]
fn an_upload_may_outlast_the_timeout_by_its_size_and_no_longer() {
    let fleet = emptied_fleet(1 << 20);
    fleet.operator.door(&["store", "push"]).success();
    fleet.bucket.state().objects.retain(|_, bytes| bytes.len() < 1 << 20);
    fleet.operator.configure("[fleet]\ntimeout = \"4s\"");
    fleet.bucket.state().upload_time = Duration::from_secs(5);
    fleet.operator.door(&["store", "push"]).success().says("Pushed 1 file");

    fleet.bucket.state().objects.retain(|_, bytes| bytes.len() == 1 << 20);
    fleet.bucket.state().upload_time = Duration::from_secs(3600);
    fleet.operator.door(&["store", "push"]).exits(1).says("an upload had no answer in 4s");
}

#[test]
fn a_slow_upload_that_meets_a_busy_bucket_is_sent_again() {
    for (size, fault) in
        [(1 << 20, (503, "SlowDown")), (9 << 20, (400, "RequestTimeout")), (1 << 20, (409, "OperationAborted"))]
    {
        let fleet = emptied_fleet(size);
        fleet.operator.door(&["store", "push"]).success();
        fleet.bucket.state().objects.retain(|_, bytes| bytes.len() < size);
        fleet.bucket.state().upload_time = Duration::from_secs(4);
        fleet.bucket.state().passing_fault = Some(fault);
        fleet.operator.door(&["store", "push"]).success().says("Pushed 1 file");
    }
}

#[test]
fn an_object_that_spoils_a_listing_is_named_with_the_remedy() {
    let fleet = emptied_fleet(1);
    fleet.bucket.state().objects.insert("prod/files//x".into(), Vec::new());
    fleet.operator.door(&["store", "push"]).exits(1).says("files//x").says("Delete that object");
}

#[test]
fn joining_the_parts_of_a_file_may_outlast_the_timeout() {
    let fleet = emptied_fleet(9 << 20);
    fleet.operator.configure("[fleet]\ntimeout = \"3s\"");
    fleet.bucket.state().joining_time = Duration::from_secs(4);
    fleet.operator.door(&["store", "push"]).success().says("Pushed 3 files");
}

#[test]
fn the_boundary_statement_says_that_a_fleet_ships_what_sandboxes_send() {
    let statement = Fleet::new().operator.door(&["boundary"]).success();
    statement.says("| `[fleet]` | 3. Nothing a sandbox sends goes out | The log holds the sandboxes");
}

#[test]
fn a_replica_that_cannot_ship_closes_until_it_can() {
    let fleet = Fleet::new();
    let replica = fleet.replica("a");
    replica.configure("[fleet]\nclose_after = \"5s\"");
    let door = replica.serve();
    eventually("it serves", || door.get(PAGE).status == 200);
    fleet.bucket.state().refused = vec!["a PUT */logs/*"];
    // Closing cuts the response that is under way.
    let is_closed = || door.client().try_request("GET", PAGE, b"").is_ok_and(|answer| answer.status == 503);
    eventually("it closes", || is_closed() && door.output().text().contains("not being shipped"));
    assert_eq!(replica.requests().last().unwrap()["reason"], "cut-off");
    monitor(&door).get("/readyz").expect(503);

    replica.configure("[fleet]\nclose_unshipped_after = \"1h\"");
    replica.door(&["reload"]).success();
    eventually("it serves on, as it was told to", || door.get(PAGE).status == 200);
    replica.configure("[fleet]\nclose_unshipped_after = \"1s\"");
    replica.door(&["reload"]).success();
    eventually("it closes again", is_closed);
    fleet.bucket.state().refused.clear();
    eventually("it opens", || door.get(PAGE).status == 200);
    door.stop();
    replica.door(&["audit", "replay"]).success();
}

#[test]
fn a_replica_closes_while_its_upload_hangs() {
    let fleet = Fleet::new();
    let replica = fleet.replica("a");
    replica.configure("[fleet]\nclose_unshipped_after = \"2s\"\ntimeout = \"10m\"");
    let door = replica.serve();
    eventually("it serves", || door.client().try_request("GET", PAGE, b"").is_ok_and(|answer| answer.status == 200));
    fleet.bucket.state().upload_time = Duration::from_secs(3600);
    eventually("it closes", || door.client().try_request("GET", PAGE, b"").is_ok_and(|answer| answer.status == 503));
    door.kill().never_says("not being shipped");
}

#[test]
fn a_listing_that_is_huge_or_never_ends_is_refused() {
    let fleet = Fleet::new();
    let endless = "<ListBucketResult><NextContinuationToken>a</NextContinuationToken></ListBucketResult>";
    for (listing, refusal) in [(" ".repeat(17 << 20), "16 MiB"), (endless.into(), "repeats itself")] {
        fleet.bucket.state().listing = Some(listing);
        fleet.operator.door(&["store", "push"]).exits(1).says(refusal);
    }
}
