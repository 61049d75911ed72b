//! What the report and the exports say that a sandbox was sent.

use super::evidence::{report, section};
use super::replaying::{WHEEL, pass, stocked};
use crate::support::{Door, Project, Upstream};

#[test]
fn files_with_the_same_bytes_keep_their_own_names() {
    let upstream = Upstream::start();
    let urls = ["/public.csv", "/answers.csv"].map(|path| upstream.add_file(path, b"same".to_vec()));
    let project = Project::locked(&upstream, &format!("files = {urls:?}"));
    let door = project.serve();
    urls.iter().for_each(|url| drop(door.get(&url.replace("http://", "/files/")).expect(200)));
    door.stop();
    assert!(urls.iter().all(|url| section(&report(&project), "files").contains(url)));
}

#[test]
fn ranges_are_a_whole_download_only_if_they_add_up_to_one() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    for (name, ranges) in [("one", &["0-0"][..]), ("gap", &["0-9", "11-"]), ("all", &["10-", "0-9"])] {
        let client = pass(&project, &door, name, &[]);
        for range in ranges {
            client.clone().header("Range", &format!("bytes={range}")).get(WHEEL).expect(206);
        }
    }
    pass(&project, &door, "cached", &[]).header("If-None-Match", "*").get(WHEEL).expect(304);
    door.stop();
    let export = |name| project.door(&["audit", "export", "--sandbox", name]).success();
    for name in ["one", "gap", "cached"] {
        export(name).says("door:partial").says("only a part");
    }
    export("all").says("hello").never_says("door:partial");
    assert!(["in ranges", "not sent"].iter().all(|mark| section(&report(&project), "files").contains(mark)));
}

#[test]
fn code_that_a_replay_served_is_reported() {
    const SCRIPTED: &str = "/cargo/crates/scripted/1.0.0/download";
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    pass(&project, &door, "run", &[]).get(SCRIPTED).expect(200);
    door.stop();
    let door = Door::start(project.command(&["serve", "--replay", "run"]));
    door.get(SCRIPTED).expect(200);
    door.stop();
    let html = project.door(&["audit", "report", "--sandbox", "anonymous", "--out", "-"]).success().stdout;
    assert!(section(&html, "code").contains("cargo:scripted@1.0.0"));
}

#[test]
fn a_list_that_was_removed_while_the_door_was_down_ends_at_the_next_start() {
    let project = Project::locked(&Upstream::start(), "");
    project.allowlist("other", "");
    project.door(&["lock", "--all"]).success();
    project.serve().stop();
    ["toml", "lock"]
        .iter()
        .for_each(|ending| drop(std::fs::remove_file(project.path(&format!("allowlists/other.{ending}")))));
    project.serve().stop();
    let policies = project.door(&["audit", "policy", "--json"]).success().json()["policies"].clone();
    assert_eq!([0, 1].map(|place| policies[place]["records"][0]["replaced"].is_string()), [false, true]);
    assert!(policies[0]["records"][1].is_null());
}
