//! `STATE/pass-key.json`: which pass key the door last ran with, and which it had before.
//!
//! A variable names the key, and an operator's shell may lack what the service has. Replacing or minting with
//! another file would then seem to work.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state_writer::StateWriter;
use super::{PassKey, state_file};
use crate::config::State;
use crate::error::{Error, Result};
use crate::files;
use crate::link::{Attribution, ToGate};

const REPLACED_LIMIT: usize = 1000;
/// The key's place when no variable names one.
const OWN_FILE: &str = "pass.key";

#[derive(Serialize, Deserialize)]
pub struct KeyInUse {
    path: String,
    id: String,
    /// Each key that another took the place of, with when the door saw that. The newest is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaced: Vec<(String, Timestamp)>,
}

/// For a key that `sandbox rotate` made, which has ended the passes by itself.
pub(super) fn note(state: &State, key: &PassKey) -> Result<()> {
    let replaced = noted(state).map(|before| before.replaced).unwrap_or_default();
    state_file::write(&file(state), &KeyInUse { path: location(state), id: key.id(), replaced })
}

impl StateWriter {
    /// For a key that was found in its file. Gives whether that has led to a record.
    pub fn take_key(&mut self, key: &PassKey, tell: impl FnOnce(ToGate)) -> Result<bool> {
        let (path, id) = (location(&self.state), key.id());
        let Some(mut in_use) = self.switches.unsaved_key.take().or_else(|| noted(&self.state)) else {
            return note(&self.state, key).map(|()| false);
        };
        // A start that lacks the variable must not end the passes of the key that it names.
        let is_replaced = in_use.id != id && (in_use.path == path || path != OWN_FILE);
        if is_replaced {
            // A fleet may mint with a new key before this door has it, so only one that is back ends passes by time.
            let ended = in_use.replaced.iter().find(|(earlier, _)| *earlier == id).map(|(_, time)| *time);
            let why = if ended.is_some() { "an earlier key was put back" } else { "another key was put in its place" };
            let attribution = Attribution { by: "pass.key".into(), why: Some(why.into()) };
            let kept = self.end_passes(ended.unwrap_or(Timestamp::UNIX_EPOCH), attribution, tell);
            kept.unwrap_or_else(|error| tracing::warn!("the pass key has changed: {error}"));
            in_use.replaced.truncate(REPLACED_LIMIT - 1);
            in_use.replaced.insert(0, (in_use.id, Timestamp::now()));
        }
        self.switches.unsaved_key = Some(KeyInUse { path, id, replaced: in_use.replaced });
        if let Err(error) = self.save_key() {
            tracing::warn!("the door forgets its former pass key if it stops before it can save this: {error}");
        }
        Ok(is_replaced)
    }

    pub fn save_key(&mut self) -> Result<()> {
        let Some(in_use) = &self.switches.unsaved_key else { return Ok(()) };
        state_file::write(&file(&self.state), in_use).map(|()| self.switches.unsaved_key = None)
    }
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

fn noted(state: &State) -> Option<KeyInUse> {
    state_file::read(&file(state)).ok()?.whole()
}

fn file(state: &State) -> PathBuf {
    state.root().join("pass-key.json")
}

/// Relative where it is in the state, which may be moved or mounted elsewhere.
fn location(state: &State) -> String {
    let key = state.pass_key();
    let [folder, root] = [files::parent(&key), state.root()].map(|path| path.canonicalize().unwrap_or(path.into()));
    let key = folder.join(key.file_name().unwrap_or_default());
    key.strip_prefix(root).unwrap_or(&key).display().to_string()
}
