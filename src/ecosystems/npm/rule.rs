//! A rule of `[npm]`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::spelling::Wish;
use crate::config::units::Period;
use crate::digest::Digest;
use crate::model::{DEFAULT_UPSTREAM, Keep, Pin, Terms};
use crate::text::serde_as_text;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NpmRule {
    pub version: Written,
    pub keep: Keep,
    /// With none, that of another rule of its scope, or else the default.
    pub upstream: Option<String>,
    pub min_age: Option<Period>,
    pub dependencies: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
}

/// A range or a tag, with its text.
#[derive(Debug, Clone)]
pub struct Written(String, pub Wish);

impl Default for NpmRule {
    fn default() -> Self {
        let version = Written("*".into(), Wish::Any);
        Self { version, keep: Keep::Newest(1), upstream: None, min_age: None, dependencies: true, sha256: Vec::new() }
    }
}

impl FromStr for NpmRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, ..Self::default() })
    }
}

impl Terms for NpmRule {
    fn admits(&self, pin: &Pin) -> bool {
        let own = pin.upstream.as_deref().unwrap_or(DEFAULT_UPSTREAM);
        self.upstream.as_ref().is_none_or(|upstream| upstream == own)
            && pin.artifacts.iter().any(|artifact| self.version.1.takes(pin.package.version_text(), artifact))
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
        Ok(Self(text.trim().to_owned(), Wish::parse(text)?))
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Written);
