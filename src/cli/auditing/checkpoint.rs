//! `door audit checkpoint`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;

use super::logs::{Logs, OneLog};
use super::{Context, deliver, show};
use crate::audit::{Folder, Note};
use crate::cli::output;
use crate::error::Result;

/// A running door signs within a second.
const SIGNING_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    log: OneLog,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(context: &Context, Arguments { log, out }: Arguments) -> Result<()> {
    let logs = Logs::from(log);
    let (verified, note, written) = logs.read(context, |paths| {
        let folder = Folder::at(&paths[0]);
        let (note, written) = newest(&folder, u64::MAX)?;
        Ok((logs.check_signature(context, &folder, &note)?, note, written))
    })?;
    if note.size < written {
        output::note(format_args!("warning: records {} to {} are not signed yet", note.size, written - 1));
    }
    if out.is_some() || !context.json {
        deliver(out.as_deref(), &note.text)?;
    }
    let root = note.root.to_string();
    let report = json!({ "origin": note.origin, "size": note.size, "root": root, "checkpoint": note.text, "verified": verified });
    show(context, &report, |_| String::new())
}

/// The checkpoint, after a short wait for it to cover `wanted` records or all that there are; and how many there are.
pub fn newest(folder: &Folder, wanted: u64) -> Result<(Note, u64)> {
    let (started, mut note) = (Instant::now(), folder.checkpoint()?);
    let written = note.size.saturating_add(folder.records_since(note.size)?.count() as u64);
    while note.size < written.min(wanted) && started.elapsed() < SIGNING_WAIT {
        std::thread::sleep(Duration::from_millis(50));
        note = folder.checkpoint()?;
    }
    Ok((note, written))
}
