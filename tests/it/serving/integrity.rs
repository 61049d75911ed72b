//! Promise 2: no unverified byte is sent.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{LIST, Open, start_download, tamper, wheel_path};
use crate::support::{Project, Upstream, assert_each, catalogue, eventually, sha256};

#[test]
fn a_file_changed_at_the_upstream_reaches_no_client() {
    for fill in ["ahead", "on-demand"] {
        let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
        let project = Project::locked(&upstream, LIST);
        fs::remove_dir_all(project.path(".door/store")).unwrap();
        let forged: Vec<u8> = b"FORGED".iter().copied().cycle().take(wheel.bytes.len()).collect();
        upstream.swap(&wheel.upstream_path(), forged.clone());
        project.configure(&format!("fill = \"{fill}\""));
        let door = project.serve();
        for client in [door.client(), door.client().header("Range", "bytes=0-20")] {
            for path in [wheel.door_path(), wheel.door_path() + ".metadata"] {
                assert!(!client.get(&path).expect(502).text().contains("FORGED"));
            }
        }
        assert_eq!(project.requests().len(), 4);
        assert_each(project.requests(), |record| record["reason"] == "hash-mismatch" && record["decision"] == "error");
        assert!(project.stored(&wheel.sha256()).is_none() && project.stored(&sha256(&forged)).is_none());
        door.output().says(&wheel.sha256()).says(&sha256(&forged));
        project.door(&["fetch"]).exits(1).says(&wheel.sha256()).says(&sha256(&forged));

        upstream.swap(&wheel.upstream_path(), wheel.bytes.clone());
        eventually("the true file is served", || door.get(&wheel.door_path()).body == wheel.bytes);
    }
}

#[test]
fn a_file_changed_in_the_store_reaches_no_client_and_is_fetched_again() {
    let (open, wheel) = (Open::new(), catalogue::wheel("hello", "1.0.0"));
    open.door.get(&wheel_path()).expect(200);
    open.upstream.switch_off();
    tamper(&open.project, &wheel.sha256(), 40);
    for client in [open.door.client().header("Range", "bytes=0-9"), open.door.client()] {
        client.get(&wheel_path()).expect(502);
    }
    eventually("it is an alert", || open.project.events("alert").iter().any(|alert| alert["kind"] == "hash-mismatch"));
    open.upstream.switch_on();
    eventually("the timer has fetched it again", || open.door.get(&wheel_path()).body == wheel.bytes);
}

#[test]
fn a_pipe_or_a_device_in_the_store_is_damage_like_any_other() {
    let make_pipe: fn(&Path) = |path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
    for make in [make_pipe, |path| std::os::unix::fs::symlink("/dev/zero", path).unwrap()] {
        let (open, wheel) = (Open::new(), catalogue::wheel("hello", "1.0.0"));
        open.door.get(&wheel_path()).expect(200);
        open.upstream.switch_off();
        let path = open.project.stored(&wheel.sha256()).unwrap();
        fs::remove_file(&path).unwrap();
        make(&path);
        open.door.get(&wheel_path()).expect(502);
        open.upstream.switch_on();
        eventually("the timer has fetched it again", || open.door.get(&wheel_path()).body == wheel.bytes);
    }
}

#[test]
fn a_file_changed_while_the_door_was_down_is_not_served() {
    let wheel = catalogue::wheel("hello", "1.0.0");
    let open = Open::with("fill = \"never\"").restart(|door, project| {
        door.stop();
        tamper(project, &wheel.sha256(), 0);
    });
    open.door.get(&wheel_path()).expect(502);
}

#[test]
fn a_file_that_was_only_touched_or_copied_is_hashed_and_served() {
    let (open, wheel) = (Open::with("fill = \"never\""), catalogue::wheel("hello", "1.0.0"));
    open.door.get(&wheel_path()).expect(200);
    fs::rename(open.project.write("copy", &wheel.bytes), open.project.stored(&wheel.sha256()).unwrap()).unwrap();
    assert_eq!(open.door.get(&wheel_path()).expect(200).body, wheel.bytes);
}

#[test]
fn a_download_ends_when_its_file_changes() {
    let (open, path, bytes) = Open::with_large_file("");
    let (mut connection, head) = start_download(&open.door.client(), &path, None);
    tamper(&open.project, &sha256(&bytes), bytes.len() as u64 - 1);
    let received = connection.finish(head).body;
    assert!(received.len() < bytes.len() && bytes.starts_with(&received));
    eventually("it is on record", || open.project.events("aborted").len() == 1);
}

#[test]
fn store_verify_finds_and_removes_what_has_changed() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let project = Project::locked(&upstream, LIST);
    project.door(&["store", "verify"]).success().says("0 damaged");
    tamper(&project, &wheel.sha256(), 3);
    let report = project.door(&["store", "verify", "--json"]).exits(1).json();
    assert_eq!(report["damaged"][0]["expected"], wheel.sha256());
    assert_eq!(project.door(&["fetch", "--json"]).success().json()["fetched"], 1);
    assert_eq!(fs::read(project.stored(&wheel.sha256()).unwrap()).unwrap(), wheel.bytes);
}
