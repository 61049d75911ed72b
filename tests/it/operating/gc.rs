use std::fs;

use super::{HELLO, SHOUT, wheel_path};
use crate::support::{Project, Upstream, catalogue};

fn has(project: &Project, name: &str) -> bool {
    project.stored(&catalogue::wheel(name, "1.0.0").sha256()).is_some()
}

#[test]
fn a_file_stays_while_it_is_pinned_in_force_or_in_a_log() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, &format!("{HELLO}shout = \"==1.0.0\"\nanswers = \"==1.0.0\""));
    let door = project.serve();
    door.get(&wheel_path("hello")).expect(200);
    // A wheel that waits for approval is pinned, though it is not served.
    project.allowlist("default", &format!("{SHOUT}hooked = \"==1.0.0\""));
    project.door(&["lock"]).success();
    let kept = || ["hello", "shout", "hooked", "answers"].map(|name| has(&project, name));

    project.door(&["store", "gc"]).success();
    assert_eq!(kept(), [true; 4], "the running door still serves the old lock");
    project.door(&["reload"]).success();
    project.door(&["store", "gc", "--dry-run"]).success().says("Would remove").never_says("remove 0");
    assert_eq!(kept(), [true; 4]);

    project.door(&["audit", "rotate"]).success();
    project.door(&["store", "gc"]).success();
    assert_eq!(kept(), [true, true, true, false]);
    fs::remove_dir_all(project.path(".door/audit/sealed")).unwrap();
    project.door(&["store", "gc"]).success();
    assert_eq!(kept(), [false, true, true, false]);

    door.get(&wheel_path("shout")).expect(200);
    assert_eq!(project.read(".door/cache/stamps-v1").lines().count(), project.files(".door/store").len());
}

#[test]
fn nothing_goes_when_the_lists_cannot_be_read() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    project.write("allowlists/default.lock", "<<<<<<< ours\n");
    project.door(&["store", "gc"]).exits(2).says("nothing was removed");
    fs::remove_dir_all(project.path("allowlists")).unwrap();
    project.door(&["store", "gc"]).exits(2).says("nothing was removed");
    assert!(has(&project, "hello"));
}
