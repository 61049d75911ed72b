//! The command line: one file for each command, arguments in and text or JSON out.

mod auditing;
mod context;
mod evidence;
mod locking;
mod messages;
mod output;
mod running;
mod setup;
mod vetting;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::context::Context;
use crate::ecosystem::inspect::child;
use crate::error::Error;
use crate::text::printable_lines;

/// A filtering package-registry proxy: sandboxes get pinned, verified packages, and every fetch is on a signed log.
#[derive(Parser)]
#[command(name = "door", version)]
struct Arguments {
    /// The configuration file [default: door.toml in the working directory]
    #[arg(long, global = true, env = "DOOR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long, global = true)]
    json: bool,
    /// How messages on standard error are written
    #[arg(long, global = true, env = "DOOR_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: messages::Format,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Setup(setup::Command),
    #[command(flatten)]
    Running(running::Command),
    #[command(flatten)]
    Locking(locking::Command),
    #[command(flatten)]
    Vetting(vetting::Command),
    #[command(flatten)]
    Evidence(evidence::Command),
    /// Verify, search and replay the audit log
    #[command(subcommand)]
    Audit(auditing::Command),
    /// The process that opens one untrusted file for another command
    #[command(hide = true)]
    InspectFile { subject: String },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { config, json, log_format, command } = Arguments::parse();
    messages::start(log_format, matches!(command, Command::Running(running::Command::Serve(_))));
    let context = Context::new(config, json);
    let outcome = match command {
        Command::Setup(command) => command.run(&context),
        Command::Running(command) => command.run(&context),
        Command::Locking(command) => command.run(&context),
        Command::Vetting(command) => command.run(&context),
        Command::Evidence(command) => command.run(&context),
        Command::Audit(command) => command.run(&context),
        Command::InspectFile { subject } => {
            child::answer(&subject).map(|()| ExitCode::SUCCESS).map_err(|error| Error::failed(error.to_string()))
        }
    };
    outcome.unwrap_or_else(|error| {
        match log_format {
            messages::Format::Text => output::note(format_args!("error: {error}")),
            messages::Format::Json => tracing::error!("{}", printable_lines(&error.to_string())),
        }
        ExitCode::from(error.exit_code())
    })
}
