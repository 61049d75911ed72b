//! What a piece of work costs, as the kernel has counted it.

use std::fs;
use std::time::Instant;

use crate::support::{Door, Project};

/// `/proc` counts CPU time in hundredths of a second.
const TICKS: f64 = 100.0;

#[derive(Default)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub written: f64,
    pub peak_mib: f64,
}

/// The keeper and the gate of a running door.
pub struct Meter([u64; 2]);

pub fn heading(title: &str) {
    println!("\n{title}\n\n| Work | Seconds | CPU seconds | MB written | Peak MiB |\n|---|---|---|---|---|");
}

pub fn megabytes(project: &Project, folder: &str) -> f64 {
    project.files(folder).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>() as f64 / 1e6
}

impl Cost {
    pub fn print(&self, work: &str, seconds: f64) {
        let Self { cpu_seconds, written, peak_mib } = self;
        println!("| {work} | {seconds:.2} | {cpu_seconds:.2} | {:.2} | {peak_mib:.0} |", written / 1e6);
    }
}

impl Meter {
    /// Starts the door, and prints what it took to be ready.
    pub fn start(project: &Project, work: &str) -> (Door, Self) {
        let started = Instant::now();
        let (door, seconds) = (project.serve(), started.elapsed().as_secs_f64());
        let gate = project.door(&["status", "--json"]).success().json()["gate"]["pid"].as_u64().unwrap();
        let meter = Self([door.pid().into(), gate]);
        meter.so_far().print(work, seconds);
        (door, meter)
    }

    /// The peak is the sum of both processes' since they started.
    pub fn measure(&self, name: &str, work: impl FnOnce()) {
        let (before, started) = (self.so_far(), Instant::now());
        work();
        let (seconds, after) = (started.elapsed().as_secs_f64(), self.so_far());
        let (cpu_seconds, written) = (after.cpu_seconds - before.cpu_seconds, after.written - before.written);
        Cost { cpu_seconds, written, ..after }.print(name, seconds);
    }

    fn so_far(&self) -> Cost {
        let mut cost = Cost::default();
        for pid in self.0 {
            let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).expect("run this as root, on Linux");
            let field = |file, name| -> f64 {
                let text = read(file);
                text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
            };
            let stat = read("stat");
            let times = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
            cost.cpu_seconds += times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS;
            cost.written += field("io", "write_bytes:");
            cost.peak_mib += field("status", "VmHWM:") / 1024.0;
        }
        cost
    }
}
