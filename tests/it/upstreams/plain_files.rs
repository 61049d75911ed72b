//! Data sets, weights and installers, pinned by URL.

use super::*;
use crate::support::catalogue::TRAIN_CSV;
use crate::support::sha256;

/// Allows `path`, and gives where the door serves it.
#[track_caller]
fn allow(project: &Project, upstream: &Upstream, path: &str) -> String {
    project.door(&["allow", &format!("file:{}", upstream.url(path))]).success();
    format!("/files/{}{path}", upstream.address)
}

#[test]
fn an_allowed_file_is_served_whole_and_in_ranges_and_no_other_is() {
    let upstream = Upstream::with_catalogue();
    upstream.add_file("/data/test.csv", "the answers");
    let project = Project::new(&upstream);
    let path = allow(&project, &upstream, "/data/train.csv");
    assert!(project.read("allowlists/default.lock").contains(&sha256(TRAIN_CSV)));
    upstream.take_requests();
    let door = project.serve();
    assert_eq!(door.get(&path).expect(200).body, TRAIN_CSV);
    assert_eq!(door.client().header("Range", "bytes=2-6").get(&path).expect(206).body, TRAIN_CSV[2..7]);
    for other in
        [path.replace("train", "test"), format!("{path}?leak=1"), format!("{path}/"), path.replace("train.csv", "")]
    {
        door.get(&other).expect(403);
    }
    assert!(upstream.requests().is_empty());
    assert_eq!(project.requests()[0]["package"], format!("file:{}", upstream.url("/data/train.csv")));
}

#[test]
fn queries_escapes_and_empty_files_survive() {
    let upstream = Upstream::start();
    upstream.on("/*", |exchange| {
        let body = exchange.request.target.replace("/empty", "");
        exchange.send(Reply::new(200).body(body))
    });
    let project = Project::new(&upstream);
    let targets = ["/get?id=1", "/get?id=2&v=a%20b", "/a%2Fb/caf%C3%A9%20x+y.bin", "/empty"];
    let paths = targets.map(|target| allow(&project, &upstream, target));
    empty_store(&project);
    let door = project.serve();
    for (path, target) in paths.iter().zip(targets) {
        assert_eq!(door.get(path).expect(200).text(), target.replace("/empty", ""));
    }
}

#[test]
fn a_file_that_changes_at_its_url_keeps_its_pin_until_an_upgrade() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    let path = allow(&project, &upstream, "/data/train.csv");
    upstream.swap("/data/train.csv", "poisoned");
    empty_store(&project);
    let door = project.serve();
    assert!(!door.get(&path).expect(502).text().contains("poisoned"));
    door.stop().says(&sha256(TRAIN_CSV)).says(&sha256("poisoned"));
    project.door(&["lock", "--upgrade"]).success();
    assert_eq!(project.serve().get(&path).expect(200).text(), "poisoned");
}

#[test]
fn a_file_that_is_not_there_changes_nothing() {
    let upstream = Upstream::start();
    let project = Project::new(&upstream);
    for answer in [Reply::new(404), Reply::new(204), Reply::new(206).header("Content-Range", "bytes 5-6/7").body("ab")]
    {
        upstream.answer("/file", answer);
        project.door(&["allow", &format!("file:{}", upstream.url("/file"))]).exits(1).says(&upstream.url("/file"));
        assert_eq!(project.read("allowlists/default.toml"), "");
        assert_nothing_kept(&project);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_file_costs_no_more_memory_than_a_small_one() {
    /// The most KiB that the keeper and the gate have held, once they have filled and sent a file of `mebibytes`.
    fn peaks(mebibytes: u64) -> [u64; 2] {
        let (upstream, piece) = (Upstream::start(), noise(1 << 20));
        upstream.on("/weights", move |exchange| {
            exchange.socket.write_all(&Reply::new(200).header("Content-Length", mebibytes << 20).head())?;
            (0..mebibytes).try_for_each(|_| exchange.socket.write_all(&piece))
        });
        let project = Project::new(&upstream);
        let path = allow(&project, &upstream, "/weights");
        empty_store(&project);
        let door = project.serve();
        let mut connection = door.client().connect().unwrap();
        connection.send(format!("GET {path} HTTP/1.1\r\nHost: door\r\nConnection: close\r\n\r\n")).unwrap();
        connection.response_head().unwrap().expect(200);
        assert_eq!(std::io::copy(&mut connection, &mut std::io::sink()).unwrap(), mebibytes << 20);
        let status = project.door(&["status", "--json"]).success().json();
        [&status["pid"], &status["gate"]["pid"]].map(|pid| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
        })
    }
    let (small, large) = (peaks(1), peaks(200));
    assert!(small.iter().zip(large).all(|(small, large)| large < small + (20 << 10)), "{small:?} {large:?}");
}
