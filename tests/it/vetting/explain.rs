use super::{LIST, each, edit};
use crate::support::{Project, Upstream, catalogue};

const RULES: &str = r#"deny = ["cargo:adder@1.0.0"]
tripwires = ["pypi:answers"]
[pypi]
greeter = "*"
hooked = "*"
[cargo]
adder = ["=1.0.0", "=1.1.0"]
[oci]
base = "1.0"
"#;

#[test]
fn it_says_what_the_gate_records() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    let door = project.serve();
    upstream.take_requests();
    for (package, path, reason) in [
        ("pypi:Hello", "/pypi/simple/hello/".into(), "pinned"),
        ("pypi:hello==1.1", catalogue::wheel("hello", "1.1.0").door_path(), "pinned"),
        ("pypi:hello==1.0.0", catalogue::wheel("hello", "1.0.0").door_path(), "not-pinned"),
        ("pypi:hooked", catalogue::wheel("hooked", "1.0.0").door_path(), "install-script"),
        ("pypi:shout", "/pypi/simple/shout/".into(), "not-allowed"),
        ("pypi:answers", "/pypi/simple/answers/".into(), "tripwire"),
        ("cargo:adder@1.0.0", catalogue::krate("adder", "1.0.0").door_path(), "denied"),
        ("cargo:adder@1.1.0", catalogue::krate("adder", "1.1.0").door_path(), "pinned"),
        ("oci:base:1.0", "/v2/library/base/manifests/1.0".into(), "pinned"),
        ("oci:base:2.0", "/v2/library/base/manifests/2.0".into(), "not-pinned"),
        ("file:https://data.example/a", "/files/data.example/a".into(), "not-allowed"),
    ] {
        let status = door.get(&path).status;
        let report = project.door(&["explain", package, "--json"]).success().json();
        assert_eq!(report["reason"], reason, "{package}");
        assert_eq!(project.requests().last().unwrap()["reason"], reason, "{package}");
        assert_eq!(report["served"], status == 200, "{package}");
        assert_eq!(report["commands"][0].is_string(), !["pinned", "tripwire", "denied"].contains(&reason), "{package}");
    }
    assert!(upstream.requests().is_empty());
}

#[test]
fn it_names_the_rule_and_the_way_to_it_through_an_extended_list() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    project.allowlist("child", "extends = [\"default\"]");
    let explain = |package| project.door(&["explain", package, "--list", "child"]).success();
    explain("pypi:hello").says("needed by pypi:greeter==1.0.0, allowed by the rule at allowlists/default.toml:4");
    explain("cargo:adder@1.0.0").says("denied by cargo:adder@1.0.0 in allowlists/default.toml");
    explain("pypi:hooked").says("door approve pypi:hooked==1.0.0 --list child");
    explain("pypi:hello==1.0.0").says("Pinned instead: pypi:hello==1.1.0");
    project.door(&["explain", "hello"]).exits(2).says("pypi:");
}

#[test]
fn the_command_it_gives_allows_the_package() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "");
    for package in ["pypi:hello==1.0.0", "cargo:adder@1.0.0", "oci:base:1.0"] {
        let report = project.door(&["explain", package, "--json"]).success().json();
        let words: Vec<_> = report["commands"][0].as_str().unwrap().split(' ').skip(1).collect();
        project.door(&words).success();
        assert!(super::is_served(&project, package), "{package}");
    }
}

#[test]
fn it_tells_a_stale_lock_and_an_expired_approval_from_a_missing_rule() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    edit(&project, LIST, "greeter", "shout");
    project.door(&["explain", "pypi:shout"]).success().says("a rule that the lock does not meet").says("door lock");
    project.door(&["explain", "pypi:hello"]).success().says("no rule leads to it any more");
    let sha256 = catalogue::wheel("hooked", "1.0.0").sha256();
    let approval = format!(
        "[[approve]]\npackage = 'pypi:hooked'\nsha256 = '{sha256}'\nreason = 'r'\nby = 'b'\nexpires = 2001-01-01"
    );
    project.allowlist("default", &format!("{RULES}{approval}"));
    project.door(&["explain", "pypi:hooked"]).success().says("refused").says("expired at 2001-01-01");
    let report = project.door(&["explain", "pypi:hooked", "--json"]).json();
    assert_eq!(each(&report["pins"][0]["files"][0]["findings"], "kind"), ["pth"]);
}
