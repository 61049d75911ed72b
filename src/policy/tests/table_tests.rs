use serde_json::json;

use super::*;
use crate::audit::Reason::{self, Denied, InstallScript, NotAllowed, NotPinned, Tripwire};
use crate::digest::Blob;
use crate::policy::{Content, Denial, Narrowing, Table, list_flag};

/// `a` has a clean release of 2020, another of 2022, and one that waits for approval. `w` has only one that waits.
fn table(settings: &str) -> Table {
    let waits = "findings = [{ kind = 'pth' }]";
    let pins = [
        release_with("a-1", &["uploaded = '2020-01-01T00:00:00Z'"]),
        release_with("a-2", &["uploaded = '2022-01-01T00:00:00Z'"]),
        release_with("a-3", &[waits]),
        release_with("w-1", &[waits]),
        krate("c", "1.0.0"),
        krate("c", "2.0.0") + "findings = [{ kind = 'build-script' }]\n",
        image("1", "one", &["shared", "own"]),
        image("2", "two", &["shared"]),
        plain("https://data.example/f", "f"),
        plain("http://plain.example:8080/g", "g"),
    ];
    let rules = "pypi = { a = '*', w = '*', unlocked = '*' }\ncargo.c = '*'\noci.'r.example/app' = ['1', '2']\n\
                 files = ['https://data.example/f', 'http://plain.example:8080/g', 'http://data.example/unlocked']";
    Table::new(snapshot(&format!("{settings}\n{rules}"), &pins))
}

/// Nothing, a date, or a pattern to deny.
fn narrowing(text: &str) -> Narrowing {
    let mut narrowing = Narrowing::default();
    if text.contains(':') {
        narrowing.deny.push(text.parse().unwrap());
    } else if !text.is_empty() {
        narrowing.as_of = Some(day(text));
    }
    narrowing
}

fn download(stem: &str) -> String {
    format!("/pypi/packages/{}", wheel_name(stem))
}

fn layer(bytes: &str) -> String {
    format!("/v2/r.example/app/blobs/{}", sha(bytes).prefixed())
}

fn decide(settings: &str, pass: &str, target: &str) -> Result<Content, Denial> {
    table(settings).decide(&route(target), &narrowing(pass)).map(|permit| permit.content().clone())
}

#[test]
fn a_request_gets_the_pinned_bytes_of_the_first_row_that_is_served() {
    for (settings, pass, target, owner, bytes) in [
        ("", "", &*download("a-1"), "pypi:a==1", &*wheel_name("a-1")),
        ("", "2020-01-01", &download("a-1"), "pypi:a==1", &wheel_name("a-1")),
        ("deny = ['pypi:a==1']", "pypi:a==3", &download("a-2"), "pypi:a==2", &wheel_name("a-2")),
        ("scripts = 'allow'", "", &download("a-3"), "pypi:a==3", &wheel_name("a-3")),
        ("", "2000-01-01", "/v2/r.example/app/manifests/2", "oci:r.example/app:2", "two"),
        ("deny = ['oci:r.example/app:1']", "", &layer("shared"), "oci:r.example/app:2", "shared"),
        ("", "", "/files/data.example/f", "file:https://data.example/f", "f"),
        ("", "", "/files/plain.example:8080/g", "file:http://plain.example:8080/g", "g"),
    ] {
        let permit = table(settings).decide(&route(target), &narrowing(pass)).unwrap();
        assert_eq!(permit.package(), Some(&package(owner)));
        assert!(matches!(permit.content(), Content::File { blob, .. } if *blob == Blob::of(bytes)), "{target}");
    }
}

#[test]
fn a_refusal_has_one_reason_for_the_log_and_one_for_the_client() {
    let by_digest = format!("deny = ['oci:r.example/app@{}']", sha("one").prefixed());
    let cases: &[(&str, &str, &str, Reason, Reason)] = &[
        ("", "", "/pypi/simple/unknown/", NotAllowed, NotAllowed),
        ("", "", "/pypi/simple/unlocked/", NotPinned, NotPinned),
        ("", "", &download("a-9"), NotPinned, NotPinned),
        ("", "", &download("a-3"), InstallScript, InstallScript),
        ("", "", &layer("unknown"), NotPinned, NotPinned),
        ("", "", "/files/data.example/unknown", NotAllowed, NotAllowed),
        ("", "", "/files/data.example/unlocked", NotPinned, NotPinned),
        ("deny = ['pypi:a']", "", "/pypi/simple/a/", Denied, Denied),
        ("deny = ['pypi:a']", "", &download("a-1"), Denied, Denied),
        ("deny = ['pypi:a']", "", &download("a-3"), Denied, Denied),
        ("deny = ['pypi:a']", "", &download("a-9"), Denied, Denied),
        ("deny = ['pypi:a<4']", "", "/pypi/simple/a/", Denied, Denied),
        ("deny = ['pypi:un*']", "", "/pypi/simple/unknown/", Denied, NotAllowed),
        ("deny = ['pypi:un*']", "", "/pypi/simple/unlocked/", Denied, Denied),
        ("deny = ['oci:r.example/app:1']", "", &layer("own"), Denied, Denied),
        (&by_digest, "", "/v2/r.example/app/manifests/1", Denied, Denied),
        ("", "pypi:a", &download("a-1"), Denied, NotAllowed),
        ("", "pypi:a==1", &download("a-1"), Denied, NotPinned),
        ("", "pypi:a<4", "/pypi/simple/a/", Denied, NotAllowed),
        ("", "pypi:unlocked", "/pypi/simple/unlocked/", Denied, NotAllowed),
        ("deny = ['pypi:a']", "pypi:a", &download("a-1"), Denied, NotAllowed),
        ("", "2021-01-01", &download("a-2"), NotPinned, NotPinned),
        ("", "2021-01-01", &download("w-1"), NotPinned, NotAllowed),
        ("", "2019-01-01", "/pypi/simple/a/", NotPinned, NotAllowed),
        ("deny = ['pypi:a']", "2019-01-01", &download("a-1"), Denied, NotAllowed),
        ("tripwires = ['pypi:un*']", "", "/pypi/simple/unknown/", Tripwire, NotAllowed),
        ("tripwires = ['pypi:un*']", "", "/pypi/simple/unlocked/", Tripwire, NotAllowed),
        ("tripwires = ['pypi:a']", "", "/pypi/simple/a/", Tripwire, NotAllowed),
        ("tripwires = ['pypi:a==1']", "", &download("a-1"), Tripwire, NotPinned),
        ("tripwires = ['pypi:a<4']", "", "/pypi/simple/a/", NotAllowed, NotAllowed),
        ("tripwires = ['pypi:a']\ndeny = ['pypi:a']", "pypi:a", &download("a-1"), Tripwire, NotAllowed),
        ("tripwires = ['oci:r.example/app:1']", "2000-01-01", &layer("own"), Tripwire, NotPinned),
        ("tripwires = ['file:http://data.example/*']", "", "/files/data.example/x", Tripwire, NotAllowed),
    ];
    for &(settings, pass, target, logged, shown) in cases {
        let denial = decide(settings, pass, target).unwrap_err();
        assert_eq!((denial.reason, denial.shown), (logged, shown), "{target} with {settings:?} and {pass:?}");
        assert_eq!(denial.tripwire.is_some(), logged == Tripwire, "{target} with {settings:?}");
        assert!(denial.tripwire.is_none_or(|rule| settings.contains(&format!("'{rule}'"))), "{settings}");
    }
}

#[test]
fn a_client_cannot_tell_a_hidden_package_from_one_that_was_never_listed() {
    let told = |denial: Denial| (denial.shown, denial.status, denial.message);
    let empty = Table::new(Snapshot::empty("default"));
    for target in ["/pypi/simple/a/", "/pypi/simple/a", "/pypi/simple/unlocked/", &download("a-1"), &download("a-3")] {
        let unlisted = told(empty.decide(&route(target), &narrowing("")).unwrap_err());
        for (settings, pass) in [("tripwires = ['pypi:*']", ""), ("", "pypi:*")] {
            assert_eq!(told(decide(settings, pass, target).unwrap_err()), unlisted, "{target}");
        }
    }
}

#[test]
fn a_page_names_what_is_served_and_what_waits_unless_that_would_stop_a_resolver() {
    let entries = ["a-1-py3", "a-2-py3", "a-3-py3", "w-1-py3", "c 1.0.0", "c 2.0.0"];
    for (settings, pass, target, listed) in [
        ("", "", "/pypi/simple/a/", "a-1-py3 a-2-py3"),
        ("", "2021-01-01", "/pypi/simple/a/", "a-1-py3"),
        ("", "pypi:a==1", "/pypi/simple/a/", "a-2-py3"),
        ("tripwires = ['pypi:a==2']", "", "/pypi/simple/a/", "a-1-py3"),
        ("deny = ['pypi:a<3']", "", "/pypi/simple/a/", "a-3-py3"),
        ("", "", "/pypi/simple/w/", "w-1-py3"),
        ("", "", "/cargo/index/1/c", "c 1.0.0 c 2.0.0"),
        ("deny = ['cargo:c@2']", "", "/cargo/index/1/c", "c 1.0.0"),
        ("deny = ['pypi:*']", "", "/pypi/simple/", ""),
    ] {
        let Ok(Content::Page(page)) = decide(settings, pass, target) else { panic!("{target} is no page") };
        let body = String::from_utf8_lossy(&page.body);
        assert_eq!(words(entries.iter().filter(|entry| body.contains(**entry))), listed, "{settings}, {pass}");
    }
    assert_eq!(decide("", "", "/pypi/simple/a"), Ok(Content::Redirect("a/".into())));
}

#[test]
fn a_refusal_says_what_an_operator_can_do() {
    for (target, status, advice) in [
        ("/pypi/simple/unknown/", 404, "add it with `door allow pypi:unknown`"),
        ("/pypi/simple/unlocked/", 404, "has a rule but no pin. An operator must run `door lock`"),
        (&download("a-9"), 403, "check `platforms` and `python`"),
        (&download("a-3"), 403, "review it with `door approve "),
        ("/cargo/crates/c/9.0.0/download", 403, "cargo:c@9.0.0 is not pinned"),
        ("/v2/r.example/app/manifests/9", 404, "is not pinned"),
        ("/v2/r.example/app/manifests/2", 403, "is denied by the allowlist's rule oci:r.example/app:2"),
        ("/files/data.example/a?token=hunter2", 403, "give its whole URL"),
    ] {
        let denial = decide("deny = ['oci:r.example/app:2']", "", target).unwrap_err();
        assert!(denial.status == status && denial.message.contains(advice), "{denial:?}");
    }
    assert_eq!([list_flag("default"), list_flag("team")], ["", " --list team"]);
}

#[test]
fn a_name_that_is_cut_short_is_never_offered_as_a_command() {
    let message = |length: usize| {
        let path = "x".repeat(length - "file:https://data.example/".len());
        decide("", "", &format!("/files/data.example/{path}")).unwrap_err().message
    };
    assert!(message(256).contains("`door allow "));
    assert!(message(257).ends_with("... is not served. An operator can see more with `door suggest`"));
}

#[test]
fn a_host_has_files_only_if_the_client_may_get_one() {
    for (settings, pass, host, port, expected) in [
        ("", "", "data.example", 443, true),
        ("", "", "plain.example", 8080, true),
        ("", "", "data.example", 8080, false),
        ("", "", "other.example", 443, false),
        ("", "file:https://data.example/*", "data.example", 443, false),
        ("deny = ['file:*']", "", "data.example", 443, false),
    ] {
        assert_eq!(table(settings).has_file_at(host, port, &narrowing(pass)), expected, "{host}:{port} {pass}");
    }
}

#[test]
fn a_replay_gives_the_recorded_answers_unless_a_pattern_now_forbids_them() {
    let answer = |target: &str, package: &str, answer: serde_json::Value| {
        let recorded = json!({"route": route(target), "package": package, "content_type": "a/b", "answer": answer});
        serde_json::from_str(&recorded.to_string()).unwrap()
    };
    let mut recording = snapshot("deny = ['pypi:denied']\ntripwires = ['pypi:wire']", &[]);
    recording.recorded = vec![
        answer("/files/data.example/f", "file:https://data.example/f", json!({"file": Blob::of("f")})),
        answer("/pypi/simple/wire", "pypi:wire", json!({"redirect": "wire/"})),
        answer("/pypi/simple/denied", "pypi:denied", json!({"redirect": "denied/"})),
        answer("/pypi/simple/a", "pypi:a", json!({"redirect": "a/"})),
        answer("/pypi/simple/a/", "pypi:a", json!({"page": {"body": "as it was", "more_after": null}})),
    ];
    let table = Table::new(Snapshot::from_json(&recording.to_json()).unwrap());
    let ask = |target: &str, pass: &str| {
        let decision = table.decide(&route(target), &narrowing(pass));
        decision.map(|permit| permit.content().clone()).map_err(|denial| denial.reason)
    };
    assert_eq!(ask("/files/data.example/f", ""), Ok(Content::File { blob: Blob::of("f"), content_type: "a/b".into() }));
    assert_eq!(ask("/pypi/simple/a", ""), Ok(Content::Redirect("a/".into())));
    assert!(matches!(ask("/pypi/simple/a/", ""), Ok(Content::Page(page)) if page.body == "as it was"));
    assert_eq!(ask("/pypi/simple/a/", "pypi:a"), Err(Denied));
    assert_eq!(ask("/pypi/simple/denied", ""), Err(Denied));
    assert_eq!(ask("/pypi/simple/wire", ""), Err(Tripwire));
    assert_eq!(ask("/pypi/simple/other/", ""), Err(NotAllowed));
    assert!(table.has_file_at("data.example", 443, &narrowing("")));
}
