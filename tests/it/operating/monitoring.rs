use std::fs;
use std::sync::{Mutex, mpsc};

use serde_json::Value;

use super::{HELLO, METRICS, PAGE, metric, monitor, wheel_path};
use crate::support::{Client, Door, Project, Upstream, catalogue, eventually};

#[test]
fn metrics_count_decisions_and_hold_no_client_text() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    project.configure(METRICS);
    let door = project.serve();
    let bytes = door.get(PAGE).expect(200).body.len() + door.get(&wheel_path("hello")).expect(200).body.len();
    door.get("/pypi/simple/smuggled/").expect(404);
    door.client().request("PUT", "/smuggled", b"").expect(405);

    eventually("the alert is counted", || metric(&door, r#"door_alerts_total{kind="write-method"}"#) == 1.0);
    eventually("all are timed", || metric(&door, "door_request_duration_seconds_count") == 4.0);
    for (series, value) in [
        (r#"door_requests_total{decision="allow",reason="pinned"}"#, 2.0),
        (r#"door_requests_total{decision="deny",reason="not-allowed"}"#, 1.0),
        (r#"door_requests_total{decision="deny",reason="tripwire"}"#, 0.0),
        ("door_response_bytes_total", bytes as f64),
        (r#"door_store_files{state="failed"}"#, 0.0),
        ("door_gate_restarts_total", 0.0),
        ("door_ready", 1.0),
    ] {
        assert_eq!(metric(&door, series), value, "{series}");
    }
    assert!(!monitor(&door).get("/metrics").text().contains("smuggled"));
    monitor(&door).get(PAGE).expect(404);
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_ne!(door.get(path).status, 200, "{path} is on the sandboxes' port");
    }
}

#[test]
fn a_door_that_is_filling_is_healthy_and_not_ready() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    project.configure(METRICS);
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    upstream.on(&catalogue::wheel("hello", "1.0.0").upstream_path(), move |exchange| {
        let _ = released.lock().unwrap().recv();
        exchange.send_usual()
    });
    upstream.take_requests();

    std::thread::scope(|scope| {
        let starting = scope.spawn(|| project.serve());
        eventually("the fill starts", || !upstream.requests().is_empty());
        let status = project.door(&["status", "--json"]).success().json();
        let probes = Client::new(status["metrics"].as_str().unwrap().parse().unwrap());
        probes.get("/healthz").expect(200);
        assert!(probes.get("/readyz").expect(503).text().contains("filled"));
        drop(release);
        let door = starting.join().unwrap();
        probes.get("/readyz").expect(200);
        assert!(metric(&door, r#"door_fills_total{outcome="ok"}"#) >= 1.0);
    });
}

#[test]
fn every_message_can_be_json() {
    let project = Project::empty();
    project.configure("listen = \"127.0.0.1:0\"");
    let served = Door::start(project.command(&["serve", "--log-format", "json"])).stop();
    let failed = project.door(&["reload", "--log-format", "json"]).exits(1);
    for (output, last) in [(served, "door is closed"), (failed, "no door is running")] {
        let lines: Vec<Value> = output.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));
        assert!(lines.last().unwrap()["message"].as_str().unwrap().contains(last));
    }
}
