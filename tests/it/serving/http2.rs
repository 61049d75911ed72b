//! HTTP/2 by hand (RFC 9113 and 7541), for what a well-behaved client never does.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::net::{self, AddressFamily, SocketType};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use super::aborted::aborted;
use super::{Open, PAGE, wheel_path};
use crate::support::{PATIENCE, eventually};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const HEAD_ALONE: u8 = 4;
const WHOLE_REQUEST: u8 = 5;

/// A client whose streams start with no window, so that no body can be sent to it.
struct Peer(StreamOwned<ClientConnection, TcpStream>);

impl Peer {
    fn connect(open: &Open) -> Self {
        Self::over(open, TcpStream::connect(open.door.address).unwrap())
    }

    fn over(open: &Open, socket: TcpStream) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(open.project.read(".door/ca.pem").as_bytes()).unwrap()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
        let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let session = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        let mut peer = Self(StreamOwned::new(session, socket));
        peer.0.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        peer.send(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
        peer
    }

    /// A connection that has been cut takes nothing, which the next read shows.
    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let frame = [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload];
        let _ = self.0.write_all(&frame.concat()).and_then(|()| self.0.flush());
    }

    fn ask(&mut self, flags: u8, stream: u32, fields: &[(&str, &str)]) {
        let block = fields.iter().flat_map(|(name, value)| [vec![0], literal(name), literal(value)].concat());
        self.send(HEADERS, flags, stream, &block.collect::<Vec<_>>());
    }

    fn get(&mut self, stream: u32, path: &str, token: &str) {
        let fields = [(":method", "GET"), (":scheme", "https"), (":authority", "a"), (":path", path)];
        self.ask(WHOLE_REQUEST, stream, &[&fields[..], &[("authorization", token)]].concat());
    }

    /// Whether a frame of this kind comes before the connection ends.
    fn gets(&mut self, kind: u8) -> bool {
        let mut head = [0; 9];
        while self.0.read_exact(&mut head).is_ok() {
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            if self.0.read_exact(&mut payload).is_ok() && head[3] == kind {
                return true;
            }
        }
        false
    }
}

/// Good for up to 16 KiB.
fn literal(text: &str) -> Vec<u8> {
    let length = match text.len().checked_sub(127) {
        None => vec![text.len() as u8],
        Some(rest) => vec![127, rest as u8 | 128, (rest >> 7) as u8],
    };
    [&length, text.as_bytes()].concat()
}

#[test]
fn a_small_body_that_the_client_held_back_never_arrives_after_a_switch() {
    let open = Open::with("[tls]");
    for (switch, path) in [
        (&["sandbox", "revoke", "a"][..], wheel_path().as_str()),
        (&["sandbox", "revoke", "a"], PAGE),
        (&["sandbox", "rotate"], PAGE),
        (&["lockdown", "on"], &wheel_path()),
    ] {
        let mut peer = Peer::connect(&open);
        peer.get(1, path, &open.token(&["a"]));
        assert!(peer.gets(HEADERS));
        open.project.door(switch).success();
        peer.send(WINDOW_UPDATE, 0, 1, &60_000u32.to_be_bytes());
        assert!(!peer.gets(DATA), "{path} arrived after {switch:?}");
        assert_eq!(aborted(&open.project, &open.last_request()["seq"])["sent"], 0);
    }
}

#[test]
fn a_small_body_that_the_client_held_back_never_arrives_after_a_denial() {
    let open = Open::with("[tls]");
    let mut peer = Peer::connect(&open);
    peer.get(1, &wheel_path(), &open.token(&["a"]));
    assert!(peer.gets(HEADERS));
    open.reload_with(&format!("deny = [\"pypi:hello\"]\n{}", super::LIST));
    peer.send(WINDOW_UPDATE, 0, 1, &60_000u32.to_be_bytes());
    assert!(!peer.gets(DATA));
}

#[test]
fn small_bodies_that_were_written_together_and_never_left_are_aborted() {
    let open = Open::with("[tls]");
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::sockopt::set_socket_recv_buffer_size(&socket, 1024).unwrap();
    net::connect(&socket, &open.door.address).unwrap();
    let (mut peer, token, path) = (Peer::over(&open, socket.into()), open.token(&["a"]), wheel_path());
    let fields = [(":method", "GET"), (":scheme", "https"), (":authority", "a"), (":path", &path)];
    for stream in (1..60).step_by(2) {
        peer.ask(
            WHOLE_REQUEST,
            stream,
            &[&fields[..], &[("authorization", &token), ("range", "bytes=0-199")]].concat(),
        );
        assert!(peer.gets(HEADERS));
    }
    peer.send(SETTINGS, 0, 0, &[0, 4, 0, 0, 1, 0]);
    eventually("the first bytes arrive", || rustix::io::ioctl_fionread(&peer.0.sock).unwrap() > 200);
    open.project.door(&["sandbox", "revoke", "a"]).success();
    open.door.stop();
    assert!(open.project.events("aborted").len() >= 15);
}

#[test]
fn a_connect_touches_the_tripwire_on_its_host() {
    let open = Open::with("[tls]");
    open.reload_with("tripwires = ['file:https://answers.example/*']");
    let mut peer = Peer::connect(&open);
    peer.ask(HEAD_ALONE, 1, &[(":method", "CONNECT"), (":authority", "answers.example:443")]);
    assert!(peer.gets(HEADERS));
    assert_eq!(open.last_request()["detail"], "tripwire");
}

#[test]
fn a_stream_that_the_client_resets_is_aborted_before_or_after_its_head() {
    let open = Open::with("[tls]");
    let (mut peer, token) = (Peer::connect(&open), open.token(&["a"]));
    for (stream, path, waits) in [(1, PAGE, true), (3, &wheel_path(), true), (5, PAGE, false)] {
        let before = open.project.requests().len();
        peer.get(stream, path, &token);
        assert!(!waits || peer.gets(HEADERS));
        peer.send(RST_STREAM, 0, stream, &8u32.to_be_bytes());
        eventually("it is on record", || open.project.requests().len() > before);
        assert_eq!(aborted(&open.project, &open.last_request()["seq"])["sent"], 0);
    }
    peer.get(7, PAGE, &token);
    peer.send(WINDOW_UPDATE, 0, 7, &60_000u32.to_be_bytes());
    assert!(peer.gets(DATA));
    drop(peer);
    open.door.stop();
    assert_eq!((open.project.requests().len(), open.project.events("aborted").len()), (4, 3));
}

#[test]
fn each_stream_that_the_door_resets_is_recorded_under_the_connections_pass() {
    let open = Open::with("[tls]");
    let (mut peer, token) = (Peer::connect(&open), open.token(&["a"]));
    peer.get(1, PAGE, &token);
    assert!(peer.gets(HEADERS));
    for (stream, flags, fields) in [
        (3, HEAD_ALONE, &[(":method", "CONNECT"), (":authority", "a:443"), ("content-length", "5")][..]),
        (5, WHOLE_REQUEST, &[(":scheme", "https"), (":path", "/")]),
    ] {
        peer.ask(flags, stream, fields);
        assert!(peer.gets(RST_STREAM));
    }
    // With the first, these are three too many.
    (0..34).for_each(|number| peer.get(7 + 2 * number, PAGE, &token));
    assert!((0..3).all(|_| peer.gets(RST_STREAM)));
    drop(peer);
    open.door.stop();
    let resets = open.project.requests().into_iter().filter(|record| record["detail"] == "reset");
    let resets: Vec<_> = resets.map(|record| json!([record["sandbox"], record["reason"]])).collect();
    assert_eq!(resets, [vec![json!(["a", "bad-request"]); 2], vec![json!(["a", "limit"]); 3]].concat());
    assert_eq!((open.project.requests().len(), open.project.events("aborted").len()), (37, 32));
    open.project.door(&["audit", "replay"]).success();
}

#[cfg(target_os = "linux")]
#[test]
fn a_reset_that_comes_with_the_first_request_is_recorded_under_its_pass() {
    let open = Open::with("[tls]");
    let (mut peer, token) = (Peer::connect(&open), open.token(&["a"]));
    assert!(peer.gets(SETTINGS));
    net::sockopt::set_tcp_cork(&peer.0.sock, true).unwrap();
    peer.get(1, PAGE, &token);
    peer.ask(WHOLE_REQUEST, 3, &[(":scheme", "https"), (":path", "/")]);
    net::sockopt::set_tcp_cork(&peer.0.sock, false).unwrap();
    assert!(peer.gets(RST_STREAM));
    drop(peer);
    open.door.stop();
    assert_eq!(Vec::from_iter(open.project.requests().iter().map(|record| record["sandbox"].clone())), ["a", "a"]);
}
