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
use crate::error::Result;
use crate::link::{FailedPin, Order};
use crate::policy::{Lists, Table, Wanted, compose};
use crate::store::{Presence, Store};
use crate::text::{count, printable};
use crate::upstream::Upstreams;

const AT_ONCE: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this allowlist [default: all of them]
    #[arg(long, value_name = "NAME")]
    list: Option<String>,
}

#[derive(Default, Serialize)]
struct Report {
    fetched: usize,
    bytes: u64,
    present: usize,
    failed: Vec<FailedPin>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let config = context.config_or_init()?;
        let (store, mut report, mut missing) = (Store::open(&config)?, Report::default(), Vec::new());
        for wanted in served_files(&config, self.list)? {
            match store.check(wanted.blob.sha256)? {
                Presence::Good(_) => report.present += 1,
                Presence::Missing => missing.push(wanted),
                Presence::Damaged(found) => {
                    output::note(format_args!(
                        "{}: the store's copy of {} had sha256 {}",
                        wanted.package, wanted.blob.sha256, found.sha256
                    ));
                    missing.push(wanted);
                }
            }
        }
        context.block_on(async {
            let upstreams = &Upstreams::new(&config, store, context.journal(&config))?;
            let progress = output::progress("Fetching", missing.len() as u64);
            let mut fills = futures_util::stream::iter(&missing)
                .map(|wanted| async move { (wanted, upstreams.fill(wanted).await) })
                .buffer_unordered(AT_ONCE);
            while let Some((wanted, filled)) = fills.next().await {
                progress.inc(1);
                match filled {
                    Ok(()) => (report.fetched, report.bytes) = (report.fetched + 1, report.bytes + wanted.blob.size),
                    Err(error) => report.failed.push(FailedPin {
                        package: wanted.package.to_string(),
                        sha256: wanted.blob.sha256,
                        error: error.to_string(),
                    }),
                }
            }
            Ok(())
        })?;
        report.failed.sort_by(|a, b| a.package.cmp(&b.package));
        ask_door(&config, &Order::Recheck)?;
        for pin in &report.failed {
            output::note(format_args!("error: {}: {}", pin.package, printable(&pin.error)));
        }
        context.report(&report, |report| {
            format!(
                "Fetched {} ({}); {} in the store already, {} failed.",
                count(report.fetched, "file"),
                Size(report.bytes),
                report.present,
                report.failed.len()
            )
        })?;
        Ok(exit_code(report.failed.is_empty()))
    }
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
