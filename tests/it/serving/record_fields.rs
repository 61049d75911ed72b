//! What records say beyond the decision: the client, what was cut, and who threw a switch.

use serde_json::{Value, json};

use super::{Open, PAGE, wheel_path};
use crate::support::eventually;

/// In the shape that pip sends, with long values.
const PIP: &str = concat!(
    r#"pip/25.1.1 {"ci":null,"cpu":"aarch64","distro":{"id":"Plow","libc":{"lib":"glibc","version":"2.34"},"#,
    r#""name":"Red Hat Enterprise Linux","version":"9.4"},"implementation":{"name":"CPython","version":"3.12.10"},"#,
    r#""installer":{"name":"pip","version":"25.1.1"},"openssl_version":"OpenSSL 3.0.15 3 Sep 2024","#,
    r#""python":"3.12.10","rustc_version":"1.87.0","setuptools_version":"80.9.0","#,
    r#""system":{"name":"Linux","release":"5.14.0-427.13.1.el9_4.aarch64"}}"#
);

#[test]
fn only_index_pages_record_the_agent_and_never_a_token_in_it() {
    let open = Open::new();
    let agent_recorded = |agent: &str, path: &str| {
        open.door.client().header("User-Agent", agent).get(path);
        open.last_request()["agent"].clone()
    };
    for page in [PAGE, "/pypi/simple/unlisted/", "/cargo/index/ad/de/adder"] {
        assert_eq!(agent_recorded(PIP, page), PIP, "{page}");
    }
    assert_eq!(agent_recorded(PIP, &wheel_path()), Value::Null);
    assert_eq!(agent_recorded(&"é".repeat(3000), PAGE), "é".repeat(256));
    assert_eq!(agent_recorded(&format!("tool {}", open.token(&["a"])), PAGE), "tool door1_");
    open.door.client().token("wrong").header("User-Agent", PIP).get(PAGE).expect(401);
    assert_eq!(open.last_request()["agent"], Value::Null);
}

#[test]
fn a_path_or_method_that_was_cut_is_marked() {
    let open = Open::new();
    for (method, path, cut) in [
        ("GET", format!("/{}", "x".repeat(255)), Value::Null),
        ("GET", format!("/{}", "x".repeat(256)), json!(true)),
        ("GET", format!("/{}", open.token(&["a"])), json!(true)),
        (&"X".repeat(33), "/".into(), json!(true)),
    ] {
        open.door.client().request(method, &path, b"");
        assert_eq!(open.last_request()["cut"], cut, "{method} {path}");
    }
}

#[test]
fn each_switch_records_who_threw_it_and_why_with_the_door_up_or_down() {
    let Open { door, project, upstream: _upstream } = Open::new();
    let account = String::from_utf8(std::process::Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
    let user = format!("user {}", account.trim());
    let throw_each = || {
        for switch in
            [&["lockdown", "on"][..], &["lockdown", "off"], &["sandbox", "revoke", "a"], &["sandbox", "rotate"]]
        {
            let recorded = |flags: &[&str]| {
                project.door(&[switch, flags].concat()).success();
                let record = project.records().into_iter().rfind(|record| record["event"] == switch[0]).unwrap();
                (record["by"].clone(), record["why"].clone())
            };
            assert_eq!(recorded(&[]), (json!(user), Value::Null));
            let remarked = recorded(&["--by", "on-call", "--reason", "a drill"]);
            assert_eq!(remarked, (json!(format!("{user} for on-call")), json!("a drill")));
        }
    };
    throw_each();
    door.stop();
    throw_each();
    project.door(&["lockdown", "on", "--reason", "leaked door1_SECRET-of_a.pass, twice"]).success();
    assert_eq!(project.events("lockdown").pop().unwrap()["why"], "leaked door1_..., twice");
    project.door(&["lockdown", "off"]).success();
    project.door(&["lockdown", "on", "--reason", &"x".repeat(9000)]).success().says("first 500 bytes");
    assert_eq!(project.events("lockdown").pop().unwrap()["why"], "x".repeat(500));
    project.door(&["lockdown", "off"]).success();
    let mut command = project.command(&["lockdown", "on"]);
    command.env("SUDO_USER", <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"ren\xe9"));
    crate::support::Output::of(command).success();
    assert_eq!(project.events("lockdown").pop().unwrap()["by"], format!("{user} for ren\u{fffd}"));
}

#[test]
fn a_revocation_on_a_tripwire_names_the_alert() {
    let open = Open::with("[alerts]\nrevoke_on_tripwire = true");
    open.sandbox(&["a"]).get("/pypi/simple/eval-answers/").expect(404);
    let revocation = || open.project.events("sandbox").into_iter().find(|record| record["action"] == "revoked");
    eventually("it is revoked", || revocation().is_some());
    let record = revocation().unwrap();
    assert_eq!((&record["by"], &record["why"]), (&json!("alert tripwire"), &json!("pypi:eval-*")));
}
