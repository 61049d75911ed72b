//! No member of an archive can make inspection outgrow a small machine.

use super::each;
use crate::support::{Crate, Project, Release, Upstream};

fn huge_toml() -> String {
    format!("[tool]\na = [{}]\n", "{b=1},".repeat((14 << 20) / 6))
}

#[test]
fn a_huge_manifest_is_a_finding_and_is_never_parsed() {
    let upstream = Upstream::start();
    upstream.add_crate(&Crate::new("huge", "1.0.0").manifest(&huge_toml()));
    upstream.add_distribution(&Release::new("huge", "1.0").file("pyproject.toml", huge_toml()).sdist());
    let project = Project::new(&upstream);
    project.allowlist("default", "[cargo]\nhuge = \"1\"\n[pypi]\nhuge = { version = \"*\", dependencies = false }");
    project.capped(&["lock"]).success().says("Cargo.toml: this member is over the limit of 2 MiB");
    let report = project.capped(&["approve", "--pending", "--dry-run", "--json"]).success().json();
    let errors = each(&report["reviewed"], "error");
    assert!(errors.len() == 2 && errors.iter().all(|error| error.contains("over the limit of 2 MiB")), "{errors:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn an_inspection_that_dies_blocks_its_file_and_is_not_remembered() {
    let upstream = Upstream::start();
    // Within the limit on size, and so parsed, into more memory than an inspection may have.
    let manifest = format!("[tool]\na = [{}]\n", "{b.c.d.e=1},".repeat(170_000));
    let url = upstream.add_file("/dense", Crate::new("dense", "1.0.0").manifest(&manifest).bytes());
    let project = Project::new(&upstream);
    project.allowlist("default", &format!("files = [\"{url}\"]"));
    project.capped(&["lock"]).success().says("Blocked until approved").says("inspecting it crashed");
    assert_eq!(project.saved_findings().len(), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn the_inspecting_process_is_confined() {
    use std::process::Stdio;
    // Its answer is more than a pipe holds, so it stays for as long as nobody reads.
    let wheel = Release::new("a", "1").field("Summary", &"a".repeat(1 << 20)).wheel();
    let project = Project::empty();
    let mut command = project
        .command(&["inspect-file", r#"{"ecosystem":"pypi","kind":"metadata","fields":["a-1-py3-none-any.whl"]}"#]);
    let input = std::fs::File::open(project.write("a.whl", wheel.bytes)).unwrap();
    let mut child = command.stdin(input).stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let [status, limits] =
        ["status", "limits"].map(|name| std::fs::read_to_string(format!("/proc/{}/{name}", child.id())).unwrap());
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1"), "{status}");
    assert!(limits.lines().any(|line| line.starts_with("Max data size") && line.contains("805306368")), "{limits}");
}

#[test]
fn a_huge_checkpoint_is_refused() {
    let project = Project::locked(&Upstream::with_catalogue(), "[pypi]\nhello = \"*\"");
    project.write("huge.json", format!("[{}0]", "{\"a\":0},".repeat(3_000_000)));
    project.capped(&["audit", "verify", "--since", "huge.json"]).exits(2).says("is not a checkpoint");
}
