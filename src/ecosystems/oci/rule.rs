//! A rule under `[oci]`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Reference;
use crate::model::{Pin, Terms};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OciRule {
    pub version: Reference,
    /// Also pin the signatures and attestations that name the image as their subject.
    #[serde(default)]
    pub referrers: bool,
}

impl FromStr for OciRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, referrers: false })
    }
}

impl Terms for OciRule {
    fn admits(&self, pin: &Pin) -> bool {
        let Reference { tag, digest } = Reference::of(pin);
        self.version.tag == tag && (self.version.digest.is_none() || self.version.digest == digest)
    }
}
