//! Commands that make a sandbox themselves, and the processes that they start.

mod build;
mod harness;
mod hold;
mod pull;
#[cfg(feature = "record")]
mod record;
mod routes;
mod run;
mod session;
mod statement;
mod summary;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use super::Context;
use crate::error::Result;
use crate::sandbox::{enclosure, janitor, sidecar, step};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command or an image with the door as its only route
    Run(Box<run::Arguments>),
    /// Build a Dockerfile with the door as its only route
    Build(Box<build::Arguments>),
    /// Give the engine images through the door
    Pull(Box<pull::Arguments>),
    /// Rehearse a trusted script with the network open, and add what it downloads to an allowlist
    #[cfg(feature = "record")]
    Record(Box<record::Arguments>),
    /// Keep a door, a network or a pass for a harness, until standard input ends
    #[command(subcommand)]
    Hold(hold::Command),
    /// The process in a container that only keeps a network
    #[command(hide = true)]
    Idle,
    /// The processes that put a command in namespaces
    #[command(hide = true)]
    Enclose {
        #[arg(long)]
        first: bool,
        plan: String,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// The process that gives each step of a build the clients' settings
    #[command(hide = true)]
    BuildStep {
        folder: PathBuf,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// The process that cleans up after a run
    #[command(hide = true)]
    Janitor,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let status = match self {
            Self::Run(arguments) => arguments.run(context)?,
            Self::Build(arguments) => arguments.run(context)?,
            #[cfg(feature = "record")]
            Self::Record(arguments) => arguments.run(context)?,
            Self::Pull(arguments) => arguments.run(context)?,
            Self::Hold(command) => command.run(context)?,
            Self::Idle => {
                sidecar::idle();
                0
            }
            Self::Enclose { first, plan, command } => enclosure::inside::run(&plan, first, &command)?,
            Self::BuildStep { folder, arguments } => step::run(&folder, &arguments)?,
            Self::Janitor => {
                janitor::run();
                0
            }
        };
        Ok(status.into())
    }
}
