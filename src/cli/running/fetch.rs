//! `door fetch`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use futures_util::StreamExt;
use jiff::Timestamp;
use serde::Serialize;

use super::{ask_door, exit_code};
use crate::cli::{Context, output};
use crate::config::Config;
use crate::config::units::Size;
use crate::ecosystems;
use crate::error::{Error, Result};
use crate::link::{FailedPin, Order};
use crate::policy::{Lists, Table, Wanted, compose};
use crate::store::{Presence, Store};
use crate::text::{count, printable};
use crate::upstream::{Bucket, FillError, Origin, Supply};

const AT_ONCE: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this allowlist [default: all of them]
    #[arg(long, value_name = "NAME")]
    list: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Report {
    fetched: usize,
    bytes: u64,
    present: usize,
    pub failed: Vec<FailedPin>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let config = context.config_or_init()?;
        let (store, files) = (Store::open(&config)?, served_files(&config, self.list)?);
        let report = fetch(context, &config, &store, &files, || Bucket::of(&config))?;
        ask_door(&config, &Order::Recheck)?;
        context.report(&report, |Report { fetched, bytes, present, failed }| {
            let (files, size) = (count(*fetched, "file"), Size(*bytes));
            format!("Fetched {files} ({size}); {present} in the store already, {} failed.", failed.len())
        })?;
        Ok(exit_code(report.failed.is_empty()))
    }
}

impl Report {
    pub fn require_all(self, otherwise: &str) -> Result<()> {
        match self.failed.len() {
            0 => Ok(()),
            failed => Err(Error::failed(format!("{otherwise}: {} could not be fetched", count(failed, "file")))),
        }
    }
}

/// Brings those of `files` that the store lacks, and says why on standard error for each that fails. Credentials
/// are read only if there is something to fetch.
pub(super) fn fetch(
    context: &Context,
    config: &Config,
    store: &Store,
    files: &[Wanted],
    bucket: impl FnOnce() -> Result<Option<Bucket>>,
) -> Result<Report> {
    let missing = missing(store, files)?;
    let mut report = Report { present: files.len() - missing.len(), ..Report::default() };
    if missing.is_empty() {
        return Ok(report);
    }
    context.block_on(async {
        let supply = &Supply::new(config, bucket()?, store.clone(), context.journal(config))?;
        let progress = output::progress("Fetching", missing.len() as u64);
        let mut fills = futures_util::stream::iter(missing)
            .map(|wanted| async move { (wanted, supply.fill(wanted, ecosystems::fill).await) })
            .buffer_unordered(AT_ONCE);
        while let Some((wanted, (origin, filled))) = fills.next().await {
            progress.inc(1);
            match filled {
                Ok(()) => (report.fetched, report.bytes) = (report.fetched + 1, report.bytes + wanted.blob.size),
                Err(error) => report.failed.push(FailedPin {
                    package: wanted.package.to_string(),
                    sha256: wanted.blob.sha256,
                    error: match (origin, error) {
                        (Origin::Bucket, FillError::Mismatch(mismatch)) => {
                            format!("in the bucket, {mismatch}. Run `door store push --verify`")
                        }
                        (_, error) => error.to_string(),
                    },
                }),
            }
        }
        Ok(())
    })?;
    report.failed.sort_by(|a, b| a.package.cmp(&b.package));
    // A fault of the configuration is every file's.
    for alike in report.failed.chunk_by(|a, b| a.error == b.error) {
        let others =
            if alike.len() > 1 { format!(" and {}", count(alike.len() - 1, "more file")) } else { String::new() };
        let why = Vec::from_iter(alike[0].error.lines().map(printable)).join("\n    ");
        output::note(format_args!("error: {}{others}: {why}", alike[0].package));
    }
    Ok(report)
}

fn missing<'a>(store: &Store, files: &'a [Wanted]) -> Result<Vec<&'a Wanted>> {
    let mut missing = Vec::new();
    for wanted in files {
        match store.check(wanted.blob.sha256)? {
            Presence::Good(_) => continue,
            Presence::Missing => {}
            Presence::Damaged(found) => output::note(format_args!(
                "{}: the store's copy of {} had sha256 {}",
                wanted.package, wanted.blob.sha256, found.sha256
            )),
        }
        missing.push(wanted);
    }
    Ok(missing)
}

/// Each file that one list, or any, serves: once.
pub(super) fn served_files(config: &Config, only: Option<String>) -> Result<Vec<Wanted>> {
    let (mut lists, mut files) = (Lists::new(&config.allowlists), BTreeMap::new());
    for name in only.map_or_else(|| lists.names(), |name| Ok(vec![name]))? {
        let snapshot = compose(&lists.family(&name)?, Timestamp::now())?;
        lists.forget(&name);
        if let Some(package) = snapshot.unlocked.first() {
            output::note(format_args!(
                "warning: the list {name} has a rule but no pin for {package}: run `door lock --list {name}`"
            ));
        }
        files.extend(Table::new(snapshot).wanted().into_iter().map(|wanted| (wanted.blob.sha256, wanted)));
    }
    Ok(files.into_values().collect())
}
