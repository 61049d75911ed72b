//! What one client may take.

use std::io::Read;
use std::time::{Duration, Instant};

use super::{Open, PAGE, get_request, start_download};
use crate::support::{Project, eventually};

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
    for source in ["127.0.0.3", "127.0.0.4", "127.0.0.5"] {
        eventually("the other loops have let go of the refused connections", || {
            let mut connection = open.door.client().source(source).connect().unwrap();
            let is_served = connection.exchange(get_request(PAGE, None)).is_ok_and(|response| response.status == 200);
            held.extend(is_served.then_some(connection));
            is_served
        });
    }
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

#[test]
fn clients_without_a_pass_share_one_rate_and_get_no_answer_off_the_record() {
    let open = Open::with("[limits]\nanonymous_per_second = 1");
    let (sandbox, started) = (open.sandbox(&["a"]), Instant::now());
    // Five minutes' worth, from two addresses, and some with a wrong token.
    let ask = |number: usize| {
        let mut connection = open.door.client().source(["127.0.0.2", "127.0.0.3"][number % 2]).connect().unwrap();
        connection.send(get_request(PAGE, number.is_multiple_of(3).then_some("wrong"))).unwrap();
        connection
    };
    let mut waiting: Vec<_> = (0..300).map(ask).collect();
    (0..20).for_each(|_| drop(sandbox.get(PAGE).expect(200)));
    let without_pass = |project: &Project| project.requests().iter().filter(|record| record["pass"].is_null()).count();
    eventually("some have had their turn", || without_pass(&open.project) >= 2);
    assert!(without_pass(&open.project) as u64 <= 2 + started.elapsed().as_secs());
    open.door.stop();
    let answered = waiting.iter_mut().map(|connection| connection.response_head()).filter(Result::is_ok).count();
    assert!((2..=without_pass(&open.project)).contains(&answered));
}

#[test]
fn a_connection_past_a_limit_is_refused_without_waiting_its_turn() {
    let open = Open::with("[limits]\nanonymous_per_second = 1\nconnections_per_identity = 120");
    let ask = || {
        let mut connection = open.door.client().source("127.0.0.2").connect().unwrap();
        connection.send(get_request(PAGE, None)).unwrap();
        connection
    };
    let _waiting: Vec<_> = (0..130).map(|_| ask()).collect();
    let refused = || open.project.requests().iter().filter(|record| record["reason"] == "limit").count();
    eventually("the last ten are refused", || refused() == 10);
    assert!(open.project.requests().len() < 70);
}

#[test]
fn no_refusal_has_a_longer_record_than_the_docs_say() {
    let open = Open::new();
    let client = open.sandbox(&[&"n".repeat(128)]).header("User-Agent", &"\"".repeat(600));
    // JSON doubles each of these bytes. A query's values are short, or they would be redacted.
    let (query, quotes) = (format!("{}&", "\\".repeat(15)).repeat(126), "\"".repeat(1000));
    for path in [
        format!("/files/a.example/x?{query}"),
        format!("/files/a.example/{}", "a".repeat(2025)),
        format!("/v2/{}/tags/list?last={}", "a".repeat(230), "\\".repeat(256)),
        format!("/hf/api/models/a/b/tree/main/{quotes}"),
        format!("/apt/a/pool/a_{quotes}.deb"),
        format!("/pypi/simple/{}/", quotes.repeat(4)),
    ] {
        assert!(client.get(&path).status >= 400, "{path}");
    }
    let longest = open.project.read(".door/audit/00000000000000000000.jsonl").lines().map(str::len).max().unwrap();
    println!("the longest record has {longest} bytes");
    assert!((5000..=6000).contains(&longest), "{longest}");
}
