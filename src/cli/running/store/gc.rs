//! `door store gc`.

use std::collections::HashSet;
use std::process::ExitCode;

use serde::Serialize;

use super::pinned_files;
use crate::audit::{self, Event};
use crate::cli::Context;
use crate::cli::running::ask_door;
use crate::config::Config;
use crate::config::units::Size;
use crate::curate::lock::Transaction;
use crate::digest::{Blob, Digest};
use crate::error::{Error, Result};
use crate::link::{Order, Outcome};
use crate::store::Store;
use crate::text::count;

#[derive(clap::Args)]
pub struct Arguments {
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    kept: usize,
    bytes: u64,
    removed: Vec<Blob>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let config = context.config_of_a_door()?;
        let report = collect(&config, self.dry_run)?;
        context.report(&report, |Report { dry_run, kept, bytes, removed }| {
            let (verb, files) = (if *dry_run { "Would remove" } else { "Removed" }, count(removed.len(), "file"));
            format!("{verb} {files} ({}). {kept} pinned, or served in a log that is still here.", Size(*bytes))
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn collect(config: &Config, dry_run: bool) -> Result<Report> {
    let unsure = |error: Error| error.context("nothing was removed");
    if !config.allowlists.is_dir() {
        let folder = config.allowlists.display();
        return Err(unsure(Error::usage(format!("there is no {folder} to say what is pinned. Check `allowlists`"))));
    }
    if audit::Ring::is_needed(&config.state) {
        return Err(unsure(Error::failed(
            "a power cut took the log's newest records. Start the door once to put them back",
        )));
    }
    let store = Store::open(config)?;
    // Reading the logs takes long, so it holds nobody up. What is served meanwhile is in force before or after it.
    let mut needed: HashSet<_> = in_force(config).map_err(unsure)?.into_iter().collect();
    let note_served = || {
        for record in audit::records(&config.state)? {
            if let Event::Request(request) = record?.event {
                needed.extend(request.sha256);
            }
        }
        Ok(())
    };
    audit::between_rotations(&[config.state.audit()], note_served).map_err(unsure)?;
    // From here on no lock is being made, whose downloads nothing pins yet, and no reload is under way.
    let (mut transaction, alone) = (Transaction::open(config)?, store.hold_alone()?);
    needed.extend(pinned_files(transaction.lists()).map_err(unsure)?.into_keys().map(|blob| blob.sha256));
    needed.extend(in_force(config).map_err(unsure)?);
    let (kept, removed) = store.sort_out(&needed)?;
    if !dry_run {
        store.remove(&alone, &removed)?;
    }
    Ok(Report { dry_run, kept, bytes: removed.iter().map(|blob| blob.size).sum(), removed })
}

/// A running door serves what it last loaded, whatever the locks say now.
fn in_force(config: &Config) -> Result<Vec<Digest>> {
    Ok(if let Some(Outcome::Files(files)) = ask_door(config, &Order::ListFiles)? { files } else { Vec::new() })
}
