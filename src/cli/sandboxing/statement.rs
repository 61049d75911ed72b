//! The account that a harness keeps with a sample: the summary, each download and refusal, and what signs them.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::summary::{Start, Summary};
use crate::audit::record::{Detail, Request};
use crate::audit::{Decision, Event, Folder, Reason};
use crate::config::Config;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::Role;
use crate::text::printable;

/// The most that are listed. The log has all.
const DOWNLOAD_LIMIT: usize = 10_000;
const REFUSAL_LIMIT: usize = 1_000;
/// A door signs within a second, if its machine lets it.
const SIGNING_WAIT: Duration = Duration::from_secs(60);

#[derive(Default, Serialize)]
pub struct Statement {
    #[serde(flatten)]
    summary: Summary,
    downloads: Vec<Download>,
    refusals: Vec<Refusal>,
    /// How many of both were past their limits.
    left_out: u64,
    /// Whether it asked for a tripwire, in a request that is listed or not.
    tripped: bool,
    /// One that covers all its records.
    checkpoint: String,
    /// What the summary tells a person.
    text: Vec<String>,
}

#[derive(Serialize)]
struct Download {
    seq: u64,
    package: Option<String>,
    sha256: Option<Digest>,
    size: Option<u64>,
}

#[derive(Serialize)]
struct Refusal {
    seq: u64,
    package: Option<String>,
    reason: Reason,
    method: String,
    path: String,
}

impl Statement {
    pub fn read(config: &Config, start: &Start, summary: Summary) -> Result<Self> {
        let mut statement = Self { text: summary.printable_lines(), summary, ..Self::default() };
        for record in start.records(config)? {
            let record = record?;
            if let Event::Request(request) = record.event {
                statement.add(record.seq, &request);
            }
        }
        Ok(Self { checkpoint: checkpoint_of_all(&Folder::at(config.state.audit()))?, ..statement })
    }

    fn add(&mut self, seq: u64, request: &Request) {
        let inert = |text: &str| printable(text).into_owned();
        let (package, reason) = (request.package.as_deref().map(inert), request.reason);
        self.tripped |= reason == Reason::Tripwire || request.detail == Some(Detail::Tripwire.to_string());
        let is_refusal = request.decision != Decision::Allow && !request.is_for_absent_file();
        if is_refusal && self.refusals.len() < REFUSAL_LIMIT {
            let (method, path) = (inert(&request.method), inert(&request.path));
            self.refusals.push(Refusal { seq, package, reason, method, path });
        } else if is_download(request) && self.downloads.len() < DOWNLOAD_LIMIT {
            self.downloads.push(Download { seq, package, sha256: request.sha256, size: request.size });
        } else {
            self.left_out += u64::from(is_refusal || is_download(request));
        }
    }
}

fn is_download(request: &Request) -> bool {
    let role = request.route.as_ref().map(|route| route.kind().role);
    matches!(role, Some(Role::Package | Role::Piece(_)))
        && matches!(request.status, 200 | 206)
        && request.asks_for_a_body()
}

/// Waits until all that the log has now is signed. A log that follows it starts with its last checkpoint.
fn checkpoint_of_all(log: &Folder) -> Result<String> {
    let (started, first) = (Instant::now(), log.checkpoint()?);
    let written = first.size.saturating_add(log.records_since(first.size)?.count() as u64);
    while started.elapsed() < SIGNING_WAIT {
        // The folder has none for a moment while the log is rotated.
        match log.checkpoint() {
            Ok(note) if note.size >= written || note.origin != first.origin => return Ok(note.text),
            _ => std::thread::sleep(Duration::from_millis(50)),
        }
    }
    Err(Error::failed("its records were not signed in 60 s. See why with `door status`"))
}
