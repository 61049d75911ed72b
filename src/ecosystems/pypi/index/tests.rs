use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const WHEEL: &str = "a_b-1.0-py3-none-any.whl";

fn parse(content_type: &str, body: &str) -> Result<Project, String> {
    Project::parse("a-b", &"https://index.example/simple/a-b/".parse().unwrap(), content_type, body.as_bytes())
}

fn html(body: &str) -> Project {
    parse("text/html", body).unwrap()
}

/// A page with one wheel, whose entry has these fields too.
fn entry(fields: Value) -> Option<File> {
    let mut entry = json!({ "filename": WHEEL, "url": WHEEL });
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    parse("application/json", &json!({ "files": [entry, 7] }).to_string()).unwrap().files.pop()
}

#[test]
fn links_resolve_against_the_page_or_its_first_base() {
    for (head, href, url) in [
        ("", "", "https://index.example/simple/a-b/"),
        ("", "../../+f/", "https://index.example/+f/"),
        ("", "//cdn.example/", "https://cdn.example/"),
        ("<base href='/one/'><base href='/two/'>", "", "https://index.example/one/"),
    ] {
        let files = html(&format!("{head}<A HREF={href}{WHEEL}?a=1&amp;b=2#md5=00>x</A>")).files;
        assert_eq!(files[0].url.as_str(), format!("{url}{WHEEL}?a=1&b=2"));
        assert_eq!(files[0].sha256, None);
    }
}

#[test]
fn a_name_is_decoded_once_and_taken_from_the_text_where_the_url_has_none() {
    for (anchor, name) in [
        ("<a href='a_b-1.0%2Bcpu.tar.gz'>x</a>", Some("a_b-1.0+cpu.tar.gz")),
        ("<a href='a_b-1%210.tar.gz'>x</a>", Some("a_b-1!0.tar.gz")),
        ("<a href='a_b-1.0%252Bcpu.tar.gz'>x</a>", None),
        ("<a href='/get?id=7'>\n A.B-1.0.zip </a>", Some("A.B-1.0.zip")),
        ("<a href='/get?id=7'></a>a-b-1.0.zip", None),
        ("<a href='file:///a-b-1.0.zip'>a-b-1.0.zip</a>", None),
        ("<!-- <a href='a-b-1.0.zip'>x</a> -->", None),
    ] {
        assert_eq!(html(anchor).files.first().map(|file| file.name.as_str()), name, "{anchor}");
    }
}

#[test]
fn other_entries_are_skipped_and_their_digests_kept() {
    let others =
        ["a-b-2004d.tar.gz", "a_b-1.0-py2.7.egg", "a_b-1.0.win32.exe", "a_b-1.0.whl", "c-1.0.zip", "../", WHEEL];
    let anchor = |name: &&str| format!("<a href='{name}#sha256={}'>x</a>", Digest::of(name));
    let project = html(&[WHEEL].iter().chain(&others).map(anchor).collect::<String>());
    assert_eq!(project.files.len(), 1);
    assert_eq!(project.skipped_sha256, others.map(Digest::of));
}

#[test]
fn odd_fields_cost_the_field_but_an_unreadable_digest_costs_the_file() {
    let plain = entry(json!({})).unwrap();
    for odd in [
        json!({ "requires-python": null, "upload-time": "yesterday", "size": -1, "hashes": {} }),
        json!({ "requires-python": " ", "upload-time": null, "size": 0, "hashes": { "crc": "00" }, "yanked": "" }),
        json!({ "data-dist-info-metadata": true, "core-metadata": false, "_private": [1], "hashes": null }),
    ] {
        assert_eq!(entry(odd).as_ref(), Some(&plain));
    }
    assert_eq!(entry(json!({ "hashes": { "sha256": "00" } })), None);
    assert_eq!(entry(json!({ "filename": "../a-b-1.0.zip" })), None);
}

#[test]
fn yanks_and_metadata_are_read_in_every_spelling() {
    let anchor = |attributes: &str| html(&format!("<a href={WHEEL} {attributes}>x</a>")).files.remove(0);
    assert_eq!(anchor("data-yanked").yanked.as_deref(), Some(""));
    assert_eq!(entry(json!({ "yanked": true })).unwrap().yanked.as_deref(), Some(""));
    assert_eq!(entry(json!({ "yanked": "broken" })).unwrap().yanked.as_deref(), Some("broken"));
    assert!(anchor("data-dist-info-metadata=true").has_metadata);
    assert!(entry(json!({ "core-metadata": {} })).unwrap().has_metadata);
    let digest = Digest::of("metadata");
    assert_eq!(anchor(&format!("data-core-metadata='sha256={digest}'")).metadata_sha256, Some(digest));
}

#[test]
fn a_status_is_kept_and_a_later_major_version_refused() {
    let page =
        html("<meta name=pypi:project-status content=quarantined><meta name=pypi:repository-version content=1.9>");
    assert_eq!(page.status.as_deref(), Some("quarantined"));
    assert_eq!(
        parse("", r#"{"files":[],"project-status":{"status":"active"}}"#),
        Ok(Project { states_api: true, ..Project::default() })
    );
    assert!(parse("", r#"{"files":[],"meta":{"api-version":"2.0"}}"#).unwrap_err().contains("2.0"));
    assert!(parse("", "<meta name=pypi:repository-version content=10.0>").is_err());
    assert!(parse("application/json", "").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn both_formats_give_the_same_file(version in "[1-9]\\.[0-9](rc1|\\+cpu)?", python in "[<>=&\"'3.,;a-z]{1,12}", reason in "\\PC{1,20}") {
        let (name, digest) = (format!("a_b-{version}.tar.gz"), Digest::of(&version));
        let anchor = maud::html! { a href={ (name) "#sha256=" (digest) } data-requires-python=(python) data-yanked=(reason) {} };
        let fields = json!({ "filename": name, "url": name, "hashes": { "sha256": digest }, "requires-python": python, "yanked": reason });
        prop_assert_eq!(html(&anchor.into_string()).files, [entry(fields).unwrap()]);
    }
}
