//! Alerts, in the log and at a webhook.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Open, PAGE, tamper, wheel_path};
use crate::support::{Reply, Upstream, catalogue, eventually};

const HOOK: &str = "/hook/SECRET";

fn with_hook(settings: &str) -> (Open, Upstream) {
    let hook = Upstream::start();
    hook.answer(HOOK, Reply::new(200));
    (Open::with(&format!("[alerts]\nwebhook = \"{}\"\n{settings}", hook.url(HOOK))), hook)
}

fn calls(hook: &Upstream, kind: &str) -> Vec<Value> {
    let bodies = hook.requests().into_iter().map(|request| serde_json::from_slice::<Value>(&request.body).unwrap());
    bodies.filter(|call| call["kind"] == kind).collect()
}

#[test]
fn each_kind_is_a_record_and_a_call_with_no_client_text() {
    let (open, hook) = with_hook("[limits]\nrefusals_per_second = 5");
    let client = open.sandbox(&["eval-17", "--max-requests", "20"]);
    client.get("/pypi/simple/eval-mark/").expect(404);
    let tripped = open.last_request()["seq"].clone();
    client.request("MARK", "/mark", b"mark").expect(405);
    eventually("the budget is spent", || client.get("/mark").status == 403);
    tamper(&open.project, &catalogue::wheel("hello", "1.0.0").sha256(), 1);
    open.door.get(&wheel_path()).expect(502);
    kill_process(Pid::from_raw(open.status()["gate"]["pid"].as_i64().unwrap() as i32).unwrap(), Signal::KILL).unwrap();

    for kind in ["tripwire", "write-method", "refusal-burst", "budget", "hash-mismatch", "gate-crash"] {
        eventually(kind, || !calls(&hook, kind).is_empty());
        assert!(calls(&hook, kind)[0]["text"].as_str().unwrap().starts_with("door alert: "));
        assert!(open.project.events("alert").iter().any(|alert| alert["kind"] == kind));
    }
    let call = &calls(&hook, "tripwire")[0];
    assert!(call["sandbox"] == "eval-17" && call["rule"] == "pypi:eval-*" && call["seq"] == tripped, "{call}");
    assert_eq!(call["pass"], open.project.requests()[0]["pass"]);
    assert!(hook.requests().iter().all(|request| !request.mentions("mark") && !request.mentions("MARK")));
}

#[test]
fn a_repeat_that_waits_through_a_rotation_names_its_own_log() {
    // On a slow machine the repeat may go on record before the rotation.
    let mut attempts = (0..5).filter_map(|_| {
        let open = Open::new();
        open.project.door(&["audit", "rotate"]).success();
        open.door.get("/pypi/simple/eval-x/");
        eventually("the first is on record", || !open.project.events("alert").is_empty());
        open.door.get("/pypi/simple/eval-x/");
        let repeat = open.last_request()["seq"].clone();
        open.project.door(&["audit", "rotate"]).success();
        open.door.stop();
        Some((open.project.events("alert").pop()?, repeat))
    });
    let (alert, repeat) = attempts.next().unwrap();
    assert_eq!((&alert["request"], &alert["logs_ago"]), (&repeat, &1.into()));
}

#[test]
fn repeats_are_folded_and_none_is_lost() {
    let (open, hook) = with_hook("");
    (0..30).for_each(|_| drop(open.door.get("/pypi/simple/eval-x/")));
    eventually("the first is sent", || !calls(&hook, "tripwire").is_empty());
    open.door.stop();
    let counts: Vec<_> = open.project.events("alert").iter().map(|alert| alert["count"].as_u64().unwrap()).collect();
    assert!(counts.len() < 8 && counts.iter().sum::<u64>() == 30, "{counts:?}");
}

#[test]
fn a_failing_webhook_is_retried_holds_up_no_request_and_is_never_named() {
    let (open, hook) = with_hook("");
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    hook.on(HOOK, move |exchange| {
        let first = exchange.earlier == 0;
        if first {
            let _ = released.lock().unwrap().recv();
        }
        exchange.send(Reply::new(if first { 500 } else { 200 }))
    });
    open.door.get("/pypi/simple/eval-x/").expect(404);
    eventually("the call hangs", || hook.hits(HOOK) >= 1);
    open.door.get(PAGE).expect(200);
    drop(release);
    eventually("it is made again", || hook.hits(HOOK) >= 2);
    open.door.stop().says("a webhook failed").never_says("SECRET");
}

#[test]
fn calls_that_a_shutdown_leaves_unanswered_are_counted() {
    let (open, hook) = with_hook("");
    hook.answer(HOOK, Reply::new(500));
    open.door.get("/pypi/simple/eval-x/").expect(404);
    eventually("the call is made", || hook.hits(HOOK) >= 1);
    open.door.stop().says("1 call to a webhook unanswered");
}

#[test]
fn a_tripwire_can_revoke_each_pass_that_touches_it() {
    let (open, _hook) = with_hook("revoke_on_tripwire = true");
    let bystander = open.sandbox(&["bystander"]);
    for _ in 0..2 {
        let client = open.sandbox(&["curious"]);
        client.get(PAGE).expect(200);
        client.get("/pypi/packages/Eval_Solutions-1.0.tar.gz").expect(403);
        eventually("it is revoked", || {
            client.try_request("GET", PAGE, b"").is_ok_and(|response| response.status == 403)
        });
    }
    bystander.get(PAGE).expect(200);
}

#[test]
fn a_tripwire_is_touched_by_a_versions_page_and_by_a_get_that_should_be_a_post() {
    let upstream = crate::support::Upstream::start();
    let project = crate::support::Project::locked(&upstream, "tripwires = ['npm:a@1.0.0', 'git:forge.example/o/a']");
    let door = project.serve();
    door.get("/npm/a/1.0.0").expect(404);
    door.get("/npm/a/2.0.0").expect(404);
    door.get("/git/forge.example/o/a.git/git-upload-pack").expect(400);
    door.stop();
    let details = Vec::from_iter(project.requests().iter().map(|request| request["detail"] == "tripwire"));
    assert_eq!(details, [true, false, true]);
    project.door(&["audit", "replay"]).success();
}

#[test]
fn a_tripwire_is_touched_by_a_request_that_is_no_route() {
    let upstream = crate::support::Upstream::start();
    let project = crate::support::Project::locked(&upstream, "tripwires = [\"pypi:answer-*\", \"cargo:answer\"]");
    let door = project.serve();
    door.client().header("Accept", "application/json").get("/pypi/simple/answer-key/").expect(406);
    door.get("/pypi/pypi/answer-key/latest/json").expect(404);
    door.get("/cargo/crates/answer/1.0/download").expect(404);
    door.get("/cargo/crates/other/1.0/download").expect(404);
    door.stop();
    let details = Vec::from_iter(project.requests().iter().map(|request| request["detail"] == "tripwire"));
    assert_eq!(details, [true, true, true, false]);
    assert!(project.events("alert").iter().any(|alert| alert["kind"] == "tripwire"));
    project.door(&["audit", "replay"]).success();
}
