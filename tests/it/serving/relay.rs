//! `door relay`: the promises hold through it, and it leads nowhere else.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use super::{Open, PAGE, get_request, start_download, wheel_path};
use crate::support::{Client, PATIENCE, Project, catalogue, eventually};

const ANY_PORTS: [&str; 2] = ["--listen=127.0.0.1:0", "--proxy-listen=127.0.0.1:0"];
const ALIAS: &str = r#"upstream.pypi.default.aliases = ["index.example"]"#;

/// A running `door relay`, killed when dropped.
struct Relay {
    child: Child,
    ports: Vec<SocketAddr>,
}

impl Relay {
    fn start(project: &Project, arguments: &[&str], input: &str) -> Self {
        let mut command = project.command(&[&["relay"], arguments].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let _ = child.stdin.as_ref().unwrap().write_all(input.as_bytes());
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().expect("the relay opens").unwrap();
        let ports = line.split([' ', ',']).filter_map(|word| word.strip_prefix("http://")?.parse().ok()).collect();
        Self { child, ports }
    }

    fn with_token(open: &Open, token: &str, flags: &[&str]) -> Self {
        Self::start(&open.project, &[&ANY_PORTS, &["--token-file=-"][..], flags].concat(), &format!("{token}\n"))
    }

    fn named(open: &Open, name: &str) -> Self {
        Self::with_token(open, &open.token(&[name]), &[])
    }

    fn client(&self) -> Client {
        Client::new(self.ports[0])
    }

    /// A wheel by its registry's own URL, in TLS through the proxy port.
    fn wheel_by_proxy(&self, open: &Open) -> Vec<u8> {
        let mut connection = Client::new(self.ports[1]).connect().unwrap();
        connection.exchange("CONNECT index.example:443 HTTP/1.1\r\n\r\n").unwrap().expect(200);
        let mut tunnel = connection.start_tls("index.example", &open.project.read(".door/ca.pem"));
        let path = format!("/packages/{}", catalogue::wheel("hello", "1.0.0").filename);
        tunnel.exchange(get_request(&path, None)).unwrap().expect(200).body
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn its_pass_is_the_sandboxs_whatever_the_sandbox_sends() {
    let open = Open::with(&format!("url = \"https://door.example\"\n{ALIAS}"));
    let (relay, wheel) = (Relay::named(&open, "alpha"), catalogue::wheel("hello", "1.0.0"));
    for client in [relay.client(), relay.client().token(&open.token(&["beta"])), relay.client().token("wrong")] {
        assert_eq!(client.get(&wheel_path()).expect(200).body, wheel.bytes);
        let record = open.last_request();
        assert_eq!((record["sandbox"].as_str(), record["peer"].as_str()), (Some("alpha"), Some("0.0.0.0:0")));
    }
    relay.client().get("/pypi/simple/unlisted/").expect(404);
    let config = relay.client().get("/cargo/index/config.json").json();
    assert!(config["dl"].as_str().unwrap().starts_with("http://127.0.0.1:"), "{config}");
    assert_ne!(config["auth-required"], true);

    assert!(open.door.proxy.is_none());
    assert_eq!(relay.wheel_by_proxy(&open), wheel.bytes);
    assert_eq!(open.last_request()["sandbox"], "alpha");
}

#[test]
fn a_connection_that_names_no_pass_gets_nothing() {
    let open = Open::new();
    let mut bare = UnixStream::connect(open.project.path(".door/relay/gate.sock")).unwrap();
    bare.set_read_timeout(Some(PATIENCE)).unwrap();
    bare.write_all(get_request(PAGE, Some(&open.token(&["alpha"]))).as_bytes()).unwrap();
    let mut answer = Vec::new();
    let _ = bare.read_to_end(&mut answer);
    assert!(answer.is_empty() && open.project.requests().is_empty());

    open.door.get(PAGE).expect(200);
    Relay::with_token(&open, "door1_forged", &[]).client().get(PAGE).expect(401);
    assert_eq!(open.last_request()["reason"], "unauthenticated");
}

#[test]
fn revoking_cuts_a_download_and_leaves_the_others() {
    let (open, path, bytes) = Open::with_large_file("");
    let (alpha, beta) = (Relay::named(&open, "alpha"), Relay::named(&open, "beta"));
    let (mut cut, cut_head) = start_download(&alpha.client(), &path, None);
    let (mut kept, kept_head) = start_download(&beta.client(), &path, None);
    open.project.door(&["sandbox", "revoke", "alpha"]).success();
    assert!(cut.finish(cut_head).body.len() < bytes.len());
    assert!(kept.finish(kept_head).body == bytes);
    alpha.client().get(PAGE).expect(403);
    eventually("the cut is on record", || !open.project.events("aborted").is_empty());
    assert_eq!(Vec::from_iter(open.project.events("aborted").iter().map(|it| it["sandbox"].clone())), ["alpha"]);
}

#[test]
fn downloads_that_share_a_relay_keep_their_own_bytes() {
    let (open, path, bytes) = Open::with_large_file("");
    let relay = Relay::named(&open, "alpha");
    // More than it has pipes, and one of them is dropped halfway.
    let mut downloads = Vec::from_iter((0..5).map(|_| start_download(&relay.client(), &path, None)));
    downloads.remove(0);
    assert_eq!(relay.client().get(&wheel_path()).expect(200).body, catalogue::wheel("hello", "1.0.0").bytes);
    assert!(downloads.into_iter().rev().all(|(mut connection, head)| connection.finish(head).body == bytes));
}

#[test]
fn silent_connections_use_up_only_their_own_pass() {
    let open = Open::with("limits.connections_per_identity = 4\nlimits.request_time = \"5m\"");
    let (alpha, beta) = (Relay::named(&open, "alpha"), Relay::named(&open, "beta"));
    // A request may hold a place just as the silent ones come, and leave it free, so each try adds one more.
    let mut silent = Vec::new();
    eventually("alpha has no connection left", || {
        silent.extend(alpha.client().connect());
        alpha.client().try_request("GET", PAGE, b"").is_err()
    });
    beta.client().get(PAGE).expect(200);
}

#[test]
fn it_has_no_route_while_the_door_is_down_and_finds_the_next() {
    let open = Open::new();
    let relay = Relay::named(&open, "alpha");
    let _open = open.restart(|door, _| {
        drop(door.kill());
        eventually("the gate has ended too", || relay.client().try_request("GET", PAGE, b"").is_err());
    });
    relay.client().get(PAGE).expect(200);
}

#[test]
fn a_token_file_may_come_late_and_standard_input_ends_it() {
    let open = Open::new();
    let relay = Relay::start(&open.project, &[&ANY_PORTS[..], &["--token-file=token"]].concat(), "");
    assert!(relay.client().try_request("GET", PAGE, b"").is_err());
    for name in ["first", "second"] {
        open.project.write("token", open.token(&[name]) + "\n");
        relay.client().get(PAGE).expect(200);
        assert_eq!(open.last_request()["sandbox"], name);
    }
    let mut tied = Relay::named(&open, "tied");
    drop(tied.child.stdin.take());
    eventually("the relay ends", || tied.child.try_wait().unwrap().is_some());
}

#[test]
fn a_remote_door_is_reached_over_tls_directly_or_by_a_second_relay() {
    let (open, path, bytes) = Open::with_large_file(&format!("{ALIAS}\n[tls]"));
    let remote = [&format!("--to=https://{}", open.door.address), "--ca=.door/ca.pem"];
    let _outer = Relay::start(&open.project, &[&remote[..], &["--for-relays=outer.sock"]].concat(), "");
    for (name, flags) in [("direct", &remote[..]), ("inner", &["--to=outer.sock"])] {
        let relay = Relay::with_token(&open, &open.token(&[name]), flags);
        assert!(relay.client().get(&path).expect(200).body == bytes);
        assert_eq!(relay.wheel_by_proxy(&open), catalogue::wheel("hello", "1.0.0").bytes);
        assert_eq!(open.last_request()["sandbox"], name);
    }

    open.project.write("other.pem", crate::support::Authority::generate().ca);
    let doubter = Relay::with_token(&open, &open.token(&["doubter"]), &[remote[0], "--ca=other.pem"]);
    assert!(doubter.client().try_request("GET", PAGE, b"").is_err());
}

#[test]
fn a_door_that_never_needed_an_authority_still_opens_without_one() {
    let mut project = Project::new(&crate::support::Upstream::with_catalogue());
    project.set_env("DOOR_CA_KEY_FILE", "/nonexistent/ca.key");
    let door = project.serve();
    door.get("/pypi/simple/").expect(200);
    door.stop().says("relays will get no HTTPS");
}

#[test]
fn what_would_give_a_pass_away_is_refused() {
    let project = Project::empty();
    project.door(&["relay", "--to=s", "--token=door1_x", "--listen=0.0.0.0:8417"]).exits(2).says("loopback");
    project.door(&["relay", "--to=http://door.example:8417", "--token=door1_x"]).exits(2).says("only over TLS");
    project.door(&["relay", "--to=s"]).exits(2).says("needs a pass");
    project.door(&["relay", "--to=s", "--token=hunter2"]).exits(2).says("is no token").never_says("hunter2");
}

#[test]
#[cfg(target_os = "linux")]
fn run_and_build_refuse_options_that_open_a_route() {
    let project = Project::empty();
    for option in ["--network=host", "--privileged", "--cap-add=ALL", "--pid=host", "-p80:80", "--device=/dev/kvm"] {
        project.door(&["run", "--image=base", option, "--", "true"]).exits(125).says("leave out --");
    }
    project.door(&["run", "--image=base", "--cgroupns=host"]).exits(125).says("unexpected argument");
    project.door(&["run", "--image=base", "-v", "state:/state"]).exits(125).says("./HOST-PATH");
    project.door(&["run", "--memory=1g", "--", "true"]).exits(125).says("--image");
    project.door(&["build", "--", "--ssh=default", "."]).exits(125).says("leave out --ssh");
    project.door(&["build", "--", "--volume=/:/host", "."]).exits(125).says("unexpected argument");
}
