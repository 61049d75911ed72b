//! Someone who can write the log's folder, or chooses what an auditor gets, but has no key.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::evidence::{between, report, section};
use super::logs::{AUDIT, CHECKPOINT, Logged, SEGMENT};
use super::replaying::{WHEEL, fetch_all, pass, stocked};
use crate::support::{Project, Upstream, catalogue, sha256};

/// Gives the `seq` of the first.
fn append_unsigned(project: &Project, events: impl IntoIterator<Item = Value>) -> usize {
    let (first, mut text) = (project.records().len(), project.read(SEGMENT));
    for (mut event, seq) in events.into_iter().zip(first..) {
        (event["seq"], event["time"]) = (seq.into(), "2026-01-01T00:00:00Z".into());
        text += &format!("{event}\n");
    }
    project.write(SEGMENT, text);
    first
}

/// Any command that writes the log signs what it finds there.
fn adopt(project: &Project) {
    project.door(&["sandbox", "create", "next"]).success();
}

fn after_a_run() -> Project {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    fetch_all(&upstream, &pass(&project, &door, "run-1", &[]));
    door.stop();
    project
}

#[test]
fn a_line_added_after_a_stop_replaces_nothing_and_fails_strict() {
    let project = after_a_run();
    let honest = project.read(project.files(".door/audit/policies")[0].to_str().unwrap());
    let forged = honest.replace("\"by\":\"ops\"", "\"by\":\"forger\"");
    project.write(&format!("{AUDIT}/policies/{}.json", sha256(&forged)), &forged);
    let mut terms = project.events("sandbox").remove(0);
    terms["list"] = "forged-list".into();
    let policy = json!({"event": "policy", "list": "default", "policy": sha256(&forged)});
    // Neither a start nor an adoption of the forger's own makes it look like a crash.
    let own_adoption = json!({"event": "adopted", "first": 0, "count": 9999});
    let first = append_unsigned(&project, [project.events("start").remove(0), policy, terms, own_adoption]);

    for is_adopted in [false, true] {
        let html = report(&project);
        let rows: Vec<_> = section(&html, "approvals").split("<tr").collect();
        let row = |by: &str| rows.iter().find(|row| row.contains(&format!("<td>{by}</td>"))).expect(by);
        assert!(
            !row("ops").contains("no longer") && !row("ops").contains("unsigned") && row("forger").contains("unsigned")
        );
        assert!(section(&html, "code").contains(">ops<") && !section(&html, "code").contains("forger"));
        assert!(!section(&html, "sandboxes").contains("<span class=\"dim\">forged-list"));
        assert!(section(&html, "verdict").contains("banner unsure"));
        assert_eq!(section(&html, "verdict").contains("No door was running"), is_adopted);
        project.door(&["audit", "policy"]).success().says("UNSIGNED record");
        adopt(&project);
    }
    let words = format!("adopted 4 unsigned records from {first} on");
    project.door(&["audit", "verify"]).success().says(&words);
    project.door(&["audit", "verify", "--strict"]).exits(1).says(&words).says("No door was running");
    assert_eq!(project.door(&["audit", "verify", "--json"]).json()["adopted"], 4);
}

#[test]
fn an_added_line_makes_no_download_look_unfinished() {
    let project = after_a_run();
    let download = project.requests().into_iter().find(|request| request["route"]["pypi-file"].is_object()).unwrap();
    append_unsigned(&project, [json!({"event": "aborted", "request": download["seq"], "sandbox": "run-1", "sent": 0})]);
    for _ in 0..2 {
        project.door(&["audit", "log", "--event", "request"]).success().never_says("ended after");
        assert!(!report(&project).contains("ended early"));
        adopt(&project);
    }
}

#[test]
fn what_a_crash_explains_is_named_and_passes_strict() {
    let project = after_a_run();
    let request = project.requests().remove(0);
    let strict = || project.door(&["audit", "verify", "--strict"]);
    append_unsigned(&project, [project.events("fetch").remove(0)]);
    adopt(&project);
    strict().success().says("A crash leaves");

    let door = project.serve();
    project.door(&["audit", "rotate"]).success();
    door.kill();
    append_unsigned(&project, [request.clone()]);
    adopt(&project);
    strict().success().says("ADOPTED");

    project.door(&["audit", "rotate"]).success();
    append_unsigned(&project, [json!({"event": "heartbeat"})]);
    adopt(&project);
    strict().exits(1).says("No door was running");
}

#[test]
fn a_run_with_an_added_request_is_not_served_again() {
    let project = after_a_run();
    append_unsigned(&project, [project.requests().remove(0)]);
    project.door(&["serve", "--replay", "run-1"]).exits(1).says("while no door was running");
}

#[test]
fn strict_needs_both_ends_of_a_chain() {
    let log = Logged::new(200);
    let sealed = log.audit(&["rotate", "--json"]).success().json()["sealed"].as_str().unwrap().to_owned();
    fs::rename(log.project.path(&sealed), log.project.path("archived")).unwrap();
    let strict = |more: &[&str]| log.audit(&[&["verify", "--strict"], more].concat());
    strict(&[]).exits(1).says("the log before this one");
    strict(&["archived", "--key", &log.key]).exits(1).says("the log after this one");
    strict(&["archived", AUDIT, "--key", &log.key]).success();
    strict(&["--since", "archived/checkpoint"]).success();
}

#[test]
fn a_checkpoint_or_a_proof_is_given_only_with_a_good_signature() {
    let (log, auditor) = (Logged::new(200), Project::empty());
    log.audit(&["rotate"]).success();
    let folder = log.project.path(AUDIT);
    let commands = [&["checkpoint"][..], &["prove", "0"]];
    let ask = |command: &[&str], more: &[&str]| {
        auditor.door(&[&["audit"], command, &[folder.to_str().unwrap()], more].concat())
    };
    for command in commands {
        ask(command, &[]).success().says("signature was not checked");
        ask(command, &["--key", &log.key]).success().never_says("warning");
        ask(command, &["--key", &Logged::new(1).key]).exits(1).says("but the key is for");
    }
    assert_eq!(log.audit(&["checkpoint", AUDIT, "--json"]).success().json()["verified"], true);

    let (key, good) = (log.audit(&["key"]).stdout, log.project.read(CHECKPOINT));
    log.project.write(CHECKPOINT, good.replacen("\n2\n", "\n0\n", 1));
    for command in commands {
        assert_eq!(ask(command, &["--key", &key]).exits(1).says("bad signature").stdout, "");
        log.audit(&[command, &[AUDIT]].concat()).exits(1).says("bad signature");
    }
}

#[test]
fn readers_are_not_failed_by_rotations() {
    let (log, done) = (Logged::new(200), AtomicBool::new(false));
    let commands = [&["verify"][..], &["replay"], &["checkpoint"], &["log", "--summary"]];
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for command in commands.iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                log.audit(command).success().never_says("not checked");
            }
        });
        let rotations: Vec<_> = (0..8).map(|_| log.audit(&["rotate"])).collect();
        done.store(true, Ordering::Relaxed);
        reader.join().unwrap();
        rotations.into_iter().for_each(|rotation| drop(rotation.success()));
    });

    // A rotation that has moved the old log away, and not yet put the new one in its place.
    let [live, staged] = [AUDIT, ".door/audit.next"].map(|path| log.project.path(path));
    fs::rename(&live, &staged).unwrap();
    fs::File::open(&staged).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
    std::thread::scope(|scope| {
        let readers = commands.map(|command| scope.spawn(|| log.audit(command).success()));
        std::thread::sleep(std::time::Duration::from_millis(500));
        fs::rename(&staged, &live).unwrap();
        readers.into_iter().for_each(|reader| drop(reader.join().unwrap()));
    });
}

#[test]
fn a_reading_that_a_rotation_spoilt_is_not_reported() {
    let log = Logged::new(3);
    let (key, pipe) = (log.audit(&["key"]).success().stdout, log.project.path("key"));
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    std::thread::scope(|scope| {
        // It reads its key when it has listed the log.
        let reader = scope.spawn(|| log.audit(&["replay", "--key", "key"]));
        let mut waiting = fs::File::create(&pipe).unwrap();
        fs::remove_file(&pipe).unwrap();
        fs::write(&pipe, &key).unwrap();
        log.audit(&["rotate"]).success();
        std::io::Write::write_all(&mut waiting, key.as_bytes()).unwrap();
        drop(waiting);
        reader.join().unwrap().success().never_says("fails verification");
    });
}

#[test]
fn an_added_request_lends_its_words_to_no_signed_one() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    pass(&project, &door, "alice", &[]).get(WHEEL).expect(200);
    pass(&project, &door, "bob", &[]).get("/pypi/simple/absent/").expect(404);
    door.stop();
    let [mut download, mut refusal] = project.requests().try_into().unwrap();
    let later = catalogue::wheel("hello", "1.1.0");
    (download["sha256"], download["package"]) = (later.sha256().into(), "pypi:harmless==9".into());
    refusal["sandbox"] = "mallory".into();
    append_unsigned(&project, [download, refusal]);
    project.serve().get(&later.door_path()).expect(200);
    adopt(&project);
    let html = report(&project);
    assert!(section(&html, "files").contains("pypi:hello==1.1.0"));
    assert!(between(section(&html, "files"), "harmless", "</td>").contains("unsigned"));
    assert!(section(&html, "refusals").contains("bob") && section(&html, "refusals").contains("unsigned"));
}

#[test]
fn neither_a_rotation_nor_a_proof_makes_an_added_line_the_doors_own() {
    let project = after_a_run();
    let (mut opened, mut request) = (project.events("sandbox").pop().unwrap(), project.requests().remove(0));
    for record in [&mut opened, &mut request] {
        (record["sandbox"], record["pass"]) = ("invented".into(), "ab".repeat(16).into());
    }
    let lockdown = json!({"event": "lockdown", "on": true, "set": jiff::Timestamp::now(), "by": "user root"});
    let first = append_unsigned(&project, [opened, request, lockdown]);
    adopt(&project);
    project.door(&["audit", "prove", &first.to_string(), "--out", "proof"]).success().says("was adopted");
    project.door(&["audit", "verify", "proof", "--strict"]).success().says("Only the log shows");
    project.door(&["audit", "prove", "1"]).success().never_says("was adopted");
    project.door(&["audit", "rotate"]).success();
    assert_eq!(Vec::from_iter(project.events("sandbox").iter().map(|record| record["sandbox"].clone())), ["run-1"]);
    assert_eq!(project.events("lockdown")[0]["by"], "adopted, from user root");
}

#[test]
fn a_seal_that_a_crash_left_unsigned_carries_no_line_in() {
    let project = after_a_run();
    let (secret, public) = signed_note::generate_key(&mut rand_core::OsRng, "door.example/next");
    project.write(".door/signing.key.next", secret);
    append_unsigned(&project, [json!({"event": "heartbeat"}), json!({"event": "sealed", "next_key": public})]);
    project.door(&["audit", "rotate"]).success();
    project.door(&["audit", "verify", "--strict"]).exits(1).says("No door was running");
}

#[test]
fn an_added_adoption_or_recovery_discredits_no_signed_record_and_fails_strict() {
    let adoption = json!({"event": "adopted", "first": 0, "count": 5});
    for added in [adoption, json!({"event": "recovered", "bytes": 1, "sha256": sha256("a")})] {
        let project = after_a_run();
        append_unsigned(&project, [added]);
        adopt(&project);
        project.door(&["audit", "prove", "1"]).success().never_says("was adopted");
        project.door(&["audit", "verify", "--strict"]).exits(1).says("No door was running");
    }
}

#[test]
fn added_lines_give_a_pass_no_label_and_are_named_by_its_export() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let token = project.door(&["sandbox", "create", "a", "--label", "run=1"]).success().stdout;
    let mut terms = project.events("sandbox").remove(0);
    terms["labels"]["run"] = "2".into();
    append_unsigned(&project, [terms]);
    let door = project.serve();
    door.client().token(token.trim()).get(WHEEL).expect(200);
    door.stop();
    project.door(&["audit", "log", "--label", "run=2"]).success().never_says("hello");
    let warning = format!("record {} of this run", append_unsigned(&project, project.requests()));
    project.door(&["audit", "export", "--sandbox", "a"]).success().says(&warning);
    adopt(&project);
    project.door(&["audit", "export", "--sandbox", "a"]).success().says(&warning);
}

#[test]
fn an_export_names_a_line_that_was_added_to_a_log_which_no_door_has_written() {
    let project = after_a_run();
    let mut request = project.requests().remove(0);
    (request["sandbox"], request["decision"], request["reason"]) =
        ("invented".into(), "deny".into(), "lockdown".into());
    request.as_object_mut().unwrap().remove("policy");
    project.door(&["audit", "rotate"]).success();
    let (text, seq) = (project.read(SEGMENT), project.read(SEGMENT).lines().count());
    request["seq"] = seq.into();
    project.write(SEGMENT, format!("{text}{request}\n"));
    project.door(&["audit", "export", "--sandbox", "invented"]).success().says(&format!("record {seq} of this run"));
}
