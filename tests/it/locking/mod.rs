//! `door lock`, `door allow` and `door remove`.

mod crates;
mod direct_urls;
mod editing;
mod images;
mod installers;
mod lists;
mod lockfiles;
mod long_locks;
mod mistakes;
mod projects;
mod python;
mod relocking;
mod sources;

use serde_json::Value;

use crate::support::{Crate, Distribution, Output, Project, Release, Upstream};

const LIST: &str = "allowlists/default.toml";
const LOCK: &str = "allowlists/default.lock";

/// A pure wheel with these requirements.
fn wheel(name: &str, version: &str, requires: &[&str]) -> Distribution {
    requires.iter().fold(Release::new(name, version), |release, requirement| release.requires(requirement)).wheel()
}

fn with_files(files: &[Distribution]) -> Upstream {
    let upstream = Upstream::start();
    files.iter().for_each(|file| upstream.add_distribution(file));
    upstream
}

fn with_crates(crates: &[Crate]) -> Upstream {
    let upstream = Upstream::start();
    crates.iter().for_each(|package| upstream.add_crate(package));
    upstream
}

/// A project with this `default` list, not yet locked.
fn unlocked(upstream: &Upstream, allowlist: &str) -> Project {
    let project = Project::new(upstream);
    project.allowlist("default", allowlist);
    project
}

fn approval(package: &str, sha256: &str) -> String {
    format!("\n[[approve]]\npackage = \"{package}\"\nsha256 = \"{sha256}\"\nreason = \"read\"\nby = \"ops\"\n")
}

/// The pins of one kind in a list's lock.
fn entries(project: &Project, list: &str, kind: &str) -> Vec<Value> {
    let lock: Value = toml::from_str(&project.read(&format!("allowlists/{list}.lock"))).unwrap();
    lock[kind].as_array().cloned().unwrap_or_default()
}

fn texts(values: &[Value], text: impl Fn(&Value) -> &Value) -> Vec<String> {
    values.iter().map(|value| text(value).as_str().unwrap().to_owned()).collect()
}

/// `NAME VERSION` of each Python release and then each crate, with commas between.
fn pins_of(project: &Project, list: &str) -> String {
    let pins = [entries(project, list, "pypi"), entries(project, list, "cargo")].concat();
    let named = |pin: &Value| format!("{} {}", pin["name"].as_str().unwrap(), pin["version"].as_str().unwrap());
    pins.iter().map(named).collect::<Vec<_>>().join(", ")
}

fn pins(project: &Project) -> String {
    pins_of(project, "default")
}

/// The names of all pinned Python files.
fn files(project: &Project) -> Vec<String> {
    let releases = entries(project, "default", "pypi");
    releases.iter().flat_map(|release| texts(release["files"].as_array().unwrap(), |file| &file["name"])).collect()
}

fn via(project: &Project, name: &str) -> Vec<String> {
    let pins = [entries(project, "default", "pypi"), entries(project, "default", "cargo")].concat();
    texts(pins.iter().find(|pin| pin["name"] == name).unwrap()["via"].as_array().unwrap(), |via| via)
}

/// The bytes of every allowlist and lock.
fn snapshot(project: &Project) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    project.files("allowlists").into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}
