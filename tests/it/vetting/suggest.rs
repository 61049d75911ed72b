mod commands;
mod stalled;

use super::{LIST, each, edit};
use crate::support::{Project, Upstream, catalogue};

const RULES: &str =
    "deny = [\"pypi:banned\"]\ntripwires = [\"pypi:answers\"]\n[pypi]\ngreeter = \"*\"\nhooked = \"*\"\n";

fn token(project: &Project, arguments: &[&str]) -> String {
    let created = project.door(&[&["sandbox", "create", "--json"], arguments].concat()).success().json();
    created["token"].as_str().unwrap().to_owned()
}

#[test]
fn refusals_are_counted_by_sandbox_without_a_request() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    project.door(&["suggest"]).success().says("no refusal");
    let door = project.serve();
    let eval = door.client().token(&token(&project, &["eval-1"]));
    for client in [&eval, &eval, &door.client()] {
        client.get("/pypi/simple/shout/").expect(404);
    }
    eval.get("/pypi/simple/greter/").expect(404);
    eval.get(&catalogue::wheel("hooked", "1.0.0").door_path()).expect(403);
    eval.get("/pypi/simple/hello/").expect(200);
    for spelling in ["/cargo/index/se/rd/serde_json", "/cargo/index/se/rd/serde-json"] {
        door.get(spelling).expect(404);
    }
    upstream.take_requests();

    let found = &project.door(&["suggest", "--json"]).success().json()["suggestions"];
    assert_eq!(each(found, "count"), ["3", "2", "1", "1"]);
    assert_eq!(
        each(found, "command"),
        [
            "door allow pypi:shout",
            "door allow cargo:serde_json",
            "door allow pypi:greter",
            "door approve pypi:hooked==1.0.0"
        ]
    );
    assert_eq!(each(found, "looks_like"), ["null", "null", "pypi:greeter", "null"]);
    assert_eq!(found[0]["sandboxes"], serde_json::json!({"eval-1": 2, "anonymous": 1}));
    project
        .door(&["suggest", "--sandbox", "eval-1", "--limit", "2"])
        .success()
        .says("looks like pypi:greeter")
        .says("1 rarer package")
        .never_says("serde");
    assert!(upstream.requests().is_empty());

    project.door(&["allow", "pypi:shout"]).success();
    project.door(&["suggest"]).success().says("3 requests that would be served today").never_says("shout");
}

#[test]
fn no_command_is_given_for_a_tripwire_or_a_denial() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    let door = project.serve();
    let narrowed = door.client().token(&token(&project, &["narrowed", "--deny", "pypi:secret"]));
    narrowed.get("/pypi/simple/secret/").expect(404);
    for name in ["answers", "banned", "secret", "later"] {
        door.get(&format!("/pypi/simple/{name}/")).expect(404);
    }
    edit(&project, LIST, "pypi:answers", "pypi:later");
    let found = &project.door(&["suggest", "--json"]).success().json()["suggestions"];
    assert_eq!(each(found, "command"), ["null"; 4]);
    project.door(&["suggest", "--sandbox", "anonymous"]).success().says("tripwire").never_says("door allow");
}

#[test]
fn a_sandboxs_text_stays_one_shell_word() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "");
    let door = project.serve();
    door.get("/files/data.example/a';$(reboot)&b").expect(403);
    project.door(&["suggest"]).success().says(r"door allow 'file:https://data.example/a'\'';$(reboot)&b'");
}
