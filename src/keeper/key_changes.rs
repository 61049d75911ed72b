//! A pass key that someone has replaced in its file, which is how a fleet rotates. Its passes must not come back with it.

use jiff::Timestamp;

use super::PassKey;
use super::key_in_use::{self, KeyInUse};
use super::state_writer::StateWriter;
use crate::error::Result;
use crate::link::{Attribution, ToGate};

const REPLACED_LIMIT: usize = 1000;
/// The key's place when no variable names one.
const OWN_FILE: &str = "pass.key";

impl StateWriter {
    /// For a key that was found in its file. Gives whether that has led to a record.
    pub fn take_key(&mut self, key: &PassKey, tell: impl FnOnce(ToGate)) -> Result<bool> {
        let (path, id) = (key_in_use::location(&self.state), key.id());
        let Some(mut in_use) = self.switches.unsaved_key.take().or_else(|| key_in_use::noted(&self.state)) else {
            return key_in_use::note(&self.state, key).map(|()| false);
        };
        let is_other = in_use.id != id;
        if is_other {
            // A fleet may mint with a new key before this door has it, so only one that is back ends passes by time.
            let ended = in_use.replaced.iter().find(|(earlier, _)| *earlier == id).map(|(_, time)| *time);
            let why = if ended.is_some() { "an earlier key was put back" } else { "another key was put in its place" };
            let attribution = Attribution { by: "pass.key".into(), why: Some(why.into()) };
            let kept = self.end_passes(ended.unwrap_or(Timestamp::UNIX_EPOCH), attribution, tell);
            kept.unwrap_or_else(|error| tracing::warn!("the pass key has changed: {error}"));
            let mut gone = Vec::from_iter(in_use.set_aside.take().filter(|aside| *aside != id));
            // A start that only lacks the variable must not end the passes of the key that it names.
            match path == OWN_FILE && in_use.path != OWN_FILE && ended.is_none() {
                true => in_use.set_aside = Some(in_use.id.clone()),
                false => gone.push(in_use.id.clone()),
            }
            in_use.replaced.splice(..0, gone.into_iter().map(|id| (id, Timestamp::now())));
            in_use.replaced.truncate(REPLACED_LIMIT);
        }
        self.switches.unsaved_key = Some(KeyInUse { path, id, ..in_use });
        if let Err(error) = self.save_key() {
            tracing::warn!("the door forgets its former pass key if it stops before it can save this: {error}");
        }
        Ok(is_other)
    }

    pub fn save_key(&mut self) -> Result<()> {
        let Some(in_use) = &self.switches.unsaved_key else { return Ok(()) };
        key_in_use::save(&self.state, in_use).map(|()| self.switches.unsaved_key = None)
    }
}
