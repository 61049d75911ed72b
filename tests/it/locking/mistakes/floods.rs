//! Huge inputs and hostile pages are refused within 1 GiB.

mod totals;

use std::io::Write;
use std::process::Command;

use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::support::{Image, Manifest, Output, Reply, media_type};

/// `door lock`, which is refused memory past 1 GiB.
fn lock_within_a_gibibyte(project: &Project) -> Output {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "ulimit -d 1048576 && exec \"$0\" lock", env!("CARGO_BIN_EXE_door")]);
    command.current_dir(project.root()).env_clear();
    Output::of(command)
}

/// A gzipped page in which `unit` repeats for about this many MiB. One packed mebibyte is sent again and again.
fn flood(start: &str, unit: &str, mebibytes: usize, end: &str) -> Reply {
    let pack = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let middle = pack(&unit.repeat((1 << 20) / unit.len())).repeat(mebibytes);
    Reply::ok("text/plain", [pack(start), middle, pack(end)].concat()).header("Content-Encoding", "gzip")
}

fn clauses() -> String {
    Vec::from_iter((2..100_002).map(|n| format!("!={n}"))).join(",")
}

#[test]
fn fifty_thousand_unknown_names_end_at_the_first() {
    let hash = format!("==1 --hash=sha256:{}", "0".repeat(64));
    for ending in ["", &hash] {
        let upstream = Upstream::start();
        let project = unlocked(&upstream, "python = '3.12'\nlockfiles = ['../needs.txt']");
        project.write("needs.txt", String::from_iter((0..50_000).map(|n| format!("name{n}{ending}\n"))));
        lock_within_a_gibibyte(&project).exits(1).says("needs.txt:1").says("name0");
        assert!(upstream.requests().len() < 10_000, "{} requests", upstream.requests().len());
    }
}

#[test]
fn fifty_thousand_unknown_crates_end_at_the_first() {
    let upstream = Upstream::with_catalogue();
    let rules = String::from_iter((0..50_000).map(|n| format!("name{n} = '*'\n")));
    lock_within_a_gibibyte(&unlocked(&upstream, &format!("[cargo]\n{rules}"))).exits(1).says("name0");
}

#[test]
fn a_python_page_has_limits_on_its_entries() {
    let long_base = format!("<base href='/{}/'>", "b".repeat(60_000));
    let wheels = String::from_iter((0..20_000).map(|n| format!("<a href=a-{n}-py3-none-any.whl></a>")));
    for page in [
        flood("{\"files\":[", "{},", 127, "{}]}"),
        flood("{\"files\":[{\"url\":[", "0,", 2, "0]}]}"),
        flood("{\"files\":[],\"meta\":[", "0,", 2, "0]}"),
        flood("", "<a>", 127, ""),
        Reply::ok("text/html", long_base + &wheels),
        Reply::ok("text/html", format!("<a href=a-1-py3-none-any.whl data-requires-python='{}'>", clauses())),
    ] {
        let upstream = Upstream::start();
        upstream.answer("/simple/a/", page);
        lock_within_a_gibibyte(&unlocked(&upstream, "[pypi]\na = '*'")).exits(1).says("pypi:a").says("limit");
    }
}

#[test]
fn large_pages_take_turns() {
    let upstream = Upstream::start();
    upstream.answer("/simple/*", flood("{\"files\":[", "{},", 127, "{}]}"));
    let rules = String::from_iter((0..10).map(|n| format!("a{n} = '*'\n")));
    lock_within_a_gibibyte(&unlocked(&upstream, &format!("[pypi]\n{rules}"))).exits(1).says("limit");
}

#[test]
fn a_cargo_index_file_has_limits_on_its_lines() {
    let start = format!(r#"{{"name":"abc","vers":"1.0.0","cksum":"{}","features":{{"a":["#, "0".repeat(64));
    let line = |n| format!("{}{}\"a\"]}}}}\n", start.replace("1.0.0", &format!("1.{n}.0")), "\"a\",".repeat(250_000));
    for page in
        [flood(&start, "\"a\",", 100, "\"a\"]}}"), Reply::ok("text/plain", String::from_iter((0..80).map(line)))]
    {
        let upstream = Upstream::with_catalogue();
        upstream.answer("/index/3/a/abc", page);
        lock_within_a_gibibyte(&unlocked(&upstream, "[cargo]\nabc = '*'")).exits(1).says("cargo:abc").says("limit");
    }
}

#[test]
fn an_images_manifests_have_a_limit_together() {
    let (upstream, image) = (Upstream::start(), Image::new("linux/amd64").manifest());
    let padded = |n: usize| {
        image.clone().edit(|document| document["annotations"] = serde_json::json!({ "a": "b".repeat((3 << 20) + n) }))
    };
    upstream.add_image("library/wide", "1", &Manifest::index((0..6).map(padded)));
    lock_within_a_gibibyte(&unlocked(&upstream, "[oci]\nwide = '1'")).exits(1).says("limit of 16 MiB");
}

#[test]
fn an_images_referrers_have_a_limit_over_all_their_pages() {
    let upstream = Upstream::start();
    upstream.add_image("library/app", "1", &Image::new("linux/amd64").manifest());
    let page = Manifest::index([]).edit(|index| index["annotations"] = serde_json::json!({ "a": "b".repeat(3 << 20) }));
    let endless = Reply::ok(media_type::INDEX, page.bytes).header("Link", "<?more>; rel=next");
    upstream.answer("/v2/library/app/referrers/*", endless);
    let project = unlocked(&upstream, "[oci]\napp = { version = '1', referrers = true }");
    lock_within_a_gibibyte(&project).exits(1).says("limit of 8 MiB");
}

#[test]
fn core_metadata_has_limits_on_its_fields() {
    let many = "b\nRequires-Dist: ".repeat(800_000) + "b";
    for (field, value) in
        [("Requires-Dist", many), ("Requires-Dist", format!("b{}", clauses())), ("Requires-Python", clauses())]
    {
        let upstream = with_files(&[Release::new("a", "1").field(field, &value).wheel(), wheel("b", "1", &[])]);
        lock_within_a_gibibyte(&unlocked(&upstream, "[pypi]\na = '*'")).exits(1).says("limit");
    }
}

#[test]
fn a_specifier_of_100_000_clauses_is_refused_wherever_it_is_written() {
    let (upstream, clauses) = (with_files(&[wheel("a", "1", &[])]), clauses());
    let (from_file, from_project) = ("lockfiles = ['../needs.txt']".to_owned(), "projects = ['..']".to_owned());
    for (allowlist, path, text, says) in [
        (format!("[pypi]\na = '{clauses}'"), "unused", String::new(), "limit"),
        (format!("python = '{clauses}'"), "unused", String::new(), "limit"),
        (format!("deny = ['pypi:a{clauses}']"), "unused", String::new(), "limit"),
        (from_file.clone(), "needs.txt", format!("a{clauses}"), "limit"),
        (
            from_file,
            "needs.txt",
            format!("a{}", clauses.replacen(',', "\na", 20_000).split(',').next().unwrap()),
            "limit",
        ),
        (from_project.clone(), "pyproject.toml", format!("[project]\ndependencies = ['a{clauses}']"), "pyproject.toml"),
        (from_project, "pyproject.toml", format!("[project]\nrequires-python = '{clauses}'"), "limit"),
    ] {
        let project = unlocked(&upstream, &allowlist);
        project.write(path, text);
        let refusal = lock_within_a_gibibyte(&project).says(says);
        assert!(matches!(refusal.code, Some(1 | 2)), "{allowlist:.40}: {:.400}", refusal.text());
    }
}

#[test]
fn toml_of_tiny_tables_is_refused_before_it_is_parsed() {
    let project = Project::new(&Upstream::start());
    let tables = format!("x = [{}]", "{a=1},".repeat(1 << 20));
    project.write("allowlists/Cargo.lock", format!("version = 4\n{tables}"));
    for list in [tables.as_str(), "lockfiles = [\"Cargo.lock\"]"] {
        project.allowlist("default", list);
        lock_within_a_gibibyte(&project).exits(2).says("so many entries");
    }
}

#[test]
fn each_other_kind_of_lockfile_is_refused_before_it_is_parsed() {
    let project = Project::new(&Upstream::start());
    project.allowlist("default", "lockfiles = [\"input\"]");
    for (text, limit) in [
        (format!("services: {{}}\nx-a: [[{}]]", "[],".repeat(5 << 20)), "2 MiB at most"),
        ("a\n".repeat(2 << 20), "250000 lines"),
        (format!("a==1{}", " -ia".repeat(1 << 20)), "may have 1 MiB"),
        (format!(r#"{{"_meta":{{}},"x":[{}1]}}"#, r#"{"a":1},"#.repeat(2 << 20)), "8 MiB at most"),
    ] {
        project.write("allowlists/input", text);
        lock_within_a_gibibyte(&project).exits(2).says(limit);
    }
}
