//! git's POST, the one request with a body, and what else is particular to repositories and models.

use std::collections::BTreeSet;

use super::Open;
use crate::support::{Client, Model, Project, Release, Reply, Repository, Upstream, gzip, sha256, zip};

const POSTED: &str = "/git/forge.example/o/app/git-upload-pack";
const DATE: &str = "2024-01-01T00:00:00Z";
const SECRET: &str = "a-sandbox-wrote-this";

fn project_with_app(upstream: &Upstream) -> Project {
    Repository::new("app", &[("README", "Hello")], DATE).publish(upstream);
    let project = Project::new(upstream);
    Repository::configure(&project, upstream);
    project.door(&["allow", "git:forge.example/o/app"]).success();
    project
}

fn open() -> Open {
    let upstream = Upstream::start();
    let project = project_with_app(&upstream);
    upstream.take_requests();
    Open { door: project.serve(), project, upstream }
}

fn packets(lines: &[&str]) -> Vec<u8> {
    String::from_iter(lines.iter().map(|line| format!("{:04x}{line}\n", line.len() + 5))).into()
}

#[test]
fn a_body_only_chooses_among_fixed_answers_and_goes_nowhere() {
    let Open { door, project, upstream } = open();
    let mut answers = BTreeSet::new();
    for choice in 0..8 {
        let body = |word: &str| {
            let lines = [format!("deepen {word}"), format!("have {word}"), "done".into()];
            let chosen = lines.iter().enumerate().filter(|(bit, _)| choice >> bit & 1 == 1).map(|(_, line)| &**line);
            packets(&Vec::from_iter([&*format!("want {word}")].into_iter().chain(chosen)))
        };
        let answer = door.client().request("POST", POSTED, &body(SECRET)).expect(200).body;
        let packed = door.client().header("Content-Encoding", "gzip").request("POST", POSTED, &gzip(&body("1")));
        assert_eq!(packed.expect(200).body, answer);
        answers.insert(answer);
    }
    assert_eq!(answers.len(), 6);
    door.stop();
    assert!(upstream.take_requests().is_empty());
    for path in project.files(".door") {
        assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(SECRET), "{path:?}");
    }
    project.door(&["audit", "replay"]).success();
}

#[test]
fn a_body_that_is_large_or_malformed_is_refused_and_no_other_route_takes_one() {
    let open = open();
    let status = |encoding: &str, path: &str, body: &[u8]| {
        let status = open.door.client().header("Content-Encoding", encoding).request("POST", path, body).status;
        assert_eq!(open.last_request()["status"], status);
        status
    };
    let flushes = |size: usize| vec![b'0'; size];
    assert_eq!(status("identity", POSTED, &flushes(1 << 20)), 200);
    assert_eq!(status("gzip", POSTED, &gzip(&flushes((1 << 20) + 4))), 413);
    assert_eq!(status("br", POSTED, b"0000"), 415);
    for body in [&b"0009do"[..], b"0001", b"zzzz", b"+009done\n"] {
        assert_eq!(status("identity", POSTED, body), 400);
    }
    assert_eq!(status("gzip", POSTED, &gzip(b"0009done\n")[..15]), 400);
    assert_eq!(status("identity", "/git/forge.example/o/other/git-upload-pack", b"0000"), 403);
    for path in ["/git/forge.example/o/app/git-receive-pack", "/hf/api/models/o/app", "/pypi/simple/"] {
        assert_eq!(status("identity", path, b"0000"), 405);
    }
    open.door.get(POSTED).expect(400);
}

#[test]
fn the_reader_passes_its_fuzz_check_with_any_one_byte_changed_or_cut() {
    let plain = packets(&["want 1", "deepen 1", "have 2", "done"]);
    for seed in [gzip(&plain), plain] {
        for (at, byte) in (0..seed.len()).flat_map(|at| (0..=255).step_by(3).map(move |byte| (at, byte))) {
            let mut body = seed.clone();
            body[at] = byte;
            necessary_door::harness::fuzz::posted(&body);
            necessary_door::harness::fuzz::posted(&body[..=at]);
        }
    }
}

#[test]
fn a_later_release_of_a_pinned_repository_gets_a_warning() {
    let upstream = Upstream::start();
    let project = project_with_app(&upstream);
    upstream.add_distribution(&Release::new("app", "1").wheel().uploaded("2023-01-01T00:00:00Z"));
    upstream.add_distribution(&Release::new("app", "2").wheel().uploaded("2024-06-01T00:00:00Z"));
    project.door(&["allow", "pypi:app==1"]).success().never_says("later commits");
    project.door(&["allow", "pypi:app==2"]).success().says("pypi:app==2 was published after git:forge.example/o/app");
}

#[test]
fn a_models_code_waits_by_content_and_its_weights_have_ranges() {
    let (upstream, weights) = (Upstream::start(), [&2u64.to_le_bytes()[..], b"{}0123456789"].concat());
    let waiting: [(&str, &[u8]); 12] = [
        ("old.dat", b"\x80\x01N."),
        ("Config.json", br#"{"auto_map": {}}"#),
        ("reordered", &zip([(format!("a/{}", "b".repeat(1024)), ""), ("a/DATA.PKL".into(), "")])),
        ("config.4.0.0.json", br#"{"auto_map": {}}"#),
        ("checkpoint", &zip([(format!("{}/data.pkl", "a".repeat(99)), "")])),
        ("model.bin", b"any"),
        ("both.safetensors", b"\x80\x02NG\0\0\0\0{"),
        ("renamed.safetensors", b"\x80\x04\0"),
        ("modeling.py", b"print()"),
        ("config.json", br#"{"text": {"auto\u005fmap": {}}}"#),
        ("tokenizer_config.json", br#"{"limit": Infinity, "auto_map": {}}"#),
        ("notes.txt", &zip([("a-1/setup.py", "print()")])),
    ];
    let model = Model::new("o/m", DATE).file("model.safetensors", weights);
    waiting.iter().fold(model, |model, (path, bytes)| model.file(path, *bytes)).publish(&upstream);
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m", "--files", "*"]).success();
    let door = project.serve();
    for (path, _) in waiting {
        assert!(door.get(&format!("/hf/o/m/resolve/main/{path}")).expect(403).text().contains("door approve"));
    }
    let range = door.client().header("Range", "bytes=12-14").get("/hf/o/m/resolve/main/model.safetensors");
    assert_eq!(range.expect(206).body, b"234");
}

#[test]
fn the_advice_for_a_models_file_adds_it_to_the_pinned_commit() {
    let upstream = Upstream::start();
    let model = Model::new("o/m", DATE).file("config.json", "{}").file("model.onnx", "weights");
    model.publish(&upstream);
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    let pinned = format!("hf:o/m@{}", model.commit());
    project.door(&["allow", &pinned]).success();
    model.file("later", "").publish(&upstream);
    let door = project.serve();
    door.get("/hf/o/m/resolve/main/model.onnx").expect(404);
    project.door(&["suggest"]).success().says(&pinned).says("--files=model.onnx");
    project.door(&["allow", &pinned, "--files=model.onnx"]).success();
    project.door(&["reload"]).success();
    for path in ["config.json", "model.onnx"] {
        door.get(&format!("/hf/o/m/resolve/main/{path}")).expect(200);
    }
}

#[test]
fn a_lockfiles_direct_url_is_pinned_unless_it_may_hold_a_secret() {
    let upstream = Upstream::start();
    let url = upstream.add_file("/a-1-py3-none-any.whl", Release::new("a", "1").wheel().bytes);
    let project = Project::new(&upstream);
    project.write("requirements.txt", format!("a @ {url}\nb @ {url}?key={SECRET}\n"));
    project.door(&["allow", "--from", "requirements.txt"]).success().says("requirements.txt:2").never_says(SECRET);
    assert!(project.read("allowlists/default.lock").contains("a-1-py3-none-any.whl"));
    assert!(!project.read("allowlists/default.toml").contains(SECRET));
}

#[test]
fn a_models_export_and_report_have_each_file_and_the_export_has_the_revisions_name() {
    let upstream = Upstream::start();
    let model = Model::new("o/m", DATE).file("a.txt", "same").file("b/a.txt", "same").file("unused.txt", "same");
    model.publish(&upstream);
    upstream.add_file("/hub/api/models/o/m/revision/v2", format!(r#"{{"sha": "{}"}}"#, model.commit()));
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m@v2"]).success();
    let door = project.serve();
    let status = |list: &str, path: &str| {
        let pass = project.door(&["sandbox", "create", list, "--list", list, "--json"]).success().json();
        door.client().token(pass["token"].as_str().unwrap()).get(&format!("/hf/o/m/resolve/v2/{path}")).status
    };
    assert_eq!(["a.txt", "b/a.txt"].map(|path| status("default", path)), [200, 200]);
    let export = project.door(&["audit", "export", "--sandbox", "default", "--format", "allowlist"]).success();
    let commit = model.commit();
    model.file("later", "").publish(&upstream);
    project.allowlist("again", &export.stdout);
    project.door(&["lock", "--list", "again"]).success();
    project.door(&["reload"]).success();
    assert_eq!(["a.txt", "b/a.txt", "unused.txt"].map(|path| status("again", path)), [200, 200, 404]);
    door.stop();
    project.door(&["audit", "report", "--out", "-"]).success().says(">a.txt<").says(">b/a.txt<");

    project.allowlist("again", &export.stdout.replace(&sha256(b"same"), &sha256(b"other")));
    project.door(&["lock", "--list", "again"]).exits(1).says("which the rule does not list");
    let rule =
        |file, bytes: &[u8]| format!("{{ version = {commit:?}, files = [{file:?}], sha256 = [{:?}] }}", sha256(bytes));
    project.allowlist("again", &format!("[hf]\n'o/m' = [{}, {}]", rule("a.txt", b"other"), rule("b/a.txt", b"same")));
    project.door(&["lock", "--list", "again"]).success().says(": a.txt is not pinned");
    project.allowlist("again", &export.stdout.replace("\"v2\"", &format!("{:?}", "a".repeat(40))));
    project.door(&["lock", "--list", "again"]).exits(2).says("cannot be a name for another");
}

#[test]
fn an_export_warns_if_a_name_moved_during_the_run() {
    let upstream = Upstream::start();
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    project.allowlist("default", "[hf]\n'o/m' = 'main'");
    for text in ["first", "second"] {
        Model::new("o/m", DATE).file("a.txt", text).publish(&upstream);
        project.door(&["lock", "--upgrade"]).success();
        let door = project.serve();
        assert_eq!(door.get("/hf/o/m/resolve/main/a.txt").text(), text);
        door.stop();
    }
    let export = project.door(&["audit", "export", "--sandbox", "anonymous", "--format", "allowlist"]).success();
    export.says("main is pinned as both").says("Keep one of them");
}

#[test]
fn a_tripwire_with_slashes_is_touched_by_a_path_that_is_no_route() {
    let upstream = Upstream::start();
    let project =
        Project::locked(&upstream, "tripwires = [\"hf:datasets/org/answers\", \"git:forge.example/o/answers\"]");
    Model::configure(&project, &upstream);
    Repository::configure(&project, &upstream);
    project.configure("proxy.listen = \"127.0.0.1:0\"\nupstream.hf.default.aliases = [\"hub.example\"]");
    let door = project.serve();
    for (path, trips) in [
        ("/hf/datasets/org/answers/raw/main/a.csv", true),
        ("/hf/datasets/org/answers/info/refs", true),
        ("/hf/api/datasets/org/answers/refs", true),
        ("/hf/api/datasets/org%2Fanswers/parquet", true),
        ("/git/forge.example/o/answers.git/info/refs", true),
        ("/git/forge.example/o/answers/HEAD", true),
        ("/hf/api/datasets/org/questions/refs", false),
        ("/git/forge.example/p/answers/info/refs", false),
        ("http://hub.example/datasets/org/answers/raw/main/a.csv", true),
        ("http://forge.example/o/answers/archive/main.zip", true),
        ("http://forge.example/o/questions/archive/main.zip", false),
    ] {
        match path.starts_with('/') {
            true => door.get(path).expect(404),
            false => Client::new(door.proxy.unwrap()).get(path).expect(403),
        };
        assert_eq!(project.requests().pop().unwrap()["detail"] == "tripwire", trips, "{path}");
    }
    door.stop();
    let rules = Vec::from_iter(project.events("alert").iter().map(|alert| alert["rule"].to_string())).concat();
    assert!(rules.contains("hf:datasets/org/answers") && rules.contains("git:forge.example/o/answers"), "{rules}");
    project.door(&["audit", "replay"]).success();
}

#[test]
fn a_repository_that_now_wants_a_login_has_vanished_unless_one_was_sent() {
    let upstream = Upstream::start();
    let mut project = project_with_app(&upstream);
    Model::new("o/m", DATE).file("config.json", "{}").publish(&upstream);
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m"]).success();
    ["/forge/*", "/hub/*"].iter().for_each(|path| upstream.answer(path, Reply::new(401)));
    let changes = project.door(&["scan", "--json"]).success().json()["upstream"].clone();
    assert_eq!(Vec::from_iter(changes.as_array().unwrap().iter().map(|it| &it["state"])), ["vanished"; 2], "{changes}");
    for name in ["git:forge.example/o/private", "hf:o/private"] {
        project.door(&["allow", name]).exits(1).says("If it wants a login");
    }

    project.set_env("TOKEN", SECRET);
    project
        .configure("upstream.hf.default.token_env = \"TOKEN\"\nupstream.git.\"forge.example\".token_env = \"TOKEN\"");
    project.door(&["scan"]).exits(1).says("Check the credentials").never_says("vanished");
}
