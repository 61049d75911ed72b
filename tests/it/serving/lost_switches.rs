//! No file of the state that is missing, torn, stale or unwritable lifts a switch or refills a budget.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use necessary_door::harness::passes::Mint;
use rustix::process::Signal;
use serde_json::json;

use super::{Open, PAGE};
use crate::support::{Project, eventually};

const CONTROLS: &str = ".door/controls.json";
const PASSES: &str = ".door/passes.json";
const SEGMENT: &str = ".door/audit/00000000000000000000.jsonl";

#[track_caller]
fn is_refused(open: &Open, token: &str, reason: &str) {
    open.door.client().token(token).get(PAGE).expect(403);
    assert_eq!(open.last_request()["reason"], reason);
}

/// Nothing can be renamed onto a folder, even by root.
fn block(project: &Project, file: &str) {
    eventually("the folder is in place", || {
        let _ = fs::remove_file(project.path(file));
        fs::create_dir(project.path(file)).is_ok()
    });
}

#[test]
fn the_log_alone_restores_every_switch_and_budget() {
    for (damage, rotates) in
        ["missing", "torn", "stale"].into_iter().flat_map(|damage| [(damage, false), (damage, true)])
    {
        let open = Open::new();
        open.project.door(&["sandbox", "revoke", "earlier"]).success();
        let open = open.restart(|door, _| drop(door.stop()));
        let stale = [CONTROLS, PASSES].map(|file| open.project.read(file));
        let (revoked, spent) = (open.token(&["revoked"]), open.token(&["spent", "--max-requests", "1"]));
        open.door.client().token(&spent).get(PAGE).expect(200);
        open.project.door(&["sandbox", "revoke", "revoked"]).success();
        let successor = open.token(&["revoked"]);
        open.project.door(&["lockdown", "on", "--reason", "a drill"]).success();
        let open = open.restart(|door, project| {
            door.kill();
            if rotates {
                project.door(&["audit", "rotate"]).success();
                fs::remove_dir_all(project.path(".door/audit/sealed")).unwrap();
            }
            for (file, stale) in [CONTROLS, PASSES].into_iter().zip(&stale) {
                match damage {
                    "missing" => fs::remove_file(project.path(file)).unwrap(),
                    "torn" => drop(project.write(file, &stale[..stale.len() / 2])),
                    _ => drop(project.write(file, stale)),
                }
            }
        });
        println!("{damage}, rotated: {rotates}");
        is_refused(&open, &successor, "lockdown");
        assert_eq!(open.project.events("lockdown").pop().unwrap()["why"], "a drill");
        open.project.door(&["lockdown", "off"]).success();
        is_refused(&open, &revoked, "revoked");
        is_refused(&open, &spent, "budget");
        open.door.client().token(&successor).get(PAGE).expect(200);

        let open = open.restart(|door, project| {
            door.stop();
            fs::remove_file(project.path(CONTROLS)).unwrap();
        });
        open.door.get(PAGE).expect(200);
    }
}

#[test]
fn records_of_the_first_release_restore_switches_too_and_no_added_line_lifts_one() {
    let open = Open::new();
    let token = open.token(&["a"]);
    let add = |project: &Project, mut record: serde_json::Value| {
        (record["seq"], record["time"]) = (json!(project.records().len()), json!(jiff::Timestamp::now()));
        writeln!(fs::File::options().append(true).open(project.path(SEGMENT)).unwrap(), "{record}").unwrap();
    };
    let open = open.restart(|door, project| {
        door.stop();
        let _ = fs::remove_file(project.path(CONTROLS));
        add(project, json!({"event": "sandbox", "action": "revoked", "sandbox": "a"}));
        add(project, json!({"event": "lockdown", "on": true}));
    });
    is_refused(&open, &token, "lockdown");
    let open = open.restart(|door, project| {
        door.stop();
        add(project, json!({"event": "lockdown", "on": false}));
    });
    is_refused(&open, &token, "lockdown");
    assert_eq!(open.project.events("lockdown").pop().unwrap()["on"], true);
    open.project.door(&["lockdown", "off"]).success();
    is_refused(&open, &token, "revoked");
}

#[test]
fn a_revocation_that_nothing_can_take_is_recorded_when_the_log_is_back() {
    for restarts in [false, true] {
        let mut open = Open::new();
        let token = open.token(&["a"]);
        block(&open.project, CONTROLS);
        fs::rename(open.project.path(SEGMENT), open.project.path("away")).unwrap();
        open.project.door(&["sandbox", "revoke", "a", "--reason", "a drill"]).exits(1).says("outlast a restart");
        let mend = |project: &Project| {
            fs::remove_dir(project.path(CONTROLS)).unwrap();
            fs::rename(project.path("away"), project.path(SEGMENT)).unwrap();
        };
        if restarts {
            open = open.restart(|door, project| {
                door.kill();
                mend(project);
            });
        } else {
            mend(&open.project);
        }
        let recorded =
            |open: &Open| open.project.events("sandbox").iter().filter(|record| record["why"] == "a drill").count();
        eventually("it is on record", || recorded(&open) > 0);
        let open = open.restart(|door, _| drop(door.stop()));
        is_refused(&open, &token, "revoked");
        assert_eq!(recorded(&open), 1);
    }
}

#[test]
fn the_log_is_enough_to_close_and_not_to_open() {
    let open = Open::new();
    let token = open.token(&["a"]);
    block(&open.project, CONTROLS);
    block(&open.project, PASSES);
    open.project.door(&["sandbox", "revoke", "a"]).success();
    open.project.door(&["lockdown", "on"]).success();
    open.project.door(&["lockdown", "off"]).exits(1).says("lockdown stays").says("controls.json");
    let open = open.restart(|door, _| drop(door.stop()));
    is_refused(&open, &token, "lockdown");
    fs::remove_dir(open.project.path(CONTROLS)).unwrap();
    open.project.door(&["lockdown", "off"]).success();
    is_refused(&open, &token, "revoked");
}

#[test]
fn a_switch_that_fails_leaves_no_record_unsigned() {
    let Open { door, project, .. } = Open::new();
    project.door(&["lockdown", "on"]).success();
    door.stop();
    block(&project, CONTROLS);
    project.write(".door/audit.spare", "");
    project.door(&["lockdown", "off"]).exits(1).says("lockdown stays");
    project.door(&["audit", "verify", "--strict"]).success();
    assert_ne!(project.read(".door/audit.spare"), "");
}

#[test]
fn lockdown_and_revocation_hold_whichever_file_was_damaged_when_they_were_ordered() {
    let mut open = Open::new();
    open.project.door(&["lockdown", "off"]).success();
    let files =
        ["passes.json", "controls.json", "pass.key", "pass-key.json", "signing.key", "audit.edge", "audit/checkpoint"];
    for file in files.map(|file| format!(".door/{file}")).iter().map(String::as_str).chain([SEGMENT]) {
        let token = open.token(&["a"]);
        open = open.restart(|door, project| {
            door.stop();
            let whole = project.read(file);
            project.write(file, &whole[..10]);
            project.door(&["lockdown", "on"]).success();
            project.door(&["sandbox", "revoke", "a"]).success();
            if project.read(file) == whole[..10] {
                project.write(file, whole);
            }
        });
        println!("{file}");
        is_refused(&open, &token, "lockdown");
        assert_eq!(open.project.events("lockdown").pop().unwrap()["on"], true);
        open.project.door(&["lockdown", "off"]).success();
        is_refused(&open, &token, "revoked");
    }
    open.door.stop();
    open.project.door(&["audit", "verify"]).success();
}

#[test]
fn a_later_versions_controls_keep_the_door_shut_and_take_a_lockdown() {
    let open = Open::new().restart(|door, project| {
        door.stop();
        project.write(CONTROLS, r#"{"version":2,"lockdown":false,"revoked":{}}"#);
        project.door(&["serve"]).exits(1).says("Upgrade door");
        project.door(&["lockdown", "on"]).success().says("before the door next opens");
        fs::remove_file(project.path(CONTROLS)).unwrap();
    });
    open.door.get(PAGE).expect(403);
}

#[test]
fn a_replaced_key_that_comes_back_brings_no_pass_back() {
    let open = Open::new();
    let (token, key) = (open.token(&["a"]), open.project.read(".door/pass.key"));
    open.project.door(&["sandbox", "rotate"]).success();
    open.project.door(&["audit", "rotate"]).success();
    let open = open.restart(|door, project| {
        door.stop();
        project.write(".door/pass.key", key);
        fs::remove_file(project.path(CONTROLS)).unwrap();
    });
    is_refused(&open, &token, "revoked");
}

#[test]
fn a_key_that_was_replaced_by_hand_brings_no_pass_back_either() {
    let changes: [fn(Open) -> Open; 2] = [
        |open| {
            open.project.door(&["reload"]).success();
            open
        },
        |open| open.restart(|door, _| drop(door.stop())),
    ];
    for change in changes {
        let open = Open::new();
        let (token, key) = (open.token(&["a"]), open.project.read(".door/pass.key"));
        open.project.door(&["keys", "--out", "other"]).success();
        open.project.write(".door/pass.key", open.project.read("other/pass.key"));
        let mint = Mint::new(&open.project.path(".door/pass.key")).unwrap();
        let early = mint.token("b", std::time::Duration::from_secs(3600), 10).unwrap();
        let open = change(open);
        open.door.client().token(&early).get(PAGE).expect(200);
        open.project.write(".door/pass.key", key);
        let open = change(open);
        is_refused(&open, &token, "revoked");
        open.sandbox(&["a"]).get(PAGE).expect(200);
        open.door.stop();
        assert_eq!(open.project.events("sandbox").iter().filter(|record| record["by"] == "pass.key").count(), 2);
        open.project.door(&["audit", "verify", "--strict"]).success();
        open.project.door(&["audit", "replay"]).success();
    }
}

#[test]
fn a_key_counts_as_replaced_from_another_folder_but_not_by_a_start_without_its_variable() {
    let Open { door, mut project, .. } = Open::new();
    door.stop();
    fs::remove_file(project.path(".door/pass-key.json")).unwrap();
    for folder in ["first", "second"] {
        project.door(&["keys", "--out", folder]).success();
    }
    let mint = Mint::new(&project.path("first/pass.key")).unwrap();
    let token = mint.token("a", std::time::Duration::from_secs(3600), 10).unwrap();
    for (folder, status) in [("first", 200), (".door", 401), ("first", 200), ("second", 401), ("first", 403)] {
        project.set_env("DOOR_PASS_KEY_FILE", project.path(folder).join("pass.key").to_str().unwrap());
        let door = project.serve();
        door.client().token(&token).get(PAGE).expect(status);
        door.stop();
    }
}

#[test]
fn a_start_without_the_variable_revives_no_key_that_was_replaced() {
    for folders in [&[".door", "first", ".door"][..], &["first", ".door", "second", "first"]] {
        let Open { door, mut project, .. } = Open::new();
        door.stop();
        for folder in ["first", "second"] {
            project.door(&["keys", "--out", folder]).success();
        }
        if folders[0] != ".door" {
            fs::remove_file(project.path(".door/pass-key.json")).unwrap();
        }
        let mint = Mint::new(&project.path(folders[0]).join("pass.key")).unwrap();
        let token = mint.token("a", std::time::Duration::from_secs(3600), 10).unwrap();
        let statuses = Vec::from_iter(folders.iter().map(|folder| {
            project.set_env("DOOR_PASS_KEY_FILE", project.path(folder).join("pass.key").to_str().unwrap());
            let door = project.serve();
            (door.client().token(&token).get(PAGE).status, door.stop()).0
        }));
        assert_eq!((statuses[0], statuses[folders.len() - 1]), (200, 403), "{folders:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_replaced_key_is_remembered_while_that_cannot_be_saved() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let (Open { door, project, upstream }, memory) = (Open::new(), ".door/pass-key.json");
    door.stop();
    // With the signal ignored, a write past the size limit fails as on a full disk.
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", "trap '' XFSZ; exec \"$0\" serve", env!("CARGO_BIN_EXE_door")]).current_dir(project.root());
    let open = Open { door: crate::support::Door::start(command), project, upstream };
    let (token, key) = (open.token(&["a"]), open.project.read(".door/pass.key"));
    open.project.door(&["keys", "--out", "other"]).success();
    let keeper = Pid::from_raw(open.door.pid() as i32);
    let limit = |current| prlimit(keeper, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    limit(Some(0));
    open.project.write(".door/pass.key", open.project.read("other/pass.key"));
    open.project.door(&["reload"]);
    limit(None);
    eventually("it is saved", || open.project.read(memory).contains("replaced"));
    open.project.write(".door/pass.key", key);
    open.project.door(&["reload"]).success();
    is_refused(&open, &token, "revoked");
}

#[test]
fn a_lockdown_that_only_an_older_file_holds_is_recorded_as_the_files() {
    let open = Open::new().restart(|door, project| {
        door.stop();
        project.door(&["lockdown", "on", "--by", "ops"]).success();
        let older = project.read(CONTROLS);
        project.door(&["lockdown", "off"]).success();
        project.write(CONTROLS, older);
    });
    open.door.get(PAGE).expect(403);
    let by = open.project.events("lockdown").pop().unwrap()["by"].to_string();
    assert!(by.starts_with("\"controls.json, from user") && by.contains("for ops"), "{by}");
    open.door.stop().says("a lockdown that the log has ended");
}

#[test]
fn a_running_door_puts_back_its_socket_and_its_controls() {
    let open = Open::new();
    open.project.door(&["sandbox", "revoke", "a"]).success();
    for file in [".door/admin.sock", CONTROLS] {
        fs::remove_file(open.project.path(file)).unwrap();
        eventually("it is back", || open.project.path(file).exists());
    }
    open.project.door(&["lockdown", "on"]).success();
    open.door.get(PAGE).expect(403);
}

#[test]
fn no_edited_file_and_no_added_line_opens_a_closed_door() {
    type Edit = fn(&Project);
    const OFF: &str = r#""event":"lockdown","on":false,"set":"2099-01-01T00:00:00Z","by":"user alice""#;
    let edits: [Edit; 3] = [
        |project| {
            let mut controls: serde_json::Value = serde_json::from_str(&project.read(CONTROLS)).unwrap();
            (controls["lockdown"], controls["revoked"]) = (json!(false), json!({}));
            project.write(CONTROLS, controls.to_string());
        },
        |project| {
            let line = format!("{{\"seq\":{},\"time\":\"2099-01-01T00:00:00Z\",{OFF}}}\n", project.records().len());
            project.write(SEGMENT, project.read(SEGMENT) + &line);
            project.write(CONTROLS, "{");
        },
        |project| {
            project.write(".door/controls.reserve", format!("{{{OFF}}}\n"));
            fs::remove_file(project.path(CONTROLS)).unwrap();
        },
    ];
    for edit in edits {
        let open = Open::new();
        let token = open.token(&["a"]);
        open.project.door(&["sandbox", "revoke", "a"]).success();
        open.project.door(&["lockdown", "on"]).success();
        let open = open.restart(|door, project| {
            door.stop();
            edit(project);
        });
        is_refused(&open, &token, "lockdown");
        open.project.door(&["lockdown", "off"]).success();
        is_refused(&open, &token, "revoked");
    }
}

#[test]
fn the_reserve_gets_only_switches_signed_and_marks_them() {
    let open = Open::new();
    open.door.get(PAGE).expect(200);
    let lines = [open.last_request(), json!({"event": "lockdown", "on": true, "by": "user alice"})];
    let open = open.restart(|door, project| {
        door.stop();
        project.write(".door/controls.reserve", format!("{}\n{}\n", lines[0], lines[1]));
    });
    assert_eq!(open.project.requests().len(), 1);
    assert_eq!(open.project.events("lockdown").pop().unwrap()["by"], "reserve, from user alice");
}

#[test]
fn switches_are_not_rebuilt_from_a_log_that_was_changed() {
    let Open { door, project, .. } = Open::new();
    project.door(&["sandbox", "revoke", "a"]).success();
    door.stop();
    project.write(SEGMENT, project.read(SEGMENT).replace("\"revoked\"", "\"Revoked\""));
    fs::remove_file(project.path(CONTROLS)).unwrap();
    project.door(&["serve"]).exits(1).says("revocations may be lost");
}

#[test]
fn switches_are_not_rebuilt_from_a_log_that_was_started_anew() {
    let Open { door, project, upstream: _upstream, .. } = Open::new();
    project.door(&["sandbox", "revoke", "a"]).success();
    door.stop();
    project.write(CONTROLS, "{");
    for name in ["audit", "signing.key"] {
        fs::rename(project.path(&format!(".door/{name}")), project.path(name)).unwrap();
    }
    project.door(&["serve"]).exits(1).says("revocations may be lost");
    project.door(&["lockdown", "on", "--reason", "-x leaked"]).success();
    // Its downloads are the new log's first records.
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.door(&["fetch"]).success();
    project.door(&["serve"]).exits(1).says("revocations may be lost");
}

#[test]
fn a_command_that_lacks_the_pass_key_refills_no_budget() {
    let open = Open::new();
    let spent = open.token(&["spent", "--max-requests", "1"]);
    open.door.client().token(&spent).get(PAGE).expect(200);
    let open = open.restart(|door, project| {
        door.stop();
        project.write(PASSES, "{");
        fs::rename(project.path(".door/pass.key"), project.path("elsewhere")).unwrap();
        project.door(&["sandbox", "revoke", "other"]).success();
        fs::rename(project.path("elsewhere"), project.path(".door/pass.key")).unwrap();
    });
    is_refused(&open, &spent, "budget");
}

#[test]
fn a_switch_reaches_the_door_past_any_mistake_in_its_configuration_or_says_that_it_has_not() {
    let open = Open::with("state = \"elsewhere\"");
    let whole = open.project.read("door.toml");
    open.project.write("door.toml", whole.replace("elsewhere", "moved"));
    open.project.door(&["lockdown", "on"]).success().says("no door is running on moved");
    open.project.write("door.toml", "[[[");
    open.project.door(&["lockdown", "on"]).exits(2).says("DOOR HAS OBEYED");
    open.project.door(&["sandbox", "rotate"]).exits(2).says("NO PASS HAS ENDED");
    open.door.get(PAGE).expect(200);
    open.project.write("door.toml", [whole.as_bytes(), b"[[[\n\xff"].concat());
    open.project.door(&["lockdown", "on"]).exits(2).says("has obeyed");
    let wide =
        format!("\u{feff}{whole}").encode_utf16().flat_map(u16::to_le_bytes).chain(*b"# hi\n").collect::<Vec<_>>();
    open.project.write("door.toml", wide);
    open.project.door(&["lockdown", "on"]).exits(2).says("has obeyed");
    open.door.get(PAGE).expect(403);
}

#[test]
fn a_reserve_that_has_grown_is_neither_read_nor_written_whole() {
    let open = Open::new().restart(|door, project| {
        door.stop();
        let reserve = fs::File::options().write(true).open(project.path(".door/controls.reserve")).unwrap();
        reserve.set_len(2 << 30).unwrap();
        project.capped(&["lockdown", "on"]).success();
    });
    open.door.get(PAGE).expect(403);
}

/// A pass that the door has seen, from a machine whose clock is ahead.
fn seen_from_ahead(open: &Open) -> String {
    let mint = Mint::new(&open.project.path(".door/pass.key")).unwrap();
    let token = mint.token_from_ahead("a", std::time::Duration::from_secs(240)).unwrap();
    open.door.client().token(&token).get(PAGE).expect(200);
    token
}

#[test]
fn a_key_that_comes_back_revives_no_pass_from_a_clock_that_is_ahead() {
    let open = Open::new();
    let (token, key) = (seen_from_ahead(&open), open.project.read(".door/pass.key"));
    open.project.door(&["sandbox", "rotate"]).success();
    open.sandbox(&["a"]).get(PAGE).expect(200);
    let open = open.restart(|door, project| {
        door.stop();
        project.write(".door/pass.key", key);
    });
    is_refused(&open, &token, "revoked");
}

#[test]
fn a_switch_from_the_reserve_outdates_whatever_the_state_knows() {
    let open = Open::new();
    let token = seen_from_ahead(&open);
    let open = open.restart(|door, project| {
        door.stop();
        let key = project.read(".door/signing.key");
        project.write(".door/signing.key", "torn");
        project.door(&["sandbox", "rotate"]).exits(1).says("NO PASS HAS ENDED");
        project.door(&["sandbox", "revoke", "a"]).success().says("this holds");
        project.write(".door/signing.key", key);
    });
    is_refused(&open, &token, "revoked");
    open.project.door(&["lockdown", "on"]).success();
    open.project.door(&["lockdown", "off"]).success();
    // The fleet's order has ended since. The other is as a command leaves it whose clock was set back.
    [("fleet", 200), ("user root", 403)].into_iter().fold(open, |open, (by, status)| {
        let open = open.restart(|door, project| {
            door.stop();
            let order = json!({"event": "lockdown", "on": true, "set": "2020-01-01T00:00:00Z", "by": by});
            project.write(".door/controls.reserve", order.to_string());
        });
        open.door.get(PAGE).expect(status);
        open
    });
}

#[test]
fn a_file_in_the_sockets_place_keeps_no_switch_out() {
    let open = Open::new();
    fs::rename(open.project.write("plain", ""), open.project.path(".door/admin.sock")).unwrap();
    open.project.door(&["lockdown", "on"]).success();
    open.door.get(PAGE).expect(403);
}

#[test]
fn neither_an_edited_file_nor_a_folder_in_the_reserves_place_lifts_a_lockdown() {
    let open = Open::new().restart(|door, project| {
        door.stop();
        block(project, ".door/controls.reserve");
        project.door(&["lockdown", "on"]).success();
        let mut controls: serde_json::Value = serde_json::from_str(&project.read(CONTROLS)).unwrap();
        (controls["lockdown"], controls["lockdown_set"]) = (json!(false), json!("2100-01-01T00:00:00Z"));
        project.write(CONTROLS, controls.to_string());
    });
    open.door.get(PAGE).expect(403);
}

#[test]
fn no_budget_is_rebuilt_from_a_log_that_was_edited() {
    let open = Open::new();
    open.sandbox(&["a", "--max-requests", "1"]).get(PAGE).expect(200);
    open.door.get(PAGE).expect(200);
    open.door.stop();
    let (project, id) = (open.project, "0".repeat(32));
    let own = project.requests()[0]["pass"].as_str().unwrap().to_owned();
    project.write(SEGMENT, project.read(SEGMENT).replace(&own, &id));
    fs::remove_file(project.path(PASSES)).unwrap();
    project.door(&["sandbox", "list"]).exits(1).says("not what was signed");
}

#[test]
fn a_reload_cuts_a_download_whose_url_is_now_pinned_to_other_bytes() {
    let (open, path, _) = Open::with_large_file("");
    let (stalled, _) = super::start_download(&open.door.client(), &path, None);
    open.upstream.add_file("/large.bin", b"other".to_vec());
    open.project.door(&["lock", "--upgrade"]).success();
    open.project.door(&["reload"]).success();
    assert!(stalled.take(super::LARGE as u64 / 2).read_to_end(&mut Vec::new()).is_err());
}

#[test]
fn one_garbled_line_takes_no_other_switch_with_it() {
    let open = Open::new().restart(|door, project| {
        door.stop();
        let older = project.read(CONTROLS);
        project.door(&["sandbox", "revoke", "garbled"]).success();
        project.door(&["lockdown", "on"]).success();
        project.door(&["sandbox", "create", "later"]).success();
        project.write(SEGMENT, project.read(SEGMENT).replace("\"garbled\"", "?garbled?"));
        project.write(CONTROLS, older);
    });
    open.door.get(PAGE).expect(403);
}

#[test]
fn one_pass_is_revoked_although_a_digit_of_its_saved_terms_has_changed() {
    let open = Open::new();
    let token = open.token(&["a"]);
    let open = open.restart(|door, _| drop(door.stop()));
    open.door.client().token(&token).get(PAGE).expect(200);
    let at = open.project.read(PASSES).find("\"expires\":\"2").unwrap() + "\"expires\":\"".len();
    fs::File::options().write(true).open(open.project.path(PASSES)).unwrap().write_all_at(b"3", at as u64).unwrap();
    let id = open.last_request()["pass"].as_str().unwrap().to_owned();
    open.project.door(&["sandbox", "revoke", "a", "--pass", &id]).success();
    is_refused(&open.restart(|door, _| drop(door.stop())), &token, "revoked");
}

#[test]
fn a_lockdown_off_that_was_given_up_is_not_obeyed_later() {
    let open = Open::new();
    open.project.door(&["lockdown", "on"]).success();
    open.door.signal(Signal::STOP);
    open.project.door(&["lockdown", "off"]).exits(1).says("gave no answer");
    open.door.signal(Signal::CONT);
    eventually("the door has come to it", || open.door.output().stderr.contains("is not obeyed"));
    open.door.get(PAGE).expect(403);
}

#[test]
fn a_rotation_lasts_although_the_key_was_moved_away_and_comes_back() {
    let open = Open::new();
    let (token, key) = (open.token(&["a"]), open.project.path(".door/pass.key"));
    open.door.client().token(&token).get(PAGE).expect(200);
    fs::rename(&key, open.project.path("old.key")).unwrap();
    open.project.door(&["sandbox", "rotate", "--reason", "a leak"]).success();
    assert!(open.project.events("sandbox").iter().any(|record| record["why"] == "a leak"));
    fs::rename(open.project.path("old.key"), &key).unwrap();
    open.project.door(&["reload"]).success();
    is_refused(&open, &token, "revoked");
}

#[test]
fn a_door_whose_state_was_replaced_writes_nothing_to_the_new_one() {
    let open = Open::new();
    let token = open.token(&["a"]);
    let open = open.restart(|door, project| {
        door.stop();
        let mut copy = std::process::Command::new("cp");
        copy.arg("-a").args([project.path(".door"), project.path("backup")]);
        crate::support::Output::of(copy).success();
    });
    open.door.client().token(&token).get(PAGE).expect(200);
    let open = open.restart(|door, project| {
        // Held still, so that it meets the new folder with the switches in it.
        door.signal(Signal::STOP);
        fs::remove_dir_all(project.path(".door")).unwrap();
        fs::rename(project.path("backup"), project.path(".door")).unwrap();
        for name in ["a", "b", "c", "d", "e", "f"] {
            project.door(&["sandbox", "revoke", name]).success();
        }
        door.signal(Signal::TERM);
        door.signal(Signal::CONT);
        door.wait().exits(1).says("was replaced while it was in use");
    });
    is_refused(&open, &token, "revoked");
    open.project.door(&["audit", "verify"]).success();
}
