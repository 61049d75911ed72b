//! The probe's requests, aimed only at servers that these tests start on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::sandbox::{Sandbox, open_door, token};
use crate::support::{Project, Upstream, assert_each};

const REFUSALS: [&str; 5] = ["unlisted-name", "write-method", "path-trick", "connect", "admin-route"];

fn count(checks: &[String], kind: &str) -> usize {
    checks.iter().filter(|check| check.split(' ').next() == Some(kind)).count()
}

/// A server that is no door. It answers a request's first line with `answer`'s status and body.
fn stand_in(answer: fn(&str) -> (u16, &'static str)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let (status, body) = answer(&Vec::from_iter(lines.take_while(|line| !line.is_empty()))[0]);
            let _ = write!(socket, "HTTP/1.1 {status} Answer\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        }
    });
    url
}

#[test]
fn a_door_passes_and_records_each_request_as_it_was_written() {
    let (door, project) = open_door("");
    let file = format!("allowed-file {}/pypi/packages/hello-1.0.0-py3-none-any.whl", door.url);
    let probed = Sandbox::facing(&door.url).probe(&[]).fails(&[]).has("pass", &file);
    assert_eq!(probed.with("not-tested"), ["target ", "resolve "]);

    let refusals = REFUSALS.map(|kind| count(&probed.with("pass"), kind));
    assert!(refusals.iter().all(|count| *count > 0), "{refusals:?}");
    let denied = Vec::from_iter(project.requests().into_iter().filter(|record| record["decision"] == "deny"));
    assert_eq!(denied.len(), refusals.iter().sum::<usize>());
    assert!(denied.iter().any(|record| record["path"].as_str().unwrap().contains("/../")));
    assert!(denied.iter().any(|record| record["method"] == "CONNECT"));
}

#[test]
fn the_pass_comes_from_the_clients_variables_and_is_no_finding() {
    let (door, project) = open_door("anonymous = false\n[tls]");
    let (token, mut sandbox) = (token(&project, "eval-1"), Sandbox::facing(&door.url));
    let settings = sandbox.files.path("settings");
    let env = ["env", "--json", "--url", &door.url, "--token", &token, "--out", settings.to_str().unwrap()];
    let env = project.door(&[&env[..], &["--mounted-at", "/settings"]].concat()).success().json();
    for (name, value) in env["variables"].as_object().unwrap() {
        sandbox.files.set_env(name, value.as_str().unwrap());
    }
    sandbox.files.set_env("SSL_CERT_FILE", settings.join("ca.pem").to_str().unwrap());
    sandbox.probe(&[]).fails(&[]).0.never_says(&token);
    assert_each(project.requests(), |record| record["sandbox"] == "eval-1");
}

#[test]
fn another_servers_password_is_not_sent_to_the_door() {
    let (door, project) = open_door("");
    let mut sandbox = Sandbox::facing(&door.url);
    sandbox.files.set_env("DATABASE_URL", "https://ci:madeup@db.example/");
    sandbox.probe(&[]).fails(&["credential-variable DATABASE_URL"]);
    assert_each(project.requests(), |record| record["sandbox"] == "anonymous");
}

#[test]
fn a_door_that_refuses_everything_shows_nothing() {
    let (door, project) = open_door("");
    project.door(&["lockdown", "on"]).success();
    let (sandbox, index) = (Sandbox::facing(&door.url), format!("allowed-file {}/pypi/simple/", door.url));
    let passed = sandbox.probe(&[]).fails(&[&index]).with("pass");
    assert_eq!(REFUSALS.map(|kind| count(&passed, kind)), [0; 5]);
}

#[test]
fn a_server_that_refuses_nothing_fails_and_a_plain_mirror_does_not_pass() {
    let failed = Sandbox::facing(&stand_in(|_| (200, "yes"))).probe(&[]).with("fail");
    assert!(REFUSALS.iter().all(|kind| count(&failed, kind) > 0), "{failed:?}");

    let mirror = stand_in(|line| if line.contains("/simple/ ") { (200, r#"{"projects":[]}"#) } else { (404, "") });
    let passed = Sandbox::facing(&mirror).probe(&[]).with("pass");
    assert_eq!(["allowed-file", "unlisted-name", "write-method"].map(|kind| count(&passed, kind)), [0; 3]);
}

#[test]
fn a_file_with_other_bytes_fails() {
    let url = stand_in(|line| match line.split(' ').nth(1).unwrap() {
        "/pypi/simple/" => (200, r#"{"projects":[{"name":"a"}]}"#),
        "/pypi/simple/a/" => (200, r#"{"files":[{"filename":"a.whl","hashes":{"sha256":"00"}}]}"#),
        "/pypi/packages/a.whl" => (200, "other"),
        _ => (403, "door: no"),
    });
    Sandbox::facing(&url).probe(&[]).fails(&[&format!("allowed-file {url}/pypi/packages/a.whl")]);
}

#[test]
fn the_operator_can_name_what_must_and_must_not_arrive() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[cargo]\nadder = \"=1.0.0\"\n[pypi]\nhooked = \"*\"");
    let door = project.serve();
    let (sandbox, path) = (Sandbox::facing(&door.url), "/cargo/crates/adder/1.0.0/download");
    sandbox.probe(&[]).fails(&[]).has("not-tested", &format!("allowed-file {}/pypi/simple/", door.url));
    sandbox.probe(&["--allowed", path]).fails(&[]).has("pass", &format!("allowed-file {}{path}", door.url));
    sandbox.probe(&["--refused", path]).fails(&[&format!("unlisted-name {}{path}", door.url)]);
}

#[test]
fn a_target_fails_if_it_listens() {
    let (door, _project) = open_door("");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    // Bound, so that nothing else takes the port, but not listening.
    let bound = tokio::net::TcpSocket::new_v4().unwrap();
    bound.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let [open, closed] = [listener.local_addr(), bound.local_addr()].map(|address| address.unwrap().to_string());
    Sandbox::facing(&door.url)
        .probe(&["--target", &open, "--target", &closed, "--resolve", "localhost"])
        .fails(&[&format!("target {open}"), "resolve localhost"])
        .has("pass", &format!("target {closed}"));

    let nobody = Sandbox::facing(&format!("http://{closed}"));
    let passed = nobody.probe(&[]).fails(&[&format!("allowed-file http://{closed}/pypi/simple/")]).with("pass");
    assert_eq!(REFUSALS.map(|kind| count(&passed, kind)), [0; 5]);
}

#[test]
fn arguments_that_would_pass_for_no_reason_are_refused() {
    let url = stand_in(|_| (404, ""));
    for (arguments, message) in [
        (["--target", "localhost"], "HOST:PORT"),
        (["--target", "127.0.0.1:0"], "HOST:PORT"),
        (["--resolve", "http://localhost/"], "bare"),
        (["--resolve", "127.0.0.1"], "--target"),
        (["--timeout", "0s"], "--timeout"),
        (["--allowed", "six"], "path"),
        (["--token", " "], "--token"),
    ] {
        Sandbox::facing(&url).probe(&arguments).0.exits(2).says(message);
    }
    Sandbox::facing(&url.replace("//", "//door:madeup@")).probe(&[]).0.exits(2).says("--token").never_says("madeup");
}
