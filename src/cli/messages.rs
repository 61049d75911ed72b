//! What the door tells its operator on standard error, as text or as JSON Lines.

use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// JSON always has times, and text if `timed`.
pub fn start(format: Format, timed: bool) {
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = lines.with_ansi(io::stderr().is_terminal());
    let lines = match format {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text if timed => lines.boxed(),
        Format::Text => lines.without_time().boxed(),
    };
    // Libraries would tell of each retry, and quote addresses and answers as they came.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("necessary_door", Level::INFO)).init();
}
