//! What is particular to debs. `conformance` has what they share with other packages.

mod bases;
mod closures;
mod review;
mod serving;
mod trust;

use crate::support::{Deb, Project, Suite, Upstream};

const LIST: &str = "allowlists/default.toml";
const LOCK: &str = "allowlists/default.lock";

/// A project whose upstream `debian` has these suites.
fn with_suites(suites: &[Suite]) -> (Project, Upstream) {
    let upstream = Upstream::start();
    let project = Project::new(&upstream);
    suites.iter().for_each(|suite| suite.publish(&upstream));
    Suite::configure(&project, &upstream, "debian", &Vec::from_iter(suites.iter().map(|suite| suite.name.as_str())));
    (project, upstream)
}

fn with_debs(debs: impl IntoIterator<Item = Deb>) -> (Project, Upstream) {
    with_suites(&[Suite::new("stable", debs)])
}

/// From `NAME VERSION; FIELD: VALUE; ...`.
fn deb(text: &str) -> Deb {
    let mut parts = text.split("; ");
    let (name, version) = parts.next().unwrap().split_once(' ').unwrap();
    parts.fold(Deb::new(name, version), Deb::field)
}

/// A dpkg status file.
fn status(installed: &[&str]) -> String {
    installed.iter().map(|text| format!("{}Status: install ok installed\n\n", deb(text).control())).collect()
}

/// Each pin of a list as `NAME=VERSION`, with spaces between them.
fn pinned(project: &Project, list: &str) -> String {
    let lock = project.read(&format!("allowlists/{list}.lock"));
    Vec::from_iter(lock.lines().filter_map(|line| line.strip_prefix("package = \"apt:")?.strip_suffix('"'))).join(" ")
}
