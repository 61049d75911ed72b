//! `door audit`.

mod checkpoint;
mod export;
mod indexed;
mod key;
mod log;
mod logs;
mod policy;
mod prove;
mod pull;
mod replay;
mod report;
mod rotate;
mod verify;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;

use super::{Context, output};
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::review::query::inert_json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the verifier key, which is all that an auditor needs beside the log
    Key,
    /// Print the newest signed checkpoint, to keep for `verify --since`
    Checkpoint(checkpoint::Arguments),
    /// Check that a log, or a proof of one record, is what was signed
    Verify(verify::Arguments),
    /// Write a proof that one record is in the log, which can be checked without the log
    Prove(prove::Arguments),
    /// Seal the log and start the next, under a new key that the old one vouches for
    Rotate,
    /// Copy every replica's logs from the fleet's bucket
    Pull(pull::Arguments),
    /// Search the records
    Log(Box<log::Arguments>),
    /// List the policy snapshots that decided requests, show one, or compare two
    Policy(policy::Arguments),
    /// Decide every request again under its recorded policy, or under another allowlist
    Replay(replay::Arguments),
    /// Write what a sandbox fetched as a bill of materials, a requirements file or an allowlist
    Export(export::Arguments),
    /// Write a self-contained HTML report
    Report(report::Arguments),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let passed = match self {
            Self::Key => key::run(context).map(|()| true),
            Self::Checkpoint(arguments) => checkpoint::run(context, arguments).map(|()| true),
            Self::Verify(arguments) => verify::run(context, arguments),
            Self::Prove(arguments) => prove::run(context, arguments).map(|()| true),
            Self::Pull(arguments) => pull::run(context, arguments).map(|()| true),
            Self::Rotate => rotate::run(context).map(|()| true),
            Self::Log(arguments) => log::run(context, *arguments),
            Self::Policy(arguments) => policy::run(context, arguments),
            Self::Replay(arguments) => replay::run(context, arguments),
            Self::Export(arguments) => export::run(context, arguments).map(|()| true),
            Self::Report(arguments) => report::run(context, arguments),
        };
        Ok(if passed? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// As [`Context::report`], for reports that hold client text, which must not act on a terminal even as JSON.
fn show<T: Serialize>(context: &Context, report: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
    if !context.json {
        return output::text(&text(report));
    }
    let json = serde_json::to_string_pretty(report).map_err(|error| Error::failed(error.to_string()))?;
    output::text(&inert_json(&json))
}

/// Writes a document to `out`, or to standard output.
fn deliver(out: Option<&Path>, document: &str) -> Result<()> {
    match out.filter(|path| *path != Path::new("-")) {
        // A device or a pipe must be written to, not replaced.
        Some(path) if path.exists() && !path.is_file() => std::fs::write(path, document).at("write", path),
        Some(path) => files::replace(path, document.as_bytes()),
        None if io::IsTerminal::is_terminal(&io::stdout()) => output::text(document),
        None => output::written(io::stdout().write_all(document.as_bytes())),
    }
}
