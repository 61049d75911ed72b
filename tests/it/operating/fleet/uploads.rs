//! Buckets that are particular about uploads, or slow to take them.

use std::time::Duration;

use super::super::with_large_file;
use super::Fleet;
use crate::support::Upstream;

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
fn the_boundary_statement_says_that_a_fleet_ships_what_sandboxes_send() {
    let statement = Fleet::new().operator.door(&["boundary"]).success();
    statement.says("| `[fleet]` | 3. Nothing a sandbox sends goes out | The log holds the sandboxes");
}
