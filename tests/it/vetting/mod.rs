//! Reviewing what is pinned: `approve`, `explain`, `diff`, `scan` and `suggest`.

mod approve;
mod diff;
mod edited_locks;
mod explain;
mod large_archives;
mod pages;
mod plain_files;
mod repositories;
mod review;
mod scan;
mod sharing;
mod suggest;
mod wheels;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::{Output, Project};

const LIST: &str = "allowlists/default.toml";
const LOCK: &str = "allowlists/default.lock";

/// One field of each entry of a report's list.
fn each(list: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    list.as_array().expect("it is a list").iter().map(|entry| text(&entry[field])).collect()
}

fn approve(project: &Project, arguments: &[&str]) -> Output {
    project.door(&[&["approve", "--by", "ops@example.com"], arguments].concat())
}

/// The files that wait in the default list, each with the kinds of its findings.
fn blocked(project: &Project) -> BTreeMap<String, Vec<String>> {
    let report = project.door(&["lock", "--json"]).success().json();
    let files = &report["lists"].as_array().unwrap().last().unwrap()["blocked"];
    let kinds = files.as_array().unwrap().iter().map(|file| each(&file["findings"], "kind"));
    each(files, "file").into_iter().zip(kinds).collect()
}

fn is_served(project: &Project, package: &str) -> bool {
    project.door(&["explain", package, "--json"]).success().json()["served"] == true
}

fn edit(project: &Project, file: &str, from: &str, to: &str) {
    let text = project.read(file);
    assert!(text.contains(from), "{file} lacks {from}:\n{text}");
    project.write(file, text.replace(from, to));
}

/// Puts a shell script called `git` on the project's path, so that these tests need no git of the machine's.
fn fake_git(project: &Project, script: &str) {
    // Written by another process: a file that this one had open could be busy when a parallel test forks.
    let source = project.write("bin/git.txt", format!("#!/bin/sh\n{script}\n"));
    let mut install = Command::new("install");
    install.args(["-m", "755"]).arg(source).arg(project.path("bin/git"));
    Output::of(install).success();
}
