//! Commands that give evidence of the boundary.

mod boundary;
mod probe;

use std::process::ExitCode;

use super::Context;
use crate::error::Result;
use crate::probe::{Outcome, Report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// State what a sandbox may fetch, what leaves, and what enforces each layer
    Boundary(boundary::Arguments),
    /// Look for open seams from inside a sandbox, and print the results as JSON
    Probe(probe::Arguments),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Boundary(arguments) => arguments.run(context),
            Self::Probe(arguments) => arguments.run(context),
        }
    }
}

fn exit_code(probe: &Report) -> ExitCode {
    if probe.count(Outcome::Fail) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
