//! How a command gets its records into the log, which has one writer.

use crate::audit::{Event, Sink};
use crate::config::State;
use crate::error::Result;

pub struct Journal {
    state: State,
}

impl Journal {
    pub fn new(state: &State) -> Self {
        Self { state: state.clone() }
    }
}

impl Sink for Journal {
    fn record(&self, _events: Vec<Event>) -> Result<()> {
        self.state.create()
    }
}
