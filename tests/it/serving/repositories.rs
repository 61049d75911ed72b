//! git's POST, the one request with a body, and what else is particular to repositories and models.

use std::collections::BTreeSet;

use super::Open;
use crate::support::{Model, Project, Release, Repository, Upstream, gzip, zip};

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
    let waiting: [(&str, &[u8]); 8] = [
        ("config.4.0.0.json", br#"{"auto_map": {}}"#),
        ("checkpoint", &zip([(format!("{}/data.pkl", "a".repeat(99)), "")])),
        ("model.bin", b"any"),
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
