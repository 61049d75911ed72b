//! Promise 3: nothing that a sandbox sends goes out, in each `fill` mode.

use std::fs;
use std::process::Stdio;
use std::sync::{Arc, Barrier};

use super::{LIST, PAGE, get_request, wheel_path};
use crate::support::{Door, Project, Upstream, catalogue, eventually};

/// Locked, but with nothing in the store.
fn cold(settings: &str) -> (Upstream, Project) {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, LIST);
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.configure(settings);
    upstream.take_requests();
    (upstream, project)
}

/// Holds the wheel's download halfway, between two waits on the barrier.
fn hold_wheel(upstream: &Upstream) -> Arc<Barrier> {
    let barrier = Arc::new(Barrier::new(2));
    let held = barrier.clone();
    upstream.on(&catalogue::wheel("hello", "1.0.0").upstream_path(), move |exchange| {
        if exchange.earlier > 0 {
            return exchange.send_usual();
        }
        let (head, body) = (exchange.usual.head(), &exchange.usual.body);
        exchange.socket.write_all(&[&head, &body[..100]].concat())?;
        held.wait();
        held.wait();
        exchange.socket.write_all(&body[100..])
    });
    barrier
}

fn send_marked_requests(door: &Door) {
    let client = door
        .client()
        .header("User-Agent", "MARK")
        .header("X-Note", "MARK")
        .header("Cookie", "MARK")
        .header("Accept", "*/*, x/MARK");
    let wheel = catalogue::wheel("hello", "1.0.0").filename;
    let layer = catalogue::image("library/base").blob_digests().remove(1);
    for path in [
        format!("{PAGE}?MARK"),
        format!("/pypi/packages/MARK/{wheel}?q=MARK"),
        "/cargo/crates/adder/1.0.0/download?MARK".into(),
        format!("/v2/library/base/blobs/{layer}?MARK"),
    ] {
        client.request("GET", &path, b"MARK").expect(200);
    }
    for path in [
        "/pypi/simple/MARK/",
        "/pypi/packages/MARK-1.0.tar.gz",
        "/cargo/index/ma/rk/MARK",
        "/v2/library/base/manifests/MARK",
        "/v2/a/manifests/1?ns=mark.example",
        "/files/mark.example/MARK",
    ] {
        assert!(matches!(client.get(path).status, 403 | 404), "{path}");
        client.request("POST", path, b"MARK").expect(405);
    }
}

#[test]
fn ahead_no_request_causes_one_upstream() {
    let (upstream, project) = cold("");
    let door = project.serve();
    assert!(!upstream.take_requests().is_empty());
    send_marked_requests(&door);
    assert_eq!(upstream.requests().len(), 0);
    assert!(project.stored(&catalogue::wheel("hooked", "1.0.0").sha256()).is_none(), "a blocked file is not fetched");
}

#[test]
fn on_demand_nothing_that_a_client_sent_reaches_the_upstream() {
    let (upstream, project) = cold("fill = \"on-demand\"");
    let door = project.serve();
    door.output().says("a sandbox can signal");
    door.client().head(&wheel_path()).expect(200);
    assert_eq!(upstream.requests().len(), 0);
    send_marked_requests(&door);
    let requests = upstream.requests();
    assert!(
        requests.len() >= 3 && requests.iter().all(|request| !request.mentions("MARK") && !request.mentions("mark")),
        "{requests:?}"
    );
}

#[test]
fn on_demand_one_download_serves_all_and_outlives_its_asker() {
    let ((upstream, project), wheel) = (cold("fill = \"on-demand\""), catalogue::wheel("hello", "1.0.0"));
    let (barrier, door) = (hold_wheel(&upstream), project.serve());
    let mut askers: Vec<_> = (0..5).map(|_| door.client().connect().unwrap()).collect();
    askers[0].send(get_request(&wheel_path(), None)).unwrap();
    barrier.wait();
    askers.remove(0);
    askers.iter_mut().for_each(|asker| asker.send(get_request(&wheel_path(), None)).unwrap());
    door.get(PAGE).expect(200);
    barrier.wait();
    for mut asker in askers {
        let head = asker.response_head().unwrap();
        assert_eq!(asker.finish(head).body, wheel.bytes);
    }
    assert_eq!(upstream.hits(&wheel.upstream_path()), 1);
}

#[test]
fn on_demand_a_request_that_waits_is_decided_again() {
    let (upstream, project) = cold("fill = \"on-demand\"");
    let (barrier, door) = (hold_wheel(&upstream), project.serve());
    let mut asker = door.client().connect().unwrap();
    asker.send(get_request(&wheel_path(), None)).unwrap();
    barrier.wait();
    // Another list keeps the pin, so its download goes on.
    project.allowlist("base", LIST);
    project.write("allowlists/base.lock", project.read("allowlists/default.lock"));
    project.allowlist("default", "");
    project.door(&["reload"]).success();
    barrier.wait();
    asker.response_head().unwrap().expect(403);
}

#[test]
fn ahead_a_file_that_outlasts_fill_wait_answers_503_until_it_arrives() {
    let (upstream, project) = cold("fill_wait = \"300ms\"");
    let (barrier, door) = (hold_wheel(&upstream), project.serve());
    barrier.wait();
    assert!(door.get(&wheel_path()).expect(503).header("retry-after").is_some());
    barrier.wait();
    eventually("it arrives", || door.get(&wheel_path()).status == 200);
}

#[test]
fn never_fetches_nothing_until_the_operator_does() {
    let (upstream, project) = cold("fill = \"never\"");
    let door = project.serve();
    door.get(PAGE).expect(200);
    door.get(&wheel_path()).expect(502);
    project.door(&["fetch"]).exits(1).says("never");
    assert_eq!(upstream.requests().len(), 0);
    project.write("online.toml", project.read("door.toml").replace("never", "ahead"));
    project.door(&["fetch", "--config", "online.toml"]).success();
    door.get(&wheel_path()).expect(200);
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_download_leaves_no_file_at_all() {
    for command in ["serve", "lock", "fetch"] {
        let (upstream, project) = cold("fill_wait = \"1ms\"");
        if command == "lock" {
            fs::remove_file(project.path("allowlists/default.lock")).unwrap();
        }
        let barrier = hold_wheel(&upstream);
        let mut child = project.command(&[command]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        barrier.wait();
        eventually("the download is on disk", || {
            let open = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
            open.filter_map(|file| file.path().read_link().ok()).any(|path| path.to_string_lossy().contains("/spool/"))
        });
        child.kill().unwrap();
        child.wait().unwrap();
        barrier.wait();
        assert_eq!(project.files(".door/spool"), Vec::<std::path::PathBuf>::new(), "{command}");
        project.door(&["store", "verify"]).success();
        assert!(project.stored(&catalogue::wheel("hello", "1.0.0").sha256()).is_none());
    }
}
