use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::Signal;

use super::{HELLO, METRICS, PAGE, metric, monitor, wheel_path, with_large_file};
use crate::support::{Project, Upstream, eventually};

#[test]
fn reloads_under_load_fail_no_request() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, &format!("{HELLO}shout = \"==1.0.0\""));
    let door = project.serve();
    let (done, answered, client) = (AtomicBool::new(false), AtomicUsize::new(0), door.client());
    std::thread::scope(|scope| {
        for path in [PAGE.to_owned(), wheel_path("hello"), wheel_path("hello")] {
            let (done, answered, mut connection) = (&done, &answered, client.connect().unwrap());
            scope.spawn(move || {
                while !done.load(Relaxed) && answered.fetch_add(1, Relaxed) < 200_000 {
                    connection.exchange(format!("GET {path} HTTP/1.1\r\nHost: door\r\n\r\n")).unwrap().expect(200);
                }
            });
        }
        for round in 0..10 {
            let (list, status) = if round % 2 == 0 { ("deny = [\"pypi:shout\"]\n", 403) } else { ("", 200) };
            project.allowlist("default", &format!("{list}{HELLO}shout = \"==1.0.0\""));
            door.signal(Signal::HUP);
            project.door(&["reload"]).success();
            door.get(&wheel_path("shout")).expect(status);
        }
        done.store(true, Relaxed);
    });
    assert!(answered.into_inner() > 30);
    door.stop();
    project.door(&["audit", "verify", "--strict"]).success();
}

#[test]
fn sigterm_lets_a_download_finish_and_the_next_response_says_close() {
    let upstream = Upstream::with_catalogue();
    let (project, path, bytes) = with_large_file(&upstream, 32 << 20);
    project.configure(METRICS);
    let door = project.serve();
    let mut connection = door.client().connect().unwrap();
    connection.send(format!("GET {path} HTTP/1.1\r\nHost: door\r\n\r\n")).unwrap();
    let head = connection.response_head().unwrap();

    door.signal(Signal::TERM);
    eventually("the door is not ready", || monitor(&door).get("/readyz").status == 503);
    std::thread::sleep(Duration::from_secs(1));
    connection.send(format!("GET {PAGE} HTTP/1.1\r\nHost: door\r\n\r\n")).unwrap();
    assert!(connection.finish(head).expect(200).body == bytes);
    assert_eq!(connection.response_head().unwrap().header("connection"), Some("close"));
    door.stop();
    assert_eq!(project.records().last().unwrap()["event"], "stop");
    project.door(&["audit", "verify", "--strict"]).success();
}

#[test]
fn watching_follows_a_config_map_and_reports_a_bad_change_once() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    project.configure(&format!("watch = true\n{METRICS}"));
    let lock = project.read("allowlists/default.lock");
    // As the kubelet does it: the files are links through `..data`, which is replaced in one step.
    let mount = |version: &str, list: &str| {
        project.write(&format!("allowlists/{version}/default.toml"), list);
        project.write(&format!("allowlists/{version}/default.lock"), &lock);
        symlink(version, project.path("allowlists/..data_tmp")).unwrap();
        fs::rename(project.path("allowlists/..data_tmp"), project.path("allowlists/..data")).unwrap();
    };
    mount("..1", HELLO);
    for file in ["default.toml", "default.lock"] {
        fs::remove_file(project.path(&format!("allowlists/{file}"))).unwrap();
        symlink(format!("..data/{file}"), project.path(&format!("allowlists/{file}"))).unwrap();
    }
    let door = project.serve();

    mount("..2", "[pypi\n");
    eventually("the change is refused", || metric(&door, "door_last_reload_successful") == 0.0);
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(door.output().stderr.matches("the old policy stays in force").count(), 1);
    door.get(PAGE).expect(200);

    mount("..3", "");
    eventually("the change is in force", || door.get(PAGE).status == 404);
}

#[test]
fn a_reload_does_not_take_a_missing_file_for_the_defaults() {
    let project = Project::empty();
    project.configure("anonymous = false");
    let door = crate::support::Door::start(project.command(&["serve", "--listen", "127.0.0.1:0"]));
    fs::remove_file(project.path("door.toml")).unwrap();
    project.door(&["reload"]).exits(2).says("door.toml is gone");
    door.get(PAGE).expect(401);
}

#[test]
fn keys_may_be_mounted_elsewhere() {
    let mut project = Project::empty();
    project.configure("listen = \"127.0.0.1:0\"\n[tls]");
    project.door(&["keys", "--out", "secret"]).success();
    project.door(&["keys", "--out", "other"]).success();
    project.set_env("DOOR_PASS_KEY_FILE", "secret/pass.key");
    project.set_env("DOOR_CA_KEY_FILE", "secret/ca.key");
    project.set_env("DOOR_CA_CERT_FILE", "secret/ca.pem");
    let door = project.serve();
    door.client().trusting(&project.read("secret/ca.pem")).get(PAGE).expect(403);
    assert!(["pass.key", "ca.key", "ca.pem"].iter().all(|name| !project.path(".door").join(name).exists()));
    door.stop();

    project.set_env("DOOR_CA_CERT_FILE", "other/ca.pem");
    project.door(&["serve"]).exits(2).says("other/ca.pem is not the certificate");
}
