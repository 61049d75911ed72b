//! The command line: one file for each command, arguments in and text or JSON out.

mod auditing;
mod context;
mod evidence;
mod locking;
mod messages;
mod output;
mod running;
#[cfg(target_os = "linux")]
mod sandboxing;
mod scratch;
mod setup;
#[cfg(test)]
mod tests;
mod vetting;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::context::Context;
use crate::config::DEFAULT_LIST;
use crate::curate::vet::remedy::complete_commands;
use crate::ecosystems;
use crate::error::Error;
use crate::inspect::child;
use crate::memory;
use crate::text::{printable_lines, redact};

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
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Sandboxing(sandboxing::Command),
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
    let matches = Arguments::command().try_get_matches().unwrap_or_else(|error| exit_for(&error));
    let list = only_list(&matches);
    let Arguments { config, json, log_format, command } =
        Arguments::from_arg_matches(&matches).unwrap_or_else(|error| exit_for(&error));
    messages::start(log_format, matches!(command, Command::Running(running::Command::Serve(_))));
    // The others hold switches or sandboxes, and must be able to go on after a refusal that they can handle.
    if matches!(
        command,
        Command::Setup(_) | Command::Locking(_) | Command::Vetting(_) | Command::Evidence(_) | Command::Audit(_)
    ) {
        memory::exit_when_refused(|message| messages::error_line(log_format, message));
    }
    let context = Context::new(config, json);
    let outcome = match command {
        Command::Setup(command) => command.run(&context),
        #[cfg(target_os = "linux")]
        Command::Sandboxing(command) => command.run(&context),
        Command::Running(command) => command.run(&context),
        Command::Locking(command) => command.run(&context),
        Command::Vetting(command) => command.run(&context),
        Command::Evidence(command) => command.run(&context),
        Command::Audit(command) => command.run(&context),
        Command::InspectFile { subject } => child::answer(&subject, ecosystems::inspect)
            .map(|()| ExitCode::SUCCESS)
            .map_err(|error| Error::failed(error.to_string())),
    };
    outcome.unwrap_or_else(|error| {
        let message = complete_commands(&error.to_string(), &list);
        match log_format {
            messages::Format::Text => output::note(format_args!("error: {message}")),
            messages::Format::Json => tracing::error!("{}", printable_lines(&message)),
        }
        ExitCode::from(failure_code(&matches).unwrap_or(error.exit_code()))
    })
}

/// The list that a command is about, if it names just one.
fn only_list(matches: &ArgMatches) -> String {
    let named = matches.subcommand().and_then(|(_, command)| command.try_get_many::<String>("list").ok()?);
    named.filter(|names| names.len() == 1).and_then(Iterator::last).map_or(DEFAULT_LIST, String::as_str).to_owned()
}

/// Where the exit status is that of another program, the door's own failures have one that few programs use.
fn failure_code(matches: &ArgMatches) -> Option<u8> {
    #[cfg(target_os = "linux")]
    if matches.subcommand_name().is_some_and(<sandboxing::Command as Subcommand>::has_subcommand) {
        return Some(crate::sandbox::FAILED);
    }
    None
}

/// The parser quotes a wrong argument, which may be a signed URL.
fn exit_for(error: &clap::Error) -> ! {
    if !error.use_stderr() {
        error.exit();
    }
    let (text, redacted) = (error.to_string(), redact::message(&error.to_string()));
    if redacted == text {
        let _ = error.print();
    } else {
        output::note(redacted.trim_end());
    }
    let understood = Arguments::command().ignore_errors(true).try_get_matches().ok();
    std::process::exit(understood.as_ref().and_then(failure_code).map_or(error.exit_code(), i32::from))
}
