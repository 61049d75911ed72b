//! `[alerts] lockdown_on`.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Open, PAGE, tamper, wheel_path};
use crate::support::{catalogue, eventually};

#[test]
fn after_a_crash_the_next_gate_serves_nothing_and_so_again_after_the_next() {
    let open = Open::with("[alerts]\nlockdown_on = [\"gate-crash\"]");
    for restarts in 1..=2 {
        open.door.client().request("POST", PAGE, b"").expect(405);
        open.door.get(PAGE).expect(200);
        let gate = open.status()["gate"]["pid"].as_i64().unwrap() as i32;
        kill_process(Pid::from_raw(gate).unwrap(), Signal::KILL).unwrap();
        open.door.get(PAGE).expect(403);
        assert_eq!(open.status()["gate"]["restarts"], restarts);
        assert_eq!(open.project.events("lockdown").pop().unwrap()["by"], "alert gate-crash");
        open.project.door(&["lockdown", "off"]).success();
    }
}

#[test]
fn a_changed_file_locks_the_door_down_for_good() {
    let open = Open::with("[alerts]\nlockdown_on = [\"hash-mismatch\"]");
    tamper(&open.project, &catalogue::wheel("hello", "1.0.0").sha256(), 10);
    open.door.get(&wheel_path());
    eventually("it locks down", || open.status()["lockdown"] == true);
    let record = open.project.events("lockdown").remove(0);
    assert_eq!(json!([record["on"], record["by"]]), json!([true, "alert hash-mismatch"]));
    assert!(record["why"].as_str().unwrap().contains("pypi:hello==1.0.0"), "{record}");
    open.restart(|door, _| drop(door.kill())).door.get(PAGE).expect(403);
}

#[test]
fn a_kind_that_a_sandbox_can_raise_is_a_stated_weakness_and_a_misspelt_one_an_error() {
    let open = Open::with("[alerts]\nlockdown_on = [\"tripwire\"]");
    open.project.door(&["boundary"]).success().says("shut the door on all the others");
    open.door.get("/pypi/simple/eval-answers/").expect(404);
    eventually("it locks down", || open.status()["lockdown"] == true);
    open.project.configure("[alerts]\nlockdown_on = [\"gate_crash\"]");
    open.project.door(&["reload"]).exits(2).says("door.toml:").says("gate-crash");
}
