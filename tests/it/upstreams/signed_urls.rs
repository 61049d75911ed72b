//! A plain file whose URL is signed. Only the allowlist, the lock and the file's own host may have the signature.

use super::*;
use crate::support::{Client, Door, eventually, sha256};

const SIGNATURE: &str = "0f1e2d3c4b5a69788796a5b4c3d2e1f0";

/// A host that serves `/data.bin` to those who have the signature, and that URL.
fn private_host() -> (Upstream, String) {
    let upstream = Upstream::with_catalogue();
    upstream.on("/data.bin", |exchange| {
        let is_signed = exchange.request.mentions(SIGNATURE);
        exchange.send(if is_signed { Reply::new(200).body("data") } else { Reply::new(403) })
    });
    let url = upstream.url(&format!("/data.bin?v=1&X-Amz-Signature={SIGNATURE}"));
    (upstream, url)
}

fn at_door(url: &str) -> String {
    url.replace("http://", "/files/")
}

fn redacted(url: &str) -> String {
    url.replace(SIGNATURE, &format!("redacted-{}", &sha256(SIGNATURE)[..12]))
}

#[track_caller]
fn assert_only_the_lists_have_it(project: &Project) {
    for path in project.files("").into_iter().filter(|path| !path.starts_with(project.path("allowlists"))) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(SIGNATURE), "{path:?}");
    }
}

#[test]
fn it_is_served_by_either_name_and_no_record_or_command_repeats_the_signature() {
    let (upstream, url) = private_host();
    let (project, package) = (Project::new(&upstream), format!("file:{url}"));
    project.configure("[proxy]\nlisten = \"127.0.0.1:0\"");
    project.door(&["allow", &package, "--dry-run", "--json"]).success().never_says(SIGNATURE);
    project.door(&["allow", &package]).success().never_says(SIGNATURE).says(&at_door(&redacted(&url)));
    empty_store(&project);

    let door = project.serve();
    for name in [url.clone(), redacted(&url)] {
        assert_eq!(door.get(&at_door(&name)).expect(200).text(), "data");
        assert_eq!(Client::new(door.proxy.unwrap()).get(&name).expect(200).text(), "data");
    }
    for other in [url.replace("v=1", "v=2"), url.replace(SIGNATURE, "guess"), upstream.url("/data.bin")] {
        assert!(!door.get(&at_door(&other)).expect(403).text().contains(SIGNATURE));
    }
    door.client().header("Authorization", "Bearer wrong").get(&at_door(&url)).expect(401);
    door.get(&url).expect(404);
    for command in [
        &["status"][..],
        &["boundary"],
        &["explain", &package],
        &["explain", &redacted(&package)],
        &["suggest"],
        &["lock", "--upgrade"],
        &["fetch"],
        &["audit", "log"],
        &["audit", "replay"],
        &["audit", "replay", "--against", "default"],
    ] {
        project.door(command).success().never_says(SIGNATURE);
        project.door(&[command, &["--json"]].concat()).success().never_says(SIGNATURE);
    }
    door.stop().never_says(SIGNATURE);
    project.door(&["audit", "report", "--out", "report.html"]).success();
    assert!(project.read("report.html").contains("data.bin"));
    assert_only_the_lists_have_it(&project);
    project.door(&["remove", &redacted(&package)]).success();
    assert!(!project.read("allowlists/default.toml").contains(SIGNATURE));
}

#[test]
fn no_error_repeats_it() {
    let (upstream, url) = private_host();
    let project = Project::locked(&upstream, &format!("files = [\"{url}\"]"));
    project.door(&["allow", &format!("file:{url}#sha256=short")]).exits(2).says("SHA-256").never_says(SIGNATURE);
    project.door(&["allow", &format!("file:{url}#sha256={}", sha256("other"))]).exits(1).never_says(SIGNATURE);
    project.door(&["allow", "--list", "b", &format!("file:{}", redacted(&url))]).exits(1).says("is redacted");
    for reply in [Reply::new(403), Reply::new(200).body("other")] {
        upstream.answer("/data.bin", reply);
        empty_store(&project);
        project.door(&["fetch"]).exits(1).says("data.bin").never_says(SIGNATURE);
        let door = project.serve();
        assert!(!door.get(&at_door(&url)).expect(502).text().contains(SIGNATURE));
        project.door(&["status", "--json"]).says("data.bin").never_says(SIGNATURE);
        door.stop().never_says(SIGNATURE);
    }
    assert_only_the_lists_have_it(&project);
}

#[test]
fn denials_and_tripwires_still_match_and_their_alerts_leave_it_out() {
    let (upstream, url) = private_host();
    let project = Project::locked(&upstream, &format!("files = [\"{url}\"]"));
    for pattern in [url.clone(), redacted(&url), upstream.url("/data.bin?v=1*"), format!("*{}*", &SIGNATURE[4..12])] {
        for (key, reason) in [("deny", "denied"), ("tripwires", "tripwire")] {
            project.allowlist("default", &format!("files = [\"{url}\"]\n{key} = [\"file:{pattern}\"]"));
            let door = project.serve();
            for name in [url.clone(), redacted(&url)] {
                door.get(&at_door(&name)).expect(403);
                assert_eq!(project.requests().last().unwrap()["reason"], reason, "{pattern}");
            }
            door.stop().never_says(SIGNATURE);
        }
    }
    assert!(project.events("alert").iter().any(|alert| alert["rule"] == format!("file:{}", redacted(&url))));
    project.door(&["audit", "replay"]).success();
    assert_only_the_lists_have_it(&project);
}

#[test]
fn it_can_still_be_fetched_after_an_approval_has_expired() {
    let (upstream, url) = private_host();
    let project = Project::locked(&upstream, &format!("files = [\"{url}\"]\n[pypi]\nhooked = \"*\""));
    project.configure("fill = \"on-demand\"");
    project.door(&["approve", "pypi:hooked", "--reason", "a test", "--by", "ci", "--expires", "6s"]).success();
    empty_store(&project);
    let door = project.serve();
    eventually("the approval has expired", || door.output().text().contains("has expired"));
    assert_eq!(door.get(&at_door(&url)).expect(200).text(), "data");
}

#[test]
fn a_question_mark_in_a_pattern_matches_as_a_query_and_as_a_wildcard() {
    let (upstream, _) = private_host();
    let token = format!("head.{SIGNATURE}.{SIGNATURE}");
    let (signed, plain) =
        (upstream.url(&format!("/data.bin?{token}")), upstream.add_file(&format!("/v1/{SIGNATURE}/a"), "a"));
    let tripwires = [format!("/answers?{token}"), format!("/part-?.csv?sig={SIGNATURE}"), format!("/w?/{SIGNATURE}/a")];
    let patterns = tripwires.each_ref().map(|path| format!("file:{}", upstream.url(path)));
    let project = Project::locked(&upstream, &format!("files = {:?}\ntripwires = {patterns:?}", [&signed, &plain]));
    let door = project.serve();
    for (url, denial) in [(&signed, signed.clone()), (&plain, plain.replace("/v1", "/v?"))] {
        let token = project.door(&["sandbox", "create", "a", "--deny", &format!("file:{denial}")]).success().stdout;
        door.client().token(token.trim()).get(&at_door(url)).expect(403);
    }
    for path in tripwires {
        door.get(&at_door(&upstream.url(&path.replace("-?", "-1").replace("w?", "w1")))).expect(403);
        assert_eq!(project.requests().pop().unwrap()["reason"], "tripwire", "{path}");
    }
}

#[test]
fn no_mistake_repeats_a_signature_or_a_password() {
    let (upstream, url) = private_host();
    let project = Project::new(&upstream);
    project.door(&["allow", &format!("file:https://me:{SIGNATURE}@data.example/a")]).exits(2).never_says(SIGNATURE);
    for list in [format!("deny = [\"{url}\"]"), format!("files = \"{url}\"")] {
        project.allowlist("default", &list);
        project.door(&["lock"]).exits(2).says("default.toml:1").never_says(SIGNATURE);
    }
    for name in ["UTF-8''a.csv", "a b.csv"] {
        let unprefixed = format!("https://data.example/a?name={name}&Signature={SIGNATURE}");
        project.door(&["allow", &unprefixed]).exits(2).never_says(SIGNATURE);
    }
    for path in ["my file.csv", "it's.csv"] {
        project
            .door(&["allow", &format!("https://data.example/{path}?sig={SIGNATURE}")])
            .exits(2)
            .never_says(SIGNATURE);
    }
    for query in ["sig=a'", "v=1& sig=", "n=a b&r=https://x.example/&sig="] {
        project.allowlist("default", &format!("files = \"https://data.example/a?{query}{SIGNATURE}\""));
        project.door(&["lock"]).exits(2).never_says(SIGNATURE);
    }
    project.allowlist("default", "");
    project.configure(&format!("[alerts]\nwebhook_env = \"https://hooks.example/{SIGNATURE}\""));
    project.door(&["serve"]).exits(2).says("names no variable").never_says(SIGNATURE);
}

#[test]
fn a_search_a_replay_and_an_export_know_a_url_whose_query_is_one_token() {
    let (upstream, _) = private_host();
    let url = upstream.url(&format!("/data.bin?head.{SIGNATURE}.tail"));
    let (project, package) = (Project::locked(&upstream, &format!("files = [{url:?}]")), format!("file:{url}"));
    let door = project.serve();
    door.get(&at_door(&url)).expect(200);
    door.stop();
    project.allowlist("default", &format!("files = [{url:?}]\ndeny = [{package:?}]"));
    let door = Door::start(project.command(&["serve", "--replay", "anonymous"]));
    door.get(&at_door(&url)).expect(403);
    door.stop();
    project.door(&["audit", "log", "--package", &package]).success().says("data.bin");
    let export = project.door(&["audit", "export", "--sandbox", "anonymous", "--format", "allowlist"]);
    export.success().says("Put its signed URL in the list").never_says(SIGNATURE);
}

#[test]
fn a_login_in_a_files_path_stays_out_of_the_log() {
    let project = Project::locked(&Upstream::start(), "");
    let door = project.serve();
    for start in [
        "/files/",
        "/files/https://",
        "/files/http:/",
        "/files/HTTPS://",
        "//files/",
        "/https://",
        "/",
        "/git/",
        "/go/",
        "/git/https://",
        "/npm/a/https://",
    ] {
        door.get(&format!("{start}me:{SIGNATURE}@data.example/a@b"));
        assert_eq!(project.requests().pop().unwrap()["path"], format!("{start}redacted@data.example/a@b"));
    }
    for (path, recorded) in [
        ("/git/SECRET@a.example/b", "/git/redacted@a.example/b"),
        ("/files/SECRET%40a.example/b", "/files/redacted%40a.example/b"),
    ] {
        door.get(&path.replace("SECRET", SIGNATURE));
        assert_eq!(project.requests().pop().unwrap()["path"], recorded);
    }
    door.get(&format!("/apt/me:{SIGNATURE}@a.example/dists/a/InRelease")).expect(400);
    for path in ["/@scope/a", "/a@1", "/npm/a@1", "/go/a.example/b/@v/list", "/files/data.example/a:b@c"] {
        door.get(path);
        assert_eq!(project.requests().pop().unwrap()["path"], path);
    }
    assert_only_the_lists_have_it(&project);
}

#[test]
fn a_long_url_is_whole_in_its_refusal_or_else_marked_as_cut() {
    let upstream = Upstream::start();
    let url = upstream.add_file(&format!("/{}/a.csv", "d".repeat(250)), "a");
    let project = Project::locked(&upstream, &format!("files = ['{url}']"));
    let door = project.serve();
    door.get(&url.replace("http://", "/files/")).expect(200);
    let path = format!("/files/a.example/{}/key.csv", "d".repeat(230));
    door.get(&path).expect(403);
    project.door(&["audit", "log", "--json", "--package", "file:https://a.example/*/key.csv"]).says("not-allowed");
    project.door(&["lockdown", "on"]).success();
    door.get(&path).expect(403);
    assert_eq!(project.requests().pop().unwrap()["cut"], true);
    door.stop();
    let report = project.door(&["audit", "report", "--out", "-"]).success().stdout;
    assert!(report.contains(&format!("{}…", &format!("file:{url}")[..256])));
}

#[test]
fn an_export_of_requirements_says_that_it_leaves_a_plain_file_out() {
    let upstream = Upstream::start();
    let url = upstream.add_file("/a.whl", crate::support::Release::new("a", "1").wheel().bytes);
    let project = Project::locked(&upstream, &format!("files = ['{url}']"));
    let door = project.serve();
    door.get(&url.replace("http://", "/files/")).expect(200);
    door.stop();
    project.door(&["audit", "export", "--sandbox", "anonymous", "--format", "requirements"]).says("a.whl is left out");
}

#[test]
fn a_suggestion_says_why_it_has_no_command() {
    let (upstream, url) = private_host();
    let project = Project::locked(&upstream, "");
    project.serve().get(&at_door(&url)).expect(403);
    project.door(&["suggest"]).success().says("only the client has the whole URL").never_says(SIGNATURE);
}
