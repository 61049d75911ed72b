//! `STATE/audit.edge`: where the log stood at its last checkpoint, so that opening it need not read it all.
//!
//! It lies outside the log's folder, so that it also gives away a folder that was put back from an older copy.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::VerifierKey;
use super::reader::Position;
use super::tree::Tree;
use crate::config::State;

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Edge {
    /// Of every record.
    pub tree: Tree,
    /// The tree without the last record, which every start reads again to see that the log still ends with it.
    pub before_last: Tree,
    pub last: Position,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    key: String,
    edge: Edge,
}

impl Edge {
    pub fn path(state: &State) -> PathBuf {
        state.root().join("audit.edge")
    }

    /// The edge of the log that `key` signs, unless it is lost or unreadable.
    pub fn load(state: &State, key: &VerifierKey) -> Option<Self> {
        let Saved { version, key: owner, edge } =
            serde_json::from_str(&crate::files::read_text(&Self::path(state)).ok()?).ok()?;
        let usable = edge.tree.is_well_formed() && edge.before_last.is_well_formed();
        (version == FORMAT_VERSION && owner == key.to_string() && usable).then_some(edge)
    }

    /// Neither synced nor sure to work: without it, the next start only takes longer.
    pub fn save(&self, state: &State, key: &VerifierKey) {
        let saved = Saved { version: FORMAT_VERSION, key: key.to_string(), edge: self.clone() };
        let json = serde_json::to_vec(&saved).expect("an edge has only text keys");
        let staged = state.root().join("audit.edge.new");
        if let Err(error) = fs::write(&staged, json).and_then(|()| fs::rename(&staged, Self::path(state))) {
            tracing::warn!("cannot write {}: {error}. The next start will take longer", staged.display());
        }
    }
}
