//! Identity, budgets, and promise 4: sandboxes cannot talk through the door.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use super::{JSON, Open, PAGE, get_request, wheel_path};
use crate::support::{Client, Project, Response, basic, catalogue, eventually};

#[test]
fn a_token_is_taken_in_every_form_and_never_logged() {
    let open = Open::with("anonymous = false");
    let token = open.token(&["eval-17", "--label", "task=x"]);
    for (header, value) in [
        ("Authorization", format!("Bearer {token}")),
        ("Authorization", basic("any", &token)),
        ("Authorization", token.clone()),
        ("Proxy-Authorization", basic("", &token)),
    ] {
        open.door.client().header(header, &value).get(PAGE).expect(200);
        assert_eq!(open.last_request()["sandbox"], "eval-17");
    }
    open.door.client().token(&token).get(&format!("/files/a.example/x?token={token}")).expect(400);
    assert_eq!(open.door.client().token(&token).get("/cargo/index/config.json").json()["auth-required"], true);
    let opened: Vec<_> =
        open.project.events("sandbox").into_iter().filter(|record| record["action"] == "opened").collect();
    assert!(
        opened.len() == 1
            && opened[0]["labels"] == json!({"task": "x"})
            && opened[0]["pass"] == open.last_request()["pass"]
    );
    open.door.stop().never_says(&token[..40]);
    for file in open.project.files(".door") {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(&token[..40]), "{file:?}");
    }
}

#[test]
fn a_wrong_or_expired_token_is_never_anonymous() {
    let open = Open::new();
    let token = open.token(&["a"]);
    let flipped = format!("{}{}{}", &token[..50], if &token[50..51] == "A" { "B" } else { "A" }, &token[51..]);
    let foreign = Project::empty().door(&["sandbox", "create", "a"]).success().stdout;
    for wrong in ["nonsense", "door1_", &flipped, &token[..token.len() - 4], foreign.trim()] {
        assert!(open.door.client().token(wrong).get(PAGE).expect(401).header("www-authenticate").is_some());
        assert_eq!(open.last_request()["reason"], "unauthenticated");
    }
    let brief = open.sandbox(&["b", "--ttl", "2s"]);
    eventually("the pass expires", || brief.get(PAGE).status == 401);
    open.door.get(PAGE).expect(200);
    open.door.get("/cargo/pass/index/config.json").expect(401);
}

#[test]
fn a_harness_mints_with_the_key_alone() {
    let (open, mut harness) = (Open::with("anonymous = false"), Project::empty());
    harness.set_env("DOOR_PASS_KEY_FILE", harness.write("key", open.project.read(".door/pass.key")).to_str().unwrap());
    let token = harness.door(&["sandbox", "create", "far"]).success().stdout;
    assert_eq!(harness.files("."), [harness.path("./key")]);
    open.door.get(PAGE).expect(401);
    open.door.client().token(token.trim()).get(PAGE).expect(200);
    open.project.door(&["sandbox", "list"]).success().says("far   active  default  1 of 1000000");
}

#[test]
fn a_network_gives_identity_to_ipv6_and_mapped_ipv4() {
    let open = Open::with(
        r#"listen = "[::]:0"
        anonymous = false
        network = [
            { cidr = "127.0.0.0/30", list = "missing" },
            { cidr = "::ffff:127.0.0.2/128", list = "default", name = "builders" },
            { cidr = "::1/128", list = "default" },
        ]"#,
    );
    let at =
        |address: &str| Client::new((address.parse::<std::net::IpAddr>().unwrap(), open.door.address.port()).into());
    for (client, status, sandbox) in [
        (at("::1"), 200, "::1/128"),
        (at("127.0.0.1").source("127.0.0.2"), 200, "builders"),
        (at("127.0.0.1"), 403, "127.0.0.0/30"),
        (at("127.0.0.1").source("127.0.0.9"), 401, "unauthenticated"),
    ] {
        client.get(PAGE).expect(status);
        assert_eq!(open.last_request()["sandbox"], sandbox);
    }
}

/// Every way of asking about the packages of the catalogue.
fn survey(client: &Client) -> Vec<Response> {
    let (new, layer) =
        (catalogue::wheel("hello", "1.1.0").door_path(), catalogue::image("library/base").blob_digests().remove(1));
    let paths = [
        "/pypi/simple/",
        PAGE,
        "/pypi/simple/Hello",
        &wheel_path(),
        &new,
        &format!("{new}.metadata"),
        "/pypi/simple/hooked/",
        "/pypi/simple/eval-solutions/",
        "/cargo/index/ad/de/adder",
        "/cargo/crates/adder/1.1.0/download",
        "/v2/library/base/manifests/1.0",
        "/v2/library/base/tags/list",
        &format!("/v2/library/base/blobs/{layer}"),
    ];
    let clients = [
        client.clone().header("Accept", JSON),
        client.clone().header("Range", "bytes=1-5"),
        client.clone().header("If-None-Match", "*"),
    ];
    paths
        .into_iter()
        .flat_map(|path| clients.iter().map(move |client| client.get(path)).chain([client.head(path)]))
        .collect()
}

#[test]
fn a_pass_that_narrows_its_list_sees_a_list_that_never_had_those_rows() {
    let open = Open::new();
    // On a door of its own, since refusals name the list.
    let plain = Open::new();
    plain.project.allowlist("default", "[pypi]\nhello = \"==1.0.0\"\nsourceonly = \"*\"\n[cargo]\nadder = \"=1.0.0\"");
    plain.project.door(&["lock"]).success();
    plain.project.door(&["reload"]).success();
    let bare = survey(&plain.sandbox(&["bare"]));
    let common = ["--deny", "pypi:hook*", "--deny", "oci:*"];
    assert_eq!(
        survey(
            &open.sandbox(
                &[&["denied", "--deny", "pypi:hello==1.1", "--deny", "cargo:adder@1.1.0"], &common[..]].concat()
            )
        ),
        bare
    );
    assert_eq!(survey(&open.sandbox(&[&["dated", "--as-of", "2024-05-01"], &common[..]].concat())), bare);
    let reason = |sandbox: &str, path: &str| {
        [open.project.requests(), plain.project.requests()]
            .into_iter()
            .flatten()
            .find(|record| record["sandbox"] == sandbox && record["path"] == path)
            .unwrap()["reason"]
            .clone()
    };
    assert_eq!(reason("denied", "/pypi/simple/hooked/"), "denied");
    assert_eq!(
        (reason("denied", "/pypi/simple/eval-solutions/"), reason("bare", "/pypi/simple/eval-solutions/")),
        (json!("tripwire"), json!("not-allowed"))
    );
}

#[test]
fn nothing_that_one_sandbox_does_changes_anothers_responses() {
    let open = Open::with("fill = \"on-demand\"").restart(|door, project| {
        door.stop();
        std::fs::remove_dir_all(project.path(".door/store")).unwrap();
    });
    let watcher = open.sandbox(&["watcher", "--deny", "pypi:hello==1.1.0"]);
    let before = survey(&watcher);
    open.project.allowlist("wide", "scripts = \"allow\"\n[pypi]\nhello = \"==1.1.0\"\nhooked = \"*\"");
    open.project.door(&["lock", "--all"]).success();
    open.project.door(&["reload"]).success();
    let other = open.sandbox(&["other", "--list", "wide", "--max-requests", "53"]);
    survey(&other);
    other.request("PUT", &wheel_path(), b"signal").expect(405);
    other.get(PAGE).expect(403);
    open.project.door(&["sandbox", "revoke", "other"]).success();
    assert_eq!(survey(&watcher), before);
}

#[test]
fn budgets_follow_the_pass_through_a_crash_and_a_rotation() {
    let (open, size) = (Open::new(), catalogue::wheel("hello", "1.0.0").bytes.len());
    let [counted, weighed, twin] =
        [["--max-requests", "3"], ["--max-bytes", &(size + 10).to_string()], ["--max-requests", "3"]]
            .map(|budget| open.token(&[&["same-name"], &budget[..]].concat()));
    open.door.client().token(&counted).get("/pypi/simple/answers/").expect(404);
    open.door.client().token(&weighed).get(&wheel_path()).expect(200);
    open.project.door(&["audit", "rotate"]).success();
    open.door.client().token(&counted).get(PAGE).expect(200);
    let open = open.restart(|door, _| drop(door.kill()));
    let [counted, weighed, twin] = [counted, weighed, twin].map(|token| open.door.client().token(&token));
    counted.get(PAGE).expect(200);
    assert!(counted.get(PAGE).expect(403).reason.contains("budget"));
    weighed.get(&wheel_path()).expect(403);
    weighed.clone().header("Range", "bytes=0-9").get(&wheel_path()).expect(206);
    twin.get(PAGE).expect(200);

    let started = Instant::now();
    (0..3).for_each(|_| drop(counted.get(PAGE).expect(403)));
    assert!(started.elapsed() >= Duration::from_secs(1), "a spent pass gets one refusal a second");
}

#[test]
fn requests_that_wait_for_their_records_cannot_overdraw_a_pass() {
    let open = Open::new();
    let token = open.token(&["frugal", "--max-requests", "3"]);
    open.door.client().token(&token).get(PAGE).expect(200);
    let mut connections = [(); 4].map(|()| open.door.client().connect().unwrap());
    // With the keeper paused, all are decided before any is on record.
    open.door.signal(Signal::STOP);
    for connection in &mut connections {
        connection.send(get_request(PAGE, Some(&token))).unwrap();
    }
    std::thread::sleep(Duration::from_millis(300));
    open.door.signal(Signal::CONT);
    let mut statuses = connections.map(|mut connection| connection.response_head().unwrap().status);
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 403, 403]);
}

#[test]
fn bad_terms_are_refused_before_a_token_is_made() {
    let open = Open::new();
    for (arguments, words) in [
        (&["anonymous"][..], "another name"),
        (&["a b"], "letters"),
        (&["a", "--list", "none"], "no allowlist `none`"),
        (&["a", "--deny", "six"], "pypi:"),
        (&["a", "--ttl", "5"], "24h"),
        (&["a", "--label", "x"], "KEY=VALUE"),
        (&["a", "--label", &format!("k={}", "v".repeat(9000))], "limit"),
    ] {
        open.project.door(&[&["sandbox", "create"], arguments].concat()).exits(2).says(words).never_says("door1_");
    }
}

#[test]
fn tokens_that_arrive_together_each_get_their_own_answer_and_open_once() {
    let open = Open::with("anonymous = false");
    let tokens: Vec<_> = (0..20).map(|number| open.token(&[&format!("s{number}")])).collect();
    // Each comes twice, with a wrong one between.
    let sent: Vec<_> = tokens.iter().flat_map(|token| [token.clone(), format!("{token}A"), token.clone()]).collect();
    let mut connections: Vec<_> = sent.iter().map(|_| open.door.client().connect().unwrap()).collect();
    for (index, (connection, token)) in connections.iter_mut().zip(&sent).enumerate() {
        connection.send(get_request(&format!("{PAGE}?s{}", index / 3), Some(token))).unwrap();
    }
    for (index, connection) in connections.iter_mut().enumerate() {
        connection.response_head().unwrap().expect(if index % 3 == 1 { 401 } else { 200 });
    }
    let allowed: Vec<_> = open.project.requests().into_iter().filter(|record| record["status"] == 200).collect();
    assert_eq!(allowed.len(), 40);
    for record in allowed {
        assert_eq!(record["path"], format!("{PAGE}?{}", record["sandbox"].as_str().unwrap()));
    }
    assert_eq!(open.project.events("sandbox").iter().filter(|record| record["action"] == "opened").count(), 20);
}
