//! Commands that change what is pinned.

mod allow;
mod check;
mod lock;
mod remove;
mod sources;
pub mod summary;

use std::process::ExitCode;

use super::Context;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add packages, a lockfile or a project to an allowlist, and lock it
    Allow(Box<allow::Arguments>),
    /// Take packages, a lockfile or a project off an allowlist, and lock it
    Remove(remove::Arguments),
    /// Pin what an allowlist asks for, with its dependencies, and inspect every file
    Lock(lock::Arguments),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Allow(arguments) => allow::run(*arguments, context),
            Self::Remove(arguments) => remove::run(arguments, context),
            Self::Lock(arguments) => lock::run(arguments, context),
        }
    }
}
