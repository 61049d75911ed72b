//! A refusal is on record under the pass that was shown, whatever is wrong with the pass or the request.

use serde_json::{Value, json};

use super::{Open, PAGE, get_request};
use crate::support::eventually;

fn summary(record: &Value) -> Value {
    json!([record["sandbox"], record["reason"], record["detail"]])
}

#[test]
fn an_expired_pass_is_named_whether_or_not_the_door_has_seen_it() {
    let open = Open::new();
    let [unseen, seen] = ["unseen", "seen"].map(|name| open.token(&[name, "--ttl", "2s"]));
    let is_named = |open: &Open, name: &str, token: &str| {
        eventually("it expires", || open.door.client().token(token).get(PAGE).status == 401);
        assert_eq!(summary(&open.last_request()), json!([name, "unauthenticated", "expired"]));
    };
    is_named(&open, "seen", &seen);
    is_named(&open, "unseen", &unseen);
    let open = open.restart(|door, project| {
        door.stop();
        project.door(&["audit", "rotate"]).success();
    });
    is_named(&open, "unseen", &unseen);
    let listed = open.project.door(&["sandbox", "list", "--json"]).success().json();
    assert_eq!((&listed["sandboxes"][1]["state"], &listed["sandboxes"][1]["requests"]), (&json!("expired"), &json!(0)));
    open.project.door(&["audit", "replay"]).success();
}

#[test]
fn a_malformed_request_is_named_by_its_own_token() {
    let open = Open::with("anonymous = false");
    let (token, other) = (open.token(&["a"]), open.token(&["other"]));
    let authorization = format!("authorization: Bearer {token}\r\n");
    let with_body = |header, body| {
        format!("GET {PAGE} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {other}\r\n{header}\r\n\r\n{body}")
    };
    let chunked = open.door.client().connect().unwrap().exchange(with_body("Transfer-Encoding: chunked", "0\r\n\r\n"));
    assert_eq!(chunked.unwrap().header("connection"), Some("close"));
    for (request, sandbox) in [
        (format!("GET /a b HTTP/1.1\r\n{authorization}\r\n"), "a"),
        (format!("GET / HTTP/1.1\r\nBad Name: x\r\n{authorization}\r\n"), "a"),
        (format!("GET / HTTP/1.1\r\n{authorization}Content-Length: many\r\n\r\n"), "a"),
        (format!("GET / HTTP/1.1\r\nProxy-{authorization}X-Long: {}\r\n\r\n", "x".repeat(40_000)), "a"),
        (format!("{}GET /a b HTTP/1.1\r\n{authorization}\r\n", get_request(PAGE, Some(&other))), "a"),
        (format!("{}GET /a b HTTP/1.1\r\n\r\n", get_request(PAGE, Some(&other))), "unauthenticated"),
        (format!("GET /a b HTTP/1.1\r\n\r\n{}", get_request(PAGE, Some(&other))), "unauthenticated"),
        (format!("{}GET /a b HTTP/1.1\r\n{authorization}\r\n", with_body("Content-Length: 5", "a\r\n\r\n")), "a"),
    ] {
        let refusals = || Vec::from_iter(open.project.requests().into_iter().filter(|record| record["status"] != 200));
        let (before, mut connection) = (refusals().len(), open.door.client().connect().unwrap());
        connection.exchange(&request).unwrap();
        eventually("it is on record", || refusals().len() > before);
        assert_eq!(summary(&open.last_request()), json!([sandbox, "bad-request", "malformed"]), "{request:.40}");
    }
    assert!(!json!(open.project.records()).to_string().contains(&token));
    open.project.door(&["audit", "replay"]).success();
}

#[test]
fn a_malformed_request_after_a_long_pipeline_is_named_too() {
    let open = Open::with("anonymous = false");
    let (token, padding) = (open.token(&["a"]), "x".repeat(120));
    let request =
        |path| format!("HEAD {path} HTTP/1.1\r\nHost: a\r\nX: {padding}\r\nAuthorization: Bearer {token}\r\n\r\n");
    for count in (150..350).step_by(25) {
        let mut socket = std::net::TcpStream::connect(open.door.address).unwrap();
        std::io::Write::write_all(&mut socket, (request(PAGE).repeat(count) + &request("/a b")).as_bytes()).unwrap();
        let _ = std::io::copy(&mut socket, &mut std::io::sink());
    }
    open.door.stop();
    let malformed = open.project.requests().into_iter().filter(|record| record["detail"] == "malformed");
    assert_eq!(Vec::from_iter(malformed.map(|record| record["sandbox"].clone())), ["a"; 8]);
}

#[test]
fn a_tripwire_raises_its_alert_whatever_the_request_is_refused_for() {
    let open = Open::with("[proxy]\nlisten = \"127.0.0.1:0\"\n[alerts]\nrevoke_on_tripwire = true");
    open.reload_with(&super::LIST.replace("\"pypi:eval-*\"", "\"pypi:eval-*\", \"file:https://answers.example/*\""));
    let is_raised = |name: &str, reason: &str| {
        let record = open.last_request();
        assert_eq!(json!([record["sandbox"], record["reason"]]), json!([name, reason]));
        let is_its = |alert: &Value| alert["kind"] == "tripwire" && alert["request"] == record["seq"];
        eventually(&format!("the alert of {name}"), || open.project.events("alert").iter().any(is_its));
    };
    let answers = "/pypi/simple/eval-answers/";
    let revoked = open.sandbox(&["revoked"]);
    open.project.door(&["sandbox", "revoke", "revoked"]).success();
    let successor = open.sandbox(&["revoked"]);
    assert_eq!(revoked.get(answers).expect(403), revoked.get(PAGE));
    eventually("the alert", || !open.project.events("alert").is_empty());

    let spent = open.sandbox(&["spent", "--max-requests", "1"]);
    spent.get(PAGE).expect(200);
    spent.get(answers).expect(403);
    is_raised("spent", "budget");
    open.sandbox(&["posts"]).request("POST", answers, b"").expect(405);
    is_raised("posts", "method");
    let expired = open.sandbox(&["expired", "--ttl", "1s"]);
    eventually("it expires", || expired.get(PAGE).status == 401);
    expired.get(answers).expect(401);
    is_raised("expired", "unauthenticated");
    successor.get(PAGE).expect(200);

    open.project.door(&["lockdown", "on"]).success();
    let locked = open.sandbox(&["locked"]);
    locked.get(answers).expect(403);
    is_raised("locked", "lockdown");
    assert_eq!(open.last_request()["detail"], "tripwire");
    let connect =
        format!("CONNECT answers.example:443 HTTP/1.1\r\nProxy-Authorization: {}\r\n\r\n", open.token(&["tunnel"]));
    crate::support::Client::new(open.door.proxy.unwrap()).raw(connect).unwrap().expect(403);
    is_raised("tunnel", "lockdown");
    open.project.door(&["lockdown", "off"]).success();
    eventually("it is revoked", || locked.get("/nothing").status == 403);
    open.project.door(&["audit", "replay"]).success();
}
