//! Slow, silent, cut, busy and lying transfers. Every ecosystem shares this code; a plain file shows it best.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::*;
use crate::support::{Crate, Door, Exchange, PATIENCE, eventually, sha256};

const PATH: &str = "/weights.bin";
const SIZE: usize = 600_000;

/// A file that is pinned, and not in the store.
struct Pinned {
    upstream: Upstream,
    project: Project,
    bytes: Vec<u8>,
}

impl Pinned {
    fn new() -> Self {
        let (upstream, bytes) = (Upstream::start(), noise(SIZE));
        let project = Project::locked(&upstream, &format!("files = [\"{}\"]", upstream.add_file(PATH, bytes.clone())));
        empty_store(&project);
        upstream.take_requests();
        Self { upstream, project, bytes }
    }

    fn on_demand(&self) -> (Door, String) {
        self.project.configure("fill = \"on-demand\"");
        (self.project.serve(), format!("/files/{}{PATH}", self.upstream.address))
    }

    #[track_caller]
    fn fetches(&self) {
        self.project.door(&["fetch"]).success();
        assert!(self.project.stored(&sha256(&self.bytes)).is_some());
    }

    fn ranges(&self) -> Vec<String> {
        self.upstream.requests().iter().map(|request| request.header("range").unwrap_or("all").to_owned()).collect()
    }
}

/// Sends the head and the first `length` bytes of the usual answer.
fn send_start(exchange: &mut Exchange, length: usize) -> std::io::Result<()> {
    exchange.socket.write_all(&exchange.usual.head())?;
    exchange.socket.write_all(&exchange.usual.body[..length.min(exchange.usual.body.len())])
}

fn wait_until_the_door_hangs_up(exchange: Exchange) -> std::io::Result<()> {
    exchange.socket.read(&mut [0]).map(drop)
}

#[test]
fn a_file_that_trickles_for_longer_than_the_timeout_completes() {
    let pinned = Pinned::new();
    pinned.project.configure("[upstream.file]\ntimeout = \"2s\"");
    pinned.upstream.on(PATH, |exchange| {
        exchange.socket.write_all(&exchange.usual.head())?;
        exchange.usual.body.chunks(SIZE / 30).try_for_each(|piece| {
            thread::sleep(Duration::from_millis(100));
            exchange.socket.write_all(piece)
        })
    });
    pinned.fetches();
    assert_eq!(pinned.ranges(), ["all"]);
}

#[test]
fn a_file_that_falls_silent_is_given_up_and_answers_502() {
    for before_the_head in [false, true] {
        let pinned = Pinned::new();
        pinned.project.configure("[upstream.file]\ntimeout = \"300ms\"");
        pinned.upstream.on(PATH, move |mut exchange| {
            if !before_the_head {
                send_start(&mut exchange, SIZE / 2)?;
            }
            wait_until_the_door_hangs_up(exchange)
        });
        let (door, path) = pinned.on_demand();
        door.get(&path).expect(502);
        door.stop().says("silent for 300ms").says("`timeout` under [upstream.file]");
        assert_eq!(pinned.project.requests()[0]["reason"], "upstream");
        assert_nothing_kept(&pinned.project);
    }
}

#[test]
fn a_page_that_trickles_without_end_is_given_up() {
    let upstream = Upstream::start();
    upstream.on("/simple/hello/", |exchange| {
        exchange.socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        loop {
            exchange.socket.write_all(b" ")?;
            thread::sleep(Duration::from_millis(5));
        }
    });
    let project = allowing(&upstream, HELLO);
    project.configure("[upstream.pypi.default]\ntimeout = \"200ms\"");
    project.door(&["lock"]).exits(1).says("`timeout` under [upstream.pypi.default]");
}

#[test]
fn a_download_is_resumed_after_each_cut_and_recorded_once() {
    let pinned = Pinned::new();
    pinned.upstream.on(PATH, |mut exchange| send_start(&mut exchange, 100_000));
    pinned.fetches();
    assert_eq!(pinned.ranges()[..3], ["all", "bytes=100000-", "bytes=200000-"]);
    assert_eq!(pinned.ranges().len(), 6);
    let fetches = pinned.project.events("fetch");
    assert_eq!(fetches.len(), 2, "one for the lock, and one for the fetch");
    assert_eq!((&fetches[1]["sha256"], &fetches[1]["size"]), (&sha256(&pinned.bytes).into(), &SIZE.into()));
}

#[test]
fn a_download_starts_again_where_ranges_do_not_work() {
    let answers: [fn(Vec<u8>) -> Reply; 3] = [
        |whole| Reply::new(200).body(whole),
        |_| Reply::new(416),
        |whole| Reply::new(206).header("Content-Range", format!("bytes 7-{}/{SIZE}", SIZE - 1)).body(&whole[7..]),
    ];
    for answer in answers {
        let pinned = Pinned::new();
        pinned.upstream.on(PATH, move |mut exchange| match exchange.earlier {
            0 => send_start(&mut exchange, SIZE / 2),
            1 => exchange.send(answer(noise(SIZE))),
            _ => exchange.send_usual(),
        });
        pinned.fetches();
    }
}

#[test]
fn a_cut_is_noticed_without_a_content_length() {
    for head in ["HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3e8\r\n"] {
        let pinned = Pinned::new();
        pinned.upstream.on(PATH, move |exchange| match exchange.earlier {
            0 => exchange.socket.write_all(&[head.as_bytes(), &exchange.usual.body[..1000]].concat()),
            _ => exchange.send_usual(),
        });
        pinned.fetches();
        assert_eq!(pinned.ranges(), ["all", "bytes=1000-"]);
    }
}

#[test]
fn two_versions_of_an_unpinned_file_are_never_joined() {
    for tags in [[None, None], [Some("\"1\""), Some("\"2\"")], [Some("W/\"1\""), Some("W/\"1\"")]] {
        let upstream = Upstream::start();
        let url = upstream.add_file(PATH, [b'n'; 2000]);
        upstream.on(PATH, move |mut exchange| {
            exchange.usual.headers.extend(tags[exchange.earlier.min(1)].map(|tag| ("ETag".into(), tag.into())));
            if exchange.earlier > 0 {
                return exchange.send_usual();
            }
            exchange.usual.body.fill(b'o');
            send_start(&mut exchange, 1000)
        });
        let project = Project::locked(&upstream, &format!("files = [\"{url}\"]"));
        assert!(project.read("allowlists/default.lock").contains(&sha256([b'n'; 2000])));
    }
}

#[test]
fn a_download_that_is_always_cut_leaves_nothing_and_a_later_try_succeeds() {
    let pinned = Pinned::new();
    pinned.upstream.behave(|it| it.no_ranges = true);
    pinned.upstream.on(PATH, |mut exchange| send_start(&mut exchange, SIZE / 2));
    let (door, path) = pinned.on_demand();
    assert!(door.client().header("Range", "bytes=0-9").get(&path).expect(502).body != pinned.bytes[..10]);
    assert_eq!(pinned.ranges().len(), 4);
    assert_nothing_kept(&pinned.project);
    pinned.upstream.restore(PATH);
    eventually("the file is served", || door.get(&path).body == pinned.bytes);
}

#[test]
fn a_cut_page_and_a_passing_error_are_asked_for_again() {
    let upstream = Upstream::with_catalogue();
    upstream.on("/simple/hello/", |mut exchange| match exchange.earlier {
        0 => send_start(&mut exchange, 20),
        1 => exchange.send(Reply::new(502)),
        2 => Ok(()),
        _ => exchange.send_usual(),
    });
    Project::locked(&upstream, HELLO);
}

#[test]
fn retry_after_is_obeyed_in_seconds_and_as_a_date() {
    let by_date = Reply::new(503)
        .header("Date", "Mon, 01 Jan 2024 00:00:00 GMT")
        .header("Retry-After", "Mon, 01 Jan 2024 00:00:01 GMT");
    for busy in [Reply::new(429).header("Retry-After", 1), by_date] {
        let (pinned, times) = (Pinned::new(), Arc::new(Mutex::new(Vec::new())));
        let noted = times.clone();
        pinned.upstream.on(PATH, move |exchange| {
            noted.lock().unwrap().push(Instant::now());
            if exchange.earlier == 0 { exchange.send(busy.clone()) } else { exchange.send_usual() }
        });
        pinned.project.door(&["fetch"]).success().says("pause of 1s (Retry-After): waiting");
        let times = times.lock().unwrap();
        assert!(times[1] - times[0] >= Duration::from_secs(1));
    }
}

#[test]
fn a_wait_past_the_limit_is_an_error_at_once() {
    let pinned = Pinned::new();
    for seconds in [21_600, u64::MAX] {
        pinned.upstream.answer(PATH, Reply::new(429).header("Retry-After", seconds));
        pinned.project.door(&["fetch"]).exits(1).says(&format!("pause of {seconds}s")).says("limit of 2m");
        assert_eq!(pinned.upstream.take_requests().len(), 1);
    }
}

#[test]
fn redirects_have_an_end() {
    let pinned = Pinned::new();
    pinned.upstream.answer(PATH, Reply::redirect(PATH));
    pinned.project.door(&["fetch"]).exits(1).says("redirected more than 10 times");
    assert_eq!(pinned.upstream.hits(PATH), 11);
    pinned.upstream.answer(PATH, Reply::new(302));
    pinned.project.door(&["fetch"]).exits(1).says("without saying where");
}

#[test]
fn other_bytes_are_reported_by_both_digests_and_recorded() {
    for other in [noise(SIZE - 1), noise(SIZE + 1), vec![0; SIZE], Vec::new()] {
        let pinned = Pinned::new();
        pinned.upstream.swap(PATH, other.clone());
        pinned.project.door(&["fetch"]).exits(1).says(&sha256(&pinned.bytes)).says(&sha256(&other));
        let record = pinned.project.events("fetch").pop().unwrap();
        assert_eq!((&record["expected"], &record["sha256"]), (&sha256(&pinned.bytes).into(), &sha256(&other).into()));
        assert_nothing_kept(&pinned.project);
    }
}

#[test]
fn a_file_without_end_is_cut_off_just_past_its_pin() {
    let pinned = Pinned::new();
    pinned.upstream.on(PATH, |exchange| {
        exchange.socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        (0..4096).try_for_each(|_| exchange.socket.write_all(&[0; 1 << 16]))
    });
    pinned.project.door(&["fetch"]).exits(1).says("mismatch");
    assert_eq!(pinned.project.events("fetch").pop().unwrap()["size"], SIZE + (1 << 20));
}

#[test]
fn a_file_larger_than_the_disk_is_refused_before_it_is_read() {
    let upstream = Upstream::start();
    upstream.answer(PATH, Reply::new(200).header("Content-Length", 1u64 << 60));
    Project::new(&upstream).door(&["allow", &format!("file:{}", upstream.url(PATH))]).exits(1).says("too full");
}

#[test]
fn a_download_that_cannot_be_recorded_is_not_kept() {
    let pinned = Pinned::new();
    std::fs::remove_dir_all(pinned.project.path(".door/audit")).unwrap();
    pinned.project.write(".door/audit", "not a folder");
    assert_ne!(pinned.project.door(&["fetch"]).says("audit").code, Some(0));
    assert_nothing_kept(&pinned.project);
}

#[test]
fn many_who_ask_at_once_share_one_download() {
    let pinned = Pinned::new();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    pinned.upstream.on(PATH, move |exchange| {
        let _ = released.lock().unwrap().recv_timeout(PATIENCE);
        exchange.send_usual()
    });
    let (door, path) = pinned.on_demand();
    let mut connections = Vec::from_iter((0..8).map(|_| door.client().connect().unwrap()));
    for connection in &mut connections {
        connection.send(format!("GET {path} HTTP/1.1\r\nHost: door\r\n\r\n")).unwrap();
    }
    eventually("the download starts", || pinned.upstream.hits(PATH) > 0);
    drop((connections.remove(0), release));
    for mut connection in connections {
        let head = connection.response_head().unwrap();
        assert!(connection.finish(head).expect(200).body == pinned.bytes);
    }
    assert_eq!(pinned.upstream.hits(PATH), 1);
}

#[test]
fn downloads_overlap_within_a_bound_and_each_is_recorded() {
    let (upstream, mut list) = (Upstream::start(), "[cargo]\n".to_owned());
    for number in 0..40 {
        upstream.add_crate(&Crate::new(&format!("crate{number}"), "1.0.0"));
        list += &format!("crate{number} = \"1\"\n");
    }
    let project = Project::locked(&upstream, &list);
    empty_store(&project);
    let (open, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let noted = most.clone();
    upstream.on("/crates/*", move |exchange| {
        noted.fetch_max(open.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        thread::sleep(Duration::from_millis(300));
        open.fetch_sub(1, Ordering::SeqCst);
        exchange.send_usual()
    });
    project.door(&["fetch"]).success();
    assert!((2..=16).contains(&most.load(Ordering::SeqCst)), "{most:?}");
    assert_eq!((project.events("fetch").len(), upstream.hits("/index/config.json")), (80, 2));
}
