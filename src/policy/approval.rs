//! `[[approve]]`: a person's word that some install-time code may run.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::units::Moment;
use crate::digest::Digest;
use crate::model::{Finding, Package};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub package: Package,
    /// The file, with all that was found in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// One finding, in any release of the package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding_sha256: Option<Digest>,
    pub reason: String,
    pub by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Moment>,
}

impl Approval {
    pub fn in_force(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|expires| now < expires.0)
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.sha256.is_some() == self.finding_sha256.is_some() {
            return Err("an approval needs one of `sha256` and `finding_sha256`. `door approve` writes it for you");
        }
        if self.reason.trim().is_empty() || self.by.trim().is_empty() {
            return Err("an approval needs a `reason` and a `by`. Say why the code is safe, and who read it");
        }
        Ok(())
    }

    fn covers(&self, package: &Package, file: Digest, finding: &Finding) -> bool {
        let same_code = finding.kind.approvable_in_any_release()
            && finding.sha256.is_some()
            && self.finding_sha256 == finding.sha256;
        (self.sha256 == Some(file) || same_code) && self.package.same_name(package)
    }
}

/// The findings that block `file` of `package` despite `approvals`.
pub fn unapproved<'a>(
    approvals: &'a [Approval],
    package: &'a Package,
    file: Digest,
    findings: &'a [Finding],
) -> impl Iterator<Item = &'a Finding> {
    findings.iter().filter(move |finding| {
        finding.kind.blocks() && !approvals.iter().any(|approval| approval.covers(package, file, finding))
    })
}
