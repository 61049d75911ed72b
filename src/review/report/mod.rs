//! One HTML page about a log. Its size is bounded, whatever clients did.

mod approvals;
mod counts;
mod fetches;
mod markup;
mod page;
mod sandboxes;
mod tally;
mod timeline;

use std::path::PathBuf;

use self::counts::Seen;
use self::tally::Tally;
use super::aborts::Aborts;
use super::history;
use crate::audit::Folder;
use crate::audit::verify::Verdict;
use crate::error::Result;

pub struct Report {
    pub html: String,
    pub records: u64,
    /// Lines and snapshots that could not be read, which the page counts too.
    pub unreadable: u64,
}

/// `folders` are the logs at `paths`. `verdict` is missing where there was no key to verify with.
pub fn report(
    paths: &[PathBuf],
    folders: &[Folder],
    sandbox: Option<&str>,
    verdict: Option<&Verdict>,
) -> Result<Report> {
    let mut tally = Tally::default();
    for (place, (folder, aborts)) in folders.iter().zip(Aborts::of(folders)).enumerate() {
        let checked = verdict.and_then(|verdict| verdict.of(folder));
        for record in history::records(folder)? {
            match record {
                Ok(record) if sandbox.zip(record.event.sandbox()).is_some_and(|(wanted, name)| wanted != name) => {}
                Ok(record) => {
                    // Where nothing was verified, the page says so once, and not in each row.
                    let signed = checked.is_none_or(|log| log.vouches_for(record.seq));
                    tally.add(folder, &aborts, Seen { seq: record.seq, time: record.time, signed }, record.event);
                }
                Err(_) => tally.unreadable += 1,
            }
        }
        let is_continued = folders.get(place + 1).is_some_and(|next| next.continues(folder));
        let is_unsealed = checked.is_some_and(|log| log.next_key.is_none());
        if !is_continued {
            tally.end_chain(is_unsealed || paths.contains(&folder.path));
        }
    }
    if let Some(name) = sandbox.filter(|_| tally.sandboxes.is_empty()) {
        return Err(history::no_such_sandbox(name));
    }
    let html = page::render(&tally, paths, sandbox, verdict).into_string();
    Ok(Report { html, records: tally.records, unreadable: tally.unreadable })
}
