//! A rule under `[pypi]`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::config::units::Period;
use crate::digest::Digest;
use crate::model::{DEFAULT_UPSTREAM, Keep, Pin, Specifiers, Terms};

const EXTRAS_LIMIT: usize = 1000;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PypiRule {
    pub version: Specifiers,
    pub keep: Keep,
    #[serde(deserialize_with = "few_extras")]
    pub extras: Vec<String>,
    pub upstream: String,
    pub min_age: Option<Period>,
    pub dependencies: bool,
    /// PEP 508 requirements, for an sdist that has no static metadata.
    pub requires: Option<Vec<String>>,
    pub build_requires: Option<Vec<String>>,
    /// Left out when empty, so that the locks of rules without it stay fresh.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
    /// Just these are pinned, whatever the list's Pythons and platforms, and nothing that they need.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

fn few_extras<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let fault = || serde::de::Error::custom(format!("a rule may have {EXTRAS_LIMIT} extras at most. Name fewer"));
    Some(Vec::deserialize(from)?).filter(|extras| extras.len() <= EXTRAS_LIMIT).ok_or_else(fault)
}

impl Default for PypiRule {
    fn default() -> Self {
        Self {
            version: "*".parse().expect("`*` is any version"),
            keep: Keep::Newest(1),
            extras: Vec::new(),
            upstream: DEFAULT_UPSTREAM.into(),
            min_age: None,
            dependencies: true,
            requires: None,
            build_requires: None,
            sha256: Vec::new(),
            files: Vec::new(),
        }
    }
}

impl FromStr for PypiRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, ..Self::default() })
    }
}

impl Terms for PypiRule {
    fn admits(&self, pin: &Pin) -> bool {
        pin.upstream.as_ref() == Some(&self.upstream) && self.version.matches(pin.package.version_text())
    }

    fn upstream(&self) -> Option<&str> {
        Some(&self.upstream)
    }

    fn has_dependencies(&self) -> bool {
        self.dependencies && self.files.is_empty()
    }

    fn digests(&self) -> &[Digest] {
        &self.sha256
    }
}
