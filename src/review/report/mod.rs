//! One HTML page about a log. It is built in one pass, and both its size and the memory to build it are bounded.

mod fetches;
mod markup;
mod page;
mod sandboxes;
mod tally;
mod timeline;

use std::path::PathBuf;

use self::tally::Tally;
use super::history;
use crate::audit::verify::Verdict;
use crate::error::Result;

pub struct Report {
    pub html: String,
    pub records: u64,
    /// Lines and snapshots that could not be read, which the page counts too.
    pub unreadable: u64,
}

/// `verdict` is missing where there was no key to verify with.
pub fn report(paths: &[PathBuf], sandbox: Option<&str>, verdict: Option<&Verdict>) -> Result<Report> {
    let mut tally = Tally::default();
    for folder in history::folders(paths)? {
        for record in history::records(&folder)? {
            match record {
                Ok(record) if sandbox.zip(record.event.sandbox()).is_some_and(|(wanted, name)| wanted != name) => {}
                Ok(record) => tally.add(record),
                Err(_) => tally.unreadable += 1,
            }
        }
        tally.end_log(&folder, paths.contains(&folder.path));
    }
    if let Some(name) = sandbox.filter(|_| tally.sandboxes.is_empty()) {
        return Err(history::no_such_sandbox(name));
    }
    let html = page::render(&tally, paths, sandbox, verdict).into_string();
    Ok(Report { html, records: tally.records, unreadable: tally.unreadable })
}
