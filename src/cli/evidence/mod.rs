//! Commands that give evidence of the boundary.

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
