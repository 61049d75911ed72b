//! Locking what other tools' lockfiles pin.

use super::*;
use crate::support::{catalogue, sha256};

fn cargo_lock(name: &str, version: &str, checksum: &str) -> String {
    let source = "sparse+https://crates.example/index/";
    format!(
        "version = 4\n[[package]]\nname = '{name}'\nversion = '{version}'\nsource = '{source}'\nchecksum = '{checksum}'\n"
    )
}

#[test]
fn the_hashes_of_a_file_are_the_pins() {
    let release = Release::new("fast", "1").requires("unlisted");
    let [listed, unlisted, windows] =
        ["py3-none-any", "py3-none-manylinux1_x86_64", "py3-none-win32"].map(|tag| release.wheel_for(tag));
    let upstream = with_files(&[listed.clone(), unlisted, windows.clone()]);
    let project = Project::new(&upstream);
    let (hashes, other) =
        (format!("--hash=sha256:{} --hash=sha256:{}", listed.sha256(), windows.sha256()), sha256("other"));
    project.write("app/needs.txt", format!("fast==1 {hashes}\nwin==1; os_name == 'nt' --hash=sha256:{other}\n"));
    project.door(&["allow", "--from", "app/needs.txt"]).success();
    assert_eq!(files(&project), [listed.filename]);
    assert_eq!(via(&project, "fast"), ["lockfile:../app/needs.txt"]);

    project.write("app/needs.txt", format!("# Saved again\r\n-i https://mirror.example/simple\r\nwin==1; os_name=='nt' --hash=sha256:{other}\r\nFast==1 {hashes}\r\n"));
    project.door(&["lock", "--check"]).success();
    project.write("app/needs.txt", format!("\nfast==1 {hashes} --hash=sha256:{other}\n"));
    project.door(&["lock", "--check"]).exits(1).says("stale");
    project.door(&["lock"]).exits(1).says("needs.txt:2").says(&format!("no file of it with sha256 {other}"));
}

#[test]
fn unpinned_requirements_are_solved_under_constraints_and_the_rest_is_named() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write("limits.txt", "hello<1.1\nanswers==1.0.0\n");
    project.write("needs.txt", "-c limits.txt\n-e .\ngreeter[loud]\ntool @ git+https://git.example/tool\n");
    project.door(&["allow", "--from", "needs.txt"]).success().says("needs.txt:4").says("comes from a repository");
    assert_eq!(pins(&project), "greeter 1.0.0, hello 1.0.0, shout 1.0.0");
    project.door(&["remove", "--from", "./needs.txt"]).success();
    assert_eq!(pins(&project), "");
}

#[test]
fn an_entry_whose_source_is_a_configured_upstream_comes_from_there() {
    let (public, local) = (Upstream::with_catalogue(), wheel("torch", "2.5+cpu", &[]));
    let private = with_files(std::slice::from_ref(&local));
    let project = Project::new(&public);
    project.configure(&format!("[upstream.pypi.cpu]\nurl = '{}'", private.url("/simple/")));
    let hello = catalogue::wheel("hello", "1.0.0").sha256();
    let entries_text = format!("torch==2.5 --hash=sha256:{}\nhello==1.0.0 --hash=sha256:{hello}\n", local.sha256());
    project.write("needs.txt", format!("--extra-index-url {}\n{entries_text}", private.url("/simple")));
    project.door(&["allow", "--from", "needs.txt"]).success();
    assert_eq!(pins(&project), "hello 1.0.0, torch 2.5+cpu");
    assert_eq!(texts(&entries(&project, "default", "pypi"), |pin| &pin["upstream"]), ["default", "cpu"]);
}

#[test]
fn a_cargo_lock_pins_exactly_its_crates_even_yanked_ones() {
    let upstream = Upstream::with_catalogue();
    let (project, yanked) = (Project::new(&upstream), catalogue::krate("adder", "1.2.0").sha256());
    project.write("Cargo.lock", cargo_lock("adder", "1.2.0", &sha256("other")));
    project.door(&["allow", "--from", "Cargo.lock"]).exits(1).says(&yanked).says(&sha256("other"));
    project.write("Cargo.lock", cargo_lock("adder", "1.2.0", &yanked));
    project.door(&["allow", "--from", "Cargo.lock"]).success();
    assert_eq!(pins(&project), "adder 1.2.0");
}

#[test]
fn dates_and_denials_bind_lockfiles() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write("Cargo.lock", cargo_lock("adder", "1.1.0", &catalogue::krate("adder", "1.1.0").sha256()));
    project.write("needs.txt", format!("hello==1.1.0 --hash=sha256:{}", catalogue::wheel("hello", "1.1.0").sha256()));
    for file in ["Cargo.lock", "needs.txt"] {
        project.allowlist("default", &format!("as_of = 2024-05-01\nlockfiles = ['../{file}']"));
        project.door(&["lock"]).exits(1).says("published after `as_of`");
        project.allowlist("default", &format!("deny = ['cargo:*', 'pypi:*']\nlockfiles = ['../{file}']"));
        project.door(&["lock"]).success().says("is denied, so it is not pinned");
        assert_eq!(pins(&project), "");
    }
}

#[test]
fn a_dockerfile_pins_its_images() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write("Dockerfile", "FROM base:1.0 AS build\nFROM build\n");
    project.door(&["allow", "--from", "Dockerfile"]).success().says("+ oci:docker.io/library/base:1.0");
    assert_eq!(entries(&project, "default", "oci")[0]["via"][0], "lockfile:../Dockerfile");
}

#[test]
fn what_cannot_be_pinned_is_named_even_when_the_lock_is_fresh() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write("Dockerfile", "ARG BASE\nFROM ${BASE}\n");
    project.door(&["allow", "--from", "Dockerfile"]).success().says("depends on a variable");
    project.write("needs.txt", "hello\n");
    project.door(&["allow", "--from", "needs.txt"]).success();
    project.write("needs.txt", "hello\ntool @ git+https://git.example/tool\n");
    project.door(&["lock"]).success().says("needs.txt:2").says("comes from a repository");
}

#[test]
fn an_empty_file_gets_a_warning() {
    let upstream = Upstream::start();
    let project = Project::new(&upstream);
    project.write("needs.txt", "\r\n");
    project.door(&["allow", "--from", "needs.txt"]).success().says("needs.txt is empty");
}

#[test]
fn an_extra_index_adds_to_the_default_and_an_only_index_replaces_it() {
    let (public, private) = (Upstream::with_catalogue(), with_files(&[wheel("torch", "2.5+cpu", &[])]));
    let (project, index) = (Project::new(&public), private.url("/simple/"));
    project.configure(&format!("[upstream.pypi.cpu]\nurl = '{index}'"));
    project.write("needs.txt", format!("--extra-index-url {index}\ntorch\nhello\n"));
    project.door(&["allow", "--from", "needs.txt"]).success().never_says("stranger");
    assert_eq!(texts(&entries(&project, "default", "pypi"), |pin| &pin["upstream"]), ["default", "cpu"]);

    project.write("needs.txt", format!("--index-url {index}\ntorch\nhello\n"));
    project.door(&["lock", "--check"]).exits(1).says("stale");
    project.door(&["lock"]).exits(1).says("hello");
}

#[test]
fn an_unhashed_entry_from_an_unknown_index_gets_a_warning() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write("needs.txt", "-i https://me:secret@corp.example/secret/simple\nhello\n");
    let output = project.door(&["allow", "--from", "needs.txt"]).success();
    output.says("an index at https://corp.example that door.toml lacks").never_says("secret");
}
