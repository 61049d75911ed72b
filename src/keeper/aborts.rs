//! An `aborted` record has no request to refuse in its place, so it waits until the log takes it.

use super::state_writer::{Abort, StateWriter};
use crate::audit::Event;
use crate::error::Result;

/// No response starts while the log takes nothing, so only those under way can add one.
const WAITING_LIMIT: usize = 1 << 20;

impl StateWriter {
    pub fn abort_record(&self, Abort { request, sandbox, pass, sent }: &Abort) -> Event {
        let ((request, logs_ago), pass) = (self.seq_of(*request), pass.map(|id| id.to_string()));
        Event::Aborted { request, logs_ago, sandbox: sandbox.clone(), pass, sent: *sent }
    }

    pub fn keep_aborts(&mut self, aborts: impl IntoIterator<Item = Abort>) {
        let room = WAITING_LIMIT - self.unrecorded_aborts.len();
        self.unrecorded_aborts.extend(aborts.into_iter().take(room));
    }

    /// As switches do, these may use the space below the floor.
    pub fn record_aborts(&mut self) -> Result<()> {
        if self.unrecorded_aborts.is_empty() {
            return Ok(());
        }
        // The log may have been rotated since, and then lacks their passes' terms.
        for id in Vec::from_iter(self.unrecorded_aborts.iter().filter_map(|abort| abort.pass)) {
            self.name_for_gate(id);
        }
        let events = Vec::from_iter(self.unrecorded_aborts.iter().map(|abort| self.abort_record(abort)));
        self.append_for_gate(events).map(|_| self.unrecorded_aborts = Vec::new())
    }
}
