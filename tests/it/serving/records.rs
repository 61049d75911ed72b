//! Promise 6: no record, no response.

use std::fs;

use serde_json::json;

use super::{Open, PAGE, start_download, wheel_path};
use crate::support::{catalogue, eventually, sha256};

#[test]
fn each_request_is_one_record_that_is_there_before_its_response() {
    let (open, wheel) = (Open::new(), catalogue::wheel("hello", "1.0.0"));
    let paths = [PAGE, &wheel_path(), "/pypi/simple/answers/", "/v2/", "/nothing", "/cargo/index/config.json"];
    for (done, path) in paths.into_iter().enumerate() {
        let response = open.door.get(path);
        let mut requests = open.project.requests();
        assert_eq!(requests.len(), done + 1);
        let record = requests.pop().unwrap();
        assert_eq!(
            (&record["path"], &record["status"], &record["sandbox"]),
            (&json!(path), &json!(response.status), &json!("anonymous"))
        );
        assert_eq!(record["sha256"].as_str(), (response.status == 200).then(|| sha256(&response.body)).as_deref());
        assert!(
            open.project
                .files(".door/audit/policies")
                .iter()
                .any(|snapshot| record["policy"] == sha256(fs::read(snapshot).unwrap()))
        );
    }
    let file = &open.project.requests()[1];
    assert_eq!(
        (&file["package"], &file["decision"], &file["size"]),
        (&json!("pypi:hello==1.0.0"), &json!("allow"), &json!(wheel.bytes.len()))
    );

    open.door.stop();
    open.project.door(&["audit", "verify"]).success();
    let segment = open.project.path(".door/audit/00000000000000000000.jsonl");
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replacen("answers", "answerz", 1)).unwrap();
    open.project.door(&["audit", "verify"]).exits(1);
}

#[test]
fn client_text_is_cut_and_stays_text() {
    let open = Open::new();
    open.door.get(&format!("/\u{9b}2J/%1b\"{}", "é".repeat(1500))).expect(400);
    let record = open.last_request();
    assert!(record["reason"] == "bad-request" && record["path"].as_str().unwrap().len() <= 256, "{record}");
}

#[test]
fn a_client_with_no_identity_writes_little_to_the_log() {
    let open = Open::with("anonymous = false");
    open.door.get(&format!("/files/a.example/?{}", "\\".repeat(2000))).expect(401);
    assert!(open.last_request().to_string().len() < 1400);
}

#[test]
fn unparsable_http_is_recorded_too() {
    let open = Open::new();
    open.door.client().raw("NOT HTTP AT ALL\r\n\r\n").unwrap().expect(400);
    open.door.client().header("X-Long", &"x".repeat(40_000)).get(PAGE).expect(431);
    eventually("both are recorded", || open.project.requests().len() >= 2);
    open.door.stop();
    // hyper answers these itself, so their records may follow their responses, in either order.
    let mut requests = open.project.requests();
    requests.sort_by_key(|record| record["status"].as_u64());
    let outcome = |record: &serde_json::Value| json!([record["status"], record["decision"], record["reason"]]);
    assert_eq!(
        Vec::from_iter(requests.iter().map(outcome)),
        [json!([400, "deny", "bad-request"]), json!([431, "deny", "bad-request"])]
    );
}

#[test]
fn a_download_that_the_client_leaves_is_recorded_as_aborted() {
    let (open, path, _) = Open::with_large_file("");
    drop(start_download(&open.door.client(), &path, None));
    eventually("it is recorded", || !open.project.events("aborted").is_empty());
    assert_eq!(open.project.events("aborted")[0]["request"], open.last_request()["seq"]);
}

#[test]
fn while_the_log_cannot_be_written_every_request_gets_503_and_no_body() {
    let open = Open::new();
    let frugal = open.sandbox(&["frugal", "--max-requests", "2"]);
    frugal.get(PAGE).expect(200);
    let (audit, away) = (open.project.path(".door/audit"), open.project.path("away"));
    fs::rename(&audit, &away).unwrap();
    for path in [PAGE, &wheel_path(), "/pypi/simple/answers/", "/nothing"] {
        assert_eq!(open.door.get(path).expect(503).body, b"");
        frugal.get(path).expect(503);
    }
    open.project.door(&["status"]).says("every request gets 503");
    fs::rename(&away, &audit).unwrap();
    eventually("service returns", || open.door.get(PAGE).status == 200);
    // What got no record cost the pass nothing.
    frugal.get(PAGE).expect(200);
    open.door.stop();
    open.project.door(&["audit", "verify"]).success();
    assert_eq!(open.project.requests().len(), 3);
}

#[test]
fn below_the_floor_of_free_space_requests_get_503_and_a_start_is_refused() {
    let open = Open::new();
    open.project.configure("[limits]\nfree_space = \"1000PB\"");
    open.project.door(&["reload"]).success();
    eventually("the door closes", || open.door.get(PAGE).status == 503);
    open.project.configure("[limits]\nfree_space = \"1MB\"");
    open.project.door(&["reload"]).success();
    eventually("service returns", || open.door.get(PAGE).status == 200);
    open.door.stop();
    open.project.configure("[limits]\nfree_space = \"1000PB\"");
    open.project.door(&["serve"]).exits(1).says("too full").says("Free some space");
}

#[test]
fn checkpoints_are_signed_while_serving_and_sent_to_a_webhook() {
    let hook = crate::support::Upstream::start();
    hook.answer("/hook", crate::support::Reply::new(200));
    let open = Open::with(&format!("[audit]\nwebhook = \"{}\"\nwebhook_every = \"200ms\"", hook.url("/hook")));
    open.door.get(PAGE).expect(200);
    let size = open.project.records().len().to_string();
    eventually("the record is signed", || open.project.read(".door/audit/checkpoint").lines().nth(1) == Some(&size));
    let checkpoint = open.project.read(".door/audit/checkpoint");
    let sent = |request: &crate::support::Request| {
        serde_json::from_slice::<serde_json::Value>(&request.body).unwrap()["checkpoint"] == checkpoint
    };
    eventually("the webhook has it", || hook.requests().iter().any(sent));
}

#[test]
fn a_deleted_snapshot_is_warned_of_until_a_reload_puts_it_back() {
    let open = Open::new();
    std::fs::remove_dir_all(open.project.path(".door/audit/policies")).unwrap();
    open.project.door(&["status"]).says("lacks the snapshot of the list default");
    open.project.door(&["reload"]).success();
    open.project.door(&["status"]).success().never_says("lacks the snapshot");
    open.project.door(&["audit", "verify"]).success();
}

#[test]
fn suggest_waits_for_a_rotation_that_has_moved_the_log() {
    let open = Open::new();
    open.door.get("/pypi/simple/wanted/").expect(404);
    let (project, _) = (open.project, open.door.stop());
    let [log, aside, next_key] = [".door/audit", "aside", ".door/signing.key.next"].map(|path| project.path(path));
    std::fs::write(&next_key, "").unwrap();
    std::fs::rename(&log, &aside).unwrap();
    std::thread::scope(|scope| {
        let suggested = scope.spawn(|| project.door(&["suggest"]));
        std::thread::sleep(std::time::Duration::from_millis(500));
        std::fs::rename(&aside, &log).unwrap();
        std::fs::remove_file(&next_key).unwrap();
        suggested.join().unwrap().success().says("pypi:wanted");
    });
}
