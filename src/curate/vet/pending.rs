//! The files that wait for an approval.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Composer;
use super::pin::Pin;
use super::unused_crates::unneeded_crates;
use crate::audit::Reason;
use crate::digest::Digest;
use crate::ecosystem::{Ecosystem, Finding, FindingKind, Package};
use crate::error::Result;
use crate::policy::{List, Table, unapproved};

/// A file that only the lack of an approval keeps from being served.
#[derive(Debug, Clone, Serialize)]
pub struct Pending {
    pub package: Package,
    pub file: String,
    pub sha256: Digest,
    /// Those that block it.
    pub findings: Vec<Finding>,
    /// False if no build for the listed platforms downloads it.
    pub needed: bool,
}

/// The blocked files of `family[0]`, those it inherits included. It makes no request.
pub fn pending(composer: &Composer, family: &[Arc<List>], now: Timestamp) -> Result<Vec<Pending>> {
    Ok(pending_in(&Table::new(composer.snapshot(family, now)?), family))
}

/// As [`pending`], from the table of that family.
pub fn pending_in(table: &Table, family: &[Arc<List>]) -> Vec<Pending> {
    let snapshot = table.snapshot();
    let blocked = Pin::in_snapshot(snapshot).filter(|pin| {
        !pin.findings().is_empty() && pin.refusal(table).is_some_and(|denial| denial.reason == Reason::InstallScript)
    });
    let mut waiting: Vec<_> = blocked
        .map(|pin| {
            let (package, sha256) = (pin.package(), pin.sha256());
            let findings = unapproved(&snapshot.approvals, &package, sha256, pin.findings()).cloned().collect();
            Pending { package, file: pin.file_name(), sha256, findings, needed: true }
        })
        .collect();
    // Python files and images are pinned only for the listed platforms, while cargo's index needs every target's crates.
    if waiting.iter().any(|file| file.package.ecosystem == Ecosystem::Cargo) {
        let unneeded = unneeded_crates(family, &snapshot.cargo);
        waiting.iter_mut().for_each(|file| file.needed = !unneeded.contains(&file.package));
    }
    waiting
}

impl Pending {
    /// Whether approving it lets a lock pin what builds it.
    pub fn is_pinned_sdist(&self) -> bool {
        self.package.ecosystem == Ecosystem::Pypi && self.findings.iter().any(|found| found.kind == FindingKind::Sdist)
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let findings: Vec<_> = self.findings.iter().map(Finding::to_string).collect();
        match self.package.ecosystem {
            Ecosystem::Pypi => write!(f, "{} ({}): {}", self.package, self.file, findings.join("; ")),
            _ => write!(f, "{}: {}", self.package, findings.join("; ")),
        }
    }
}
