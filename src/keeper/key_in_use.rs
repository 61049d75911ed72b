//! `STATE/pass-key.json`: which pass key the door last ran with, and which it had before.
//!
//! A variable names the key, and an operator's shell may lack what the service has. Replacing or minting with
//! another file would then seem to work.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{PassKey, state_file};
use crate::config::State;
use crate::error::{Error, Result};
use crate::files;

#[derive(Default, Serialize, Deserialize)]
pub struct KeyInUse {
    pub path: String,
    pub id: String,
    /// Each key that another took the place of, with when the door saw that. The newest is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<(String, Timestamp)>,
    /// The key that the variable named, while the door runs without the variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<String>,
}

/// For a first key, or one that `sandbox rotate` made, which has ended the passes by itself.
pub(super) fn note(state: &State, key: &PassKey) -> Result<()> {
    save(state, &KeyInUse { path: location(state), id: key.id(), ..noted(state).unwrap_or_default() })
}

pub(super) fn save(state: &State, in_use: &KeyInUse) -> Result<()> {
    state_file::write(&file(state), in_use)
}

pub(super) fn is_noted(state: &State) -> bool {
    file(state).exists()
}

pub(super) fn require_same_file(state: &State) -> Result<()> {
    let has_moved = |in_use: &KeyInUse| {
        !state.root().join(&in_use.path).exists()
            && state.pass_key().exists()
            && PassKey::load(&state.pass_key()).is_ok_and(|key| key.id() == in_use.id)
    };
    match noted(state).filter(|in_use| in_use.path != location(state) && !has_moved(in_use)) {
        None => Ok(()),
        Some(in_use) => Err(Error::usage(format!(
            "no pass has ended: the door last ran with {}, not {}. Set DOOR_PASS_KEY_FILE as the door has it, or \
             rotate while it runs",
            state.root().join(in_use.path).display(),
            state.pass_key().display()
        ))),
    }
}

/// Where the door's key was, if `key` is another.
pub fn other_than(state: &State, key: &PassKey) -> Option<PathBuf> {
    let other = noted(state).filter(|in_use| in_use.path != location(state) && in_use.id != key.id())?;
    Some(state.root().join(other.path))
}

pub(super) fn noted(state: &State) -> Option<KeyInUse> {
    state_file::read(&file(state)).ok()?.whole()
}

fn file(state: &State) -> PathBuf {
    state.root().join("pass-key.json")
}

/// Relative where it is in the state, which may be moved or mounted elsewhere.
pub(super) fn location(state: &State) -> String {
    let key = state.pass_key();
    let [folder, root] = [files::parent(&key), state.root()].map(|path| path.canonicalize().unwrap_or(path.into()));
    let key = folder.join(key.file_name().unwrap_or_default());
    key.strip_prefix(root).unwrap_or(&key).display().to_string()
}
