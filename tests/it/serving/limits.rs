//! What one client may take.

use std::io::Read;
use std::time::{Duration, Instant};

use super::{Open, PAGE, get_request, start_download};
use crate::support::eventually;

#[test]
fn slow_idle_and_stalled_clients_are_closed() {
    let (open, path, bytes) =
        Open::with_large_file("[limits]\nrequest_time = \"1s\"\nidle_time = \"2s\"\nstall_time = \"1s\"");
    let client = open.door.client();
    let (mut stalled, head) = start_download(&client, &path, None);
    let [mut silent, mut idle, mut slow] = [(); 3].map(|()| client.connect().unwrap());
    idle.exchange(get_request(PAGE, None)).unwrap().expect(200);
    slow.exchange(get_request(PAGE, None)).unwrap().expect(200);
    slow.send("GET / HTTP/1.1\r\nX: ").unwrap();
    eventually("a trickle does not keep a request alive", || slow.send("x").is_err());
    for connection in [&mut silent, &mut idle] {
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
    eventually("the stalled reader is given up", || !open.project.events("aborted").is_empty());
    assert!(stalled.finish(head).body.len() < bytes.len());
}

#[test]
fn connections_are_limited_for_each_address_for_each_pass_and_in_all() {
    let open = Open::with("[limits]\nconnections_per_identity = 2\nconnections = 7");
    let token = open.token(&["a"]);
    let ask = |source: &str, token: Option<&str>, status| {
        let mut connection = open.door.client().source(source).connect().unwrap();
        connection.exchange(get_request(PAGE, token)).unwrap().expect(status);
        connection
    };
    // Those with a pass no longer count against their address.
    let mut held = vec![
        ask("127.0.0.2", Some(&token), 200),
        ask("127.0.0.2", Some(&token), 200),
        ask("127.0.0.2", None, 200),
        ask("127.0.0.2", None, 200),
    ];
    ask("127.0.0.2", None, 429).read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(open.last_request()["reason"], "limit");
    ask("127.0.0.3", Some(&token), 429).read_to_end(&mut Vec::new()).unwrap();
    held.extend(["127.0.0.3", "127.0.0.4", "127.0.0.5"].map(|source| ask(source, None, 200)));
    ask("127.0.0.6", None, 429);
    drop(held);
    eventually("there is room again", || {
        open.door
            .client()
            .source("127.0.0.2")
            .try_request("GET", PAGE, b"")
            .is_ok_and(|response| response.status == 200)
    });
}

#[test]
fn refusals_past_the_rate_are_delayed_and_all_recorded() {
    let open = Open::with("[limits]\nrefusals_per_second = 10");
    let started = Instant::now();
    (0..25).for_each(|_| drop(open.door.get("/pypi/simple/answers/").expect(404)));
    assert!(started.elapsed() >= Duration::from_millis(1400));
    assert_eq!(open.project.requests().len(), 25);
}

#[test]
fn hanging_up_does_not_beat_the_rate_of_refusals() {
    let open = Open::with("[limits]\nrefusals_per_second = 1\nconnections_per_identity = 5");
    let started = Instant::now();
    for _ in 0..200 {
        let _ = open.door.client().connect().and_then(|mut connection| connection.send(get_request("/nothing", None)));
    }
    open.door.client().source("127.0.0.2").get(PAGE).expect(200);
    assert!(open.project.requests().len() as u64 <= 10 + 2 * started.elapsed().as_secs());
}

#[test]
fn a_long_path_is_refused_plainly() {
    assert!(
        Open::new().door.get(&format!("/pypi/simple/{}/", "a".repeat(5000))).expect(414).reason.contains("4096 bytes")
    );
}
