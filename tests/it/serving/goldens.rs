//! What the door stores, serves, records and prints for PyPI, cargo, OCI and plain files, byte for byte.
//!
//! The expected texts are in `fixtures/golden/expected`. `DOOR_TEST_REWRITE_GOLDENS=1` writes them anew.

mod reports;
mod responses;
mod site;
mod transcript;

use std::fmt::Write;
use std::{env, fs};

use crate::support::{Project, sha256};

const LISTS: [&str; 2] = ["base", "default"];
const WHEEL: &str = "/pypi/packages/hello/hello-1.0.0-py3-none-any.whl";
const CRATE: &str = "/cargo/crates/adder/1.0.0/download";
const FILE: &str = "/files/data.example/train.csv";
const MULTI: &str = "/v2/registry.example/team/multi";
const BASE: &str = "/v2/registry.example/team/base";

#[track_caller]
fn assert_golden(name: &str, actual: &str) {
    let path = site::folder().join("expected").join(name);
    if env::var_os("DOOR_TEST_REWRITE_GOLDENS").is_some_and(|value| value == "1") {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, actual).unwrap();
    }
    let expected = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let diff = similar::TextDiff::from_lines(expected.as_str(), actual);
    assert!(expected == actual, "{name} has changed:\n{}", diff.unified_diff().header("expected", "actual"));
}

/// A command, all that it printed, and how it ended.
fn command_text(project: &Project, arguments: &[&str]) -> String {
    let output = project.door(arguments);
    let mut text = format!("$ door {}\n{}", arguments.join(" "), output.stdout);
    text.extend(output.stderr.lines().map(|line| format!("stderr: {line}\n")));
    writeln!(text, "exit {}\n", output.code.unwrap()).unwrap();
    text.replace(project.root().to_str().unwrap(), "PROJECT")
}

#[test]
fn locks() {
    let (project, _upstream) = site::locked();
    for list in LISTS {
        assert_golden(&format!("{list}.lock"), &project.read(&format!("allowlists/{list}.lock")));
    }
}

/// Rewriting the golden texts leaves these locks alone.
#[test]
fn locks_that_users_have_stay_fresh() {
    let project = site::unlocked();
    let kept = |list| fs::read_to_string(site::folder().join(format!("kept/{list}.lock"))).unwrap();
    for list in LISTS {
        project.write(&format!("allowlists/{list}.lock"), kept(list));
    }
    project.door(&["lock", "--check", "--list", "base"]).success();
    // The other list fails the check, but only for the approvals that it lacks.
    let check = ["lock", "--check", "--all", "--json"];
    project.door(&check).never_says("was edited").never_says("has changed");
    assert_golden("check.txt", &command_text(&project, &check));

    project.write("allowlists/base.lock", kept("base").replacen("size = ", "size = 1", 1));
    project.door(&["lock", "--check", "--list", "base"]).exits(1).says("was edited");
}

#[test]
fn snapshots() {
    let (project, _upstream) = site::locked();
    project.serve().stop();
    let announced = project.events("policy");
    assert_eq!(announced.len(), LISTS.len());
    for list in LISTS {
        let digest = announced.iter().find(|record| record["list"] == list).unwrap()["policy"].as_str().unwrap();
        let snapshot = project.read(&format!(".door/audit/policies/{digest}.json"));
        assert_eq!(sha256(&snapshot), digest);
        assert_golden(&format!("{list}.snapshot.json"), &snapshot);
    }
}

#[test]
fn fetch_records() {
    let (project, _upstream) = site::locked();
    let (lock, mut lines) = (project.read("allowlists/default.lock"), Vec::new());
    for mut record in project.events("fetch") {
        record.as_object_mut().unwrap().retain(|name, _| name != "seq" && name != "time");
        // Images share blobs, and whichever asks first fetches one.
        let is_of_an_image = record["package"].as_str().unwrap().starts_with("oci:");
        if is_of_an_image
            && lock.split("[[oci]]").filter(|pin| pin.contains(record["sha256"].as_str().unwrap())).count() > 1
        {
            record["package"] = "one of several".into();
        }
        lines.push(format!("{record}\n"));
    }
    lines.sort();
    assert_golden("fetches.txt", &lines.concat());
}
