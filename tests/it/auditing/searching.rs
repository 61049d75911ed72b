//! `audit log` and `audit report`.

use std::fs::File;

use serde_json::Value;

use super::logs::{AUDIT, HOSTILE, Logged, SEGMENT, json_lines};
use crate::support::{Project, eventually};

#[test]
fn each_filter_finds_what_a_plain_scan_does() {
    let log = Logged::new(3000);
    log.rewrite(|records| records[2]["labels"]["batch"] = "special".into());
    let records = log.project.records();
    let file = records.iter().find(|record| record["route"]["pypi-file"].is_object()).unwrap();
    let [package, digest] = ["package", "sha256"].map(|field| file[field].as_str().unwrap());
    let middle = records[1500]["time"].as_str().unwrap();
    let text = |record: &Value, field: &str| record[field].as_str().unwrap_or_default().to_owned();
    type Wanted<'a> = &'a dyn Fn(&Value) -> bool;
    let cases: [(&[&str], Wanted<'_>); 10] = [
        (&[], &|_| true),
        (&["--sandbox", "eval-1"], &|record| record["sandbox"] == "eval-1"),
        (&["--label", "batch=special"], &|record| record["sandbox"] == "eval-0"),
        (&["--label", "batch=0", "--reason", "tripwire"], &|record| record["reason"] == "tripwire"),
        (&["--package", &package.replace("project-", "Project_")], &|record| record["package"] == package),
        (&["--package", "pypi:unlisted-*"], &|record| text(record, "package").starts_with("pypi:unlisted-")),
        (&["--digest", digest], &|record| record["sha256"] == digest),
        (&["--decision", "deny,error"], &|record| record["decision"] == "deny"),
        (&["--since", middle, "--event", "sandbox"], &|record| {
            *text(record, "time") >= *middle && record["event"] == "sandbox"
        }),
        (&["--until", middle], &|record| *text(record, "time") < *middle),
    ];
    for (filter, wanted) in cases {
        let found = json_lines(&log.audit(&[&["log", "--json"], filter].concat()).success());
        let expected: Vec<_> = records.iter().filter(|record| wanted(record)).cloned().collect();
        assert!(!expected.is_empty() && found == expected, "{filter:?}: {} of {}", found.len(), expected.len());
    }
    let summary = json_lines(&log.audit(&["log", "--json", "--summary", "--digest", digest]));
    assert!(summary.iter().any(|row| row["sandbox"] == file["sandbox"] && row["bytes"] == file["size"]));
    log.audit(&["log", "--reason", "nonsense"]).exits(2).says("not-pinned");
    log.audit(&["log", "--since", "10:00"]).exits(2);
}

#[test]
fn a_search_says_whether_the_log_was_verified() {
    let log = Logged::new(200);
    log.audit(&["log"]).success().says("not verified");
    log.audit(&["log", "--key", &log.key]).success().never_says("not verified");
    let mut lines = log.lines();
    lines[41] = "damaged".into();
    log.set_lines(&lines);
    log.audit(&["log", "--key", &log.key]).exits(1).says("fails verification");
    let output = log.audit(&["log", "--json", "--sandbox", "eval-0"]).exits(1).says("is not a record");
    assert_eq!(json_lines(&output).len(), 199);
}

#[test]
fn several_logs_are_merged_by_time() {
    let (one, other) = (Logged::new(600), Logged::new(1000));
    let other_path = other.project.path(AUDIT);
    let both = [AUDIT, other_path.to_str().unwrap(), "--key", &one.key, "--key", &other.key];
    let found = json_lines(&one.audit(&[&["log", "--json"], &both[..]].concat()).success());
    assert_eq!(found.len(), one.lines().len() + other.lines().len());
    assert!(found.is_sorted_by_key(|record| record["time"].as_str().unwrap()));
    assert_eq!(found.iter().filter(|record| record["log"] == AUDIT).count(), one.lines().len());
}

#[test]
fn following_goes_on_through_a_rotation_and_repeats_nothing() {
    let log = Logged::new(200);
    let mut command = log.project.command(&["audit", "log", "--follow", "--json", "--event", "start,sealed"]);
    command.stdout(File::create(log.project.path("followed")).unwrap()).stderr(std::process::Stdio::null());
    let mut follower = command.spawn().unwrap();
    let seen = || log.project.read("followed").lines().count();
    let outcome = std::panic::catch_unwind(|| {
        eventually("the first start is printed", || seen() == 1);
        log.audit(&["rotate"]).success();
        necessary_door::harness::audit::write_log(&log.project.path(".door"), 1).unwrap();
        eventually("the seal and the next start are printed", || seen() >= 3);
    });
    follower.kill().unwrap();
    follower.wait().unwrap();
    outcome.unwrap();
    assert_eq!(seen(), 3);
}

#[test]
fn hostile_text_stays_text() {
    let log = Logged::new(200);
    log.add_hostile_text();
    for format in ["table", "jsonl", "csv"] {
        for more in [&[][..], &["--summary"]] {
            let output = log.audit(&[&["log", "--format", format], more].concat()).success().says("alert(1)");
            assert!(!output.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']), "{format}");
        }
    }
    assert_eq!(json_lines(&log.audit(&["log", "--json", "--sandbox", HOSTILE]))[0]["path"], HOSTILE);
    let text = log.audit(&["log", "--format", "csv"]).stdout;
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), log.lines().len());
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));

    log.audit(&["report", "--out", "report.html"]).success();
    let html = log.project.read("report.html");
    assert!(html.contains("&lt;script&gt;alert(1)") && !html.contains("<script>alert") && !html.contains('\u{202e}'));
}

#[test]
fn the_report_opens_with_what_is_known_of_the_log() {
    let log = Logged::new(1000);
    log.audit(&["report", "--out", "report.html"]).success();
    let html = log.project.read("report.html");
    let parts = [
        "Log verified",
        "pypi:eval-solutions",
        "<svg",
        "eval-4",
        "Top refusals",
        "-py3-none-any.whl",
        "ops@example.com",
    ];
    assert!(parts.map(|part| html.find(part).expect(part)).is_sorted());

    let auditor = Project::empty();
    auditor.door(&["audit", "report", log.project.path(AUDIT).to_str().unwrap(), "--out", "report.html"]).success();
    assert!(auditor.read("report.html").contains("Not verified"));

    log.project.write(SEGMENT, log.project.read(SEGMENT).replacen("eval-1", "eval-9", 1));
    log.audit(&["report", "--out", "report.html"]).exits(1);
    assert!(log.project.read("report.html").contains("Verification failed"));
}
