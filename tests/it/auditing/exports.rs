//! `audit export`.

use serde_json::Value;

use super::logs::{Logged, SEGMENT};
use super::replaying::{CRATE, WHEEL, fetch_all, pass, stocked};
use crate::support::{Project, Upstream, catalogue, sha256};

fn after_a_run(upstream: &Upstream) -> Project {
    let project = stocked(upstream);
    let door = project.serve();
    let client = pass(&project, &door, "run-1", &[]);
    fetch_all(upstream, &client);
    client.get("/pypi/packages/any/where/hello-1.1.0-py3-none-any.whl.metadata").expect(200);
    client.head("/cargo/crates/adder/1.1.0/download").expect(200);
    door.get("/pypi/packages/any/where/shout-1.0.0-py3-none-any.whl").expect(200);
    door.stop();
    project
}

fn export(project: &Project, format: &str) -> String {
    project.door(&["audit", "export", "--sandbox", "run-1", "--format", format]).success().stdout
}

#[test]
fn exports_hold_what_the_run_downloaded_and_no_more() {
    let project = after_a_run(&Upstream::with_catalogue());
    let wheel = sha256(&catalogue::wheel("hello", "1.0.0").bytes);
    let requirements = export(&project, "requirements");
    assert_eq!(requirements.split_once('\n').unwrap().1, format!("hello==1.0.0 \\\n    --hash=sha256:{wheel}\n"));

    let text = export(&project, "cyclonedx");
    assert_eq!(text, export(&project, "cyclonedx"));
    let bom: Value = serde_json::from_str(&text).unwrap();
    let purls: Vec<_> =
        bom["components"].as_array().unwrap().iter().map(|part| part["purl"].as_str().unwrap()).collect();
    let starts =
        ["pypi/hello@1.0.0", "cargo/adder@1.0.0", "cargo/scripted@1.0.0", "oci/base@sha256", "generic/train.csv?"];
    assert!(
        purls.len() == 5 && purls.iter().zip(starts).all(|(purl, start)| purl[4..].starts_with(start)),
        "{purls:?}"
    );
    assert_eq!(bom["components"][0]["hashes"][0]["content"], wheel);
}

#[test]
fn an_exported_allowlist_locks_and_serves_the_same_run() {
    let upstream = Upstream::with_catalogue();
    let project = after_a_run(&upstream);
    let tight = Project::locked(&upstream, &export(&project, "allowlist"));
    let door = tight.serve();
    fetch_all(&upstream, &door.client());
    for unused in [&WHEEL.replace("1.0.0", "1.1.0"), &CRATE.replace("1.0.0", "1.1.0"), &WHEEL.replace("hello", "shout")]
    {
        door.get(unused).expect(403);
    }
    door.get("/pypi/simple/answers/").expect(404);
    assert_eq!(tight.requests().last().unwrap()["reason"], "tripwire");
}

#[test]
fn an_exported_allowlist_keeps_hashes_pythons_and_platforms_from_the_log_alone() {
    let upstream = Upstream::with_catalogue();
    let targets = "platforms = [\"linux/arm64\"]\npython = \"==3.12.*\"\n";
    let project =
        Project::locked(&upstream, &format!("{targets}[pypi]\nhello = \"==1.0.0\"\n[cargo]\nadder = \"=1.0.0\""));
    let door = project.serve();
    for target in [WHEEL, CRATE] {
        door.get(target).expect(200);
    }
    door.stop();
    let folder = project.path(".door/audit");
    let export = ["audit", "export", folder.to_str().unwrap(), "--sandbox", "anonymous", "--format", "allowlist"];
    let list = Project::empty().door(&export).success().says(targets).never_says("warning").stdout;
    let tight = Project::locked(&upstream, &list);

    // A hash that is changed in the rule ends the pin at once, and an upstream with other bytes locks nothing.
    let digests = [catalogue::wheel("hello", "1.0.0").sha256(), sha256(catalogue::krate("adder", "1.0.0").bytes())];
    for (digest, target) in digests.iter().zip([WHEEL, CRATE]) {
        tight.allowlist("default", &list.replace(digest, &"0".repeat(64)));
        tight.serve().get(target).expect(403);
        tight.door(&["lock"]).exits(1).says("which the rule does not list").says(digest);
    }
}

#[test]
fn nothing_is_exported_from_a_damaged_log_or_for_an_unknown_sandbox() {
    let log = Logged::new(200);
    log.audit(&["export", "--sandbox", "eval-0", "--out", "good.json"]).success();
    log.audit(&["export", "--sandbox", "nobody", "--out", "bad.json"]).exits(1).says("no request from");
    log.project.write(SEGMENT, log.project.read(SEGMENT).replacen("40312", "40313", 1));
    log.audit(&["export", "--sandbox", "eval-0", "--out", "bad.json"]).exits(1).says("fails verification");
    assert!(log.project.path("good.json").exists() && !log.project.path("bad.json").exists());
}
