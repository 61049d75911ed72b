//! What every part of the report counts in the same way.

use jiff::Timestamp;

use crate::audit::record::Request;
use crate::audit::{Decision, Reason};
use crate::text::{CLIENT_TEXT_LIMIT, clip};

/// Where a record is.
#[derive(Clone, Copy)]
pub struct Seen {
    pub seq: u64,
    pub time: Timestamp,
    /// By its own writer. Any other record may add to the page, and never replaces anything there.
    pub signed: bool,
}

#[derive(Default, Clone, Copy)]
pub struct Counts {
    pub allowed: u64,
    pub refused: u64,
    pub failed: u64,
    pub bytes: u64,
}

/// The refusals that share a row.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Refused {
    pub subject: String,
    pub reason: Reason,
    pub signed: bool,
}

impl Refused {
    pub fn of(request: &Request, signed: bool) -> Self {
        Self { subject: refused_subject(request), reason: request.reason, signed }
    }
}

/// Refusals of a package's page and of its files count together.
fn refused_subject(request: &Request) -> String {
    let subject = match &request.package {
        Some(package) if request.reason != Reason::Method => package.clone(),
        _ => format!("{} {}", request.method, request.path),
    };
    let mark = if request.cut || subject.len() > CLIENT_TEXT_LIMIT { "…" } else { "" };
    let detail = request.detail.iter().map(|detail| format!(" [{}]", clip(detail, CLIENT_TEXT_LIMIT)));
    format!("{}{mark}{}", clip(&subject, CLIENT_TEXT_LIMIT), String::from_iter(detail))
}

impl Counts {
    /// `sent` is for a response that ended early.
    pub fn add(&mut self, request: &Request, sent: Option<u64>) {
        self.bytes = self.bytes.saturating_add(sent.unwrap_or(request.body_bytes()));
        match request.decision {
            Decision::Allow => self.allowed += 1,
            Decision::Deny => self.refused += 1,
            Decision::Error => self.failed += 1,
        }
    }

    pub fn total(&self) -> u64 {
        self.allowed + self.refused + self.failed
    }
}
