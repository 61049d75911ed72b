//! Rust crates: <https://doc.rust-lang.org/cargo/reference/registry-index.html>.

pub mod index;
pub mod inspect;
pub mod lockfile;
pub mod routes;
pub mod solve;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::digest::{Blob, Digest};
use crate::ecosystem::{Ecosystem, Finding, Package, Via};
use crate::text::clip;

/// What a lock holds for one version of a crate.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crate {
    /// Spelt as the index spells it.
    pub name: String,
    pub version: String,
    pub upstream: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Via>,
    pub sha256: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploaded: Option<Timestamp>,
    /// The upstream's index line, byte for byte, without its newline.
    pub index: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl Crate {
    pub fn package(&self) -> Package {
        Package::new(Ecosystem::Cargo, &self.name, Some(&self.version))
    }

    pub fn blob(&self) -> Blob {
        Blob { sha256: self.sha256, size: self.size }
    }
}

pub fn parse_name(name: &str) -> Result<String, String> {
    if (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
        return Ok(name.to_owned());
    }
    Err(format!("{:?} is not a crate's name. Use up to 64 letters, digits, `-` and `_`", clip(name, 80)))
}

/// A registry lets only one crate have a name, whatever its case and separators.
pub fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

pub fn parse_version(version: &str) -> Result<semver::Version, String> {
    version.parse().map_err(|_| format!("{:?} is not a whole version. Write it like 1.0.109", clip(version, 80)))
}

pub fn parse_requirement(requirement: &str) -> Result<semver::VersionReq, String> {
    requirement.parse().map_err(|why| {
        format!(
            "{:?} is not a semver requirement ({why}). Write it like \"1\", \"=1.0.109\" or \"*\"",
            clip(requirement, 80)
        )
    })
}

/// The folders of a valid name in an index: `1`, `2`, `3/a` or `ab/cd`, in the name's own case.
pub fn prefix(name: &str) -> String {
    match name.len() {
        length @ 0..=2 => length.to_string(),
        3 => format!("3/{}", &name[..1]),
        _ => format!("{}/{}", &name[..2], &name[2..4]),
    }
}
