//! A log that is rotated and compressed as it grows, and anonymous clients that ask as fast as they can.

use std::time::{Duration, Instant};

use crate::cost::{Meter, heading, megabytes};
use crate::support::eventually;
use crate::{ask, project};

const ROTATE_SIZE: &str = "16MiB";
const ANONYMOUS_PER_SECOND: u64 = 2000;
/// The bounded door gets one request for so many that the other does.
const FEWER: u64 = 50;

pub fn run(requests: u64) {
    heading(&format!("{requests} anonymous requests"));
    let plain = project("");
    let (door, meter) = Meter::start(&plain, "Start");
    meter.measure("With the defaults", || ask(&door, requests, |_| None));
    door.stop();

    let kept = project(&format!("[audit]\nrotate_size = \"{ROTATE_SIZE}\"\ncompress = true"));
    let (door, meter) = Meter::start(&kept, "Start");
    meter.measure(&format!("Rotated at {ROTATE_SIZE}, until all is compressed"), || {
        ask(&door, requests, |_| None);
        kept.door(&["audit", "rotate"]).success();
        eventually("all is compressed", || {
            std::thread::sleep(Duration::from_millis(200));
            kept.files(".door/audit/sealed").iter().all(|path| path.extension().is_none_or(|it| it != "jsonl"))
        });
    });
    door.stop();

    let bounded = project(&format!("[limits]\nanonymous_per_second = {ANONYMOUS_PER_SECOND}"));
    let ((door, meter), few) = (Meter::start(&bounded, "Start"), requests / FEWER);
    meter.measure(&format!("{few} of them, at `anonymous_per_second = {ANONYMOUS_PER_SECOND}`"), || {
        ask(&door, few, |_| None);
    });
    door.stop();

    println!();
    for (name, project) in [("With the defaults", &plain), ("Compressed", &kept)] {
        let started = Instant::now();
        let verdict = project.door(&["audit", "verify", "--strict", "--json"]).success().json();
        let (seconds, logs) = (started.elapsed().as_secs_f64(), verdict["logs"].as_array().unwrap().len());
        assert!(verdict["signed"].as_u64().unwrap() > requests, "every answer must have its record");
        println!("{name}: {:.1} MB in {logs} logs, verified in {seconds:.2} s.", megabytes(project, ".door/audit"));
    }
}
