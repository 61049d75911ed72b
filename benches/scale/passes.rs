//! Many passes, each used once, of which half then expire; and a tenth as many that end as those of `door run` do.

use std::time::Duration;

use necessary_door::harness::passes::Mint;

use crate::cost::{Meter, heading};
use crate::support::eventually;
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
    let (runs, state, client) = (count / 10, project.path(".door"), door.client());
    let controls = || project.read(".door/controls.json");
    let before = controls().len();
    meter.measure(&format!("Announce, use and revoke {runs} more, one by one"), || {
        for number in 0..runs {
            let work = |token: &str| drop(client.clone().token(token).get("/pypi/simple/").expect(200));
            mint.run(&state, &format!("run-{number:012}"), BRIEF, work).unwrap();
        }
    });
    let busy = controls().len();
    meter.measure("Wait until those have expired, and their revocations are dropped", || {
        std::thread::sleep(BRIEF);
        eventually("no revoked pass is left", || controls().contains(r#""live":[]"#));
    });
    let after = controls().len();
    door.stop();
    println!("\n`controls.json` had {before} bytes before those runs, {busy} at their end, and then {after}.");
    println!("\n`passes.json` has {:.1} MB.", project.path(".door/passes.json").metadata().unwrap().len() as f64 / 1e6);
}
