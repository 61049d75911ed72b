//! The table of faults holds for indexes and packs too, and in every ecosystem.

use serde_json::json;

use super::*;
use crate::support::{Build, Channel, Deb, Model, NodePackage, Repository, SigningKey, Suite, zip};

const DATE: &str = "2024-01-01T00:00:00Z";

/// The first answer is cut, the second is a passing fault, and the third is whole.
fn falter(upstream: &Upstream, path: &str) {
    upstream.on(path, |exchange| match exchange.earlier {
        0 => exchange
            .socket
            .write_all(&[&exchange.usual.head(), &exchange.usual.body[..exchange.usual.body.len() / 2]].concat()),
        1 => exchange.send(Reply::new(503)),
        _ => exchange.send_usual(),
    });
}

fn with_build(upstream: &Upstream, build: &Build) -> Project {
    let (project, channel) = (allowing(upstream, "[conda]\na = '*'"), Channel::at(upstream, "main"));
    channel.publish([build]);
    channel.configure(&project);
    project
}

fn with_deb(upstream: &Upstream, deb: Deb) -> (Project, Suite) {
    let (project, suite) = (allowing(upstream, "[apt]\nlibx = '*'"), Suite::new("stable", [deb]));
    suite.publish(upstream);
    Suite::configure(&project, upstream, "debian", &["stable"]);
    (project, suite)
}

#[test]
fn a_channel_in_a_bucket_may_forbid_a_subdir_that_it_lacks() {
    let upstream = Upstream::start();
    let project = with_build(&upstream, &Build::new("a", "1").with("subdir", "noarch"));
    upstream.answer("/channels/main/linux-64/*", Reply::new(403));
    project.door(&["lock"]).success().says("conda:a=1");

    let upstream = Upstream::start();
    let project = with_build(&upstream, &Build::new("a", "1"));
    project.door(&["lock"]).success();
    upstream.answer("/channels/*", Reply::new(403));
    project.door(&["scan"]).exits(1).says("403").never_says("vanished");
}

#[test]
fn a_channels_index_is_asked_for_again() {
    let upstream = Upstream::start();
    let project = with_build(&upstream, &Build::new("a", "1"));
    falter(&upstream, "/channels/main/linux-64/repodata.json");
    project.door(&["lock"]).success();
}

#[test]
fn a_pack_is_asked_for_again() {
    let upstream = Upstream::start();
    let project = allowing(&upstream, "[git]\n'forge.example/o/r' = 'main'");
    Repository::configure(&project, &upstream);
    Repository::new("r", &[("a", "text")], DATE).publish(&upstream);
    falter(&upstream, "/forge/o/r.git/git-upload-pack");
    project.door(&["lock"]).success();
}

#[test]
fn an_export_of_advisories_is_asked_for_again() {
    let upstream = Upstream::with_catalogue();
    let url = upstream.add_file("/all.zip", zip([("a.json", r#"{"id": "A"}"#)]));
    falter(&upstream, "/all.zip");
    Project::locked(&upstream, HELLO).door(&["scan", "--offline", "--osv", &url]).success().says("1 OSV record");
}

#[test]
fn a_packed_index_may_be_labelled_with_its_packing_or_packed_again() {
    for pack in [<[u8]>::to_vec, gzip] {
        let upstream = Upstream::start();
        let (project, suite) = with_deb(&upstream, Deb::new("libx", "1"));
        let (path, index) = (suite.at(Suite::INDEX), upstream.file(&suite.at(Suite::INDEX)).unwrap());
        upstream.answer(&path, Reply::ok("text/plain", pack(&index)).header("Content-Encoding", "gzip"));
        project.door(&["lock"]).success();
    }
}

#[test]
fn a_records_other_hashes_are_checked() {
    for (field, value) in [("md5", "0".repeat(32)), ("sha256", "none".into())] {
        let upstream = Upstream::start();
        let project = with_build(&upstream, &Build::new("a", "1"));
        Channel::at(&upstream, "main")
            .edit("linux-64", |page| page["packages.conda"]["a-1-0.conda"][field] = value.into());
        project.allowlist("default", "[conda]\na = { files = ['main/linux-64/a-1-0.conda'] }");
        project.door(&["lock"]).exits(1).says(&format!("hash mismatch: expected {field}"));
        assert_nothing_kept(&project);
    }
}

#[test]
fn a_lockfiles_md5_is_checked_of_a_file_that_is_pinned_already() {
    let (upstream, build) = (Upstream::start(), Build::new("a", "1"));
    let project = with_build(&upstream, &build);
    project.door(&["lock"]).success();
    let url = Channel::at(&upstream, "main").url() + &build.path();
    project.write("explicit.txt", format!("@EXPLICIT\n{url}#{}\n", "0".repeat(32)));
    project.door(&["allow", "--from", "explicit.txt"]).exits(1).says("hash mismatch: expected md5");
}

#[test]
fn a_suites_other_hashes_are_checked() {
    for (field, algorithm) in [("MD5sum", "md5"), ("SHA1", "sha1"), ("SHA512", "sha512")] {
        let upstream = Upstream::start();
        let (project, suite) = with_deb(&upstream, Deb::new("libx", "1").field(&format!("{field}: 00")));
        project
            .door(&["lock"])
            .exits(1)
            .says(&format!("apt:libx=1 from the apt upstream \"debian\": hash mismatch: expected {algorithm}"));

        let index = gzip(b"Package: other\n");
        let release =
            format!("{}{field}:\n 00 {} {}\n", suite.release(Suite::INDEX, &index), index.len(), Suite::INDEX);
        suite.publish_index(&upstream, index);
        upstream.add_file(&suite.at("InRelease"), SigningKey::usual().sign(&release));
        project.door(&["lock"]).exits(1).says(&format!("Packages.gz is refused: hash mismatch: expected {algorithm}"));
    }
}

#[test]
fn a_file_that_its_commit_does_not_list_is_not_kept() {
    let (upstream, model) = (Upstream::start(), Model::new("o/m", DATE).file("config.json", "{}"));
    let project = allowing(&upstream, "[hf]\n'o/m' = 'main'");
    Model::configure(&project, &upstream);
    model.publish(&upstream);
    upstream.corrupt(&format!("/hub/o/m/resolve/{}/config.json", model.commit()));
    project.door(&["lock"]).exits(1).says("config.json");
    assert_nothing_kept(&project);
}

#[test]
fn null_stands_for_an_empty_table_or_a_removed_tag() {
    let upstream = Upstream::start();
    let project = with_build(&upstream, &Build::new("a", "1"));
    NodePackage::configure(&project, &upstream);
    NodePackage::new("a", "1.0.0", json!({})).publish(&upstream);
    let nulls = |page: &mut Value| (page["time"], page["dist-tags"]["old"]) = (Value::Null, Value::Null);
    upstream.on("/node/a", move |exchange| exchange.send_edited(|usual| edit_json(usual, nulls)));
    Channel::at(&upstream, "main").edit("linux-64", |page| page["packages"] = Value::Null);
    project.door(&["allow", "npm:a"]).success().says("npm:a@1.0.0").says("conda:a=1");
}

#[test]
fn a_folder_in_the_spool_is_left_alone() {
    let upstream = Upstream::with_catalogue();
    let project = allowing(&upstream, HELLO);
    let (own, left) = (project.write(".door/spool/lost+found/1", ""), project.write(".door/spool/left", ""));
    project.door(&["lock"]).success();
    assert!(own.exists() && !left.exists());
}

#[test]
fn only_the_link_that_an_npm_registry_lists_can_be_a_mismatch() {
    const USUAL: &str = "/node/a/-/a-1.0.0.tgz";
    let upstream = Upstream::start();
    NodePackage::publish_all(&upstream, &[NodePackage::new("a", "1.0.0", serde_json::json!({}))]);
    let project = Project::new(&upstream);
    NodePackage::configure(&project, &upstream);
    project.door(&["allow", "npm:a"]).success();
    let fetch = |reply| {
        upstream.answer(USUAL, reply);
        std::fs::remove_dir_all(project.path(".door/store")).unwrap();
        project.door(&["fetch"])
    };
    let (tarball, sign_in) = (upstream.file(USUAL).unwrap(), || Reply::ok("text/html", "Sign in"));
    fetch(sign_in()).exits(1).says("hash mismatch");

    let mut page: serde_json::Value = serde_json::from_slice(&upstream.file("/node/a").unwrap()).unwrap();
    page["versions"]["1.0.0"]["dist"]["tarball"] = upstream.add_file("/download/abc", tarball).into();
    upstream.add_file("/node/a", page.to_string());
    for reply in [sign_in(), Reply::redirect(USUAL)] {
        fetch(reply).success().never_says("mismatch");
    }
    for path in ["/download/abc", "/node/a"] {
        upstream.answer(path, Reply::new(403));
        let other = crate::support::sha256("Sign in");
        let before = project.events("fetch").len();
        fetch(sign_in()).exits(1).says("403").says(&other).never_says("hash mismatch");
        assert_eq!(project.events("fetch")[before]["sha256"], other);
    }
}

#[test]
fn a_server_that_fails_on_head_is_asked_by_get() {
    let upstream = Upstream::with_catalogue();
    upstream.on("/v2/library/base/manifests/*", |exchange| match exchange.request.method == "HEAD" {
        true => exchange.send(Reply::new(500)),
        false => exchange.send_usual(),
    });
    upstream.behave(|it| it.no_referrers = true);
    Project::locked(&upstream, "[oci]\nbase = { version = '1.0', referrers = true }");
}

#[test]
fn a_description_that_is_no_good_text_does_not_spoil_a_packument() {
    let upstream = Upstream::start();
    NodePackage::publish_all(&upstream, &[NodePackage::new("a", "1.0.0", json!({}))]);
    let page = String::from_utf8(upstream.file("/node/a").unwrap()).unwrap();
    let (before, after) = page.split_once("\"dist\"").unwrap();
    upstream.add_file(
        "/node/a",
        [before.as_bytes(), b"\"description\":\"\xe9 \\ud83d\",\"dist\"", after.as_bytes()].concat(),
    );
    let project = Project::new(&upstream);
    NodePackage::configure(&project, &upstream);
    project.door(&["allow", "npm:a"]).success();
}
