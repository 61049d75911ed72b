//! `serve` takes no lock's word for what a file holds.

use std::fs;

use super::{LIST, LOCK, approve, edit, is_served};
use crate::support::{Crate, Project, Release, Upstream, assert_each, catalogue, eventually, sha256};

const RULES: &str =
    "[pypi]\nhello = \"==1.0.0\"\nhooked = \"*\"\n[cargo]\nscripted = \"1\"\n[oci]\nonbuild = \"1.0\"\n";

/// A project, and the paths at which a door would serve its install-time code.
fn locked(upstream: &Upstream) -> (Project, [String; 4]) {
    let url = upstream.add_file("/source", Release::new("old", "1.0").file("setup.py", "").sdist().bytes);
    let config = catalogue::image("library/onbuild").json()["config"]["digest"].as_str().unwrap().to_owned();
    let paths = [
        catalogue::wheel("hooked", "1.0.0").door_path(),
        catalogue::krate("scripted", "1.0.0").door_path(),
        format!("/v2/library/onbuild/blobs/{config}"),
        url.replace("http://", "/files/"),
    ];
    (Project::locked(upstream, &format!("files = [\"{url}\"]\n{RULES}")), paths)
}

fn delete_findings(project: &Project) {
    let lock = project.read(LOCK);
    project.write(LOCK, lock.split_inclusive('\n').filter(|line| !line.starts_with("findings = ")).collect::<String>());
}

fn empty_the_state(project: &Project) {
    ["store", "cache"].iter().for_each(|folder| fs::remove_dir_all(project.path(&format!(".door/{folder}"))).unwrap());
}

/// No byte of that code has left, and replaying each record under its own snapshot gives the same decision.
fn assert_refused_on_record(project: &Project, paths: &[String]) {
    let requests = project.requests();
    let of_code: Vec<_> = requests.iter().filter(|record| paths.iter().any(|path| record["path"] == *path)).collect();
    assert_each(paths, |path| of_code.iter().any(|record| record["path"] == **path));
    assert_each(&of_code, |record| record["status"] != 200);
    assert_eq!(of_code.last().unwrap()["reason"], "install-script");
    project.door(&["audit", "replay"]).success();
}

#[test]
fn deleted_findings_serve_nothing_after_a_reload_or_a_start() {
    let upstream = Upstream::with_catalogue();
    let (project, paths) = locked(&upstream);
    let door = project.serve();
    delete_findings(&project);
    project.door(&["reload"]).success();
    paths.iter().for_each(|path| drop(door.get(path).expect(403)));
    door.stop();

    fs::remove_dir_all(project.path(".door/cache")).unwrap();
    upstream.switch_off();
    let door = project.serve();
    paths.iter().for_each(|path| drop(door.get(path).expect(403)));
    door.get(&catalogue::wheel("hello", "1.0.0").door_path()).expect(200);
    assert_refused_on_record(&project, &paths);
    project.door(&["audit", "replay", "--against", "default"]).success();
    project.door(&["boundary"]).success().never_says("differ from what the door serves");

    assert!(!is_served(&project, "cargo:scripted"));
    approve(&project, &["cargo:scripted", "--reason", "read"]).success().says("Approved");
    project.door(&["reload"]).success();
    door.get(&paths[1]).expect(200);
}

#[test]
fn a_file_that_is_fetched_is_inspected_before_it_is_served() {
    for settings in ["fill = \"ahead\"", "fill_wait = \"1ms\"", "fill = \"on-demand\""] {
        let upstream = Upstream::with_catalogue();
        let (project, paths) = locked(&upstream);
        delete_findings(&project);
        empty_the_state(&project);
        project.configure(settings);
        let door = project.serve();
        for (path, status) in paths.iter().zip([403; 4]).chain([(&catalogue::wheel("hello", "1.0.0").door_path(), 200)])
        {
            eventually("it has arrived", || door.get(path).status != 503);
            door.get(path).expect(status);
        }
        assert_refused_on_record(&project, &paths);
    }
}

#[test]
fn a_file_that_is_imported_under_a_running_door_is_inspected_too() {
    let upstream = Upstream::with_catalogue();
    let (project, paths) = locked(&upstream);
    delete_findings(&project);
    project.door(&["store", "export", "--out", "files.tar"]).success();
    empty_the_state(&project);
    project.configure("fill = \"never\"");
    let door = project.serve();
    door.get(&paths[0]).expect(502);
    project.door(&["store", "import", "files.tar"]).success();
    paths.iter().for_each(|path| drop(door.get(path).expect(403)));
    assert_refused_on_record(&project, &paths);
}

#[test]
fn a_blocked_file_cannot_be_passed_off_as_metadata() {
    let upstream = Upstream::with_catalogue();
    let (project, _) = locked(&upstream);
    let (hello, hooked) = (catalogue::wheel("hello", "1.0.0"), catalogue::wheel("hooked", "1.0.0"));
    let pin = |bytes: &[u8]| format!("{{ sha256 = \"{}\", size = {} }}", sha256(bytes), bytes.len());
    edit(&project, LOCK, &pin(hello.metadata.as_ref().unwrap().as_bytes()), &pin(&hooked.bytes));
    project.serve().get(&format!("{}.metadata", hello.door_path())).expect(403);
}

#[test]
fn locking_again_restores_the_findings_from_the_store() {
    let upstream = Upstream::with_catalogue();
    let (project, _) = locked(&upstream);
    let honest = project.read(LOCK);
    assert_eq!(honest.matches("findings = ").count(), 4);
    delete_findings(&project);
    fs::remove_dir_all(project.path(".door/cache")).unwrap();
    upstream.take_requests();
    project.door(&["lock"]).success();
    assert_eq!(project.read(LOCK), honest);
    assert_eq!(upstream.hits("/source") + upstream.hits(&catalogue::wheel("hooked", "1.0.0").upstream_path()), 0);
}

#[test]
fn a_wheel_is_not_served_with_other_metadata_than_its_own() {
    let (upstream, text) = (Upstream::with_catalogue(), "Name: hello\nRequires-Dist: z @ file:///z\n");
    let url = upstream.add_file("/notes.txt", text);
    let project = Project::locked(&upstream, &format!("files = ['{url}']\n[pypi]\nhello = '==1.0.0'"));
    let other = format!("metadata = {{ sha256 = \"{}\", size = {} }}", sha256(text.as_bytes()), text.len());
    let lock = project.read(LOCK);
    project.write(LOCK, lock.replace(lock.lines().find(|line| line.starts_with("metadata = ")).unwrap(), &other));
    let (door, path) = (project.serve(), catalogue::wheel("hello", "1.0.0").door_path());
    door.get(&path).expect(403);
    door.get(&format!("{path}.metadata")).expect(403);
}

#[test]
fn a_finding_that_a_lock_omits_is_not_approved_unseen() {
    let upstream = Upstream::start();
    let scripted = |version| Crate::new("probe", version).file("build.rs", "fn main() {}");
    upstream.add_crate(&scripted("1.0.0"));
    upstream.add_crate(&scripted("1.0.1").file("src/bin/rustc.rs", "fn main() {}"));
    let project = Project::locked(&upstream, "[cargo]\nprobe = \"=1.0.0\"");
    approve(&project, &["cargo:probe", "--reason", "read"]).success();
    edit(&project, LIST, "\"=1.0.0\"", "\"=1.0.1\"");
    project.door(&["lock"]).success();
    let lock = project.read(LOCK);
    project.write(LOCK, lock.split_inclusive('\n').filter(|line| !line.contains("replaces-tool")).collect::<String>());

    empty_the_state(&project);
    let shown = approve(&project, &["cargo:probe", "--dry-run", "--json"]).success().json();
    assert!(shown["reviewed"].to_string().contains("replaces-tool"), "{shown}");
    empty_the_state(&project);
    approve(&project, &["--unchanged"]).success().never_says("Approved");
    assert!(!is_served(&project, "cargo:probe"));
}
