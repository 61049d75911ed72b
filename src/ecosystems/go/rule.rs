//! A rule of `[go]`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::spelling::{Query, answers_to};
use crate::config::units::Period;
use crate::digest::Digest;
use crate::model::{DEFAULT_UPSTREAM, Pin, Terms};
use crate::text::serde_as_text;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GoRule {
    pub version: Written,
    /// With none, that of another rule for the same owner, or else the default.
    pub upstream: Option<String>,
    pub min_age: Option<Period>,
    pub dependencies: bool,
    /// For a version that is only compared with others, so that its code is not needed.
    pub mod_only: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
}

/// A query, with its text.
#[derive(Debug, Clone)]
pub struct Written(String, pub Query);

impl Default for GoRule {
    fn default() -> Self {
        let version = Written("*".into(), Query::Latest);
        Self { version, upstream: None, min_age: None, dependencies: true, mod_only: false, sha256: Vec::new() }
    }
}

impl FromStr for GoRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, ..Self::default() })
    }
}

impl Terms for GoRule {
    fn admits(&self, pin: &Pin) -> bool {
        let (own, version) = (pin.upstream.as_deref().unwrap_or(DEFAULT_UPSTREAM), pin.package.version_text());
        let is_asked = match &self.version.1 {
            Query::Revision(asked) | Query::Exact(asked) => {
                pin.artifacts.iter().any(|it| answers_to(version, it, asked))
            }
            query => query.takes(version),
        };
        is_asked && self.upstream.as_ref().is_none_or(|upstream| upstream == own)
    }

    fn upstream(&self) -> Option<&str> {
        self.upstream.as_deref()
    }

    fn has_dependencies(&self) -> bool {
        self.dependencies
    }

    fn digests(&self) -> &[Digest] {
        &self.sha256
    }
}

impl FromStr for Written {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(text.trim().to_owned(), Query::parse(text.trim())?))
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Written);
