//! `door store import`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;

use super::pinned_files;
use crate::audit::Event;
use crate::audit::record::Fetch;
use crate::cli::running::ask_door;
use crate::cli::{Context, output};
use crate::config::units::Size;
use crate::digest::Blob;
use crate::error::{Error, Result};
use crate::link::Order;
use crate::policy::Lists;
use crate::store::{Archive, Store};
use crate::text::count;

/// What `fetch` records name as the upstream.
const UPSTREAM: &str = "(import)";
const RECORDS_AT_ONCE: usize = 4096;

#[derive(clap::Args)]
pub struct Arguments {
    /// What `door store export` wrote
    path: PathBuf,
    /// Leave out the files that no lock here pins, and do not refuse the archive for them
    #[arg(long)]
    skip_unpinned: bool,
}

#[derive(Serialize)]
struct Report {
    imported: usize,
    bytes: u64,
    present: usize,
    skipped: usize,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let config = context.config_of_a_door()?;
        let pinned = pinned_files(&mut Lists::new(&config.allowlists))?;
        let progress = output::progress("Hashing", pinned.len() as u64);
        let archive = Archive::verify(&self.path, move || progress.inc(1));
        let archive = archive.map_err(|error| error.context("nothing was imported"))?;
        // An archive's own list vouches for nothing: whoever changed a file could change that too.
        let (known, unknown): (HashSet<Blob>, _) = archive.files.iter().partition(|blob| pinned.contains_key(blob));
        if let Some(example) = unknown.iter().min().filter(|_| !self.skip_unpinned) {
            return Err(Error::failed(format!(
                "nothing was imported: {} has {} that no lock in {} pins, such as sha256 {}. Bring the allowlists and \
                 locks that it was exported for first, or pass --skip-unpinned",
                self.path.display(),
                count(unknown.len(), "file"),
                config.allowlists.display(),
                example.sha256
            )));
        }
        let store = Store::open(&config)?;
        let (new, journal) = (store.plan_import(known.iter().copied())?, context.journal(&config));
        for blobs in new.chunks(RECORDS_AT_ONCE) {
            journal.record(blobs.iter().map(|blob| arrival(*blob, pinned[blob].to_string())).collect())?;
        }
        let (mut wanted, progress) =
            (new.iter().collect::<HashSet<_>>(), output::progress("Importing", known.len() as u64));
        store.import(&archive, move |blob| {
            progress.inc(1);
            wanted.remove(blob)
        })?;
        ask_door(&config, &Order::Recheck)?;
        let bytes = new.iter().map(|blob| blob.size).sum();
        let report = Report { imported: new.len(), bytes, present: known.len() - new.len(), skipped: unknown.len() };
        context.report(&report, |Report { imported, present, skipped, .. }| {
            let files = count(*imported, "file");
            format!("Imported {files} ({}); {present} in the store already, {skipped} not pinned.", Size(bytes))
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn arrival(Blob { sha256, size }: Blob, package: String) -> Event {
    Event::Fetch(Fetch { package, upstream: UPSTREAM.into(), file: None, sha256, size, expected: None })
}
