//! What the report, the search and `audit policy` tell an auditor.

use serde_json::{Value, json};

use super::logs::{AUDIT, Logged, json_lines};
use super::replaying::{WHEEL, pass};
use crate::support::{Project, Upstream, catalogue, sha256};

pub const SCRIPTED: &str = "/cargo/crates/scripted/1.0.0/download";

fn approved_by(name: &str) -> String {
    let digest = sha256(catalogue::krate("scripted", "1.0.0").bytes());
    format!(
        "[pypi]\nhello = \"==1.0.0\"\n[cargo]\nscripted = \"1\"\n\
         [[approve]]\npackage = \"cargo:scripted@1.0.0\"\nsha256 = \"{digest}\"\nreason = \"{name} read it\"\nby = \"{name}\""
    )
}

pub fn report(project: &Project) -> String {
    project.door(&["audit", "report", "--out", "-"]).success().stdout
}

pub fn between<'a>(html: &'a str, start: &str, end: &str) -> &'a str {
    let rest = html.split_once(start).unwrap_or_else(|| panic!("no {start} in {html}")).1;
    rest.split_once(end).unwrap_or_else(|| panic!("no {end} in {rest}")).0
}

pub fn section<'a>(html: &'a str, id: &str) -> &'a str {
    between(html, &format!("<section id=\"{id}\""), "</section>")
}

fn card<'a>(html: &'a str, sandbox: &str) -> &'a str {
    between(html, &format!("<strong>{sandbox}</strong>"), "</details>")
}

/// The run `early` takes a build script under one approval, and `late` under the one that replaced it.
fn two_approvals(upstream: &Upstream) -> Project {
    let project = Project::locked(upstream, &approved_by("first-reader"));
    let door = project.serve();
    let terms = ["--deny", "pypi:shout", "--max-bytes", "5MiB", "--as-of", "2026-01-01"];
    pass(&project, &door, "early", &["--deny", "pypi:shout"]).get(SCRIPTED).expect(200);
    pass(&project, &door, "narrow", &terms).get("/pypi/simple/shout/").expect(404);
    project.allowlist("default", &format!("deny = [\"pypi:hello\"]\n{}", approved_by("second-reader")));
    project.door(&["reload"]).success();
    pass(&project, &door, "late", &[]).get(SCRIPTED).expect(200);
    project.door(&["sandbox", "revoke", "early", "--by", "night-shift", "--reason", "odd requests"]).success();
    project.door(&["lockdown", "on", "--by", "day-shift", "--reason", "a drill"]).success();
    door.stop();
    project
}

#[test]
fn served_code_is_linked_to_the_dated_approval_that_let_it_through() {
    let project = two_approvals(&Upstream::with_catalogue());
    let html = report(&project);
    assert!(card(&html, "early").contains("first-reader") && !card(&html, "early").contains("second-reader"));
    assert!(card(&html, "late").contains("second-reader") && !card(&html, "late").contains("first-reader"));
    assert!(section(&html, "code").contains("a build script") && !card(&html, "narrow").contains("-reader"));

    let anchor = between(card(&html, "early"), "href=\"#", "\"");
    let (row, policy) = (between(&html, &format!("id=\"{anchor}\""), "</tr>"), &project.events("policy")[0]);
    let since =
        format!("{}</time>, record {}", policy["time"].as_str().unwrap()[..19].replace('T', " "), policy["seq"]);
    assert!(row.contains("first-reader read it") && row.contains("no longer") && row.contains(&since), "{row}");
}

#[test]
fn logs_in_folders_of_their_own_are_read_in_the_order_of_their_chain() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, &approved_by("first-reader"));
    let door = project.serve();
    let client = pass(&project, &door, "run", &[]);
    client.get(SCRIPTED).expect(200);
    client.get(WHEEL).expect(200);
    project.door(&["audit", "rotate"]).success();
    project.allowlist("default", "[pypi]\nhello = \"==1.1.0\"");
    project.door(&["lock"]).success();
    project.door(&["reload"]).success();
    client.get(&WHEEL.replace("1.0.0", "1.1.0")).expect(200);
    door.stop();
    project.write("key", project.door(&["audit", "key"]).success().stdout);
    let [old, new] = project.logs_apart();
    let audit =
        |command: &[&str]| project.door(&[&["audit"], command, &[&new, &old, "--key", "key"]].concat()).success();

    audit(&["export", "--sandbox", "run", "--format", "requirements"]).says("\nhello==1.1.0");
    assert!(section(&audit(&["report", "--out", "-"]).stdout, "approvals").contains("no longer"));
    let first = &audit(&["policy", "--json"]).json()["policies"][0]["records"];
    assert!(first[0]["replaced"].is_string() && first[1].is_null(), "{first}");
}

#[test]
fn a_card_has_the_terms_of_its_pass_its_snapshot_and_who_ended_it() {
    let project = two_approvals(&Upstream::with_catalogue());
    let (html, policies) = (report(&project), project.events("policy"));
    for words in
        ["denies pypi:shout", "5.0 MiB", "as of 2026-01-01", "until 20", policies[0]["policy"].as_str().unwrap()]
    {
        assert!(card(&html, "narrow").contains(words), "{words}: {}", card(&html, "narrow"));
    }
    assert!(card(&html, "late").contains(policies[1]["policy"].as_str().unwrap()));
    assert!(card(&html, "early").contains("night-shift") && card(&html, "early").contains("odd requests"));
    assert!(section(&html, "events").contains("day-shift") && section(&html, "events").contains("a drill"));
    project.door(&["audit", "log", "--event", "lockdown"]).success().says("day-shift").says("a drill");
}

#[test]
fn snapshots_are_listed_shown_and_compared_from_the_log_alone() {
    let upstream = Upstream::with_catalogue();
    let project = two_approvals(&upstream);
    let [old, new] = [0, 1].map(|place| project.events("policy")[place]["policy"].as_str().unwrap().to_owned());
    let (folder, key) = (project.path(AUDIT), project.door(&["audit", "key"]).stdout);
    let policy = |arguments: &[&str]| {
        Project::empty().door(&[&["audit", "policy"], arguments, &[folder.to_str().unwrap(), "--key", &key]].concat())
    };
    policy(&[]).success().says(&old[..12]).says(&new[..12]).says(" until ");
    let wheel = catalogue::wheel("hello", "1.0.0").sha256();
    policy(&[&old[..12]]).success().says("by first-reader").says(&wheel).says("has a build script").never_says("deny");
    let shown = policy(&[&format!("sha256:{new}"), "--json"]).success().json();
    assert_eq!((&shown["verified"], &shown["snapshot"]["deny"]), (&json!(true), &json!(["pypi:hello"])));
    policy(&[&old, &new])
        .success()
        .says("+ deny pypi:hello")
        .says("- approve cargo:scripted")
        .says("No pin has changed");

    project.allowlist("default", "[pypi]\nhello = \"==1.1.0\"");
    project.door(&["lock"]).success();
    project.serve().stop();
    let newest = project.events("policy").pop().unwrap();
    policy(&[&new, newest["policy"].as_str().unwrap()])
        .success()
        .says("pypi:hello 1.0.0 -> 1.1.0")
        .says("cargo:scripted");

    let planted = sha256(b"{}");
    project.write(&format!("{AUDIT}/policies/{planted}.json"), "{}");
    policy(&[&planted]).exits(1).says("no record names");
    project.write(&format!("{AUDIT}/policies/{old}.json"), "{}");
    policy(&[&old]).exits(1).says("was altered");
}

#[test]
fn a_download_that_ended_early_is_not_shown_as_whole() {
    let log = Logged::new(200);
    let is_file = |record: &Value| record["route"]["pypi-file"].is_object();
    let request = log.project.records().into_iter().find(is_file).unwrap();
    let summary = || json_lines(&log.audit(&["log", "--summary", "--json"]).success()).remove(0);
    let before = summary()["bytes"].as_u64().unwrap();
    log.rewrite(|records| {
        let (seq, time) = (records.len(), &request["time"]);
        let aborted = json!({"seq": seq, "time": time, "event": "aborted", "request": request["seq"], "sandbox": "eval-0", "sent": 100});
        records.push(aborted);
    });
    let size = request["size"].as_u64().unwrap();
    assert_eq!((&summary()["bytes"], &summary()["aborted"]), (&json!(before - size + 100), &json!(1)));
    for format in ["table", "csv"] {
        let search = ["log", "--format", format, "--digest", request["sha256"].as_str().unwrap()];
        log.audit(&search).success().says("ended after about 100 B");
    }
    let html = report(&log.project);
    assert!(card(&html, "eval-0").contains("about 100 B of") && section(&html, "files").contains("1 ended early"));
    log.audit(&["export", "--sandbox", "eval-0"]).success().says("door:aborted").says("ended early");
}

#[test]
fn a_range_and_a_cut_path_are_marked() {
    let project = Project::locked(&Upstream::with_catalogue(), &approved_by("reader"));
    let door = project.serve();
    door.client().header("Range", "bytes=0-9").get(WHEEL).expect(206);
    door.get(&format!("/{}", "x".repeat(400))).expect(404);
    door.stop();
    for format in ["table", "csv"] {
        project.door(&["audit", "log", "--format", format]).success().says("bytes 0 to 9").says("the path is cut");
    }
    assert!(section(&report(&project), "refusals").contains("xxx…"));
}
