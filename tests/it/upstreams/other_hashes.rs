//! Hashes other than SHA-256, which are never pinned and always checked.

use md5::{Digest as _, Md5};
use serde_json::json;
use sha2::{Digest as _, Sha384, Sha512};

use super::*;
use crate::support::{catalogue, sha256};

fn hashes(bytes: &[u8]) -> [(&'static str, String); 3] {
    let [md5, sha384, sha512] =
        [Md5::digest(bytes).to_vec(), Sha384::digest(bytes).to_vec(), Sha512::digest(bytes).to_vec()];
    [("md5", hex::encode(md5)), ("sha384", hex::encode(sha384)), ("sha512", hex::encode(sha512))]
}

#[test]
fn a_wheel_must_have_every_hash_that_its_page_gives() {
    let wheel = catalogue::wheel("hello", "1.0.0");
    let link = wheel.upstream_path();
    let pages = |name: &str, hex: &str| {
        let json = |hashes| json!({"files": [{"filename": wheel.filename, "url": link, "hashes": hashes}]}).to_string();
        let beside_sha256 = json(json!({ name: hex, "sha256": wheel.sha256() }));
        [format!("<a href='{link}#{name}={hex}'>x</a>"), json(json!({ name: hex })), beside_sha256]
    };
    for ((name, right), (_, wrong)) in hashes(&wheel.bytes).into_iter().zip(hashes(b"other")) {
        for (good, bad) in pages(name, &right.to_uppercase()).into_iter().zip(pages(name, &wrong)) {
            let upstream = Upstream::with_catalogue();
            let project = allowing(&upstream, HELLO);
            upstream.answer("/simple/hello/", Reply::ok("text/html", bad));
            project.door(&["lock"]).exits(1).says(&format!("expected {name} {wrong}, got {name} {right}"));
            assert_nothing_kept(&project);
            upstream.answer("/simple/hello/", Reply::ok("text/html", good));
            project.door(&["lock"]).success();
        }
    }
}

#[test]
fn metadata_that_fails_its_hash_is_not_believed() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let [(name, hex), ..] = hashes(wheel.metadata.as_ref().unwrap().as_bytes());
    let link = format!("<a href='{}' data-core-metadata='{name}={hex}'>x</a>", wheel.upstream_path());
    upstream.answer("/simple/hello/", Reply::ok("text/html", link));
    let forged = "Metadata-Version: 2.1\nName: hello\nVersion: 1.0.0\nRequires-Dist: answers\n";
    upstream.swap(&format!("{}.metadata", wheel.upstream_path()), forged);
    allowing(&upstream, HELLO).door(&["lock"]).success().says("is not what its page promises");
    assert_eq!(upstream.hits("/simple/answers/"), 0);
}

#[test]
fn a_plain_file_must_have_every_hash_of_its_fragment_even_once_it_is_pinned() {
    let upstream = Upstream::start();
    let url = upstream.add_file("/data.csv", "one");
    for ((name, right), (_, wrong)) in hashes(b"one").into_iter().zip(hashes(b"two")) {
        let project = Project::new(&upstream);
        let allow = |fragment: String| project.door(&["allow", &format!("file:{url}#{fragment}")]);
        allow(format!("{name}={wrong}")).exits(1).says(&right).says(&wrong);
        assert_nothing_kept(&project);
        allow(format!("{name}={right}")).success();
        assert!(project.read("allowlists/default.toml").contains(&right));
        allow(format!("sha256={}&{name}={wrong}", sha256("one"))).exits(1).says("mismatch");
        project.allowlist("default", &format!("files = ['{url}', '{url}#{name}=cut-short']"));
        project.door(&["lock", "--check"]).exits(1);
        project.door(&["lock"]).exits(1).says("mismatch");
    }
}

#[test]
fn each_algorithm_gives_its_published_digest_and_an_unknown_one_is_named() {
    let upstream = Upstream::start();
    let (url, project) = (upstream.add_file("/abc", "abc"), Project::new(&upstream));
    let fragment = "MD5=900150983cd24fb0d6963f7d28e17f72&sha1=a9993e364706816aba3e25717850c26c9cd0d89d\
        &sha224=23097d223405d8228642a477bda255b32aadbce4bda0b3f7e36c9da7\
        &sha3_256=3a985da74fe225b2045c172d6bd390bd855f086e3e9d525b46bfe24511431532";
    let allowed = project.door(&["allow", &format!("file:{url}#{fragment}&whirlpool={}", "0".repeat(128))]);
    allowed.success().says("cannot compute whirlpool");
}

#[test]
fn a_manifest_must_have_the_sha512_that_its_registry_announces() {
    let manifest = catalogue::image("library/base").bytes;
    for (bytes, code) in [(&manifest[..], 0), (b"other", 1)] {
        let (upstream, [.., (name, hex)]) = (Upstream::with_catalogue(), hashes(bytes));
        upstream.on(BASE_TAG, move |exchange| {
            exchange.send_edited(|usual| usual.header("Docker-Content-Digest", format!("{name}:{hex}")))
        });
        allowing(&upstream, BASE).door(&["lock"]).exits(code);
    }
}

#[test]
fn a_links_sha256_is_checked_whatever_the_entry_says_beside_it() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let url = format!(
        "{}#sha256={}",
        upstream.add_file(&format!("/other/{}", wheel.filename), wheel.bytes.clone()),
        "0".repeat(64)
    );
    for stated in [String::new(), wheel.sha256()] {
        let page = json!({"files": [{"filename": wheel.filename, "url": url, "hashes": {"sha256": stated}}]});
        upstream.answer("/simple/hello/", Reply::ok("application/vnd.pypi.simple.v1+json", page.to_string()));
        Project::new(&upstream).door(&["allow", "pypi:hello"]).exits(1).says("hash mismatch");
    }
}
