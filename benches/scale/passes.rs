//! Many passes, each used once, of which half then expire.

use std::time::Duration;

use necessary_door::harness::passes::Mint;

use crate::cost::{Meter, heading};
use crate::{ask, project};

const DAY: Duration = Duration::from_secs(86_400);
const BRIEF: Duration = Duration::from_secs(10);
const MORE: u64 = 1000;

pub fn run(count: u64) {
    heading(&format!("{count} passes"));
    let project = project("anonymous = false");
    let (door, meter) = Meter::start(&project, "Start, with none");
    let mint = Mint::new(&project.path(".door/pass.key")).unwrap();
    let token = |kind: &str, number: u64, ttl| mint.token(&format!("{kind}-{number:012}"), ttl, 1_000_000).ok();
    meter.measure("Use each once", || {
        ask(&door, count, |number| token("eval", number, if number.is_multiple_of(2) { DAY } else { BRIEF }));
    });
    std::thread::sleep(BRIEF);
    meter.measure(&format!("Use {MORE} more, and wait until they are saved"), || {
        ask(&door, MORE, |number| token("more", number, DAY));
        std::thread::sleep(Duration::from_secs(6));
    });
    meter.measure("Revoke 20", || {
        (0..20).for_each(|number| drop(project.door(&["sandbox", "revoke", &format!("eval-{number:012}")]).success()));
    });
    door.kill();
    let (door, meter) = Meter::start(&project, "Start after a kill");
    meter.measure("Rotate the log", || drop(project.door(&["audit", "rotate"]).success()));
    meter.measure("`sandbox list`", || {
        let listed = project.door(&["sandbox", "list"]).success().stdout;
        assert_eq!(listed.lines().count() as u64, 1 + count + MORE, "no pass may be lost");
    });
    door.stop();
    println!("\n`passes.json` has {:.1} MB.", project.path(".door/passes.json").metadata().unwrap().len() as f64 / 1e6);
}
