//! `STATE/fleet.json`: the bucket whose switches this state has heard. A `lockdown off` from before then was no order to
//! that fleet, and must not open it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::markers::Marker;
use super::switches::Switch;
use crate::config::{Fleet, State};
use crate::error::{AtPath, Result};
use crate::keeper::{Keeper, restore, state_file};
use crate::policy::pass::Controls;

#[derive(PartialEq, Serialize, Deserialize)]
struct Joined {
    bucket: String,
    endpoint: Option<String>,
}

impl Joined {
    fn of(fleet: &Fleet) -> Self {
        Self { bucket: fleet.bucket.to_string(), endpoint: fleet.endpoint.as_ref().map(|url| url.as_str().into()) }
    }
}

/// For a state that is used with no fleet.
pub fn leave(state: &State) -> Result<()> {
    let path = path(state);
    if path.exists() { std::fs::remove_file(&path).at("remove", &path) } else { Ok(()) }
}

pub(super) fn has_joined(state: &State, fleet: &Fleet) -> bool {
    let joined = state_file::read::<Joined>(&path(state)).ok().and_then(state_file::Found::whole);
    joined == Some(Joined::of(fleet))
}

impl Keeper {
    /// Takes on the fleet's lockdown, however late this door ended its own. Blocks.
    pub(super) fn join_fleet(&self, fleet: &Fleet, switches: &[Switch], marker: Option<Marker>) {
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
            self.adopt_switches([Switch::Lockdown { on: true, set, origin }].iter(), false);
        }
        // If this fails, the next start joins again, which can only keep a lockdown.
        let _ = state_file::write(&path(&self.config().state), &Joined::of(fleet));
    }
}

fn path(state: &State) -> PathBuf {
    state.root().join("fleet.json")
}
