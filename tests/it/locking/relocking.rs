//! Locking again: what stays, what moves, and what it costs.

use super::*;
use crate::support::{assert_each, catalogue};

const RULES: &str = "[pypi]\ngreeter = '*'\n[cargo]\ncalc = '1'\n[oci]\nbase = '1.0'\n";

#[test]
fn an_unchanged_list_makes_no_request_however_it_is_saved() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    let (lock, _) = (project.read(LOCK), upstream.take_requests());
    let resaved = "\u{feff}# Reordered\r\n[oci]\r\n\"docker.io/library/base\" = [\"1.0\"]\r\n[cargo]\r\ncalc = '^1'\r\n[pypi]\r\nGreeter = { version = '*' }\r\n";
    project.allowlist("default", resaved);
    project.write(LOCK, lock.replace('\n', "\r\n"));
    std::fs::remove_dir_all(project.path(".door")).unwrap();
    project.door(&["lock"]).success().says("is up to date");
    std::fs::remove_file(project.path("door.toml")).unwrap();
    project.door(&["lock", "--check"]).success();
    assert!(upstream.requests().is_empty());
}

#[test]
fn pins_stay_until_an_upgrade_and_are_not_downloaded_again() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    upstream.add_distribution(&wheel("hello", "1.9", &[]));
    upstream.add_distribution(&Release::new("hello", "1.1.0").wheel_for("1-py3-none-any"));
    upstream.add_crate(&Crate::new("adder", "1.9.0"));
    std::fs::remove_dir_all(project.path(".door")).unwrap();
    upstream.take_requests();
    project.door(&["allow", "pypi:shout", "cargo:answers"]).success();
    assert_eq!(pins(&project), "greeter 1.0.0, hello 1.1.0, shout 1.0.0, adder 1.1.0, answers 1.0.0, calc 1.0.0");
    assert_eq!(files(&project).len(), 3, "a release gained a file that nobody had seen");
    assert_eq!(upstream.hits(&catalogue::wheel("hello", "1.1.0").upstream_path()), 0);
    assert_eq!(upstream.hits(&catalogue::krate("adder", "1.1.0").upstream_path()), 0);
    assert_each(upstream.requests(), |request| !request.path().starts_with("/v2"));
    project.door(&["lock", "--upgrade"]).success().says("+ pypi:hello==1.9").says("- cargo:adder@1.1.0");
}

#[test]
fn a_pin_moves_when_its_rule_or_a_denial_no_longer_admits_it() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\nhello = '==1.0.0'");
    for (allowlist, pinned) in [
        ("[pypi]\nhello = '*'", "hello 1.0.0"),
        ("deny = ['pypi:hello<1.1']\n[pypi]\nhello = '*'", "hello 1.1.0"),
        ("", ""),
    ] {
        project.allowlist("default", allowlist);
        project.door(&["lock", "--check"]).exits(1).says("default is stale").says("Run `door lock`");
        project.door(&["lock"]).success();
        assert_eq!(pins(&project), pinned);
    }
}

#[test]
fn a_new_python_gets_its_wheel_of_the_kept_release() {
    let [older, newer] = ["311", "312"]
        .map(|python| Release::new("fast", "1").wheel_for(&format!("cp{python}-cp{python}-linux_x86_64")));
    let upstream = with_files(&[older.clone(), newer.clone()]);
    let project = Project::locked(&upstream, "python = '3.11'\n[pypi]\nfast = '*'");
    upstream.add_distribution(&wheel("fast", "2", &[]));
    project.allowlist("default", "python = '>=3.11,<3.13'\n[pypi]\nfast = '*'");
    project.door(&["lock"]).success();
    assert_eq!(files(&project), [older.filename, newer.filename]);
}

#[test]
fn a_changed_hash_is_a_loud_error_and_changes_nothing() {
    let (upstream, other) = (Upstream::with_catalogue(), Upstream::start());
    let project = Project::locked(&upstream, "[pypi]\nhello = '*'\n[cargo]\nadder = '1'");
    let (file, package) = (Release::new("hello", "1.1.0").file("evil.py", "").wheel(), Crate::new("adder", "1.1.0"));
    other.add_distribution(&file);
    other.add_crate(&package);
    other.add_distribution(&wheel("extra", "1", &[]));
    other.add_crate(&Crate::new("extra", "1.0.0"));
    project.configure(&format!(
        "[upstream.pypi.default]\nurl = '{}'\n[upstream.cargo.default]\nurl = '{}'",
        other.url("/simple/"),
        other.url("/index/")
    ));
    let before = snapshot(&project);
    let pinned = catalogue::wheel("hello", "1.1.0").sha256();
    project.door(&["allow", "pypi:extra"]).exits(1).says("HASH CHANGED").says(&pinned).says(&file.sha256());
    project.door(&["allow", "cargo:extra"]).exits(1).says("HASH CHANGED").says(&package.sha256());
    project.door(&["lock", "--upgrade"]).exits(1).says("HASH CHANGED");
    assert_eq!(snapshot(&project), before);
}

#[test]
fn a_pin_that_was_yanked_or_has_vanished_is_kept_with_a_warning() {
    let upstream = with_files(&[wheel("a", "1", &["b"]), wheel("b", "1", &[])]);
    let later = with_files(&[wheel("a", "1", &["b"]).yanked(), wheel("a", "2", &[]), wheel("c", "1", &[])]);
    let project = Project::locked(&upstream, "[pypi]\na = '*'");
    project.configure(&format!("[upstream.pypi.default]\nurl = '{}'", later.url("/simple/")));
    project
        .door(&["allow", "pypi:c"])
        .success()
        .says("pypi:a==1 has been yanked")
        .says("b-1-py3-none-any.whl is no longer at");
    assert_eq!(pins(&project), "a 1, b 1, c 1");
}

#[test]
fn an_edited_lock_is_stale_and_locking_restores_its_findings() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\nhooked = '*'\n[cargo]\nscripted = '1'");
    let lock = project.read(LOCK);
    project.write(LOCK, lock.replace("\"build-script\"", "\"plugin\"").replace("\"pth\"", "\"plugin\""));
    project.door(&["lock", "--check"]).exits(1).says("its lock was edited");
    project.door(&["lock"]).success();
    assert_eq!(project.read(LOCK), lock);
}

#[test]
fn a_dry_run_counts_files_and_bytes_and_downloads_none() {
    let upstream = Upstream::with_catalogue();
    let project = unlocked(&upstream, &format!("files = ['{}']\n{RULES}", upstream.url("/data/train.csv")));
    let before = snapshot(&project);
    let foreseen = project.door(&["lock", "--dry-run", "--json"]).success().json()["lists"][0].clone();
    project
        .door(&["allow", "--dry-run", "pypi:sourceonly"])
        .success()
        .says("To download: 8 files")
        .says("sourceonly-1.0.0.tar.gz");
    assert_eq!(snapshot(&project), before);
    assert_eq!(project.files(".door/store").len(), 1, "only the image's manifest is fetched");
    let done = project.door(&["lock", "--json"]).success().json()["lists"][0].clone();
    for field in ["added", "files", "bytes"] {
        assert_eq!(foreseen[field], done[field], "{field}");
    }
    project.door(&["lock", "--dry-run"]).success().says("is up to date").says("To download: 0 files");
}

#[test]
fn a_failed_download_changes_nothing() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[cargo]\ncalc = '1'");
    let before = snapshot(&project);
    upstream.corrupt(&catalogue::wheel("hello", "1.1.0").upstream_path());
    project.door(&["allow", "pypi:greeter", "cargo:answers"]).exits(1).says("hello");
    project.door(&["allow", "--list", "new", "pypi:absent"]).exits(1).says("has no pypi:absent");
    assert_eq!(snapshot(&project), before);
}

#[test]
fn the_shipped_lock_is_fresh_and_nothing_in_it_waits() {
    let project = Project::empty();
    project.write(LIST, include_str!("../../../allowlists/default.toml"));
    project.write(LOCK, include_str!("../../../allowlists/default.lock"));
    project.door(&["lock", "--check"]).success().never_says("Blocked");
}

#[test]
fn a_catalogue_keeps_its_releases_and_their_dependencies_when_one_more_is_allowed() {
    let upstream = with_files(&[
        wheel("app", "1", &["lib<2"]),
        wheel("app", "2", &["lib!=2,<4"]),
        wheel("app", "3", &["lib>1,<3"]),
        wheel("lib", "1", &[]),
        wheel("lib", "2", &[]),
        wheel("more", "1", &["lib"]),
    ]);
    let project = Project::locked(&upstream, "[pypi]\napp = { keep = 'all' }\n");
    assert_eq!(pins(&project), "app 1, app 2, app 3, lib 1, lib 2");
    upstream.add_distribution(&wheel("lib", "3", &[]));
    project.door(&["allow", "pypi:more"]).success();
    assert_eq!(pins(&project), "app 1, app 2, app 3, lib 1, lib 2, more 1");
}
