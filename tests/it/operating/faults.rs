use std::fs;
use std::sync::{Mutex, mpsc};

use rustix::process::Signal;

use super::{HELLO, PAGE, wheel_path};
use crate::support::{Project, Reply, Upstream, catalogue, eventually};

const SEGMENT: &str = ".door/audit/00000000000000000000.jsonl";

fn mint(project: &Project, name: &str) -> String {
    project.door(&["sandbox", "create", name]).success().stdout.trim().to_owned()
}

#[test]
fn a_reload_that_is_fetching_holds_up_no_denial_and_restores_no_key() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    let (door, token, slow) = (project.serve(), mint(&project, "one"), catalogue::wheel("shout", "1.0.0"));
    let both = format!("{HELLO}shout = \"==1.0.0\"");
    project.allowlist("default", &both);
    project.door(&["lock"]).success();
    fs::remove_file(project.stored(&slow.sha256()).unwrap()).unwrap();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    upstream.on(&slow.upstream_path(), move |exchange| {
        let _ = released.lock().unwrap().recv();
        exchange.send_usual()
    });
    upstream.take_requests();
    door.signal(Signal::HUP);
    eventually("the fetch is under way", || upstream.hits(&slow.upstream_path()) > 0);

    project.door(&["sandbox", "rotate"]).success();
    project.allowlist("default", &format!("deny = [\"pypi:hello\"]\n{both}"));
    door.signal(Signal::HUP);
    eventually("the denial is in force", || door.get(&wheel_path("hello")).status != 200);
    door.get(&slow.door_path()).expect(503);
    drop(release);
    eventually("the file arrives", || door.get(&slow.door_path()).status == 200);
    door.client().token(&token).get(PAGE).expect(401);
}

#[test]
fn a_log_that_cannot_be_written_charges_nothing_and_lifts_no_lockdown() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    let door = project.serve();
    let client = door.client().token(&mint(&project, "one"));
    client.get(PAGE).expect(200);
    fs::rename(project.path(SEGMENT), project.path("away")).unwrap();
    client.get(PAGE).expect(503);
    assert_eq!(project.door(&["sandbox", "list", "--json"]).success().json()["sandboxes"][0]["requests"], 1);

    project.door(&["lockdown", "on"]).exits(1);
    project.door(&["lockdown", "off"]).exits(1);
    door.kill();
    fs::rename(project.path("away"), project.path(SEGMENT)).unwrap();
    project.serve().get(PAGE).expect(403);
}

#[test]
fn a_dead_source_does_not_block_a_good_one() {
    for dead in ["/a.csv", "/b.csv"] {
        let upstream = Upstream::start();
        let [a, b] = ["/a.csv", "/b.csv"].map(|path| upstream.add_file(path, "the same bytes"));
        let project = Project::locked(&upstream, &format!("files = [\"{a}\", \"{b}\"]"));
        fs::remove_dir_all(project.path(".door/store")).unwrap();
        upstream.answer(dead, Reply::new(404));
        project.serve().get(&format!("/files/{}/a.csv", upstream.address)).expect(200);
    }
}

#[test]
fn requests_cannot_make_the_door_hammer_a_failing_upstream() {
    let upstream = Upstream::start();
    let project = Project::locked(&upstream, &format!("files = [\"{}\"]", upstream.add_file("/a.csv", "bytes")));
    project.configure("fill = \"on-demand\"");
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    upstream.answer("/a.csv", Reply::new(404));
    upstream.take_requests();
    let door = project.serve();
    (0..20).for_each(|_| drop(door.get(&format!("/files/{}/a.csv", upstream.address)).expect(502)));
    assert!((3..=4).contains(&upstream.hits("/a.csv")), "{} attempts", upstream.hits("/a.csv"));
}
