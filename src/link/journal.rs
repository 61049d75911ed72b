//! How a command gets its records into the log, which has one writer.

use super::{Order, Sent, send};
use crate::audit::{Event, Log, Sink};
use crate::config::State;
use crate::error::Result;

/// Holds the state only for each batch, so that a long `door lock` keeps no door from starting.
pub struct Journal {
    state: State,
}

impl Journal {
    pub fn new(state: &State) -> Self {
        Self { state: state.clone() }
    }
}

impl Sink for Journal {
    fn record(&self, events: Vec<Event>) -> Result<()> {
        match send(&self.state, &Order::Record(events.clone()))? {
            Sent::Answered(_) => Ok(()),
            Sent::NoDoor(_lock) => {
                let mut log = Log::resume(&self.state)?;
                log.append(events)?;
                log.sign().map(drop)
            }
        }
    }
}
