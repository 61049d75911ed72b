use super::{LOCK, each, edit};
use crate::support::{Project, Release, Upstream, catalogue};

/// A project whose first lock is kept as `old.lock`.
fn locked(upstream: &Upstream, rules: &str) -> Project {
    let project = Project::locked(upstream, rules);
    project.write("old.lock", project.read(LOCK));
    project
}

#[test]
fn names_versions_findings_and_size_are_summed_up() {
    let upstream = Upstream::with_catalogue();
    let project = locked(&upstream, "[pypi]\nhello = \"==1.0.0\"\nshout = \"*\"");
    project.door(&["diff", "old.lock"]).success().says("No pin has changed");
    project.allowlist("default", "[pypi]\nhello = \"==1.1.0\"\nhooked = \"*\"\n[cargo]\ncalc = \"1\"");
    project.door(&["lock"]).success();

    let diff = project.door(&["diff", "old.lock", LOCK, "--json"]).success().json();
    assert_eq!(each(&diff["added"], "package"), ["pypi:hooked==1.0.0", "cargo:adder@1.1.0", "cargo:calc@1.0.0"]);
    assert_eq!(diff["removed"], serde_json::json!(["pypi:shout==1.0.0"]));
    assert_eq!(each(&diff["changed_versions"], "new"), [r#"["1.1.0"]"#]);
    assert_eq!(each(&diff["findings"], "kind"), ["pth"]);
    let size = |name| catalogue::wheel(name, "1.0.0").bytes.len();
    assert_eq!(diff["old"]["size"], size("hello") + size("shout"));
    assert_eq!(project.door(&["diff", "old.lock", "--format", "json"]).success().json(), diff);

    project
        .door(&["diff", "old.lock"])
        .success()
        .says("pypi:hello 1.0.0 -> 1.1.0")
        .says("via cargo:calc@1.0.0")
        .never_says("WARNING");
    project
        .door(&["diff", "old.lock", "--format", "markdown"])
        .success()
        .says("### New names (3)")
        .says("- `pypi:hooked==1.0.0`");
}

#[test]
fn other_bytes_under_the_same_name_come_first_and_loudly() {
    let upstream = Upstream::with_catalogue();
    let project = locked(&upstream, "[pypi]\nhello = \"==1.0.0\"\n[oci]\nbase = \"1.0\"");
    let old = catalogue::wheel("hello", "1.0.0").sha256();
    upstream.add_image("library/base", "1.0", &catalogue::image("library/answers"));
    project.door(&["lock", "--upgrade"]).success();
    edit(&project, LOCK, &old, &"f".repeat(64));
    let diff = project.door(&["diff", "old.lock", "--json"]).success().json();
    assert_eq!(each(&diff["changed_hashes"], "package"), ["pypi:hello==1.0.0", "oci:docker.io/library/base:1.0"]);
    for format in ["text", "markdown"] {
        let output = project.door(&["diff", "old.lock", "--format", format]).success().says(&old).says(&"f".repeat(64));
        assert!(output.stdout.lines().next().unwrap().contains("HASH CHANGED"));
    }
}

#[test]
fn a_lock_edited_to_drop_a_finding_or_to_change_upstream_is_flagged() {
    let upstream = Upstream::with_catalogue();
    let project = locked(&upstream, "[pypi]\nhooked = \"*\"");
    edit(&project, LOCK, "kind = \"pth\"", "kind = \"plugin\"");
    edit(&project, LOCK, "upstream = \"default\"", "upstream = \"other\"");
    project.door(&["diff", "old.lock"]).success().says("FINDING DROPPED").says("UPSTREAM CHANGED");
}

#[test]
fn package_text_cannot_leave_its_code_span() {
    let upstream = Upstream::start();
    upstream.add_distribution(&Release::new("sly", "1").file("` <img src=x> @all\x1b\n# `.pth", "import a").wheel());
    let project = locked(&upstream, "");
    project.door(&["allow", "pypi:sly"]).success();
    let output = project.door(&["diff", "old.lock", "--format", "markdown"]).success().says("<img").never_says("\x1b");
    for line in output.stdout.lines() {
        assert!(line.split('`').step_by(2).all(|outside| !outside.contains(['<', '@'])), "{line}");
    }
}

#[test]
fn without_git_or_the_file_it_says_what_to_do() {
    let project = locked(&Upstream::start(), "");
    project.door(&["diff"]).exits(2).says("cannot run git").says("door diff OLD.lock NEW.lock");
    project.door(&["diff", "gone.lock"]).exits(2).says("gone.lock");
}

#[test]
fn the_same_file_with_other_facts_is_a_change() {
    let upstream = Upstream::start();
    upstream.add_crate(&crate::support::Crate::new("a", "1.0.0").published("2020-01-01T00:00:00Z"));
    let project = locked(&upstream, "[cargo]\na = '1'");
    edit(&project, LOCK, "2020-01-01", "2021-01-01");
    project.door(&["diff", "old.lock"]).success().says("other facts").says("cargo:a@1.0.0").never_says("No pin has");
}
