//! What the report and the exports say that a sandbox was sent.

use serde_json::json;

use super::evidence::{SCRIPTED, report, section};
use super::logs::Logged;
use super::replaying::{WHEEL, pass, stocked};
use crate::support::{Door, Output, Project, Release, Upstream};

#[test]
fn files_with_the_same_bytes_keep_their_own_names() {
    let upstream = Upstream::start();
    let urls = ["/public.csv", "/answers.csv"].map(|path| upstream.add_file(path, b"same".to_vec()));
    let project = Project::locked(&upstream, &format!("files = {urls:?}"));
    let door = project.serve();
    urls.iter().for_each(|url| drop(door.get(&url.replace("http://", "/files/")).expect(200)));
    door.stop();
    assert!(urls.iter().all(|url| section(&report(&project), "files").contains(url)));
}

#[test]
fn ranges_are_a_whole_download_only_if_they_add_up_to_one() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    for (name, ranges) in [("one", &["0-0"][..]), ("gap", &["0-9", "11-"]), ("all", &["10-", "0-9"])] {
        let client = pass(&project, &door, name, &[]);
        for range in ranges {
            client.clone().header("Range", &format!("bytes={range}")).get(WHEEL).expect(206);
        }
    }
    pass(&project, &door, "cached", &[]).header("If-None-Match", "*").get(WHEEL).expect(304);
    door.stop();
    let export = |name| project.door(&["audit", "export", "--sandbox", name]).success();
    for name in ["one", "gap", "cached"] {
        export(name).says("door:partial").says("only a part");
    }
    export("all").says("hello").never_says("door:partial");
    assert!(["in ranges", "not sent"].iter().all(|mark| section(&report(&project), "files").contains(mark)));
}

#[test]
fn a_download_whose_end_is_in_doubt_is_not_made_whole_by_another_range() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    let client = pass(&project, &door, "run", &[]);
    client.clone().header("Range", "bytes=0-0").get(SCRIPTED).expect(206);
    client.get(SCRIPTED).expect(200);
    door.stop();
    let whole = project.requests().pop().unwrap();
    let log = Logged { key: project.door(&["audit", "key"]).success().stdout.trim().into(), project };
    log.rewrite(|records| {
        let (seq, time, request, sent) = (records.len(), &whole["time"], &whole["seq"], &whole["size"]);
        records.push(
            json!({"seq": seq, "time": time, "event": "aborted", "request": request, "sandbox": "run", "sent": sent}),
        );
    });
    log.audit(&["export", "--sandbox", "run", "--format", "cyclonedx"]).success().says("door:aborted");
}

#[test]
fn code_that_a_replay_served_is_reported() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    pass(&project, &door, "run", &[]).get(SCRIPTED).expect(200);
    door.stop();
    let door = Door::start(project.command(&["serve", "--replay", "run"]));
    door.get(SCRIPTED).expect(200);
    project.door(&["sandbox", "revoke", "run"]).success().says("a replay asks for no pass");
    door.stop();
    let html = project.door(&["audit", "report", "--sandbox", "anonymous", "--out", "-"]).success().stdout;
    assert!(section(&html, "code").contains("cargo:scripted@1.0.0"));
}

#[test]
fn a_list_that_was_removed_while_the_door_was_down_ends_at_the_next_start() {
    let project = Project::locked(&Upstream::start(), "");
    project.allowlist("other", "");
    project.door(&["lock", "--all"]).success();
    project.serve().stop();
    ["toml", "lock"]
        .iter()
        .for_each(|ending| drop(std::fs::remove_file(project.path(&format!("allowlists/other.{ending}")))));
    project.serve().stop();
    let policies = project.door(&["audit", "policy", "--json"]).success().json()["policies"].clone();
    assert_eq!([0, 1].map(|place| policies[place]["records"][0]["replaced"].is_string()), [false, true]);
    assert!(policies[0]["records"][1].is_null());
}

#[test]
fn an_export_has_the_last_denials_and_every_name_of_the_same_bytes() {
    let upstream = Upstream::start();
    let (release, first) = (Release::new("a", "1"), Release::new("a", "1").wheel());
    let second = release.raw("a-1-py2.py3-none-any.whl", first.bytes.clone());
    [&first, &second].iter().for_each(|wheel| upstream.add_distribution(wheel));
    let project = Project::locked(&upstream, "[pypi]\na = \"*\"");
    let door = project.serve();
    let client = pass(&project, &door, "run", &[]);
    [&first, &second].iter().for_each(|wheel| drop(client.get(&wheel.door_path()).expect(200)));
    project.allowlist("default", "deny = [\"pypi:later\"]\n[pypi]\na = \"*\"");
    project.door(&["reload"]).success();
    client.get(&first.door_path()).expect(200);
    door.stop();
    let export = |format| project.door(&["audit", "export", "--sandbox", "run", "--format", format]).success();
    export("allowlist").says("pypi:later");
    export("cyclonedx").says(&first.filename).says(&second.filename);
}

#[test]
fn a_replay_is_credited_to_the_approval_that_was_last_in_force_and_a_range_of_code_is_marked() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let (list, door) = (project.read("allowlists/default.toml"), project.serve());
    for text in [list.replace("\"ops\"", "\"other-reader\""), list] {
        project.allowlist("default", &text);
        project.door(&["reload"]).success();
    }
    pass(&project, &door, "run", &[]).header("Range", "bytes=0-0").get(SCRIPTED).expect(206);
    door.stop();
    let door = Door::start(project.command(&["serve", "--replay", "run"]));
    door.get(SCRIPTED).expect(200);
    door.stop();
    let html = report(&project);
    assert!(!section(&html, "code").contains("other-reader") && section(&html, "code").contains("in ranges"));
    assert_eq!(section(&html, "approvals").matches("no longer").count(), 1, "only the other reader's has ended");
}

#[test]
fn an_approval_stays_in_force_through_a_rotation_while_the_door_is_down() {
    let project = stocked(&Upstream::with_catalogue());
    project.serve().stop();
    project.door(&["audit", "rotate"]).success();
    let html = report(&project);
    assert!(section(&html, "approvals").contains("cargo:scripted") && !html.contains("no longer"));
}

#[test]
fn code_is_reported_after_a_crash_and_marked_if_it_ended_early() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    pass(&project, &door, "run", &[]).get(SCRIPTED).expect(200);
    door.stop();
    let door = Door::start(project.command(&["serve", "--replay", "run"]));
    door.get(SCRIPTED).expect(200);
    door.stop();
    let (first, replayed) = (project.events("policy").remove(0), project.requests().pop().unwrap());
    let log = Logged { key: project.door(&["audit", "key"]).success().stdout.trim().into(), project };
    log.rewrite(|records| {
        let (next, time) = (first["seq"].as_u64().unwrap() + 1, &first["time"]);
        records[next as usize] = json!({"seq": next, "time": time, "event": "adopted", "first": first["seq"], "count": 1});
        let (seq, request) = (records.len(), &replayed["seq"]);
        records.push(json!({"seq": seq, "time": time, "event": "aborted", "request": request, "sandbox": "anonymous", "sent": 1}));
    });
    let html = log.audit(&["report", "--sandbox", "anonymous", "--out", "-"]).success().stdout;
    assert!(["cargo:scripted", "ended early"].iter().all(|words| section(&html, "code").contains(words)));
}

#[test]
fn an_export_warns_of_a_package_that_was_denied_after_the_run_took_it() {
    let upstream = Upstream::with_catalogue();
    let project = stocked(&upstream);
    let door = project.serve();
    let client = pass(&project, &door, "run", &[]);
    client.get(WHEEL).expect(200);
    project.allowlist("default", &format!("deny = [\"pypi:hello\"]\n{}", project.read("allowlists/default.toml")));
    project.door(&["reload"]).success();
    client.get(SCRIPTED).expect(200);
    door.stop();
    project
        .door(&["audit", "export", "--sandbox", "run", "--format", "allowlist"])
        .success()
        .says("before it was denied");
}

fn exported_list(project: &Project, sandbox: &str) -> Output {
    project.door(&["audit", "export", "--sandbox", sandbox, "--format", "allowlist"]).success()
}

#[test]
fn an_export_has_the_approval_that_let_the_bytes_through() {
    let project = stocked(&Upstream::with_catalogue());
    let (list, door) = (project.read("allowlists/default.toml"), project.serve());
    let client = pass(&project, &door, "run", &[]);
    client.head(SCRIPTED).expect(200);
    client.clone().header("If-None-Match", "*").get(SCRIPTED).expect(304);
    project.allowlist("default", &list.replace("\"ops\"", "\"other-reader\""));
    project.door(&["reload"]).success();
    client.get(SCRIPTED).expect(200);
    door.stop();
    exported_list(&project, "run").says("other-reader");
}

#[test]
fn an_export_has_the_denials_of_every_list_even_one_that_only_refused() {
    let project = Project::locked(&Upstream::with_catalogue(), "tripwires = [\"pypi:first\"]\n[pypi]\nhello = \"*\"");
    project.allowlist("other", "deny = [\"pypi:second\"]");
    project.door(&["lock", "--all"]).success();
    let door = project.serve();
    pass(&project, &door, "run", &[]).get("/pypi/simple/hello/").expect(200);
    pass(&project, &door, "run", &["--list", "other"]).get("/pypi/simple/hello/").expect(404);
    door.get("/pypi/simple/hello/").expect(200);
    door.stop();
    exported_list(&project, "run").says("pypi:first").says("pypi:second");

    let door = Door::start(project.command(&["serve", "--replay", "run"]));
    door.get("/pypi/simple/hello/").expect(200);
    door.stop();
    exported_list(&project, "anonymous").says("pypi:first");
}

#[test]
fn the_boundary_of_a_replay_says_that_it_serves_anyone() {
    let project = stocked(&Upstream::with_catalogue());
    project.configure("anonymous = false");
    let door = project.serve();
    pass(&project, &door, "run", &[]).get(WHEEL).expect(200);
    door.stop();
    project.allowlist("default", "deny = [\"pypi:hello\"]");
    let _door = Door::start(project.command(&["serve", "--replay", "run"]));
    assert_eq!(project.door(&["boundary", "--json"]).success().json()["may_fetch"], json!([]));
    let statement = project.door(&["boundary"]).success();
    statement.says("with or without a pass").says("whatever is approved today").never_says("until a reload");
}

#[test]
fn a_second_lists_tripwire_is_named_by_an_export_and_its_denial_is_obeyed_by_a_replay() {
    let upstream = Upstream::with_catalogue();
    let (project, list) = (stocked(&upstream), "[pypi]\nhello = \"==1.0.0\"");
    project.allowlist("other", list);
    project.allowlist("watched", "tripwires = [\"pypi:hello\"]");
    project.door(&["lock", "--all"]).success();
    let door = project.serve();
    for (name, status) in [("default", 200), ("other", 200), ("watched", 403)] {
        pass(&project, &door, "run", &["--list", name]).get(WHEEL).expect(status);
    }
    door.stop();
    exported_list(&project, "run").says("Remove that denial or tripwire");
    project.allowlist("other", &format!("deny = [\"pypi:hello\"]\n{list}"));
    Door::start(project.command(&["serve", "--replay", "run"])).get(WHEEL).expect(403);
}

#[test]
fn a_card_keeps_a_denials_wildcards_and_marks_where_it_is_cut() {
    let project = stocked(&Upstream::with_catalogue());
    let door = project.serve();
    let denials = ["file:https://a.example/b?token=*".to_owned()].into_iter();
    let denials = Vec::from_iter(denials.chain((0..45).map(|n| format!("pypi:benchmark-answers-{n:02}"))));
    pass(&project, &door, "run", &Vec::from_iter(denials.iter().flat_map(|it| ["--deny", it]))).get(SCRIPTED);
    door.stop();
    let html = report(&project);
    let terms = html.split("<p>Pass ").nth(1).unwrap().split("</p>").next().unwrap();
    assert!(terms.contains("b?token=*") && terms.ends_with('…'), "{terms}");
}

#[test]
fn a_card_hides_a_token_in_the_reason_for_a_revocation() {
    let project = stocked(&Upstream::with_catalogue());
    let door = project.serve();
    pass(&project, &door, "run", &[]).get(SCRIPTED);
    project
        .door(&["sandbox", "revoke", "run", "--reason", "took https://a.example/b?header.SECRET.signature"])
        .success();
    door.stop();
    let html = report(&project);
    assert!(html.contains("took https://a.example/b?redacted-") && !html.contains("SECRET"));
}
