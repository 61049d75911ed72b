//! Commands that set up the door and its clients.

pub mod base;
mod completions;
mod env;
mod image_tree;
mod init;
pub mod starter;
mod tables;

use std::process::ExitCode;

pub use self::init::init_with_defaults;
use super::Context;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write door.toml, with the indexes that this machine's pip, uv and cargo use
    Init(init::Arguments),
    /// Print the variables, and write the files, that point a sandbox's clients at the door
    Env(env::Arguments),
    /// Print the script that completes commands and flags in a shell
    Completions(completions::Completions),
    /// Write the manual pages
    Man(completions::Manual),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Init(arguments) => init::run(context, arguments),
            Self::Env(arguments) => env::run(context, arguments),
            Self::Completions(arguments) => arguments.run(),
            Self::Man(arguments) => arguments.run(context),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
