//! Which records a later writer signed, and whether a crash explains them.

use serde_json::{Value, json};

use super::evidence::between;
use super::written::{Key, heartbeat, start, stop};
use crate::support::{Project, sha256};

fn adopted(first: u64, count: u64) -> Value {
    json!({"event": "adopted", "first": first, "count": count})
}

fn download() -> Value {
    json!({"event": "fetch", "package": "cargo:a@1.0.0", "upstream": "default", "sha256": sha256("a"), "size": 1})
}

/// For each adoption in a log, its first record and whether a crash explains it.
fn explained(log: &Value) -> Vec<(u64, bool)> {
    let summary = |adoption: &Value| (adoption["first"].as_u64().unwrap(), adoption["crash_explains"] == true);
    log["adopted"].as_array().unwrap().iter().map(summary).collect()
}

#[test]
fn a_crash_explains_only_downloads_and_what_a_running_door_left() {
    let recovered = json!({"event": "recovered", "bytes": 1, "sha256": sha256("{")});
    let (project, key) = (Project::empty(), Key::new("log"));
    for (events, expected) in [
        (vec![start(), heartbeat(), adopted(1, 1)], &[(1, true)][..]),
        (vec![start(), stop(), heartbeat(), adopted(2, 1)], &[(2, false)]),
        (vec![heartbeat(), adopted(0, 1)], &[(0, false)]),
        (vec![stop(), download(), recovered, adopted(1, 1)], &[(1, true)]),
        (vec![stop(), heartbeat(), download(), adopted(1, 2)], &[(1, false)]),
        // The crash ended that door, so it explains nothing later.
        (vec![start(), heartbeat(), adopted(1, 1), heartbeat(), adopted(3, 1)], &[(1, true), (3, false)]),
        // What was adopted cannot vouch for itself.
        (vec![stop(), start(), heartbeat(), adopted(1, 2)], &[(1, false)]),
        (vec![start(), stop(), adopted(1, 1)], &[(1, true)]),
    ] {
        key.write(&project, "log", &events);
        assert_eq!(explained(&key.verify(&project, &["log"]).finds(&[]).0["logs"][0]), expected, "{events:?}");
        let unexplained = expected.iter().filter(|(_, explained)| !explained).count();
        key.verify(&project, &["log", "--strict"]).finds(&vec!["log: a later writer adopted"; unexplained]);
    }
}

#[test]
fn a_door_runs_on_through_rotations_until_a_log_says_that_it_stopped() {
    let (project, [first, second, third]) = (Project::empty(), ["first", "second", "third"].map(Key::new));
    for (in_first, in_second, in_third, expected) in [
        (start(), heartbeat(), heartbeat(), true),
        (stop(), heartbeat(), heartbeat(), false),
        (heartbeat(), heartbeat(), heartbeat(), false),
        (start(), stop(), heartbeat(), false),
        (start(), heartbeat(), stop(), false),
        (stop(), heartbeat(), start(), true),
    ] {
        let case = format!("{in_first} {in_second} {in_third}");
        let ending = first.write(&project, "first", &[in_first, second.sealed()]);
        let ending = second.write(&project, "second", &[first.continued(&ending), in_second, third.sealed()]);
        third.write(&project, "third", &[second.continued(&ending), in_third, heartbeat(), adopted(2, 1)]);
        let verdict = first.verify(&project, &["first", "second", "third"]).finds(&[]).0;
        assert_eq!(explained(&verdict["logs"][2]), [(2, expected)], "{case}");
    }
}

#[test]
fn just_the_adopted_and_the_unsigned_records_are_marked() {
    let (project, key) = (Project::empty(), Key::new("log"));
    let snapshot = include_str!("../../../fixtures/golden/expected/base.snapshot.json");
    project.write(&format!("log/policies/{}.json", sha256(snapshot)), snapshot);
    let policy = |number| json!({"event": "policy", "list": format!("list-{number}"), "policy": sha256(snapshot)});
    let mut events = Vec::from_iter((0..7).map(policy));
    events[4] = adopted(1, 2);
    key.write_and_sign(&project, "log", &events, 6);
    let listed = project.door(&["audit", "policy", "log", "--key", &key.public]).success().stdout;
    assert_eq!(
        Vec::from_iter(listed.lines().map(|line| between(line, "(", ")"))),
        ["record 0", "UNSIGNED record 1", "UNSIGNED record 2", "record 3", "record 5", "UNSIGNED record 6"]
    );
}
