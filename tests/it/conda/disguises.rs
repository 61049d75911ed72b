//! Scripts that are not where, or what, they seem.

use std::io::Write;

use super::{channel, pinned};
use crate::support::{Build, Channel, Project, Upstream, sha256, tar, tar_gz};

const HOOK: &str = "bin/.tool-post-link.sh";

/// Approves the first release, moves to the others, and gives the files that `--unchanged` leaves waiting.
fn left_by_unchanged(first: Build, later: &[Build], rule: &str) -> Vec<String> {
    let (upstream, project) = channel(&[first]);
    project.door(&["allow", "conda:tool"]).success();
    project.door(&["approve", "--all", "--reason", "read", "--by", "ops"]).success();
    Channel::at(&upstream, "main").publish(later);
    let list = project.read("allowlists/default.toml");
    let old = list.lines().find(|line| line.starts_with("tool")).unwrap();
    project.allowlist("default", &list.replace(old, &format!("tool = {rule}")));
    project.door(&["lock"]).success();
    assert_eq!(pinned(&project).matches("tool-2").count(), later.len());
    let report = project.door(&["approve", "--unchanged", "--by", "ops", "--json"]).success().json();
    report["pending"].as_array().unwrap().iter().map(|file| file["file"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn unchanged_compares_every_build_of_a_release() {
    let build = |version, build, script| Build::new("tool", version).with("build", build).file(HOOK, script);
    let later = [build("2", "a", "true"), build("2", "b", "other")];
    assert_eq!(
        left_by_unchanged(build("1", "a", "true"), &later, r#"["2=a", "2=b"]"#),
        ["main/linux-64/tool-2-b.conda"]
    );
}

#[test]
fn unchanged_takes_no_hook_that_is_a_link() {
    let build = |version| Build::new("tool", version).file("share/run.sh", version).link(HOOK, "../share/run.sh");
    assert_eq!(left_by_unchanged(build("1"), &[build("2")], r#""2""#).len(), 1);
}

#[test]
fn a_package_that_is_an_sdist_waits() {
    let mut packed = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    packed.write_all(&tar([("tool-1/pyproject.toml", "")])).unwrap();
    let (bytes, build) = (packed.finish().unwrap(), Build::new("tool", "1").as_bzip2());
    let (upstream, project) = channel(std::slice::from_ref(&build));
    let main = Channel::at(&upstream, "main");
    upstream.add_file(
        &format!("{}/{}", main.url().replace(&upstream.url(""), "").trim_end_matches('/'), build.path()),
        bytes.clone(),
    );
    main.edit("linux-64", |page| {
        let record = page["packages"]["tool-1-0.tar.bz2"].as_object_mut().unwrap();
        record.remove("md5");
        record.extend([("sha256".into(), sha256(&bytes).into()), ("size".into(), bytes.len().into())]);
    });
    project.door(&["allow", "conda:tool"]).success().says("no info/index.json");
}

#[test]
fn a_plain_file_that_is_named_as_a_package_waits_however_it_is_packed() {
    let upstream = Upstream::start();
    let gzipped = tar_gz([("info/index.json", "{}"), (HOOK, "true")]);
    let files = [("/a-1-0.tar.bz2", gzipped.clone()), ("/b-1-0.conda", gzipped), ("/c-1-0.tar.bz2", b"070701".into())];
    let urls = files.map(|(path, bytes)| upstream.add_file(path, bytes));
    let report = Project::locked(&upstream, &format!("files = {urls:?}")).door(&["lock", "--json"]).success().json();
    assert_eq!(report["lists"][0]["blocked"].as_array().unwrap().len(), 3);
}
