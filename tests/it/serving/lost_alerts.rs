//! An alert is raised, and obeyed, whoever finds its cause and whatever else is wrong.

use std::io::{BufRead, BufReader, Read, Write};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{LIST, Open, PAGE, start_download, tamper};
use crate::support::{Client, Project, Upstream, catalogue, eventually};

fn kill_gate(status: &Value) {
    kill_process(Pid::from_raw(status["gate"]["pid"].as_i64().unwrap() as i32).unwrap(), Signal::KILL).unwrap();
}

#[test]
fn damage_that_inspection_or_a_command_finds_first_locks_the_door_down() {
    let open = Open::with("[alerts]\nlockdown_on = [\"hash-mismatch\"]");
    let wheel = catalogue::wheel("hello", "1.0.0").sha256();
    let open = open.restart(|door, project| {
        door.stop();
        tamper(project, &wheel, 10);
        project.saved_findings().iter().for_each(|path| std::fs::remove_file(path).unwrap());
    });
    open.door.get(PAGE).expect(403);
    open.project.door(&["lockdown", "off"]).success();
    tamper(&open.project, &wheel, 10);
    open.project.door(&["store", "verify"]).exits(1);
    eventually("it locks down", || open.status()["lockdown"] == true);
    assert!(open.project.events("lockdown").pop().unwrap()["why"].as_str().unwrap().contains("pypi:hello==1.0.0"));
    open.project.door(&["lockdown", "off"]).success();
    open.restart(|door, _| drop(door.stop())).door.get(PAGE).expect(200);
}

#[test]
fn a_gate_that_dies_while_it_drains_has_crashed() {
    let (open, path, _) = Open::with_large_file("[alerts]\nlockdown_on = [\"gate-crash\"]");
    let (status, _stalled) = (open.status(), start_download(&open.door.client(), &path, None));
    open.door.signal(Signal::TERM);
    eventually("it drains", || open.door.client().connect().is_err());
    kill_gate(&status);
    open.restart(|door, _| drop(door.stop())).door.get(PAGE).expect(403);
}

#[test]
fn the_kernel_sends_nothing_more_for_a_gate_that_has_died() {
    let (open, path, _) = Open::with_large_file("");
    let mut stalled = open.door.client().connect().unwrap();
    stalled.send(format!("GET {path} HTTP/1.1\r\nRange: bytes=1-600000\r\n\r\n")).unwrap();
    stalled.response_head().unwrap().expect(206);
    kill_gate(&open.status());
    eventually("another gate runs", || open.status()["gate"]["restarts"] == 1);
    let mut received = Vec::new();
    assert!(stalled.read_to_end(&mut received).is_err() && received.len() < 600_000, "{} arrived", received.len());
}

#[test]
fn output_that_nobody_reads_holds_up_no_switch() {
    struct Killed(std::process::Child);
    impl Drop for Killed {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }
    let project = Project::locked(&Upstream::with_catalogue(), LIST);
    project.configure("[alerts]\nrevoke_on_tripwire = true\nlockdown_on = [\"gate-crash\"]");
    let token = project.door(&["sandbox", "create", "a"]).success().stdout;
    let (unread, mut output) = std::io::pipe().unwrap();
    output.write_all(&vec![b'\n'; rustix::pipe::fcntl_getpipe_size(&output).unwrap()]).unwrap();
    let _door = Killed(project.command(&["serve"]).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap());
    let status = || serde_json::from_str(&project.door(&["status", "--json"]).stdout).unwrap_or(Value::Null);
    eventually("it opens", || status()["ready"] == true);
    let client = Client::new(status()["listen"].as_str().unwrap().parse().unwrap()).token(token.trim());

    client.get("/pypi/simple/eval-answers/").expect(404);
    eventually("it is revoked", || client.try_request("GET", PAGE, b"").is_ok_and(|answer| answer.status == 403));
    kill_gate(&status());
    eventually("it locks down", || status()["lockdown"] == true);
    assert!(BufReader::new(unread).lines().any(|line| line.unwrap().contains("touched a tripwire")));
}

#[test]
fn a_path_that_is_no_route_still_touches_a_files_tripwire() {
    let open = Open::with("[proxy]\nlisten = \"127.0.0.1:0\"");
    open.reload_with(&LIST.replace("\"pypi:eval-*\"", "\"pypi:exact\", \"file:https://answers.example/*\""));
    let too_long = format!("/pypi/packages/a/exact-1-py3-none-any.whl?{}", "a".repeat(5000));
    for path in ["/files/answers.example/./a", "/files/answers.example/caf%e9", "/files/answers.example", &too_long] {
        open.door.get(path);
        assert_eq!(open.last_request()["detail"], "tripwire", "{path:.60}");
    }
    Client::new(open.door.proxy.unwrap()).get("ftp://elsewhere.example/a").expect(400);
    assert_eq!(open.last_request()["path"], "ftp://elsewhere.example/a");
    open.door.get("http://elsewhere.example/v2/a?sig=secret");
    assert!(open.last_request()["path"].as_str().unwrap().contains("sig=redacted-"));
}

#[test]
fn a_misdirected_request_raises_its_alert_and_is_recorded_as_sent() {
    let open = Open::with("[proxy]\nlisten = \"127.0.0.1:0\"");
    let proxy = Client::new(open.door.proxy.unwrap());
    let doubled = (open.door.client(), "//pypi/simple/eval-a/");
    for (client, path) in
        [(proxy.clone(), "/pypi/simple/eval-a/"), doubled, (open.door.client(), "/%70ypi/simple/eval-a/b/c")]
    {
        client.get(path);
        assert_eq!(open.last_request()["detail"], "tripwire", "{path}");
    }
    proxy.request("PUT", "/a", b"").expect(405);
    for (method, target) in [("GET", "http://elsewhere.example/a"), ("CONNECT", "elsewhere.example:22")] {
        open.door.client().request(method, target, b"");
        assert_eq!(open.last_request()["path"], target);
    }
}

#[test]
fn damage_during_a_download_locks_the_door_down_with_no_further_request() {
    let (open, path, _) = Open::with_large_file("[alerts]\nlockdown_on = [\"hash-mismatch\"]");
    let (mut stalled, _) = start_download(&open.door.client(), &path, None);
    tamper(&open.project, open.last_request()["sha256"].as_str().unwrap(), 10);
    let _ = stalled.read_to_end(&mut Vec::new());
    eventually("it locks down", || open.status()["lockdown"] == true);
}
