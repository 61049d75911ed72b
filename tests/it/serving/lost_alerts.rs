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

#[test]
fn a_tripwires_url_counts_on_the_sandbox_port_too() {
    let open = Open::new();
    open.reload_with(&LIST.replace("\"pypi:eval-*\"", "\"file:http://answers.example/*\""));
    open.door.get("http://answers.example/key.txt").expect(404);
    assert_eq!(open.last_request()["detail"], "tripwire");
    open.door.get("http://elsewhere.example/key.txt").expect(404);
    assert_eq!(open.last_request()["detail"], Value::Null);
}

#[test]
fn a_mismatch_at_the_upstream_that_a_command_finds_locks_the_door_down_if_it_is_of_a_pin() {
    let upstream = Upstream::start();
    let (pinned, other) = (upstream.add_file("/a.txt", "a"), upstream.add_file("/b.txt", "b"));
    let project = Project::new(&upstream);
    project.door(&["allow", &format!("file:{pinned}")]).success();
    project.configure("fill = \"on-demand\"\n[alerts]\nlockdown_on = [\"hash-mismatch\"]");
    std::fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.door(&["allow", &format!("file:{other}#sha256={}", "0".repeat(64))]).exits(1).says("hash mismatch");
    let _door = project.serve();
    assert!(project.events("lockdown").is_empty());

    upstream.corrupt("/a.txt");
    project.door(&["fetch"]).exits(1).says("hash mismatch");
    eventually("it is raised", || !project.events("alert").is_empty());
    assert!(project.events("lockdown")[0]["why"].as_str().unwrap().contains("a.txt at the upstream"));
}

#[test]
fn a_label_finds_what_happened_to_its_own_pass_and_not_to_another_of_its_name() {
    let (open, path, _) = Open::with_large_file("");
    let create = |label| open.project.door(&["sandbox", "create", "job", "--label", label]).success().stdout;
    let tokens = ["task=one", "task=two"].map(create);
    let [one, two] = tokens.each_ref().map(|token| open.door.client().token(token.trim()));
    one.get("/pypi/simple/eval-a/").expect(404);
    let pass = open.last_request()["pass"].as_str().unwrap().to_owned();
    let _stalled = start_download(&one, &path, Some(tokens[0].trim()));
    two.get(PAGE).expect(200);
    open.project.door(&["sandbox", "revoke", "job", "--pass", &pass, "--reason", "cheated"]).success();
    eventually("all is on record", || ["alert", "aborted"].iter().all(|it| !open.project.events(it).is_empty()));
    open.project.door(&["sandbox", "revoke", "job", "--reason", "finished"]).success();
    let found = |label| open.project.door(&["audit", "log", "--json", "--label", label]).success().stdout;
    for word in ["\"alert\"", "\"aborted\"", "cheated"] {
        assert_eq!(["task=one", "task=two"].map(|label| found(label).contains(word)), [true, false], "{word}");
    }
    assert!(found("task=one").contains("finished") && found("task=two").contains("finished"));
}

#[test]
fn a_mismatch_of_a_pin_that_waits_for_approval_outlasts_a_replay() {
    let upstream = Upstream::with_catalogue();
    let scripted = crate::support::Crate::new("waiting", "1.0.0").build_script();
    upstream.add_crate(&scripted);
    let project = Project::locked(&upstream, "[pypi]\nhello = '*'\n[cargo]\nwaiting = '*'");
    project.configure("[alerts]\nlockdown_on = [\"hash-mismatch\"]");
    let door = project.serve();
    door.get(PAGE).expect(200);
    door.stop();
    std::fs::remove_file(project.stored(&scripted.sha256()).unwrap()).unwrap();
    upstream.corrupt(&scripted.upstream_path());
    project.door(&["approve", "cargo:waiting", "--dry-run"]).says("hash mismatch");
    crate::support::Door::start(project.command(&["serve", "--replay", "anonymous"])).stop();
    project.serve().get(PAGE).expect(403);
    assert!(project.events("lockdown")[0]["why"].as_str().unwrap().contains("cargo:waiting"));
}

#[test]
fn a_clone_of_a_hubs_repository_touches_its_tripwire() {
    let open = Open::new();
    open.reload_with(&LIST.replace("pypi:eval-*", "hf:datasets/org/answers"));
    open.door.get("/hf/datasets/org/answers.git/info/refs?service=git-upload-pack");
    assert_eq!(open.last_request()["detail"], "tripwire");
    open.reload_with(&LIST.replace("pypi:eval-*", "npm:answers.git"));
    open.door.get("/npm/answers.git/-/x");
    assert_eq!(open.last_request()["detail"], "tripwire");
}
