use std::fs;

use super::super::{metric, wheel_path, with_large_file};
use super::Fleet;
use crate::support::{Upstream, assert_each, catalogue, eventually};

#[test]
fn a_replica_fills_from_the_bucket_with_no_registry() {
    let upstream = Upstream::with_catalogue();
    let (operator, path, bytes) = with_large_file(&upstream, 9 << 20);
    let fleet = Fleet::around(upstream, operator);
    fleet.operator.door(&["store", "push"]).success().says("Pushed 0 files");
    fleet.upstream.take_requests();

    let replica = fleet.replica("a");
    let door = replica.serve();
    eventually("the bucket is read", || metric(&door, "door_ready") == 1.0);
    assert!(door.get(&path).expect(200).body == bytes);
    door.get(&wheel_path("hello")).expect(200);
    assert_each(replica.events("fetch"), |fetch| fetch["upstream"] == "s3://door/prod");
    assert!(metric(&door, r#"door_fill_bytes_total{source="bucket"}"#) > bytes.len() as f64);
    assert!(fleet.upstream.requests().is_empty());
}

#[test]
fn the_registry_is_asked_only_for_what_the_bucket_lacks() {
    let (fleet, wheel) = (Fleet::new(), catalogue::wheel("hello", "1.0.0"));
    for hits in [0, 1] {
        fs::remove_dir_all(fleet.operator.path(".door/store")).unwrap();
        fleet.upstream.take_requests();
        fleet.operator.door(&["fetch"]).success();
        assert_eq!(fleet.upstream.hits(&wheel.upstream_path()), hits);
        fleet.bucket.take("/files/");
    }
}

#[test]
fn a_poisoned_object_is_refused_until_it_is_replaced() {
    let (fleet, wheel) = (Fleet::new(), catalogue::wheel("hello", "1.0.0"));
    fleet.bucket.state().objects.get_mut(&format!("prod/files/{}", wheel.sha256())).unwrap()[40] ^= 1;
    let replica = fleet.replica("a");
    let door = replica.serve();
    eventually("the file is refused", || door.get(&wheel.door_path()).status == 502);
    assert_eq!(replica.requests().last().unwrap()["reason"], "hash-mismatch");
    assert!(replica.stored(&wheel.sha256()).is_none());
    eventually("an alert is raised", || replica.events("alert").iter().any(|alert| alert["kind"] == "hash-mismatch"));

    fleet.operator.door(&["store", "push", "--verify"]).success().says("Pushed 1 file");
    eventually("the good file is served", || door.get(&wheel.door_path()).body == wheel.bytes);
}
