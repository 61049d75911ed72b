//! Parts of the store that are deleted under a running door.

use std::fs;

use rustix::fs::{CWD, RenameFlags};
use serde_json::{Value, json};

use super::{HELLO, METRICS, monitor, wheel_path};
use crate::support::{Project, Reply, Upstream, catalogue, eventually};

fn store(project: &Project) -> Value {
    project.door(&["status", "--json"]).success().json()["store"].clone()
}

/// In one step, since the door starts to put it back at once.
fn delete(project: &Project, folder: &str) {
    fs::rename(project.path(folder), project.path("deleted")).unwrap();
    fs::remove_dir_all(project.path("deleted")).unwrap();
}

#[test]
fn a_deleted_store_or_spool_is_filled_again_and_is_no_crash() {
    for fill in ["ahead", "on-demand"] {
        let upstream = Upstream::with_catalogue();
        let project = Project::locked(&upstream, HELLO);
        project.configure(&format!("fill = \"{fill}\""));
        let (door, wheel) = (project.serve(), catalogue::wheel("hello", "1.0.0"));
        for folder in [".door/store", ".door/store/sha256", ".door/spool", ".door/cache"] {
            door.get(&wheel_path("hello")).expect(200);
            delete(&project, folder);
            project.stored(&wheel.sha256()).inspect(|file| fs::remove_file(file).unwrap());
            let answer = || door.client().try_request("GET", &wheel_path("hello"), b"");
            eventually(&format!("it heals after {folder}"), || answer().is_ok_and(|answer| answer.body == wheel.bytes));
        }
        project.door(&["reload"]).success();
        door.stop();
        assert_eq!(project.events("alert"), [] as [Value; 0]);
        assert!(project.requests().iter().all(|record| record["reason"] != "hash-mismatch"));
    }
}

#[test]
fn status_and_health_show_what_is_gone_before_any_request_finds_it() {
    let upstream = Upstream::start();
    let project = Project::locked(&upstream, &format!("files = [\"{}\"]", upstream.add_file("/a.csv", "bytes")));
    project.configure(METRICS);
    let door = project.serve();
    let deletions: [fn(&Project); 2] = [
        |project| fs::remove_file(&project.files(".door/store")[0]).unwrap(),
        |project| delete(project, ".door/store"),
    ];
    for deletion in deletions {
        upstream.answer("/a.csv", Reply::new(404));
        deletion(&project);
        assert_eq!(store(&project)["ready"], 0);
        assert!(monitor(&door).get("/readyz").expect(503).text().contains("deleted from the store"));
        project.door(&["status"]).says("NOT READY, since files were deleted");
        upstream.answer("/a.csv", Reply::ok("text/csv", "bytes"));
        eventually("it is ready again", || monitor(&door).get("/readyz").status == 200);
        assert_eq!(store(&project), json!({"ready": 1, "bytes": 5, "absent": 0, "failed": []}));
        door.get(&format!("/files/{}/a.csv", upstream.address)).expect(200);
    }
}

#[test]
fn a_door_whose_files_are_all_damaged_is_not_ready() {
    let upstream = Upstream::start();
    let project = Project::locked(&upstream, &format!("files = [\"{}\"]", upstream.add_file("/a.csv", "bytes")));
    project.configure(&format!("fill = \"never\"\n{METRICS}"));
    let door = project.serve();
    let file = &project.files(".door/store")[0];
    fs::rename(project.write("other", "cut"), file).unwrap();
    door.get(&format!("/files/{}/a.csv", upstream.address)).expect(502);
    eventually("it is not ready", || monitor(&door).get("/readyz").status == 503);
    door.stop();
    let door = project.serve();
    monitor(&door).get("/readyz").expect(503);
}

#[test]
fn status_tells_of_a_checkpoint_that_cannot_be_written() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    let (door, checkpoint, folder) = (project.serve(), project.path(".door/audit/checkpoint"), project.path("folder"));
    let warns = || {
        door.get("/v2/");
        project.door(&["status", "--json"]).json()["warnings"].to_string().contains("are not signed")
    };
    fs::create_dir(&folder).unwrap();
    rustix::fs::renameat_with(CWD, &checkpoint, CWD, &folder, RenameFlags::EXCHANGE).unwrap();
    eventually("it warns", warns);
    fs::remove_dir(checkpoint).unwrap();
    eventually("it signs again", || !warns());
}

#[test]
fn a_door_whose_store_cannot_be_made_again_is_not_ready() {
    for (fill, folder) in [("ahead", ".door/store"), ("on-demand", ".door/store"), ("on-demand", ".door/spool")] {
        let upstream = Upstream::with_catalogue();
        let project = Project::locked(&upstream, HELLO);
        project.configure(&format!("fill = \"{fill}\"\n{METRICS}"));
        let (door, store, other) = (project.serve(), project.path(folder), project.write("plain", ""));
        rustix::fs::renameat_with(CWD, &store, CWD, &other, RenameFlags::EXCHANGE).unwrap();
        eventually("it says so", || monitor(&door).get("/readyz").text().contains("cannot be made again"));
        project.door(&["status"]).success().says("cannot be made again");
        fs::remove_file(store).unwrap();
        eventually("it is ready again", || monitor(&door).get("/readyz").status == 200);
    }
}

#[test]
fn a_broken_link_in_the_store_gives_way_to_a_good_copy() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let project = Project::locked(&upstream, HELLO);
    let file = project.stored(&wheel.sha256()).unwrap();
    for target in [&project.path("gone"), &project.path("door.toml/below"), &file] {
        fs::remove_file(&file).unwrap();
        std::os::unix::fs::symlink(target, &file).unwrap();
        project.door(&["fetch"]).success().says("broken link");
        assert_eq!(fs::read(&file).unwrap(), wheel.bytes);
    }
}

#[test]
fn a_link_in_the_store_becomes_a_copy_that_the_gate_can_open() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let project = Project::locked(&upstream, HELLO);
    let (file, moved) = (project.stored(&wheel.sha256()).unwrap(), project.path("moved"));
    fs::rename(&file, &moved).unwrap();
    std::os::unix::fs::symlink(&moved, &file).unwrap();
    drop(upstream);
    project.serve().get(&wheel_path("hello")).expect(200);
    assert!(!file.is_symlink());
    assert_eq!([fs::read(file).unwrap(), fs::read(moved).unwrap()], [&wheel.bytes[..]; 2]);
}

#[test]
fn a_file_that_the_gate_may_not_read_is_not_ready_even_for_root() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let project = Project::locked(&upstream, HELLO);
    let (file, door) = (project.stored(&wheel.sha256()).unwrap(), project.serve());
    let set_mode = |mode| fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o000);
    door.get(&wheel_path("hello")).expect(502);
    assert!(store(&project)["failed"].to_string().contains("Check its owner and permissions"));
    set_mode(0o444);
    eventually("it is served again", || door.get(&wheel_path("hello")).status == 200);
}

#[test]
fn a_door_that_can_read_no_file_is_not_ready() {
    is_not_ready_while_unreadable("ahead");
}

#[test]
fn a_door_that_fetches_on_demand_and_can_read_no_file_is_not_ready() {
    is_not_ready_while_unreadable("on-demand");
}

fn is_not_ready_while_unreadable(fill: &str) {
    let project = Project::locked(&Upstream::with_catalogue(), HELLO);
    project.configure(&format!("fill = {fill:?}"));
    let (files, folder) = (project.files(".door/store/sha256"), [project.path(".door/store/sha256")]);
    let set_mode = |paths: &[std::path::PathBuf], mode| {
        let permissions: fs::Permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
        paths.iter().for_each(|path| fs::set_permissions(path, permissions.clone()).unwrap());
    };
    let not_ready = || project.door(&["status", "--json"]).success().json()["not_ready"].clone();
    let mend = || {
        eventually("it says so", || not_ready().is_string());
        set_mode(&folder, 0o700);
        set_mode(&files, 0o444);
        eventually("every file is back", || store(&project)["ready"] == files.len() && not_ready().is_null());
    };
    set_mode(&files, 0o000);
    let door = project.serve();
    mend();
    set_mode(&folder, 0o000);
    mend();
    set_mode(&files, 0o000);
    door.get(&wheel_path("hello")).expect(502);
    mend();
}
