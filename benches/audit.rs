//! Times the auditor's commands on made-up logs.
//!
//! `cargo bench --bench audit -- 1000000 10000000` takes the sizes in records. It needs `jq` and GNU `time`, and
//! about 600 bytes of temporary disk for each record. The log is in the page cache if it fits.

#[path = "../tests/it/support/mod.rs"]
mod support;

use std::process::{Command, Stdio};
use std::time::Instant;

use support::Project;

const RUNS: usize = 3;
/// A larger log gets one run of each command, and none of jq, which would take minutes.
const QUICK_UP_TO: u64 = 1_000_000;

/// The median of the runs, and the largest peak.
struct Cost {
    seconds: f64,
    peak_mib: f64,
    lines: usize,
}

fn main() {
    let sizes = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let sizes: Vec<u64> = sizes.map(|size| size.parse().expect("each argument is a number of records")).collect();
    for records in if sizes.is_empty() { vec![1_000_000] } else { sizes } {
        bench(records);
    }
}

fn bench(records: u64) {
    let project = Project::empty();
    project.configure("listen = \"127.0.0.1:0\"\nfill = \"never\"");
    project.allowlist("default", "");
    let key = necessary_door::harness::audit::write_log(&project.path(".door"), records).unwrap();
    let mut segments = project.files(".door/audit");
    segments.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    let bytes: u64 = segments.iter().map(|path| path.metadata().unwrap().len()).sum();
    println!("\n{records} records, {} MB\n", bytes / 1_000_000);
    println!("| Command | Seconds | Records a second | Peak MiB | Against jq |\n|---|---|---|---|---|");

    let runs = if records <= QUICK_UP_TO { RUNS } else { 1 };
    let row = |name: &str, arguments: &[&str], jq_filter: Option<&str>| {
        let cost = measure(&project, &project.command(&[&["audit"], arguments].concat()), runs);
        let against = jq_filter.filter(|_| records <= QUICK_UP_TO).map(|filter| {
            let jq = measure(&project, Command::new("jq").args(["-c", filter]).args(&segments), 1);
            assert_eq!(jq.lines, cost.lines, "jq and the door must find the same records");
            format!("{:.1} times as fast", jq.seconds / cost.seconds)
        });
        let Cost { seconds, peak_mib, .. } = cost;
        let (rate, against) = (records as f64 / seconds, against.unwrap_or_default());
        println!("| `{name}` | {seconds:.2} | {rate:.0} | {peak_mib:.0} | {against} |");
    };
    row("verify", &["verify", ".door/audit", "--key", &key], None);
    for (flag, value, field) in [
        ("--sandbox", "eval-3", "sandbox"),
        ("--package", "pypi:project-7==1.0.0", "package"),
        ("--decision", "deny", "decision"),
    ] {
        row(&format!("log {flag}"), &["log", "--json", flag, value], Some(&format!("select(.{field} == \"{value}\")")));
    }
    row("replay", &["replay"], None);
    row("export", &["export", "--sandbox", "eval-3"], None);
    row("prove", &["prove", "7"], None);
    row("report", &["report", "--out", "report.html"], None);
    println!("\nThe report has {} kB.", project.read("report.html").len() / 1000);
}

fn measure(project: &Project, command: &Command, runs: usize) -> Cost {
    let (mut seconds, mut peak_kib) = (Vec::new(), 0.0_f64);
    for _ in 0..runs {
        let mut timed = Command::new("time");
        timed.args(["-f", "%M", "-o", "peak"]).arg(command.get_program()).args(command.get_args());
        timed.current_dir(project.root()).stderr(Stdio::null());
        timed.stdout(std::fs::File::create(project.path("output")).unwrap());
        let started = Instant::now();
        assert!(timed.status().expect("GNU time must be installed").success(), "{command:?} failed");
        seconds.push(started.elapsed().as_secs_f64());
        peak_kib = peak_kib.max(project.read("peak").trim().parse().unwrap());
    }
    seconds.sort_by(f64::total_cmp);
    Cost { seconds: seconds[runs / 2], peak_mib: peak_kib / 1024.0, lines: project.read("output").lines().count() }
}
