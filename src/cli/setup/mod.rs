//! Commands that set up the door and its clients.

use std::process::ExitCode;

use super::Context;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _context: &Context) -> Result<ExitCode> {
        match self {}
    }
}

/// `door init` with no flags, speaking on standard error.
pub fn init_with_defaults(_context: &Context) -> Result<()> {
    Err(crate::error::Error::usage("there is no door.toml"))
}
