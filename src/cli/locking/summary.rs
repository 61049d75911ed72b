//! The report that `allow`, `remove` and `lock` end with.

use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::Context;
use crate::cli::output;
use crate::config::Config;
use crate::config::units::Size;
use crate::curate::lock::{Locked, Options, Outcome, Transaction};
use crate::curate::vet::remedy::{complete_commands, config_flag};
use crate::curate::vet::{Composer, Pending, command, pending};
use crate::error::{Error, Result};
use crate::text::{count, printable};

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    lists: Vec<Summary>,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    download_bytes: Option<u64>,
    /// A dry run inspects nothing, so it does not know.
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked: Option<Vec<Pending>>,
}

#[derive(Serialize)]
pub struct Failure {
    list: String,
    error: String,
    #[serde(skip)]
    code: u8,
}

pub fn lock_and_report(
    context: &Context,
    config: &Config,
    transaction: &mut Transaction,
    names: &[String],
    options: Options,
) -> Result<ExitCode> {
    let locked = lock(context, config, transaction, names, options)?;
    report(context, config, transaction, locked, options)
}

pub fn lock(
    context: &Context,
    config: &Config,
    transaction: &mut Transaction,
    names: &[String],
    options: Options,
) -> Result<Locked> {
    context.block_on(transaction.lock(names, options, context.journal(config), output::progress("locking", 0)))
}

pub fn report(
    context: &Context,
    config: &Config,
    transaction: &mut Transaction,
    locked: Locked,
    options: Options,
) -> Result<ExitCode> {
    let failures = locked.failures.into_iter().map(|(list, error)| Failure::new(list, &error)).collect();
    let mut report = Report { dry_run: options.dry_run, lists: Vec::new(), failures };
    let composer = Composer::new(config)?;
    for mut outcome in locked.outcomes {
        outcome.warnings.iter_mut().for_each(|warning| *warning = complete_commands(warning, &outcome.list));
        outcome.warnings.iter().for_each(|warning| output::note(format_args!("warning: {}", printable(warning))));
        let blocked = (!options.dry_run)
            .then(|| pending(&composer, &transaction.lists().family(&outcome.list)?, Timestamp::now()));
        let download_bytes = options.dry_run.then(|| outcome.download_bytes());
        report.lists.push(Summary { blocked: blocked.transpose()?, download_bytes, outcome });
    }
    context.report(&report, describe)?;
    Ok(exit_code(&report.failures).unwrap_or(ExitCode::SUCCESS))
}

impl Failure {
    pub fn new(list: String, error: &Error) -> Self {
        let message = complete_commands(&error.to_string(), &list);
        output::note(format_args!("error: {list}: {message}"));
        Self { list, error: message, code: error.exit_code() }
    }
}

pub fn exit_code(failures: &[Failure]) -> Option<ExitCode> {
    failures.iter().map(|failure| failure.code).max().map(ExitCode::from)
}

fn describe(report: &Report) -> String {
    let mut text: String = report.lists.iter().map(describe_list).collect();
    if !report.failures.is_empty() {
        let names: Vec<_> = report.failures.iter().map(|failure| failure.list.as_str()).collect();
        text += &format!("Not locked: {}\n", names.join(", "));
    }
    if !report.dry_run && report.lists.iter().any(|summary| summary.outcome.changed) {
        text += &format!("A running door serves this after `door reload{}`.\n", config_flag());
    }
    text
}

fn describe_list(Summary { outcome, download_bytes, blocked }: &Summary) -> String {
    let Outcome { list, packages, files, bytes, .. } = outcome;
    let state = match (outcome.changed, outcome.downloads.is_some()) {
        (false, _) => "is up to date",
        (true, false) => "is locked",
        (true, true) => "would be locked",
    };
    let mut lines =
        vec![format!("{list} {state}: {}, {}, {}", count(*packages, "package"), count(*files, "file"), Size(*bytes))];
    lines.extend(outcome.added.iter().map(|package| format!("  + {package}")));
    lines.extend(outcome.removed.iter().map(|package| format!("  - {package}")));
    if let (Some(downloads), Some(bytes)) = (&outcome.downloads, download_bytes) {
        let unknown = downloads.iter().filter(|item| item.size.is_none()).count();
        let rest = if unknown > 0 { format!(", and {unknown} of unknown size") } else { String::new() };
        lines.push(format!("To download: {}, {}{rest}", count(downloads.len(), "file"), Size(*bytes)));
        for item in downloads {
            lines.push(format!(
                "  {:>10}  {}",
                item.size.map_or("unknown".into(), |size| Size(size).to_string()),
                item.file
            ));
        }
    }
    lines.join("\n") + "\n" + &describe_blocked(list, blocked.as_deref().unwrap_or_default())
}

pub fn describe_blocked(list: &str, blocked: &[Pending]) -> String {
    let (needed, unneeded): (Vec<_>, Vec<_>) = blocked.iter().partition(|file| file.needed);
    let mut text = String::new();
    if !needed.is_empty() {
        let files = count(needed.len(), "file");
        text += &format!(
            "Blocked until approved: {files}. Review them with `{}`\n",
            command(list, &["approve", "--pending"])
        );
        text.extend(needed.iter().map(|file| format!("  {}\n", printable(&file.to_string()))));
    }
    if !unneeded.is_empty() {
        text += &format!(
            "Blocked, but in no build for the listed platforms: {}. A bare `cargo fetch` or `cargo metadata` asks for \
             them too: review them with `{}`\n",
            count(unneeded.len(), "file"),
            command(list, &["approve", "--pending", "--unneeded"])
        );
        text.extend(unneeded.iter().map(|file| format!("  {}\n", printable(&file.to_string()))));
    }
    text
}
