//! `door audit export`.

use std::path::PathBuf;

use serde_json::json;

use super::indexed::Indexed;
use super::logs::Logs;
use super::{Context, deliver, show};
use crate::error::{Error, Result};
use crate::policy::{Allowlist, Lists};
use crate::review::{Run, export};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    logs: Logs,
    /// The sandbox, or `anonymous`
    #[arg(long, value_name = "NAME")]
    sandbox: String,
    #[arg(long, default_value = "cyclonedx")]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    indexed: Indexed,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A CycloneDX 1.6 bill of materials, with package URLs and hashes
    Cyclonedx,
    /// The Python packages, for `pip install --require-hashes`
    Requirements,
    /// An allowlist of just what the run used
    Allowlist,
}

pub fn run(context: &Context, Arguments { logs, sandbox, format, out, indexed }: Arguments) -> Result<()> {
    let selection = indexed.selection(context, &logs, std::slice::from_ref(&sandbox), false)?;
    let (run, verdict) = logs.read(context, |paths| {
        let (folders, verdict) = logs.check_part(context, paths, selection.as_ref())?;
        if verdict.as_ref().is_some_and(|verdict| !verdict.ok) {
            return Err(Error::failed("nothing was exported. `door audit verify` lists every problem"));
        }
        Ok((Run::of(&folders, &sandbox, verdict.as_ref())?, verdict))
    })?;
    if let Some(seq) = run.doubtful {
        tracing::warn!("record {seq} of this run entered the log while no door was running, and counts in the export");
    }
    let document = match format {
        Format::Cyclonedx => export::cyclonedx(&run),
        Format::Requirements => export::requirements(&run),
        Format::Allowlist => export::allowlist(&run, &lists_today(context, &run)?),
    }?;
    deliver(out.as_deref(), &document)?;
    out.filter(|out| out != "-").map_or(Ok(()), |out| {
        let out = out.display().to_string();
        let (unsigned, adopted) = verdict.as_ref().map_or((0, 0), |verdict| (verdict.unsigned, verdict.adopted));
        let report = json!({ "out": out, "verified": verdict.is_some(), "unsigned": unsigned, "adopted": adopted });
        show(context, &report, |_| format!("wrote {out}"))
    })
}

/// The run's allowlists and those that they extend, where this machine still has them.
fn lists_today(context: &Context, run: &Run) -> Result<Vec<Allowlist>> {
    let mut lists = Lists::new(&context.config()?.allowlists);
    let family = run.lists.iter().flat_map(|name| lists.family(name).unwrap_or_default());
    Ok(family.map(|list| list.allowlist.clone()).collect())
}
