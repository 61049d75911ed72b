//! `door audit checkpoint`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Context, deliver, logs, show};
use crate::audit::{Folder, Note};
use crate::cli::output;
use crate::error::Result;

/// A running door signs within a second.
const SIGNING_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// A log's folder [default: this door's own]
    dir: Option<PathBuf>,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(context: &Context, Arguments { dir, out }: Arguments) -> Result<()> {
    let folder = logs::one(context, dir)?;
    let (note, written) = newest(&folder, u64::MAX)?;
    if note.size < written {
        output::note(format_args!("warning: records {} to {} are not signed yet", note.size, written - 1));
    }
    if out.is_some() || !context.json {
        deliver(out.as_deref(), &note.text)?;
    }
    let report =
        json!({ "origin": note.origin, "size": note.size, "root": note.root.to_string(), "checkpoint": note.text });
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
