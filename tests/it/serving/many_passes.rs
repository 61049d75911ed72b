//! What keeps the cost of passes and revocations flat changes no answer.

use std::fs;
use std::time::Duration;

use necessary_door::harness::passes::Mint;
use serde_json::{Value, json};

use super::{Open, PAGE, get_request};
use crate::support::{Project, eventually};

const CONTROLS: &str = ".door/controls.json";

fn revoked_names(project: &Project) -> Vec<String> {
    let controls: Value = serde_json::from_str(&project.read(CONTROLS)).unwrap();
    controls["revoked"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn a_pass_that_the_gate_has_let_go_of_keeps_its_budget() {
    let open = Open::new();
    let mint = Mint::new(&open.project.path(".door/pass.key")).unwrap();
    let token = |number: usize| mint.token(&format!("eval-{number}"), Duration::from_secs(3600), 2).unwrap();
    let tokens: Vec<_> = (0..1100).map(token).collect();
    std::thread::scope(|scope| {
        for some in tokens.chunks(100) {
            let client = open.door.client();
            scope.spawn(move || {
                let mut connection = client.connect().unwrap();
                for token in some {
                    connection.exchange(get_request(PAGE, Some(token))).unwrap().expect(200);
                }
            });
        }
    });
    let first = open.door.client().token(&tokens[0]);
    first.get(PAGE).expect(200);
    assert!(first.get(PAGE).expect(403).reason.contains("budget"));
    assert_eq!(open.project.events("sandbox").len(), tokens.len());
    let listed = open.project.door(&["sandbox", "list", "--json"]).success().json();
    assert_eq!(listed["sandboxes"].as_array().unwrap().len(), tokens.len());
    assert!(listed["sandboxes"][0]["name"] == "eval-0" && listed["sandboxes"][0]["requests"] == 3);
}

#[test]
fn a_pass_that_has_spent_nothing_gets_its_terms_into_the_next_log_when_it_is_used() {
    let open = Open::new();
    let sandbox = open.sandbox(&["a"]);
    open.project.door(&["lockdown", "on"]).success();
    sandbox.get(PAGE).expect(403);
    open.project.door(&["lockdown", "off"]).success();
    open.project.door(&["audit", "rotate"]).success();
    assert_eq!(open.project.events("sandbox"), [] as [Value; 0]);
    (0..2).for_each(|_| drop(sandbox.get(PAGE).expect(200)));
    assert_eq!(open.project.events("sandbox").len(), 1);
    open.door.stop();
    fs::remove_dir_all(open.project.path(".door/audit/sealed")).unwrap();
    open.project.door(&["audit", "replay"]).success();
}

#[test]
fn one_more_of_many_revocations_rewrites_no_file_and_outlasts_the_loss_of_the_log() {
    let earlier: serde_json::Map<_, _> =
        (0..2500).map(|number| (format!("old-{number}"), json!("2026-01-01T00:00:00Z"))).collect();
    let open = Open::new().restart(|door, project| {
        door.stop();
        project.write(CONTROLS, json!({"version": 1, "lockdown": false, "revoked": earlier}).to_string());
    });
    let (token, before) = (open.token(&["a"]), open.project.read(CONTROLS));
    open.project.door(&["sandbox", "revoke", "a"]).success();
    assert!(open.project.read(CONTROLS) == before);
    let open = open.restart(|door, project| {
        door.kill();
        fs::remove_dir_all(project.path(".door/audit")).unwrap();
        fs::remove_file(project.path(".door/signing.key")).unwrap();
    });
    open.door.client().token(&token).get(PAGE).expect(403);
    let open = open.restart(|door, project| {
        door.stop();
        fs::remove_file(project.path(CONTROLS)).unwrap();
    });
    open.door.client().token(&token).get(PAGE).expect(403);
    assert_eq!(revoked_names(&open.project).len(), 2501);
}

#[test]
fn an_old_pass_is_refused_at_its_first_request() {
    let open = Open::with("revoke_after = \"1s\"");
    let mint = Mint::new(&open.project.path(".door/pass.key")).unwrap();
    let unseen = mint.token("a", Duration::from_secs(3600), 100).unwrap();
    std::thread::sleep(Duration::from_millis(1100));
    open.door.client().token(&unseen).get(PAGE).expect(403);
}

#[test]
fn a_revocation_is_dropped_only_once_all_that_it_covers_has_ended_for_good() {
    let open = Open::new();
    let mint = Mint::new(&open.project.path(".door/pass.key")).unwrap();
    // The door has not seen it, and so cannot know how long it lasts.
    let unseen = mint.token("a", Duration::from_secs(50 * 365 * 86_400), 100).unwrap();
    open.project.door(&["sandbox", "revoke", "a"]).success();
    open.project.door(&["audit", "rotate"]).success();
    assert_eq!(revoked_names(&open.project), ["a"]);

    let settings = open.project.read("door.toml");
    open.project.configure("revoke_after = \"0s\"");
    open.project.door(&["reload"]).exits(2).says("every pass at once");
    open.project.configure("revoke_after = \"1s\"");
    open.project.door(&["reload"]).success();
    eventually("the revocation is dropped", || revoked_names(&open.project).is_empty());
    open.door.client().token(&unseen).get(PAGE).expect(403);
    assert!(open.project.events("sandbox").iter().any(|record| record["by"] == "revoke_after"));

    let open = open.restart(|door, project| {
        door.stop();
        project.write("door.toml", settings);
        project.door(&["audit", "rotate"]).success();
        fs::remove_dir_all(project.path(".door/audit/sealed")).unwrap();
        fs::remove_file(project.path(CONTROLS)).unwrap();
    });
    open.door.client().token(&unseen).get(PAGE).expect(403);
    open.sandbox(&["a"]).get(PAGE).expect(200);

    open.project.door(&["sandbox", "revoke", "b"]).success();
    assert_eq!(revoked_names(&open.project), ["b"]);
    open.project.door(&["sandbox", "rotate"]).success();
    assert_eq!(revoked_names(&open.project), [] as [&str; 0]);
}
