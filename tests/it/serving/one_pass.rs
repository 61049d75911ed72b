//! Revoking one pass, which is forgotten once that has expired.

use std::fs;

use serde_json::{Value, json};

use super::{Open, PAGE, start_download};
use crate::support::{Door, Project, eventually};

const CONTROLS: &str = ".door/controls.json";

/// Its token, and its id.
fn mint(project: &Project, ttl: &str) -> (String, String) {
    let minted = project.door(&["sandbox", "create", "a", "--ttl", ttl, "--json"]).success().json();
    (minted["token"].as_str().unwrap().into(), minted["pass"].as_str().unwrap().into())
}

fn revoke(project: &Project, id: &str) -> Value {
    project.door(&["sandbox", "revoke", "a", "--pass", id, "--json"]).success().json()
}

fn controls(project: &Project) -> Value {
    serde_json::from_str(&project.read(CONTROLS)).unwrap()
}

fn lose_the_log(door: Door, project: &Project) {
    door.kill();
    fs::remove_dir_all(project.path(".door/audit")).unwrap();
    fs::remove_file(project.path(".door/signing.key")).unwrap();
}

fn keep_only_a_new_log(door: Door, project: &Project) {
    door.stop();
    project.door(&["audit", "rotate"]).success();
    fs::remove_dir_all(project.path(".door/audit/sealed")).unwrap();
    [CONTROLS, ".door/passes.json"].into_iter().for_each(|file| fs::remove_file(project.path(file)).unwrap());
}

#[test]
fn it_cuts_that_pass_on_every_loop_and_spares_the_rest_of_its_name() {
    let (open, path, bytes) = Open::with_large_file("");
    let [(token, id), (unused, unused_id), (spared, _)] = [(); 3].map(|()| mint(&open.project, "1h"));
    let downloads = [&token, &token, &token, &spared].map(|it| start_download(&open.door.client(), &path, Some(it)));
    assert_eq!(revoke(&open.project, &id), json!({"revoked": "a", "passes": 1, "only": id}));
    revoke(&open.project, &unused_id);
    assert_eq!(downloads.map(|(mut it, head)| it.finish(head).body == bytes), [false, false, false, true]);
    for token in [&token, &unused] {
        open.door.client().token(token).get(PAGE).expect(403);
        assert_eq!(open.last_request()["reason"], "revoked");
    }
    let listed = open.project.door(&["sandbox", "list", "--json"]).success().json();
    assert_eq!([0, 1, 2].map(|row| listed["sandboxes"][row]["state"].clone()), ["revoked", "revoked", "active"]);
    assert_eq!(controls(&open.project)["revoked"], json!({}));
    open.door.stop();
    open.project.door(&["audit", "replay"]).success();
}

#[test]
fn it_works_while_the_door_is_down_and_outlasts_the_loss_of_either_copy() {
    let mut open = Open::new();
    let [(token, id), (spared, _)] = [(); 2].map(|()| mint(&open.project, "1h"));
    let while_down = |door: Door, project: &Project| {
        door.kill();
        assert_eq!(revoke(project, &id)["only"], id);
        fs::remove_file(project.path(CONTROLS)).unwrap();
    };
    for ending in [&while_down as &dyn Fn(Door, &Project), &lose_the_log, &keep_only_a_new_log] {
        open = open.restart(ending);
        open.door.client().token(&token).get(PAGE).expect(403);
        open.door.client().token(&spared).get(PAGE).expect(200);
        eventually("the file is back", || open.project.path(CONTROLS).exists());
    }
    open.project.door(&["sandbox", "rotate"]).success();
    assert_eq!(controls(&open.project)["revoked_passes"], Value::Null);
}

#[test]
fn a_pass_that_the_door_has_not_seen_is_revoked_by_name() {
    let open = Open::new();
    let sandbox = open.sandbox(&["a"]);
    assert_eq!(revoke(&open.project, &"0".repeat(32))["only"], Value::Null);
    sandbox.get(PAGE).expect(403);
    open.project.door(&["sandbox", "revoke", "a", "--pass", "no-id"]).exits(2).says("32 hex digits");
}

#[test]
fn it_takes_the_passs_own_name_and_reads_as_less_than_the_names() {
    let open = Open::new();
    let ((_, id), other) = (mint(&open.project, "1h"), open.sandbox(&["b"]));
    let mistaken = open.project.door(&["sandbox", "revoke", "b", "--pass", &id]);
    assert!(mistaken.code != Some(0));
    mistaken.says("nothing was revoked: that pass is of the sandbox a");
    other.get(PAGE).expect(200);
    revoke(&open.project, &id);
    open.project.door(&["audit", "log", "--event", "sandbox"]).success().says(&format!("only the pass {id:.8}"));
}

#[test]
fn it_is_dropped_once_the_pass_has_expired() {
    let open = Open::new();
    let [(brief, brief_id), (lasting, lasting_id)] = ["2s", "1h"].map(|ttl| mint(&open.project, ttl));
    [&brief_id, &lasting_id].into_iter().for_each(|id| drop(revoke(&open.project, id)));
    eventually("it is dropped", || !open.project.read(CONTROLS).contains(&brief_id));
    open.door.client().token(&brief).get(PAGE).expect(401);
    open.door.client().token(&lasting).get(PAGE).expect(403);
    open.project.door(&["audit", "rotate"]).success();
    let carried = open.project.events("carried").pop().unwrap();
    assert_eq!(carried["revoked_passes"].as_array().unwrap().len(), 1);
    assert_eq!(carried["lapsed"], controls(&open.project)["revoked_passes"]["lapsed"]);
    assert!(carried["lapsed"].is_object());
}

#[test]
fn a_clock_that_goes_back_revives_no_pass_that_was_dropped() {
    let mut open = Open::new();
    let (token, id) = mint(&open.project, "1h");
    revoke(&open.project, &id);
    // What a door leaves whose clock was past that expiry, with no other trace of the revocation.
    open = open.restart(|door, project| {
        lose_the_log(door, project);
        let mut saved = controls(project);
        let dropped = saved["revoked_passes"]["live"][0].take();
        let lapsed = json!({"issued": dropped["issued"], "expires": dropped["expires"]});
        saved["revoked_passes"] = json!({"live": [], "lapsed": lapsed});
        project.write(CONTROLS, saved.to_string());
    });
    open.door.client().token(&token).get(PAGE).expect(403);
    open = open.restart(keep_only_a_new_log);
    open.door.client().token(&token).get(PAGE).expect(403);
    open.door.client().token(&mint(&open.project, "30m").0).get(PAGE).expect(200);
}

#[test]
fn one_more_of_many_rewrites_no_file_and_a_new_log_carries_them_all() {
    let earlier = |number: u32| json!({"pass": format!("{number:032x}"), "issued": "2026-01-01T00:00:00Z", "expires": "2999-01-01T00:00:00Z"});
    let passes = json!({"live": Vec::from_iter((0..4000).map(earlier)), "lapsed": null});
    let open = Open::new().restart(|door, project| {
        door.stop();
        let saved = json!({"version": 1, "lockdown": false, "revoked": {}, "revoked_passes": passes});
        project.write(CONTROLS, saved.to_string());
    });
    eventually("the door has written it", || !controls(&open.project)["reached"].is_null());
    let ((token, id), before) = (mint(&open.project, "1h"), open.project.read(CONTROLS));
    revoke(&open.project, &id);
    assert!(open.project.read(CONTROLS) == before);
    let open = open.restart(lose_the_log).restart(keep_only_a_new_log);
    open.door.client().token(&token).get(PAGE).expect(403);
    open.door.stop();
    assert_eq!(controls(&open.project)["revoked_passes"]["live"].as_array().unwrap().len(), 4001);
}
