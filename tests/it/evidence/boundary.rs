//! `door boundary`.

use serde_json::{Value, json};

use super::sandbox::{Sandbox, open_door};
use crate::support::{Project, Upstream, catalogue};

const LIST: &str = r#"
deny = ["pypi:shout"]
tripwires = ["pypi:answers"]
[pypi]
hello = "==1.0.0"
hooked = "*"
[cargo]
scripted = "1"
"#;

fn statement(project: &Project) -> Value {
    project.door(&["boundary", "--json"]).success().json()
}

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect()
}

#[test]
fn it_says_what_is_served_what_is_not_and_who_approved() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, LIST);
    let sha256 = catalogue::krate("scripted", "1.0.0").sha256();
    let approval = format!("package = 'cargo:scripted@1.0.0'\nsha256 = '{sha256}'\nreason = 'read it'");
    let expired = "package = 'pypi:hooked'\nreason = 'old'\nby = 'b'\nexpires = 2020-01-01";
    let approvals =
        format!("[[approve]]\n{approval}\nby = 'ops@example.com'\n[[approve]]\n{expired}\nsha256 = '{sha256}'");
    project.allowlist("default", &format!("{LIST}{approvals}"));

    let statement = statement(&project);
    assert_eq!(column(&statement["may_fetch"], "package"), ["pypi:hello==1.0.0", "cargo:scripted@1.0.0"]);
    let refused = &statement["may_not_fetch"];
    assert_eq!((&refused["denied"], &refused["tripwires"]), (&json!(["pypi:shout"]), &json!(["pypi:answers"])));
    assert_eq!(column(&refused["blocked"], "package"), ["pypi:hooked==1.0.0"]);
    assert_eq!(column(&statement["exceptions"], "by"), ["ops@example.com"]);
    (project.door(&["boundary"]).success())
        .says("| `pypi:hello==1.0.0` | 1 |")
        .says("| ops@example.com | read it | never |")
        .says("a .pth file that executes")
        .says("No door is running");
}

#[test]
fn a_running_door_is_described_and_not_its_edited_files() {
    let (door, project) = open_door("");
    door.get("/pypi/simple/hello/").expect(200);
    assert_eq!(statement(&project)["notes"], json!([]));
    project.allowlist("default", "");
    let live = statement(&project);
    assert_eq!((&live["live"], &live["policy"]), (&json!(true), &project.requests()[0]["policy"]));
    assert_eq!(column(&live["may_fetch"], "package"), ["pypi:hello==1.0.0"]);
    assert!(live["notes"][0].as_str().unwrap().contains("until a reload"));

    project.door(&["reload"]).success();
    assert_eq!(statement(&project)["may_fetch"], json!([]));
    project.allowlist("new", "");
    project.door(&["boundary", "--list", "new"]).exits(2).says("door reload");
    project.door(&["boundary", "--list", "none"]).exits(2).says("there is no allowlist `none`");
    project.configure("anonymous = false");
    project.door(&["boundary"]).exits(2).says("door reload");
}

#[test]
fn each_weakening_setting_is_named_and_no_secret_is() {
    let project = Project::empty();
    project.allowlist("default", "");
    project.configure("anonymous = false\n[upstream.pypi.default]\nurl = 'https://index.example/madeup/simple/'");
    assert_eq!(statement(&project)["weakened"], json!([]));
    assert_eq!(statement(&project)["leaves"][0]["sandbox_can_cause"], false);

    project.allowlist("default", "scripts = 'allow'");
    project.configure(
        "listen = '0.0.0.0:1'\nanonymous = 'default'\nfill = 'on-demand'\nconfine = false
        network = [{ cidr = '192.0.2.0/24', list = 'default' }]
        metrics.listen = '0.0.0.0:2'
        limits.connections = 10
        alerts.webhook = 'https://chat.example/madeup'
        upstream.cargo.default = { url = 'http://crates.example/', trusted_hosts = ['files.example:80'] }",
    );
    let weak = statement(&project);
    let settings = [
        "[upstream.cargo.default] over plain http",
        "[upstream.cargo.default] trusted_hosts = [\"files.example:80\"]",
        "fill = \"on-demand\"",
        "anonymous = \"default\"",
        "[[network]] cidr = \"192.0.2.0/24\"",
        "no [tls]",
        "[metrics] listen = \"0.0.0.0:2\"",
        "connections_per_identity >= connections",
        "scripts = \"allow\"",
        "confine = false",
    ];
    assert_eq!(column(&weak["weakened"], "setting"), settings);
    assert_eq!(
        column(&weak["leaves"], "to"),
        ["http://crates.example", "https://index.example", "https://chat.example"]
    );
    assert_eq!(weak["leaves"][0]["sandbox_can_cause"], true);
    assert!(!weak.to_string().contains("madeup"));
}

#[test]
fn the_kernel_is_credited_only_with_what_a_running_gate_reports() {
    let (door, project) = open_door("");
    let confined = project.door(&["status", "--json"]).json()["gate"]["confinement"].to_string().contains("seccomp");
    assert_eq!(statement(&project)["layers"][3]["enforcement"], if confined { "kernel" } else { "application" });
    door.stop();
    let layers = &statement(&project)["layers"];
    let names = ["compute", "resources", "files", "network", "credentials", "permitted-actions", "audit"];
    assert_eq!(column(layers, "layer"), names);
    let ratings = ["none", "application", "none", "application", "application", "absence", "application"];
    assert_eq!(column(layers, "enforcement"), ratings);
    assert_eq!(column(layers, "probe"), ["not-tested"; 7]);
}

#[test]
fn a_probes_result_joins_it_as_text() {
    let (door, project) = open_door("");
    let mut sandbox = Sandbox::facing(&door.url);
    project.write("closed.json", format!("\u{feff}{}", sandbox.probe(&[]).0.stdout));
    let layers = &project.door(&["boundary", "--probe", "closed.json", "--json"]).success().json()["layers"];
    assert_eq!(column(layers, "probe")[2..6], ["pass", "not-tested", "pass", "pass"]);

    project.door(&["boundary", "--probe", "closed.json"]).never_says("another URL").never_says("over a day ago");
    let checks = r#""checks":[{"check":"route","subject":"","result":"pass"}]"#;
    project.write("old.json", format!(r#"{{"url":"http://other.example","time":"2020-01-01T00:00:00Z",{checks}}}"#));
    project.door(&["boundary", "--probe", "old.json"]).success().says("another URL").says("over a day ago");

    sandbox.files.set_env("`|<b>\x1b[2J\n# A_TOKEN", "madeup");
    project.write("open.json", sandbox.probe(&[]).0.stdout);
    (project.door(&["boundary", "--probe", "open.json"]).exits(1))
        .says(r"| fail | credential-variable | `\u{60}\u{7c}<b>\u{1b}[2J\n# A_TOKEN` |")
        .says("1 failed");

    for text in ["", "{}", r#"{"checks":[]}"#, r#"{"checks":[{"check":"route","subject":"","result":"fine"}]}"#] {
        project.write("bad.json", text);
        project.door(&["boundary", "--probe", "bad.json"]).exits(2).says("bad.json is not a probe's result");
    }
}
