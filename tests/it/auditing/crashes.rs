//! The log of a door that is busy, killed, or short of room.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::logs::{Logged, SEGMENT};
use crate::support::{Client, Project, Upstream, eventually, sha256};

const LIST: &str = "[pypi]\nhello = \"==1.0.0\"";
const CLIENTS: usize = 4;

/// Asks for paths that no other request has until the door is gone, and gives those that were answered.
fn load(client: &Client, name: &str, answers: &AtomicUsize) -> Vec<String> {
    let Ok(mut connection) = client.connect() else { return Vec::new() };
    let paths = (0..).map(|number| format!("/pypi/packages/{name}/{number}/hello-1.0.0-py3-none-any.whl"));
    let answered = |path: &String| {
        let response = connection.exchange(format!("GET {path} HTTP/1.1\r\nHost: door\r\n\r\n"));
        answers.fetch_add(1, Ordering::Relaxed);
        response.is_ok_and(|response| response.status == 200)
    };
    paths.take_while(answered).collect()
}

#[test]
fn a_hundred_kills_under_load_lose_no_answered_request() {
    let project = Project::locked(&Upstream::with_catalogue(), LIST);
    let mut answered = Vec::new();
    for round in 0..100 {
        let (door, answers) = (project.serve(), AtomicUsize::new(0));
        let client = door.client();
        thread::scope(|scope| {
            let (client, answers) = (&client, &answers);
            let start = |number| scope.spawn(move || load(client, &format!("{round}-{number}"), answers));
            let loads: Vec<_> = (0..CLIENTS).map(start).collect();
            while answers.load(Ordering::Relaxed) < CLIENTS {
                thread::sleep(Duration::from_micros(200));
            }
            thread::sleep(Duration::from_micros(round * 47));
            door.kill();
            answered.extend(loads.into_iter().flat_map(|load| load.join().unwrap()));
        });
        project.door(&["audit", "verify"]).success();
    }
    project.serve().stop();
    project.door(&["audit", "verify", "--strict"]).success();
    let requests = project.requests();
    let logged: HashSet<_> = requests.iter().map(|request| request["path"].as_str().unwrap()).collect();
    assert!(answered.len() >= 100 * CLIENTS && logged.len() == requests.len());
    assert_eq!(answered.iter().find(|path| !logged.contains(path.as_str())), None);
}

#[test]
fn a_live_log_verifies_and_rotates_under_load() {
    let project = Project::locked(&Upstream::with_catalogue(), LIST);
    let (door, answers) = (project.serve(), AtomicUsize::new(0));
    let (client, key) = (door.client(), project.door(&["audit", "key"]).stdout);
    let answered = thread::scope(|scope| {
        let load = scope.spawn(|| load(&client, "live", &answers));
        for _ in 0..3 {
            let before = answers.load(Ordering::Relaxed);
            eventually("more requests are answered", || answers.load(Ordering::Relaxed) > before + 10);
            project.door(&["audit", "verify", "--key", &key]).success();
            project.door(&["audit", "rotate"]).success();
        }
        door.stop();
        load.join().unwrap()
    });
    project.door(&["audit", "verify", "--strict", "--key", &key]).success();
    let replay = project.door(&["audit", "replay", "--json"]).success().json();
    assert!(replay["replayed"].as_u64().unwrap() >= answered.len() as u64);
}

#[test]
fn a_door_mends_a_torn_line_but_does_not_start_on_a_cut_log() {
    let project = Project::locked(&Upstream::with_catalogue(), LIST);
    let whole = project.read(SEGMENT);
    project.write(SEGMENT, format!("{whole}{{\"seq\":"));
    project.serve().stop();
    assert_eq!(project.events("recovered")[0]["bytes"], 7);
    project.door(&["audit", "verify", "--strict"]).success();
    project.write(SEGMENT, &whole);
    project.door(&["serve"]).exits(1).says("cannot be continued").says("door audit verify");
    assert_eq!(project.read(SEGMENT), whole);
}

#[test]
fn whatever_a_power_cut_leaves_after_the_last_record_is_set_aside() {
    let project = Project::locked(&Upstream::with_catalogue(), LIST);
    let stop = |seq| format!("{{\"seq\":{seq},\"time\":\"2026-01-01T00:00:00Z\",\"event\":\"stop\"}}\n");
    let zeros = |count| "\0".repeat(count);
    for torn in [zeros(300) + "\n", "\n".into(), zeros(3 << 20), zeros(9) + &stop(98) + &stop(99) + "{"] {
        let whole = project.read(SEGMENT);
        project.write(SEGMENT, format!("{whole}{torn}"));
        project.serve().stop();
        assert!(project.read(SEGMENT).starts_with(&whole));
        let recovered = project.events("recovered").pop().unwrap();
        assert!(recovered["bytes"] == torn.len() && recovered["sha256"] == sha256(&torn), "{recovered}");
        assert!(project.read(&format!(".door/audit/recovered/{}", sha256(&torn))) == torn);
        project.door(&["audit", "verify", "--strict"]).success();
    }
    // What was signed is never set aside.
    let whole = project.read(SEGMENT);
    project.write(SEGMENT, format!("{}{}\n", &whole[..whole.len() - 10], zeros(9)));
    project.door(&["serve"]).exits(1).says("cannot be continued");
}

#[test]
fn lines_added_between_runs_are_named_before_they_are_signed() {
    let project = Project::locked(&Upstream::with_catalogue(), LIST);
    let (whole, seq, checkpoint) =
        (project.read(SEGMENT), project.records().len(), project.read(".door/audit/checkpoint"));
    let add = |event: &str| {
        project.write(SEGMENT, format!("{whole}{{\"seq\":{seq},\"time\":\"2026-01-01T00:00:00Z\",{event}}}\n"))
    };
    add(r#""event":"sealed","next_key":"junk""#);
    project.door(&["serve"]).exits(1);
    assert_eq!(project.read(".door/audit/checkpoint"), checkpoint);
    let request = r#""event":"request","sandbox":"a","peer":"192.0.2.1:1","method":"GET","path":"/","decision":"deny","reason":"bad-request","status":404"#;
    add(&format!(r#"{request},"event":"heartbeat""#));
    project.door(&["audit", "log"]).says("is not a record");
    add(request);
    project.serve().stop();
    let adopted = &project.events("adopted")[0];
    assert!(adopted["first"] == seq && adopted["count"] == 1, "{adopted}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_that_fails_halfway_leaves_nothing_and_the_next_succeeds() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let project = Project::locked(&Upstream::with_catalogue(), LIST);
    // With the signal ignored, a write past the size limit fails as on a full disk.
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", "trap '' XFSZ; exec \"$0\" serve", env!("CARGO_BIN_EXE_door")]).current_dir(project.root());
    let door = crate::support::Door::start(command);
    let limit = |current| {
        prlimit(Pid::from_raw(door.pid() as i32), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    let before = project.read(SEGMENT);
    limit(Some(before.len() as u64 + 100));
    door.get("/pypi/simple/hello/").expect(503);
    assert_eq!(project.read(SEGMENT), before);
    limit(None);
    eventually("the door answers again", || door.get("/pypi/simple/hello/").status == 200);
    door.stop();
    project.door(&["audit", "verify", "--strict"]).success();
}

#[test]
fn sealed_logs_keep_their_order_when_the_clock_is_set_back() {
    let log = Logged::new(10);
    let rotate = || log.audit(&["rotate", "--json"]).success().json()["sealed"].as_str().unwrap().to_owned();
    let ahead = log.project.path(".door/audit/sealed/21000101T000000.000000Z");
    std::fs::rename(log.project.path(&rotate()), &ahead).unwrap();
    assert!(log.project.path(&rotate()) > ahead);
}
