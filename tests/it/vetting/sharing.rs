//! One approval of a digest for many lists.

use super::{approve, each, edit, is_served};
use crate::support::{Crate, Project, Release, Upstream, catalogue};

const SHARED: &str = "allowlists/_shared.toml";
const SCRIPTED: &str = "[cargo]\nscripted = \"1\"\n";

fn serves(project: &Project, list: &str, package: &str) -> bool {
    project.door(&["explain", package, "--list", list, "--json"]).success().json()["served"] == true
}

#[test]
fn each_file_is_reviewed_once_for_all_lists_present_and_future() {
    let upstream = Upstream::with_catalogue();
    let pyproject = "[build-system]\nrequires = [\"shout\"]\nbuild-backend = \"shout\"\n";
    upstream.add_distribution(&Release::new("old", "1.0").file("pyproject.toml", pyproject).sdist());
    let (project, rules) = (Project::new(&upstream), format!("{SCRIPTED}[pypi]\nold = \"*\""));
    ["default", "second"].iter().for_each(|list| project.allowlist(list, &rules));
    project.allowlist("strict", &format!("shared_approvals = \"ignore\"\n{SCRIPTED}"));
    project.door(&["lock", "--all"]).success();

    let shown =
        approve(&project, &["--pending", "--all-lists", "--dry-run", "--json"]).success().says("`strict` ignores");
    assert_eq!(each(&shown.json()["reviewed"], "package"), ["pypi:old==1.0", "cargo:scripted@1.0.0"]);
    approve(&project, &["--all", "--all-lists", "--reason", "read"]).success().says("for every list");
    assert_eq!(project.read(SHARED).matches("[[approve]]").count(), 2);
    assert_eq!(project.read("allowlists/second.toml"), rules);

    project.allowlist("later", &rules);
    project.door(&["lock", "--list", "later"]).success().never_says("Blocked");
    for list in ["default", "second", "later"] {
        project.door(&["lock", "--check", "--list", list]).success();
        assert!(["cargo:scripted", "pypi:old", "pypi:shout"].iter().all(|package| serves(&project, list, package)));
    }
    assert!(!serves(&project, "strict", "cargo:scripted"));
    approve(&project, &["--all", "--shared", "--list", "strict", "--reason", "read"]).exits(2).says("ignores");
}

#[test]
fn a_reload_follows_the_shared_approvals_and_other_lists_keep_their_snapshots() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, SCRIPTED);
    project.allowlist("other", "[cargo]\ntwice = \"1\"");
    project.door(&["lock", "--all"]).success();
    let (door, path) = (project.serve(), catalogue::krate("scripted", "1.0.0").door_path());
    let other = || project.door(&["status", "--json"]).json()["lists"].as_array().unwrap().last().unwrap().clone();
    let before = other();
    approve(&project, &["cargo:scripted", "--shared", "--reason", "read"]).success();
    project.door(&["reload"]).success();
    door.get(&path).expect(200);
    assert_eq!(other(), before);

    // Without the key it is an ordinary list, as one of that name has always been.
    edit(&project, SHARED, "shared_approvals = \"give\"", "");
    project.door(&["reload"]).success();
    door.get(&path).expect(403);
    approve(&project, &["cargo:scripted", "--shared", "--reason", "read"]).exits(2).says("ordinary allowlist");
    project.door(&["audit", "replay"]).success();
}

#[test]
fn a_shared_approval_covers_one_digest_and_carries_to_an_unchanged_script() {
    let upstream = Upstream::start();
    ["1.0.0", "1.1.0"].iter().for_each(|version| upstream.add_crate(&Crate::new("probe", version).build_script()));
    let project = Project::locked(&upstream, "[cargo]\nprobe = \"=1.1.0\"");
    project.door(&["allow", "cargo:probe@=1.0.0", "--list", "old"]).success();
    approve(&project, &["cargo:probe", "--list", "old", "--shared", "--reason", "read"]).success();
    assert!(!is_served(&project, "cargo:probe"));
    approve(&project, &["--unchanged", "--all-lists"]).success();
    assert!(is_served(&project, "cargo:probe"));
}
