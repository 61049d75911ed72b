//! What one long list costs to lock, at a tenth of a size and at that size.

use std::fmt::Write;
use std::process::Command;

use super::support::{Project, Release, Upstream};
use super::timed;

const DEFAULT_SIZE: usize = 10_000;

/// Half the packages have a rule, and each of those needs one of the others.
pub fn many_packages() {
    at_two_sizes("Packages", |upstream, size| {
        let mut rules = "[pypi]\n".to_owned();
        for pair in 0..size / 2 {
            let (app, lib) = (format!("app{pair}"), format!("lib{pair}"));
            upstream.add_distribution(&release(&app, "1.0").requires(&lib).wheel());
            upstream.add_distribution(&release(&lib, "1.0").wheel());
            writeln!(rules, "{app} = \"*\"").unwrap();
        }
        rules
    });
}

pub fn many_releases() {
    at_two_sizes("Files on the page", |upstream, size| {
        (0..size).for_each(|minor| upstream.add_distribution(&release("app", &format!("1.{minor}")).wheel()));
        "[pypi]\napp = { keep = \"all\" }\n".to_owned()
    });
}

fn release(name: &str, version: &str) -> Release {
    Release::new(name, version).requires_python(">=3.9").file(&format!("{name}/__init__.py"), "")
}

/// `publish` gives the upstream that many releases, and returns the list that pins them all.
fn at_two_sizes(unit: &str, publish: fn(&Upstream, usize) -> String) {
    let size = std::env::args().filter(|argument| argument != "--bench").nth(2);
    let size =
        size.map_or(Some(DEFAULT_SIZE), |size| size.parse().ok()).filter(|size| *size > 0 && size.is_multiple_of(20));
    let size = size.expect("the size is a multiple of 20");
    println!("| {unit} | Command | Seconds | CPU seconds | Peak MiB | Upstream requests |\n|---|---|---|---|---|---|");
    for size in [size / 10, size] {
        let upstream = Upstream::start();
        let project = Project::new(&upstream);
        project.allowlist("default", &publish(&upstream, size));
        upstream.add_distribution(&release("more", "1.0").wheel());
        for (name, arguments, pins) in [
            ("`lock`, first", &["lock"][..], size),
            ("`lock`, unchanged", &["lock"], size),
            ("`allow` one more", &["allow", "pypi:more"], size + 1),
        ] {
            let costs = measure(&project, arguments, pins);
            println!("| {size} | {name} | {costs} | {} |", upstream.take_requests().len());
        }
    }
}

/// Three cells. The CPU time includes the children that inspect files.
fn measure(project: &Project, arguments: &[&str], pins: usize) -> String {
    let mut command = Command::new("time");
    command.args(["-f", "%U %S %M", "-o", "costs", env!("CARGO_BIN_EXE_door"), "--json"]).args(arguments);
    let (seconds, stdout) = timed(command.current_dir(project.root()).env_remove("DOOR_CONFIG"));
    let report: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(report["lists"][0]["packages"], pins);
    let costs: Vec<f64> = project.read("costs").split_whitespace().map(|cost| cost.parse().unwrap()).collect();
    format!("{seconds:.2} | {:.2} | {:.0}", costs[0] + costs[1], costs[2] / 1024.0)
}
