use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use super::super::{PAGE, metric, monitor};
use super::{Fleet, SECRET};
use crate::support::{Door, Project, assert_each, eventually};

fn mint(harness: &Project, name: &str) -> String {
    harness.door(&["sandbox", "create", name]).success().stdout.trim().to_owned()
}

/// A replica in lockdown, which a write method would lock down again.
fn locked_down(fleet: &Fleet) -> (Project, Door) {
    let replica = fleet.replica("a");
    replica.configure("[alerts]\nlockdown_on = [\"write-method\"]");
    let door = replica.serve();
    eventually("the key is marked", || fleet.bucket.count("/keys/") == 1);
    replica.door(&["lockdown", "on"]).success();
    (replica, door)
}

#[track_caller]
fn comes_to_answer(door: &Door, token: &str, status: u16) {
    // A switch cuts the response that is under way.
    let answer = || door.client().token(token).try_request("GET", PAGE, b"");
    eventually(&format!("the answer is {status}"), || answer().is_ok_and(|answer| answer.status == status));
}

#[test]
fn a_revocation_and_a_tripwire_reach_every_replica() {
    let fleet = Fleet::new();
    let (a, b, harness) = (fleet.replica("a"), fleet.replica("b"), fleet.harness());
    let doors = [a.serve(), b.serve()];
    let [one, two, three] = ["one", "two", "three"].map(|name| mint(&harness, name));
    doors.iter().for_each(|door| comes_to_answer(door, &one, 200));

    harness.door(&["sandbox", "revoke", "one"]).success();
    doors.iter().for_each(|door| comes_to_answer(door, &one, 403));
    doors[0].client().token(&two).get("/pypi/simple/answers/").expect(404);
    comes_to_answer(&doors[1], &two, 403);

    doors[1].client().token(&three).get(PAGE).expect(200);
    doors[1].client().token(&mint(&harness, "one")).get(PAGE).expect(200);
    assert_eq!(harness.files(".door").len(), 1, "the harness needs no state");
    comes_to_answer(&fleet.replica("late").serve(), &one, 403);
}

#[test]
fn neither_a_deletion_nor_an_old_object_lifts_anything() {
    let fleet = Fleet::new();
    let (replica, harness) = (fleet.replica("a"), fleet.harness());
    let (revoked, other) = (mint(&harness, "revoked"), mint(&harness, "other"));
    harness.door(&["lockdown", "off"]).exits(1).says("no replica has used");
    let door = replica.serve();
    eventually("the key is marked", || fleet.bucket.count("/keys/") == 1);
    door.stop();
    harness.door(&["lockdown", "off"]).success();
    let old = fleet.bucket.take("/controls/");
    let door = replica.serve();
    harness.door(&["sandbox", "revoke", "revoked"]).success();
    harness.door(&["lockdown", "on"]).success();
    comes_to_answer(&door, &other, 403);

    fleet.bucket.take("/controls/");
    for (key, bytes) in old {
        // Under its own name, and under one from the future.
        fleet.bucket.state().objects.extend([(key.replace("/00001", "/00009"), bytes.clone()), (key, bytes)]);
    }
    eventually("the forgery is noticed", || door.output().stderr.contains("is ignored"));
    std::thread::sleep(Duration::from_millis(1500));
    door.client().token(&other).get(PAGE).expect(403);
    door.kill();

    let door = replica.serve();
    door.client().token(&other).get(PAGE).expect(403);
    eventually("what was deleted is back", || fleet.bucket.count("/controls/") == 4);
    let newcomer = fleet.replica("b");
    let new_door = newcomer.serve();
    comes_to_answer(&new_door, &other, 403);
    harness.door(&["lockdown", "off"]).success();
    for door in [&door, &new_door] {
        comes_to_answer(door, &other, 200);
        door.client().token(&revoked).get(PAGE).expect(403);
    }
}

#[test]
fn a_replica_is_closed_while_it_cannot_read_the_bucket() {
    let fleet = Fleet::new();
    let (replica, harness) = (fleet.replica("a"), fleet.harness());
    replica.configure("[fleet]\nclose_after = \"3s\"");
    let token = mint(&harness, "one");
    fleet.bucket.state().refused = vec!["a *"];
    let door = replica.serve();
    door.client().token(&token).get(PAGE).expect(503);
    assert_eq!(replica.requests()[0]["reason"], "cut-off");
    monitor(&door).get("/readyz").expect(503);
    replica.door(&["status"]).says("CUT OFF").says("AccessDenied").never_says(SECRET);

    fleet.bucket.state().refused.clear();
    comes_to_answer(&door, &token, 200);
    fleet.bucket.state().refused = vec!["a *"];
    comes_to_answer(&door, &token, 503);
    assert_eq!(metric(&door, "door_fleet_cut_off"), 1.0);

    // What it is told meanwhile, it passes on.
    replica.door(&["sandbox", "revoke", "one"]).exits(1).says("only this replica");
    fleet.bucket.state().refused.clear();
    eventually("the revocation is posted", || fleet.bucket.count("/controls/") > 0);
    comes_to_answer(&fleet.replica("b").serve(), &token, 403);
    replica.door(&["audit", "replay"]).success();
}

#[test]
fn a_switch_under_another_key_fails_loudly() {
    let fleet = Fleet::new();
    let (replica, mut harness) = (fleet.replica("a"), fleet.harness());
    harness.door(&["lockdown", "off"]).exits(1).says("no replica has used");
    let _door = replica.serve();
    eventually("the key is marked", || fleet.bucket.count("/keys/") == 1);
    harness.door(&["keys", "--out", "other"]).success();
    harness.set_env("DOOR_PASS_KEY_FILE", "other/pass.key");
    harness.door(&["lockdown", "on"]).exits(1).says("no replica has this machine's pass.key");
}

#[test]
fn a_new_pass_key_ends_every_pass_and_keeps_a_lockdown() {
    let fleet = Fleet::new();
    let (replica, harness) = (fleet.replica("a"), fleet.harness());
    let (door, old) = (replica.serve(), mint(&harness, "one"));
    harness.door(&["lockdown", "on"]).success();
    comes_to_answer(&door, &old, 403);

    harness.door(&["keys", "--out", "new"]).success();
    for machine in [&replica, &harness] {
        machine.write(".door/pass.key", harness.read("new/pass.key"));
    }
    replica.door(&["reload"]).success();
    eventually("it is sealed again", || fleet.bucket.count("/controls/") == 2 && fleet.bucket.count("/keys/") == 2);
    harness.door(&["lockdown", "off"]).success();
    comes_to_answer(&door, &old, 401);
    door.client().token(&mint(&harness, "two")).get(PAGE).expect(200);
}

#[test]
fn a_new_replica_with_a_new_pass_key_starts_in_the_fleets_lockdown() {
    let fleet = Fleet::new();
    let (old, harness) = (fleet.replica("old"), fleet.harness());
    let with_new_key = |name: &str| {
        let replica = fleet.replica(name);
        harness.door(&["keys", "--out", name]).success();
        replica.write(".door/pass.key", harness.read(&format!("{name}/pass.key")));
        replica
    };
    let door = old.serve();
    eventually("the key is marked", || fleet.bucket.count("/keys/") == 1);
    door.stop();
    harness.door(&["lockdown", "on"]).success();

    let new = with_new_key("new");
    let (door, token) = (new.serve(), mint(&new, "one"));
    comes_to_answer(&door, &token, 403);
    assert_each(new.requests(), |record| record["decision"] != "allow");

    // What needs no key lifts nothing.
    fleet.bucket.state().objects.insert("prod/lockdown/00009000000000000000-off".into(), Vec::new());
    door.stop();
    let door = new.serve();
    comes_to_answer(&door, &token, 403);
    fleet.bucket.take("/lockdown/00009");
    door.stop();

    let door = new.serve();
    eventually("the new key is marked", || fleet.bucket.count("/keys/") == 2);
    new.door(&["lockdown", "off"]).success();
    comes_to_answer(&door, &token, 200);
    eventually("its end is marked", || fleet.bucket.count("-off") > 0);
    let newest = with_new_key("newest");
    comes_to_answer(&newest.serve(), &mint(&newest, "two"), 200);
}

#[test]
fn every_replica_records_who_threw_a_switch_elsewhere() {
    let fleet = Fleet::new();
    let (a, b, harness) = (fleet.replica("a"), fleet.replica("b"), fleet.harness());
    let (doors, token) = ([a.serve(), b.serve()], mint(&harness, "one"));
    comes_to_answer(&doors[0], &token, 200);
    doors[0].client().token(&token).get("/pypi/simple/answers/").expect(404);
    comes_to_answer(&doors[1], &token, 403);
    assert!(b.events("sandbox").iter().any(|record| record["by"] == "fleet, from alert tripwire"));
    harness.door(&["lockdown", "on", "--by", "on-call", "--reason", "a drill"]).success();
    eventually("it is on record", || !b.events("lockdown").is_empty());
    let record = b.events("lockdown").remove(0);
    let by = record["by"].as_str().unwrap();
    assert!(
        by.starts_with("fleet, from user ") && by.ends_with(" for on-call") && record["why"] == "a drill",
        "{record}"
    );
}

#[test]
fn one_pass_that_is_revoked_despite_a_broken_configuration_ends_on_every_replica() {
    let fleet = Fleet::new();
    let replica = fleet.replica("a");
    let door = replica.serve();
    let minted = replica.door(&["sandbox", "create", "one", "--json"]).success().json();
    let (token, settings) = (minted["token"].as_str().unwrap(), replica.read("door.toml"));
    comes_to_answer(&door, token, 200);
    door.stop();
    replica.write("door.toml", "broken");
    replica
        .door(&["sandbox", "revoke", "one", "--pass", replica.events("sandbox")[0]["pass"].as_str().unwrap()])
        .exits(2);
    replica.write("door.toml", settings);
    let (_door, other) = (replica.serve(), fleet.replica("b"));
    comes_to_answer(&other.serve(), token, 403);
}

#[test]
fn an_alert_renews_a_lockdown_that_the_fleet_may_have_ended() {
    let fleet = Fleet::new();
    let (replica, harness) = (fleet.replica("a"), fleet.harness());
    replica.configure("[alerts]\nlockdown_on = [\"write-method\"]");
    let (door, token) = (replica.serve(), mint(&harness, "one"));
    comes_to_answer(&door, &token, 200);
    harness.door(&["lockdown", "on"]).success();
    comes_to_answer(&door, &token, 403);
    let is_in_touch = || replica.door(&["status", "--json"]).json()["fleet"]["error"].is_null();
    fleet.bucket.state().refused = vec!["a GET *"];
    eventually("it cannot read the bucket", || !is_in_touch());
    harness.door(&["lockdown", "off"]).success();
    door.client().request("PUT", PAGE, b"").expect(405);
    eventually("it is on record", || !replica.events("alert").is_empty());
    fleet.bucket.state().refused.clear();
    eventually("it is in touch", is_in_touch);
    door.get(PAGE).expect(403);
}

#[test]
fn a_replica_that_hangs_keeps_no_switch_from_the_fleet() {
    let fleet = Fleet::new();
    let (hung, other) = (fleet.replica("a"), fleet.replica("b"));
    let (doors, token) = ([hung.serve(), other.serve()], mint(&fleet.harness(), "one"));
    comes_to_answer(&doors[1], &token, 200);
    doors[0].signal(Signal::STOP);
    std::thread::scope(|scope| {
        let command = scope.spawn(|| hung.door(&["lockdown", "on"]));
        comes_to_answer(&doors[1], &token, 403);
        doors[0].signal(Signal::CONT);
        command.join().unwrap().success();
    });
}

#[test]
fn an_alert_just_after_the_end_of_a_lockdown_starts_another() {
    let fleet = Fleet::new();
    let ((replica, door), harness) = (locked_down(&fleet), fleet.harness());
    // The replica reads the bucket once a second, and so most often after the alert.
    harness.door(&["lockdown", "off"]).success();
    door.client().request("PUT", PAGE, b"").expect(405);
    eventually("it has heard", || replica.events("lockdown").iter().any(|it| it["by"] == "alert write-method"));
    assert_eq!(replica.door(&["status", "--json"]).json()["lockdown"], true);
}

#[test]
fn a_lockdown_that_a_replica_cannot_end_stays_in_the_fleet() {
    let fleet = Fleet::new();
    let replica = fleet.replica("a");
    let door = replica.serve();
    replica.door(&["lockdown", "on"]).success();
    door.stop();
    replica.write(".door/signing.key", "torn");
    let posted = fleet.bucket.count("/controls/");
    replica.door(&["lockdown", "off"]).says("the fleet has not been told");
    assert_eq!(fleet.bucket.count("/controls/"), posted);
}

#[test]
fn a_door_that_joins_says_which_revocations_stay_with_it() {
    let fleet = Fleet::new();
    let replica = fleet.replica("a");
    let settings = replica.read("door.toml");
    replica.write("door.toml", "listen = \"127.0.0.1:0\"\nfill = \"never\"");
    let door = replica.serve();
    door.client().token(&mint(&replica, "one")).get(PAGE);
    door.stop();
    replica
        .door(&["sandbox", "revoke", "one", "--pass", replica.events("sandbox")[0]["pass"].as_str().unwrap()])
        .success();
    replica.write("door.toml", settings);
    replica.serve().stop().says("do not hear of 1 revocation");
}

#[test]
fn an_alert_just_after_the_end_of_a_lockdown_outlasts_a_stop() {
    let fleet = Fleet::new();
    let ((replica, door), harness) = (locked_down(&fleet), fleet.harness());
    fleet.bucket.state().refused = vec!["a GET *"];
    harness.door(&["lockdown", "off"]).success();
    door.client().request("PUT", PAGE, b"").expect(405);
    door.stop();
    fleet.bucket.state().refused.clear();
    let door = replica.serve();
    eventually("it is in touch", || replica.door(&["status", "--json"]).json()["fleet"]["cut_off"] == false);
    door.get(PAGE).expect(403);
}

#[test]
fn an_alert_at_the_start_of_an_outage_renews_the_lockdown_without_a_stop() {
    let fleet = Fleet::new();
    let (replica, door) = locked_down(&fleet);
    let _silence = fleet.bucket.state();
    door.client().request("PUT", PAGE, b"").expect(405);
    eventually("it is on record", || replica.events("lockdown").pop().unwrap()["by"] == "alert write-method");
}

#[test]
fn an_alert_before_a_replicas_own_lockdown_off_does_not_come_back_at_its_stop() {
    let fleet = Fleet::new();
    let (replica, door) = locked_down(&fleet);
    door.client().request("PUT", PAGE, b"").expect(405);
    eventually("it is on record", || !replica.events("alert").is_empty());
    replica.door(&["lockdown", "off"]).success();
    door.stop();
    assert_eq!(replica.events("lockdown").pop().unwrap()["on"], false);
}

#[test]
fn the_fleets_copy_of_a_replicas_lockdown_off_is_no_later_than_its_own() {
    let fleet = Fleet::new();
    let replica = fleet.replica("a");
    let (door, token) = (replica.serve(), mint(&fleet.harness(), "one"));
    comes_to_answer(&door, &token, 200);
    replica.door(&["lockdown", "on"]).success();
    replica.door(&["lockdown", "off"]).success();
    fleet.harness().door(&["sandbox", "revoke", "one"]).success();
    comes_to_answer(&door, &token, 403);
    door.stop();
    // A later time would end a lockdown that an alert began in between.
    let saved: serde_json::Value = serde_json::from_str(&replica.read(".door/controls.json")).unwrap();
    assert_eq!(saved["lockdown_set"], replica.events("lockdown").pop().unwrap()["set"]);
}

#[test]
fn a_silent_bucket_does_not_hold_back_a_replicas_lockdown_off() {
    let fleet = Fleet::new();
    let (replica, _door) = locked_down(&fleet);
    std::thread::scope(|scope| {
        let silence = fleet.bucket.state();
        let command = scope.spawn(|| replica.door(&["lockdown", "off"]));
        eventually("it is on record", || replica.events("lockdown").pop().unwrap()["on"] == false);
        drop(silence);
        command.join().unwrap().success();
    });
}

#[test]
fn a_door_that_joins_does_not_end_the_fleets_lockdown_by_an_order_of_its_own() {
    for (has_another_key, was_a_replica) in [(false, false), (true, false), (false, true)] {
        let fleet = Fleet::new();
        let joiner = fleet.replica("b");
        if was_a_replica {
            let door = joiner.serve();
            comes_to_answer(&door, &mint(&joiner, "one"), 200);
            door.stop();
        }
        let (_first, locked) = locked_down(&fleet);
        if has_another_key {
            joiner.door(&["keys", "--out", "other"]).success();
            joiner.write(".door/pass.key", joiner.read("other/pass.key"));
        }
        let settings = joiner.read("door.toml");
        joiner.write("door.toml", "listen = \"127.0.0.1:0\"");
        for setting in ["on", "off"] {
            joiner.door(&["lockdown", setting]).success();
        }
        joiner.write("door.toml", settings);
        let door = joiner.serve();
        comes_to_answer(&door, &mint(&joiner, "one"), 403);
        door.stop();
        locked.get(PAGE).expect(403);
        assert_eq!(fleet.bucket.count("-off"), 0);
    }
}

#[test]
fn a_second_lockdown_on_does_not_use_up_an_alert_that_outlasts_the_off() {
    let fleet = Fleet::new();
    let ((replica, door), harness) = (locked_down(&fleet), fleet.harness());
    fleet.bucket.state().refused = vec!["a GET *"];
    harness.door(&["lockdown", "on", "--by", "second"]).success();
    harness.door(&["lockdown", "off"]).success();
    door.client().request("PUT", PAGE, b"");
    eventually("the alert is on record", || !replica.events("alert").is_empty());
    // So it reads the second `on` before the `off`.
    let off = fleet.bucket.state().objects.keys().rfind(|key| key.contains("/controls/")).unwrap().clone();
    fleet.bucket.state().refused = vec![format!("a GET {off}").leak()];
    let last_by = || replica.events("lockdown").pop().unwrap()["by"].to_string();
    eventually("the second order is on record", || last_by().contains("for second"));
    fleet.bucket.state().refused.clear();
    eventually("the alert locks it down again", || last_by().contains("alert write-method"));
}

#[test]
fn a_lockdown_off_under_a_key_that_no_replica_has_is_not_posted() {
    let fleet = Fleet::new();
    let (_replica, harness) = (locked_down(&fleet), fleet.harness());
    harness.door(&["keys", "--out", "other"]).success();
    harness.write(".door/pass.key", harness.read("other/pass.key"));
    let keys = || {
        BTreeSet::from_iter(
            fleet
                .bucket
                .state()
                .objects
                .keys()
                .filter_map(|key| Some(key.split_once("/controls/")?.1[..16].to_owned())),
        )
    };
    harness.door(&["lockdown", "off"]).exits(1).says("none will hear of this");
    assert_eq!(keys().len(), 1);
}

#[test]
fn a_later_order_is_never_credited_to_an_earlier_one() {
    let fleet = Fleet::new();
    let ((replica, door), harness) = (locked_down(&fleet), fleet.harness());
    let is_by = |record: &serde_json::Value, name: &str| record["by"].as_str().is_some_and(|by| by.ends_with(name));
    harness.door(&["lockdown", "on", "--by", "second"]).success();
    eventually("it is on record", || replica.events("lockdown").iter().any(|record| is_by(record, "for second")));
    replica.door(&["sandbox", "revoke", "one", "--by", "first"]).success();
    harness.door(&["sandbox", "revoke", "one", "--by", "second"]).success();
    eventually("so is this", || replica.events("sandbox").iter().any(|record| is_by(record, "for second")));

    fleet.bucket.take("/controls/");
    replica.door(&["keys", "--out", "other"]).success();
    let fresh = fleet.replica("b");
    [&replica, &fresh].iter().for_each(|it| drop(it.write(".door/pass.key", replica.read("other/pass.key"))));
    replica.door(&["reload"]).success();
    let (_fresh, revocation) =
        (fresh.serve(), || fresh.events("sandbox").into_iter().find(|it| it["action"] == "revoked"));
    eventually("it is passed on", || revocation().is_some());
    assert!(!is_by(&revocation().unwrap(), "for first"));
    door.stop();
}

#[test]
fn a_lockdown_off_under_a_key_that_the_fleet_has_left_is_not_posted() {
    let fleet = Fleet::new();
    let ((replica, _door), harness) = (locked_down(&fleet), fleet.harness());
    let marks = Vec::from_iter(fleet.bucket.state().objects.keys().filter(|key| key.contains("/keys/")).cloned());
    let folder = marks[0].replace("/keys/", "/controls/");
    replica.door(&["keys", "--out", "new"]).success();
    replica.write(".door/pass.key", replica.read("new/pass.key"));
    replica.door(&["reload"]).success();
    eventually("the new key is marked", || fleet.bucket.count("/keys/") == 2);
    fleet.bucket.state().old = marks;
    let before = fleet.bucket.count(&folder);
    harness.door(&["lockdown", "off"]).exits(1).says("another pass.key");
    assert_eq!(fleet.bucket.count(&folder), before);
}

#[test]
fn a_replica_serves_under_a_new_key_only_once_it_has_read_that_keys_revocations() {
    let fleet = Fleet::new();
    let (early, late) = (fleet.replica("early"), fleet.replica("late"));
    let door = late.serve();
    early.door(&["keys", "--out", "new"]).success();
    early.write(".door/pass.key", early.read("new/pass.key"));
    let (_early, [revoked, kept]) = (early.serve(), ["one", "two"].map(|name| mint(&early, name)));
    early.door(&["sandbox", "revoke", "one"]).success();

    fleet.bucket.state().refused = vec!["late GET *"];
    late.write(".door/pass.key", early.read("new/pass.key"));
    late.door(&["reload"]).success();
    door.client().token(&revoked).get(PAGE).expect(503);
    fleet.bucket.state().refused.clear();
    comes_to_answer(&door, &kept, 200);
    door.client().token(&revoked).get(PAGE).expect(403);
}

#[test]
fn a_lockdown_off_under_another_key_does_not_open_the_replica_on_its_machine() {
    let fleet = Fleet::new();
    let ((mut replica, door), token) = (locked_down(&fleet), mint(&fleet.harness(), "one"));
    replica.door(&["keys", "--out", "other"]).success();
    replica.set_env("DOOR_PASS_KEY_FILE", "other/pass.key");
    replica.door(&["lockdown", "off"]).exits(1).says("lockdown stays as it was").says("none will hear of this");
    door.client().token(&token).get(PAGE).expect(403);
}

#[test]
fn a_revocation_that_a_later_one_has_covered_is_on_record_too() {
    let fleet = Fleet::new();
    let (replica, harness) = (fleet.replica("a"), fleet.harness());
    let _door = replica.serve();
    eventually("the key is marked", || fleet.bucket.count("/keys/") == 1);
    let is_firsts = |record: &&serde_json::Value| record["by"].as_str().is_some_and(|by| by.ends_with("for first"));
    let firsts = || replica.events("sandbox").iter().filter(is_firsts).count();
    harness.door(&["sandbox", "revoke", "one", "--by", "first"]).success();
    eventually("it is obeyed", || firsts() == 1);
    fleet.bucket.state().refused = vec!["a GET *"];
    harness.door(&["sandbox", "revoke", "one", "--by", "first"]).success();
    replica.door(&["sandbox", "revoke", "one", "--by", "second"]).exits(1).says("only this replica has it");
    fleet.bucket.state().refused.clear();
    eventually("it is on record", || firsts() == 2);
}

#[test]
fn an_alert_in_lockdown_closes_the_replicas_that_another_key_has_opened() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.replica("a"), fleet.replica("b"));
    a.configure("[alerts]\nlockdown_on = [\"write-method\"]");
    b.configure("[fleet]\nclose_after = \"3s\"");
    b.door(&["keys", "--out", "other"]).success();
    b.write(".door/pass.key", b.read("other/pass.key"));
    let (doors, tokens) = ([a.serve(), b.serve()], [mint(&a, "one"), mint(&b, "two")]);
    eventually("the keys are marked", || fleet.bucket.count("/keys/") == 2);
    a.door(&["lockdown", "on"]).success();
    comes_to_answer(&doors[1], &tokens[1], 403);
    b.door(&["lockdown", "off"]).success();
    comes_to_answer(&doors[1], &tokens[1], 200);
    doors[0].client().token(&tokens[0]).try_request("PUT", PAGE, b"").unwrap();
    let ([first, second], alerted) = (doors, std::time::Instant::now());
    let seconds_since_read = || a.door(&["status", "--json"]).json()["fleet"]["seconds_since_read"].as_f64().unwrap();
    eventually("it has read the bucket since", || alerted.elapsed().as_secs_f64() > seconds_since_read() + 1.0);
    first.stop();
    comes_to_answer(&second, &tokens[1], 403);
}
