//! The files that wait for an approval.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Composer;
use crate::audit::Reason;
use crate::digest::Digest;
use crate::ecosystems;
use crate::error::Result;
use crate::model::{Finding, Package, Row};
use crate::policy::{List, Table};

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
    /// Whether approving it lets a lock pin what builds it.
    #[serde(skip)]
    pub is_source: bool,
}

/// The blocked files of `family[0]`, those it inherits included. It makes no request.
pub fn pending(composer: &Composer, family: &[Arc<List>], now: Timestamp) -> Result<Vec<Pending>> {
    Ok(pending_in(&Table::new(composer.snapshot(family, now)?), family))
}

/// As [`pending`], from the table of that family.
pub fn pending_in(table: &Table, family: &[Arc<List>]) -> Vec<Pending> {
    let snapshot = table.snapshot();
    let blocked = snapshot.rows().filter(|pin| {
        !pin.findings().is_empty() && table.refusal(*pin).is_some_and(|denial| denial.reason == Reason::InstallScript)
    });
    let mut unneeded = BTreeMap::new();
    let pending = |row: Row<'_>| {
        let ecosystem = row.ecosystem();
        let unneeded =
            unneeded.entry(ecosystem).or_insert_with(|| ecosystems::resolver(ecosystem).unneeded(family, snapshot));
        Pending {
            package: row.package().clone(),
            file: row.artifact.name.clone(),
            sha256: row.sha256(),
            findings: snapshot.blocking(row).cloned().collect(),
            needed: !unneeded.contains(row.package()),
            is_source: row.is_source(),
        }
    };
    blocked.map(pending).collect()
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let findings = Vec::from_iter(self.findings.iter().map(Finding::to_string)).join("; ");
        match self.package.ecosystem.info().has_several_files {
            true => write!(f, "{} ({}): {findings}", self.package, self.file),
            false => write!(f, "{}: {findings}", self.package),
        }
    }
}
