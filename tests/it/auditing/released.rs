//! What an earlier release stored opens whole: `fixtures/released/`.

use std::process::Command;

use serde_json::Value;

use super::replaying::WHEEL;
use crate::support::{Project, sha256};

/// It has no upstream, so all that it serves is from its own store.
fn released() -> Project {
    let project = Project::empty();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/4704c67/.");
    assert!(Command::new("cp").arg("-R").arg(fixture).arg(project.root()).status().unwrap().success());
    std::fs::rename(project.path("state"), project.path(".door")).unwrap();
    project.configure("listen = \"127.0.0.1:0\"\nfill = \"never\"");
    project
}

fn token(project: &Project, name: &str) -> String {
    serde_json::from_str::<Value>(&project.read("tokens.json")).unwrap()[name].as_str().unwrap().to_owned()
}

#[test]
fn a_released_log_verifies_replays_and_exports() {
    let project = released();
    let audit = |command: &[&str]| project.door(&[&["audit"], command, &["--key", "verifier.key"]].concat()).success();
    assert_eq!(audit(&["verify", "--strict", "--json"]).json()["logs"].as_array().unwrap().len(), 2);
    let replay = audit(&["replay", "--check-store", "--json"]).json();
    assert!(replay["replayed"] == 23 && replay["changed_requests"] == 0, "{replay}");
    audit(&["report", "--out", "-"]).says("Log verified").says("a build script");
    audit(&["policy"]).says("default");
    for format in ["cyclonedx", "requirements", "allowlist"] {
        audit(&["export", "--sandbox", "kept", "--format", format]).says("hello");
    }
}

#[test]
fn a_released_state_gives_the_answers_that_it_gave() {
    for from_bundle in [false, true] {
        let project = released();
        let (earlier, checkpoint) = (project.requests(), project.read(".door/audit/checkpoint"));
        if from_bundle {
            std::fs::remove_dir_all(project.path(".door/store")).unwrap();
            project.door(&["store", "import", "bundle.tar"]).success();
        }
        let door = project.serve();
        assert_eq!(earlier.len(), 20);
        for request in earlier {
            let response = door.client().token(&token(&project, "kept")).get(request["path"].as_str().unwrap());
            assert_eq!(response.status, request["status"], "{request}: {}", response.text());
            assert!(request["sha256"].is_null() || request["sha256"] == sha256(&response.body), "{request}");
        }
        for (name, reason) in [("revoked", "revoked"), ("spent", "budget")] {
            door.client().token(&token(&project, name)).get(WHEEL);
            assert_eq!(project.requests().pop().unwrap()["reason"], reason);
        }
        door.stop().never_says("damaged");
        assert!(project.read(".door/passes.json").starts_with("{\"version\":2}\n"));
        project.write("earlier", checkpoint);
        project.door(&["audit", "verify", "--strict", "--since", "earlier", "--key", "verifier.key"]).success();
        project.door(&["audit", "replay"]).success();
    }
}

#[test]
fn an_ended_lockdown_gets_no_time_that_could_outdate_a_fleets() {
    let log = super::logs::Logged::new(10);
    // As the first release recorded them, by a clock that may be ahead of the fleet's.
    log.rewrite(|records| {
        for on in [true, false] {
            let (seq, time) = (records.len(), jiff::Timestamp::now());
            records.push(serde_json::json!({"seq": seq, "time": time, "event": "lockdown", "on": on}));
        }
    });
    let edited = r#"{"version":1,"lockdown":false,"revoked":{},"lockdown_set":"2100-01-01T00:00:00Z"}"#;
    log.project.write(".door/controls.json", edited);
    log.project.door(&["sandbox", "list"]).success();
    let saved: serde_json::Value = serde_json::from_str(&log.project.read(".door/controls.json")).unwrap();
    assert!(saved["lockdown"] == false && saved["lockdown_set"].is_null(), "{saved}");
}
