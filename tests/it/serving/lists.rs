//! What is served is the allowlist intersected with its lock.

use super::{JSON, LIST, Open, PAGE, wheel_path};
use crate::support::{Project, Upstream, catalogue, eventually};

fn approval(package: &str, digest: &str, more: &str) -> String {
    format!("\n[[approve]]\npackage = \"{package}\"\n{digest}\nreason = \"read\"\nby = \"ops@example.com\"\n{more}\n")
}

#[test]
fn an_empty_allowlist_refuses_what_the_store_and_the_lock_still_have() {
    let open = Open::new();
    open.upstream.take_requests();
    open.reload_with("");
    for (path, status) in [
        (PAGE, 404),
        (&wheel_path(), 403),
        ("/cargo/crates/adder/1.0.0/download", 403),
        ("/v2/library/base/manifests/1.0", 404),
    ] {
        open.door.get(path).expect(status);
    }
    open.reload_with(LIST);
    open.door.get(&wheel_path()).expect(200);
    assert_eq!(open.upstream.requests().len(), 0);
}

#[test]
fn a_denial_beats_a_rule() {
    let open = Open::new();
    let digest = catalogue::image("library/base").digest();
    open.reload_with(&format!("deny = [\"pypi:Hello==1.0\", \"cargo:add*\", \"oci:base@{digest}\"]\n{LIST}"));
    assert_eq!(open.door.client().header("Accept", JSON).get(PAGE).json()["versions"], serde_json::json!(["1.1.0"]));
    for (path, status) in [
        (wheel_path().as_str(), 403),
        ("/cargo/index/ad/de/adder", 404),
        ("/cargo/crates/adder/1.1.0/download", 403),
        ("/v2/library/base/manifests/1.0", 403),
    ] {
        assert!(open.door.get(path).expect(status).text().contains("is denied"), "{path}");
        assert_eq!(open.last_request()["reason"], "denied");
    }
}

#[test]
fn a_rule_without_a_pin_says_to_lock() {
    let open = Open::new();
    open.project.allowlist("default", "[pypi]\nhello = \"==1.2.0\"\nshout = \"*\"");
    open.project.door(&["reload"]).success().says("run `door lock --list default`");
    assert!(open.door.get("/pypi/simple/shout/").expect(404).reason.contains("run `door lock`"));
    open.door.get(&wheel_path()).expect(403);
}

#[test]
fn removing_a_rule_takes_its_dependencies_with_it() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\ngreeter = \"*\"\n[cargo]\ncalc = \"1\"");
    let door = project.serve();
    door.get(PAGE).expect(200);
    project.allowlist("default", "[cargo]\ncalc = \"1\"");
    project.door(&["reload"]).success();
    door.get(PAGE).expect(404);
    door.get("/cargo/index/ad/de/adder").expect(200);
}

#[test]
fn an_approval_holds_for_its_digest_and_until_it_expires() {
    let (open, wheel) = (Open::new(), catalogue::wheel("hooked", "1.0.0"));
    let digest = format!("sha256 = \"{}\"", wheel.sha256());
    for wrong in [
        approval("pypi:hooked==1.0.0", &format!("sha256 = \"{}\"", "0".repeat(64)), ""),
        approval("pypi:hello", &digest, ""),
        approval("pypi:hooked", &digest, "expires = 2020-01-01"),
    ] {
        open.reload_with(&format!("{LIST}{wrong}"));
        open.door.get(&wheel.door_path()).expect(403);
    }
    open.reload_with(&format!("{LIST}{}", approval("pypi:hooked==1.0.0", &digest, "")));
    assert_eq!(open.door.get(&wheel.door_path()).expect(200).body, wheel.bytes);

    let soon = jiff::Timestamp::now() + std::time::Duration::from_secs(2);
    open.reload_with(&format!("{LIST}{}", approval("pypi:hooked", &digest, &format!("expires = {soon}"))));
    eventually("the approval ends with no reload", || open.door.get(&wheel.door_path()).status == 403);
    assert!(jiff::Timestamp::now() >= soon);
}

#[test]
fn a_lost_snapshot_is_written_again_by_a_reload_and_keeps_no_approval_alive() {
    let (open, wheel) = (Open::new(), catalogue::wheel("hooked", "1.0.0"));
    let lose = || open.project.files(".door/audit/policies").iter().for_each(|it| std::fs::remove_file(it).unwrap());
    lose();
    open.project.door(&["reload"]).success();
    assert_eq!(open.project.files(".door/audit/policies").len(), 1);

    let (digest, soon) =
        (format!("sha256 = \"{}\"", wheel.sha256()), jiff::Timestamp::now() + std::time::Duration::from_secs(4));
    open.reload_with(&format!("{LIST}{}", approval("pypi:hooked", &digest, &format!("expires = {soon}"))));
    lose();
    eventually("the approval ends", || open.door.get(&wheel.door_path()).status == 403);
    open.project.door(&["reload"]).success();
    open.door.get(super::PAGE).expect(200);
}

#[test]
fn a_list_gets_the_pins_and_denials_of_its_base_but_not_its_settings() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.allowlist(
        "base",
        "scripts = \"allow\"\ndeny = [\"pypi:shout\"]\n[pypi]\nhello = [\"==1.0.0\", \"==1.1.0\"]\nhooked = \"*\"",
    );
    project.allowlist("default", "extends = [\"base\"]\nas_of = 2024-05-01\n[pypi]\nshout = \"*\"");
    project.door(&["lock", "--all"]).success();
    project.configure("[[network]]\ncidr = \"127.0.0.2\"\nlist = \"base\"");
    let door = project.serve();
    let (hooked, newer) =
        (catalogue::wheel("hooked", "1.0.0").door_path(), catalogue::wheel("hello", "1.1.0").door_path());
    door.get(&wheel_path()).expect(200);
    door.get("/pypi/simple/shout/").expect(404);
    for path in [hooked, newer] {
        door.get(&path).expect(403);
        door.client().source("127.0.0.2").get(&path).expect(200);
    }
}

#[test]
fn a_bad_reload_keeps_the_old_policy_and_says_where() {
    let open = Open::new();
    open.project.allowlist("default", "\n[pipy]\nhello = \"*\"");
    open.project.door(&["reload"]).exits(2).says("default.toml:2").says("Did you mean `pypi`");
    open.project.allowlist("default", "extends = [\"default\"]");
    open.project.door(&["reload"]).exits(2).says("default.toml:1").says("circle");
    open.door.get(PAGE).expect(200);
}
