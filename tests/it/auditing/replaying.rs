//! `audit replay` and `serve --replay`.

use std::fs;

use serde_json::{Value, json};

use super::logs::Logged;
use crate::support::{Client, Door, Project, Upstream, catalogue, sha256};

pub const WHEEL: &str = "/pypi/packages/any/where/hello-1.0.0-py3-none-any.whl";
pub const CRATE: &str = "/cargo/crates/adder/1.0.0/download";

/// A project that allows something of every kind, and more than [`fetch_all`] takes.
pub fn stocked(upstream: &Upstream) -> Project {
    let (file, scripted) = (upstream.url("/data/train.csv"), sha256(catalogue::krate("scripted", "1.0.0").bytes()));
    let list = format!(
        "files = [\"{file}\"]\ntripwires = [\"pypi:answers\"]\n\
         [pypi]\nhello = [\"==1.0.0\", \"==1.1.0\"]\nshout = \"*\"\n\
         [cargo]\nadder = [\"=1.0.0\", \"=1.1.0\"]\nscripted = \"1\"\ncalc = \"1\"\n\
         [oci]\n\"docker.io/library/base\" = \"1.0\"\n\
         [[approve]]\npackage = \"cargo:scripted@1.0.0\"\nsha256 = \"{scripted}\"\nreason = \"read\"\nby = \"ops\""
    );
    Project::locked(upstream, &list)
}

/// Each target with the body that it gave.
pub fn fetch_all(upstream: &Upstream, client: &Client) -> Vec<(String, Vec<u8>)> {
    let manifest = "/v2/library/base/manifests/1.0";
    let layer = client.get(manifest).expect(200).json()["layers"][0]["digest"].as_str().unwrap().to_owned();
    let (layer, file) =
        (format!("/v2/library/base/blobs/{layer}"), upstream.url("/data/train.csv").replace("http://", "/files/"));
    let metadata = format!("{WHEEL}.metadata");
    let crates =
        ["/cargo/index/ad/de/adder", "/cargo/index/ca/lc/calc", CRATE, "/cargo/crates/scripted/1.0.0/download"];
    let targets = ["/pypi/simple/hello/", WHEEL, &metadata, manifest, &layer, &file].into_iter().chain(crates);
    targets.map(|target| (target.to_owned(), client.get(target).expect(200).body)).collect()
}

pub fn pass(project: &Project, door: &Door, name: &str, terms: &[&str]) -> Client {
    let created = project.door(&[&["sandbox", "create", name, "--json"], terms].concat()).success().json();
    door.client().token(created["token"].as_str().unwrap())
}

#[test]
fn every_kind_of_answer_replays_across_reloads_and_rotations() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    project.configure("[proxy]\nlisten = \"127.0.0.1:0\"");
    let door = project.serve();
    let narrow = pass(&project, &door, "narrow", &["--deny", "pypi:hello==1.1.0", "--deny", "pypi:shout"]);
    fetch_all(&upstream, &narrow);
    narrow.get("/pypi/simple/shout/").expect(404);
    door.get("/pypi/simple/Hello").expect(301);
    door.get("/pypi/simple/answers/").expect(404);
    door.get("/nowhere").expect(404);
    door.client().head(WHEEL).expect(200);
    door.client().request("PUT", WHEEL, b"").expect(405);
    door.client().token("wrong").get(WHEEL).expect(401);
    door.client().header("Range", "bytes=0-9").get(WHEEL).expect(206);
    door.client().header("Range", "bytes=999999-").get(WHEEL).expect(416);
    door.client().header("If-None-Match", door.get(WHEEL).header("etag").unwrap()).get(WHEEL).expect(304);
    let (proxy, host) = (Client::new(door.proxy.unwrap()), upstream.url("").replace("http://", ""));
    for (host, status) in [(host.as_str(), 200), ("unlisted.example:443", 403)] {
        let mut tunnel = proxy.connect().unwrap();
        tunnel.send(format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n")).unwrap();
        tunnel.response_head().unwrap().expect(status);
    }
    let requests = project.requests().len();

    project.door(&["audit", "rotate"]).success();
    narrow.get(WHEEL).expect(200);
    project.allowlist("default", "");
    project.door(&["reload"]).success();
    narrow.get(WHEEL).expect(403);
    let replay = project.door(&["audit", "replay", "--check-store", "--json"]).success().json();
    assert_eq!((&replay["requests"], &replay["changed"]), (&json!(requests + 2), &json!([])));
    assert_eq!((&replay["verified"], &replay["store"]["checked"]), (&json!(true), &json!(7)));

    let stored = project.stored(&sha256(catalogue::TRAIN_CSV)).unwrap();
    fs::remove_file(&stored).unwrap();
    project.door(&["audit", "replay", "--check-store"]).exits(1).says("1 missing");
    fs::write(&stored, "other").unwrap();
    project.door(&["audit", "replay", "--check-store"]).exits(1).says("1 altered");
    assert!(stored.exists(), "the evidence must stay");
}

#[test]
fn a_signed_record_that_breaks_its_policy_is_found() {
    type Lie = fn(&mut Value);
    let lies: [(Lie, &str); 7] = [
        (|record| record["sha256"] = "0".repeat(64).into(), "the bytes differ"),
        (
            |record| record["route"] = json!({"pypi-page": {"name": "answers", "format": "json"}}),
            "the decision differs",
        ),
        (|record| record["package"] = "pypi:harmless".into(), "the package differs"),
        (|record| record["route"] = Value::Null, "without a policy or a route"),
        (|record| record["reason"] = "lockdown".into(), "its reason does not give its decision"),
        (|record| record["pass"] = "unknown".into(), "the terms of its pass"),
        (|record| record["method"] = "PUT".into(), "only GET and HEAD"),
    ];
    let log = Logged::new(200);
    log.audit(&["replay"]).success().says("each followed its policy");
    let honest = log.project.records();
    let seq = honest.iter().position(|record| record["decision"] == "allow").unwrap();
    for (lie, words) in lies {
        log.rewrite(|records| {
            records.clone_from(&honest);
            lie(&mut records[seq]);
        });
        log.verify(&[]).success();
        log.audit(&["replay"]).exits(1).says(words).says(&format!("first in record {seq}"));
    }
    log.rewrite(|records| {
        records.clone_from(&honest);
        records[seq] = json!({"seq": seq, "time": "2026-06-01T00:00:00Z", "event": "policy", "list": "default"});
    });
    log.audit(&["replay"]).exits(1).says("its policy was not in force");
    let start = json!({"event": "start", "format": 1, "version": "1", "listen": "127.0.0.1:1", "fill": "ahead", "confinement": []});
    for (mut event, words) in [
        (start, "its policy was not in force"),
        (json!({"event": "lockdown", "on": true}), "in lockdown"),
        (
            json!({"event": "sandbox", "action": "revoked", "sandbox": "eval-0", "until": "2027-01-01T00:00:00Z"}),
            "been revoked",
        ),
    ] {
        (event["seq"], event["time"]) = (seq.into(), "2026-06-01T00:00:00Z".into());
        log.rewrite(|records| {
            records.clone_from(&honest);
            records[seq] = event.clone();
        });
        log.audit(&["replay"]).exits(1).says(words);
    }
    log.audit(&["replay", "--sandbox", "nobody"]).exits(1).says("no request from");
}

#[test]
fn another_list_shows_what_it_would_have_changed() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\nhello = \"==1.0.0\"\n[cargo]\nadder = \"=1.0.0\"");
    project.allowlist("other", "[pypi]\nshout = \"*\"\n[cargo]\nadder = \"=1.0.0\"");
    project.door(&["lock", "--list", "other"]).success();
    let door = project.serve();
    for target in [WHEEL, WHEEL, CRATE, "/pypi/simple/shout/", "/pypi/simple/greeter/"] {
        door.get(target);
    }
    let replay = project.door(&["audit", "replay", "--against", "other", "--json"]).success().json();
    let brief = |change: &Value| json!([change["package"], change["replayed"]["decision"], change["requests"]]);
    let changed: Vec<_> = replay["changed"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!(changed, [json!(["pypi:hello==1.0.0", "deny", 2]), json!(["pypi:shout", "allow", 1])]);
}

#[test]
fn a_run_is_served_again_and_nothing_else() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    let client = pass(&project, &door, "run-1", &[]);
    let answers = fetch_all(&upstream, &client);
    client.get("/pypi/simple/Hello").expect(301);
    door.get("/pypi/simple/shout/").expect(200);
    door.stop();
    project.allowlist("default", "");
    project.door(&["lock"]).success();
    project.door(&["audit", "rotate"]).success();
    upstream.switch_off();

    let replay = |more: &[&str]| Door::start(project.command(&[&["serve", "--replay", "run-1"], more].concat()));
    let door = replay(&[]);
    assert_eq!(fetch_all(&upstream, &door.client()), answers);
    door.get("/pypi/simple/Hello").expect(301);
    door.get("/pypi/simple/shout/").expect(404);
    door.get("/cargo/crates/adder/1.1.0/download").expect(403);
    door.stop();

    let image = sha256(&answers[3].1);
    project.allowlist("default", &format!("deny = [\"pypi:hello\", \"oci:base@sha256:{image}\"]"));
    let door = replay(&[]);
    door.get(WHEEL).expect(403);
    door.get(&answers[3].0).expect(403);
    door.get(CRATE).expect(200);
    door.stop();
    let door = replay(&["--include-denied"]);
    door.get(WHEEL).expect(200);
    door.stop();
    project.door(&["audit", "replay"]).success();
    project.door(&["serve", "--replay", "nobody"]).exits(1).says("no request from");
}
