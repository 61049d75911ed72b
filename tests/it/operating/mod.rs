//! Running a door: monitoring, its life cycle, the store's upkeep, and a fleet.

mod air_gap;
mod deletions;
mod faults;
#[cfg(feature = "fleet")]
mod fleet;
mod gc;
mod life_cycle;
mod log_upkeep;
mod monitoring;
mod restarts;

use crate::support::{Client, Door, Project, Upstream, catalogue};

const HELLO: &str = "[pypi]\nhello = \"==1.0.0\"\n";
const SHOUT: &str = "[pypi]\nshout = \"==1.0.0\"\n";
const PAGE: &str = "/pypi/simple/hello/";
const METRICS: &str = "[metrics]\nlisten = \"127.0.0.1:0\"";

fn wheel_path(name: &str) -> String {
    catalogue::wheel(name, "1.0.0").door_path()
}

/// Another machine with the same allowlist and lock, an empty store and no registry.
fn machine_like(source: &Project) -> Project {
    let project = Project::empty();
    project.configure("listen = \"127.0.0.1:0\"\nfill = \"never\"");
    for file in ["allowlists/default.toml", "allowlists/default.lock"] {
        project.write(file, source.read(file));
    }
    project
}

/// A project that allows one plain file of `size` bytes, with the file's path at the door and its bytes.
fn with_large_file(upstream: &Upstream, size: usize) -> (Project, String, Vec<u8>) {
    let bytes: Vec<_> = (0..size).map(|at| (at % 251) as u8).collect();
    let url = upstream.add_file("/large.bin", bytes.clone());
    let project = Project::locked(upstream, &format!("files = [\"{url}\"]\n{HELLO}"));
    (project, format!("/files/{}", url.split_once("://").unwrap().1), bytes)
}

fn monitor(door: &Door) -> Client {
    let stdout = door.output().stdout;
    let address = stdout.lines().find_map(|line| line.strip_prefix("metrics are open at http://")).unwrap();
    Client::new(address.parse().unwrap())
}

#[track_caller]
fn metric(door: &Door, series: &str) -> f64 {
    let page = monitor(door).get("/metrics").expect(200).text();
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("{series} is not in:\n{page}")).parse().unwrap()
}

#[cfg(not(feature = "fleet"))]
#[test]
fn a_build_without_the_feature_refuses_a_fleet() {
    let project = Project::empty();
    project.configure("[fleet]\nbucket = \"s3://door\"");
    project.door(&["serve"]).exits(2).says("without the `fleet` feature");
}
