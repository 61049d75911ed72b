//! `door audit report`.

use std::path::PathBuf;

use serde_json::json;

use super::indexed::Indexed;
use super::logs::Logs;
use super::{Context, deliver, show};
use crate::error::Result;
use crate::review::report::{Report, report};
use crate::text::count;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    logs: Logs,
    /// The HTML file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Only this sandbox
    #[arg(long, value_name = "NAME")]
    sandbox: Option<String>,
    #[command(flatten)]
    indexed: Indexed,
}

/// A log that fails verification still gets its report, which says so first.
pub fn run(context: &Context, Arguments { logs, out, sandbox, indexed }: Arguments) -> Result<bool> {
    let selection = indexed.selection(context, &logs, sandbox.as_slice(), true)?;
    let (Report { html, records, unreadable }, verdict) = logs.read(context, |paths| {
        let (folders, verdict) = logs.check_part(context, paths, selection.as_ref())?;
        Ok((report(paths, &folders, sandbox.as_deref(), verdict.as_ref())?, verdict))
    })?;
    deliver(Some(&out), &html)?;
    let (verified, out) = (verdict.map(|verdict| verdict.ok), out.display().to_string());
    if out != "-" {
        let written =
            json!({ "out": out, "records": records, "unreadable": unreadable, "verified": verified == Some(true) });
        let damage = if unreadable > 0 { format!("; {unreadable} more could not be read") } else { String::new() };
        show(context, &written, |_| format!("wrote {out} from {}{damage}", count(records as usize, "record")))?;
    }
    Ok(verified != Some(false) && unreadable == 0)
}
