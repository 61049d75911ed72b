//! One sandbox's log, bill of materials and report among many records. The log is in the page cache if it fits.

use std::process::Command;
use std::time::{Duration, Instant};

use necessary_door::harness::audit::write_log;

use crate::cost::{Cost, heading, megabytes};
use crate::project;
use crate::support::Project;

/// GNU `time` counts what is written in these.
const BLOCK: f64 = 512.0;
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub fn run(records: u64) {
    heading(&format!("One sandbox among {records} records"));
    let project = project("[audit]\ncompress = true");
    let key = write_log(&project.path(".door"), records).unwrap();
    // Each has 200 records.
    let sandbox = format!("eval-{}", records / 400);
    let audit = |name: &str, command: &[&str]| {
        measure(&project, name, &[&["audit"], command, &["--sandbox", &sandbox]].concat())
    };
    let whole = audit("`export`, with no index", &["export", "--key", &key]);
    audit("The first `log`, which builds the index", &["log"]);
    let ask = |form: &str| {
        assert!(audit(&format!("`log`{form}"), &["log"]).lines().count() > 200);
        assert!(audit(&format!("`export`{form}"), &["export"]) == whole, "the index must change no answer");
        assert!(audit(&format!("`report`{form}"), &["report", "--out", "-"]).contains("Log verified"));
    };
    ask("");
    let (plain, index) = (megabytes(&project, ".door/audit"), megabytes(&project, ".door/cache/index-v1"));

    project.door(&["audit", "rotate"]).success();
    let (door, started) = (project.serve(), Instant::now());
    while project.files(".door/audit/sealed").iter().any(|path| path.extension().is_some_and(|it| it == "jsonl")) {
        assert!(started.elapsed() < LONGEST_WAIT, "the log was not compressed:\n{}", door.output().text());
        std::thread::sleep(Duration::from_millis(500));
    }
    door.stop();
    audit("The first `log` once it is sealed and compressed", &["log"]);
    ask(", compressed");
    let compressed = megabytes(&project, ".door/audit");
    println!("\nThe log has {plain:.1} MB, or {compressed:.1} compressed, and its index {index:.1}.");
}

/// Prints the cost of a command, and gives its output.
fn measure(project: &Project, name: &str, arguments: &[&str]) -> String {
    let mut timed = Command::new("time");
    timed.args(["-f", "%U %S %O %M", "-o", "cost", env!("CARGO_BIN_EXE_door")]).args(arguments);
    let started = Instant::now();
    let output = timed.current_dir(project.root()).output().expect("GNU time must be installed");
    let seconds = started.elapsed().as_secs_f64();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    let cost: Vec<f64> = project.read("cost").split_whitespace().map(|number| number.parse().unwrap()).collect();
    Cost { cpu_seconds: cost[0] + cost[1], written: cost[2] * BLOCK, peak_mib: cost[3] / 1024.0 }.print(name, seconds);
    String::from_utf8(output.stdout).unwrap()
}
