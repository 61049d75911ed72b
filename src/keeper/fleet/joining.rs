//! `STATE/fleet.json`: the bucket whose switches this state has heard. A `lockdown off` from before then was no order to
//! that fleet, and must not open it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::markers::Marker;
use super::switches::Switch;
use crate::config::State;
use crate::keeper::{Keeper, restore, state_file};
use crate::policy::pass::Controls;

#[derive(Serialize, Deserialize)]
struct Joined {
    bucket: String,
}

pub fn has_joined(state: &State, bucket: &str) -> bool {
    let joined = state_file::read::<Joined>(&path(state)).ok().and_then(state_file::Found::whole);
    joined.is_some_and(|joined| joined.bucket == bucket)
}

impl Keeper {
    /// Takes on the fleet's lockdown, however late this door ended its own. Blocks.
    pub(super) fn join_fleet(&self, bucket: String, switches: &[Switch], marker: Option<Marker>) {
        let (mut theirs, mut origin) = (Controls::default(), None);
        let marked =
            marker.filter(|marker| marker.on).map(|Marker { on, set }| Switch::Lockdown { on, set, origin: None });
        for switch in switches.iter().chain(&marked) {
            if let (true, Switch::Lockdown { origin: by, .. }) = (switch.apply(&mut theirs), switch) {
                origin.clone_from(by);
            }
        }
        let (is_locked, set) = {
            let controls = &self.writer.lock().controls;
            (controls.lockdown, restore::after(controls.lockdown_set, Timestamp::MIN))
        };
        if theirs.lockdown && !is_locked {
            self.adopt_switches([Switch::Lockdown { on: true, set, origin }].iter());
        }
        // If this fails, the next start joins again, which can only keep a lockdown.
        let _ = state_file::write(&path(&self.config().state), &Joined { bucket });
    }
}

fn path(state: &State) -> PathBuf {
    state.root().join("fleet.json")
}
