//! A response that does not leave the machine whole has an `aborted` record, and one that does has none.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::Value;

use super::{Open, PAGE, get_request};
use crate::support::{Client, Connection, Project, eventually};

/// The kernel takes all of this from the gate at once, and a client that does not read takes only a part.
const PART: usize = 600_000;

fn ask_for_part(path: &str, token: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nAuthorization: {token}\r\nRange: bytes=1-{PART}\r\n\r\n")
}

fn client(open: &Open) -> Client {
    let client = open.door.client();
    if open.door.url.starts_with("https") { client.trusting(&open.project.read(".door/ca.pem")) } else { client }
}

/// Also gives the `seq` of its record.
fn start_part(open: &Open, path: &str, name: &str) -> (Connection, Value) {
    let mut connection = client(open).connect().unwrap();
    connection.send(ask_for_part(path, &open.token(&[name]))).unwrap();
    connection.response_head().unwrap().expect(206);
    (connection, open.last_request()["seq"].clone())
}

#[track_caller]
pub(super) fn aborted(project: &Project, seq: &Value) -> Value {
    let find = || project.events("aborted").into_iter().find(|record| record["request"] == *seq);
    eventually(&format!("request {seq} is recorded as aborted"), || find().is_some());
    find().unwrap()
}

#[test]
fn a_body_that_only_the_kernel_still_held_is_aborted_however_it_ends() {
    for settings in ["", "[tls]"] {
        let (open, path, _) = Open::with_large_file(settings);
        let (left, seq) = start_part(&open, &path, "leaves");
        drop(left);
        assert_eq!(aborted(&open.project, &seq)["sandbox"], "leaves");

        let (mut revoked, seq) = start_part(&open, &path, "revoked");
        open.project.door(&["sandbox", "revoke", "revoked"]).success();
        let (sent, mut received) = (aborted(&open.project, &seq)["sent"].as_u64().unwrap() as usize, Vec::new());
        let _ = revoked.read_to_end(&mut received);
        assert!(received.len() <= sent && sent < PART, "{} of {sent}", received.len());

        open.project.configure("[limits]\nstall_time = \"2s\"");
        open.project.door(&["reload"]).success();
        let (_drained, seq) = start_part(&open, &path, "drained");
        open.door.stop();
        aborted(&open.project, &seq);
        assert_eq!(open.project.events("aborted").len(), 3);
    }
}

#[test]
fn a_download_that_is_cut_while_the_log_takes_no_requests_is_aborted() {
    let (open, path, _) = Open::with_large_file("");
    let (_revoked, seq) = start_part(&open, &path, "a");
    open.project.configure("[limits]\nfree_space = \"1000PB\"");
    open.project.door(&["reload"]).success();
    eventually("the door closes", || open.door.get(PAGE).status == 503);
    open.project.door(&["sandbox", "revoke", "a"]).success();
    open.door.stop();
    assert_eq!(Vec::from_iter(open.project.events("aborted").iter().map(|record| &record["request"])), [&seq]);
    open.project.door(&["audit", "verify", "--strict"]).success();
}

#[test]
fn a_client_that_closes_its_own_side_stays_in_reach_of_the_switch() {
    let (open, path, _) = Open::with_large_file("");
    let mut socket = TcpStream::connect(open.door.address).unwrap();
    socket.write_all(ask_for_part(&path, &open.token(&["a"])).as_bytes()).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_exact(&mut [0]).unwrap();
    open.project.door(&["sandbox", "revoke", "a"]).success();
    let mut received = Vec::new();
    assert!(socket.read_to_end(&mut received).is_err() && received.len() < PART, "{} arrived", received.len());
    aborted(&open.project, &open.last_request()["seq"]);
}

#[test]
fn a_body_that_arrived_is_not_aborted_by_whatever_follows() {
    let (open, path, _) = Open::with_large_file("");
    let token = open.token(&["a"]);
    let mut kept = open.door.client().connect().unwrap();
    for request in [get_request(PAGE, Some(&token)), ask_for_part(&path, &token)].iter().cycle().take(200) {
        kept.exchange(request).unwrap();
    }
    let mut closing = TcpStream::connect(open.door.address).unwrap();
    closing
        .write_all(ask_for_part(&path, &token).replace("\r\n\r\n", "\r\nConnection: close\r\n\r\n").as_bytes())
        .unwrap();
    assert!(closing.read_to_end(&mut Vec::new()).unwrap() > PART);
    open.project.door(&["sandbox", "revoke", "a"]).success();
    kept.exchange(get_request(PAGE, Some(&token))).unwrap().expect(403);
    open.door.stop();
    assert_eq!(open.project.events("aborted"), [] as [Value; 0]);
}

#[test]
fn a_download_that_outlasts_rotations_is_traced_to_its_own_log() {
    let (open, path, _) = Open::with_large_file("");
    open.project.door(&["audit", "rotate"]).success();
    let (left, seq) = start_part(&open, &path, "leaves");
    for _ in 0..2 {
        open.project.door(&["audit", "rotate"]).success();
    }
    drop(left);
    assert_eq!(aborted(&open.project, &seq)["logs_ago"], 2);
    open.door.stop();
    open.project.door(&["audit", "log", "--event", "request"]).success().says("ended after about");
    open.project.door(&["audit", "log", "--event", "aborted"]).success().says(&format!("{seq} of 2 logs before"));

    let [a, b, c, d] = open.project.logs_apart();
    for folders in [[&a, &b, &c, &d], [&d, &b, &a, &c]] {
        let log = [&["audit", "log", "--event", "request"], &folders.map(String::as_str)[..]].concat();
        open.project.door(&log).success().says("ended after about");
    }
}
