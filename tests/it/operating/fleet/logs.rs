use super::super::{PAGE, metric};
use super::Fleet;
use crate::support::{Door, Project, eventually};

fn key(replica: &Project) -> String {
    replica.door(&["audit", "key"]).success().stdout
}

fn ask(door: &Door, times: usize) {
    (0..times).for_each(|_| drop(door.get(PAGE)));
}

fn shipped(door: &Door) {
    eventually("the log is shipped", || metric(door, "door_fleet_unshipped_records") == 0.0);
}

#[test]
fn every_answer_is_in_the_bucket_after_a_cut_a_crash_and_a_rotation() {
    let fleet = Fleet::new();
    let (a, b, auditor) = (fleet.replica("a"), fleet.replica("b"), fleet.harness());
    let (door_a, door_b) = (a.serve(), b.serve());
    auditor.write("keys", key(&a) + &key(&b));
    ask(&door_a, 3);
    ask(&door_b, 2);
    shipped(&door_a);

    // A piece without its checkpoint, which the next start sends again as part of a longer one.
    fleet.bucket.state().refused = vec!["a PUT */checkpoint"];
    let pieces = fleet.bucket.count("logs/a/");
    ask(&door_a, 4);
    eventually("a piece is shipped", || fleet.bucket.count("logs/a/") > pieces);
    fleet.bucket.state().refused = vec!["a PUT *", "b PUT *"];
    ask(&door_a, 5);
    door_a.kill();
    ask(&door_b, 1);
    b.door(&["audit", "rotate"]).success();
    ask(&door_b, 6);
    let scratch = |name| auditor.write(&format!("tmp/.door-scratch-removed-when-unlocked-{name}/segment"), "");
    let (left, in_use, own) = (scratch("left"), scratch("in-use"), auditor.write("tmp/door-logs-copy/segment", ""));
    let held = std::fs::File::open(in_use.parent().unwrap()).unwrap();
    held.lock().unwrap();
    let mut verify = auditor.command(&["audit", "verify", "--fleet", "--key", "keys", "--replica", "a"]);
    verify.env("TMPDIR", auditor.path("tmp"));
    crate::support::Output::of(verify).success();
    assert_eq!([left, in_use, own].map(|file| file.exists()), [false, true, true]);

    fleet.bucket.state().refused.clear();
    a.serve().stop();
    door_b.stop();
    let verdict = auditor.door(&["audit", "verify", "--fleet", "--key", "keys", "--strict", "--json"]).success().json();
    assert_eq!(verdict["logs"].as_array().unwrap().len(), 3);
    let log = auditor.door(&["audit", "log", "--fleet", "--key", "keys", "--json"]).success().stdout;
    assert_eq!(log.matches(r#""event":"request""#).count(), 21, "{log}");
    auditor.door(&["audit", "replay", "--fleet", "--key", "keys"]).success();

    let pulled = auditor.door(&["audit", "pull", "--out", "copy", "--replica", "a", "--json"]).success().json();
    let segment = format!("{}/00000000000000000000.jsonl", pulled["logs"][0].as_str().unwrap());
    assert_eq!(auditor.read(&segment), a.read(".door/audit/00000000000000000000.jsonl"));
}

#[test]
fn a_replica_restored_from_a_backup_leaves_the_buckets_log_alone() {
    let fleet = Fleet::new();
    let replica = fleet.replica("a");
    replica.serve().stop();
    let saved = replica.files(".door").into_iter().filter(|path| path.to_string_lossy().contains(".door/audit"));
    let backup: Vec<_> = saved.map(|path| (std::fs::read(&path).unwrap(), path)).collect();
    replica.serve().stop();
    backup.iter().for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
    let door = replica.serve();
    ask(&door, 20);
    door.stop().says("has records that this replica lacks");
    assert!(
        !fleet
            .harness()
            .door(&["audit", "log", "--fleet", "--key", key(&replica).trim()])
            .success()
            .stdout
            .contains("(index)")
    );
}

#[test]
fn the_bucket_is_not_trusted_with_logs() {
    let fleet = Fleet::new();
    let (a, b, auditor) = (fleet.replica("a"), fleet.replica("b"), fleet.harness());
    for replica in [&a, &b] {
        let door = replica.serve();
        ask(&door, 2);
        door.stop();
    }
    auditor.write("keys", key(&a) + &key(&b));
    let verify = || auditor.door(&["audit", "verify", "--fleet", "--key", "keys"]);
    verify().success();
    a.door(&["audit", "verify", "--fleet"]).exits(2).says("--key");
    auditor.door(&["audit", "verify", "--fleet", "--key", key(&a).trim()]).exits(1).says("no key leads");

    let pieces = fleet.bucket.take("/records/");
    verify().exits(1).says("lacks record 0");
    let altered = |bytes| String::from_utf8(bytes).unwrap().replace("simple/hello", "simple/hallo").into_bytes();
    fleet.bucket.state().objects.extend(pieces.into_iter().map(|(key, bytes)| (key, altered(bytes))));
    verify().exits(1).says("FAILED");
    fleet.bucket.take("logs/b/");
    verify().exits(1).says("the bucket lacks the log");

    // Whatever has no checkpoint in the bucket is shipped again from its start.
    fleet.bucket.take("logs/a/");
    [&a, &b].into_iter().for_each(|replica| drop(replica.serve().stop()));
    verify().success();
}

#[test]
fn a_sealed_log_is_kept_until_it_is_shipped_and_is_shipped_from_its_compressed_form() {
    let fleet = Fleet::new();
    let (replica, auditor) = (fleet.replica("a"), fleet.harness());
    replica.configure("[audit]\ncompress = true\ndelete_after = \"30d\"");
    fleet.bucket.state().refused = vec!["a PUT *"];
    let door = replica.serve();
    auditor.write("keys", key(&replica));
    ask(&door, 3);
    door.kill();
    let sealed = replica.door(&["audit", "rotate", "--json"]).success().json()["sealed"].as_str().unwrap().to_owned();
    let old = replica.path(".door/audit/sealed/20200101T000000.000000Z");
    std::fs::rename(replica.path(&sealed), &old).unwrap();
    let door = replica.serve();
    eventually("it is compressed", || !old.join("00000000000000000000.jsonl").exists());
    assert!(old.join("00000000000000000000.jsonl.gz").exists());

    fleet.bucket.state().refused.clear();
    eventually("it is deleted", || !old.exists());
    door.stop();
    let log = auditor.door(&["audit", "log", "--fleet", "--key", "keys", "--json"]).success().stdout;
    assert_eq!(log.matches(r#""event":"request""#).count(), 3, "{log}");
}
