//! A rule of `[conda]`.

use std::{fmt, str::FromStr};

use rattler_conda_types::MatchSpec;
use serde::{Deserialize, Serialize};

use super::spelling::{Location, match_spec, takes};
use crate::config::units::Period;
use crate::digest::Digest;
use crate::model::{Pin, Terms};
use crate::text::serde_as_text;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CondaRule {
    pub version: Wish,
    /// Its channel. With none, the first of the list's that has it.
    pub upstream: Option<String>,
    pub min_age: Option<Period>,
    pub dependencies: bool,
    /// Each `CHANNEL/SUBDIR/FILE`. They are pinned as they are, and nothing is solved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
}

/// What follows a name in a match spec, with its meaning for any name.
#[derive(Debug, Clone)]
pub struct Wish(pub String, Box<MatchSpec>);

impl Default for CondaRule {
    fn default() -> Self {
        let (version, files, sha256) = ("*".parse().expect("it is any version"), Vec::new(), Vec::new());
        Self { version, upstream: None, min_age: None, dependencies: true, files, sha256 }
    }
}

impl FromStr for CondaRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, ..Self::default() })
    }
}

impl Terms for CondaRule {
    fn admits(&self, pin: &Pin) -> bool {
        let is_asked = |name: &String| {
            self.upstream.as_ref().is_none_or(|own| own == Location::of(name).channel)
                && (self.files.is_empty() || self.files.contains(name))
        };
        takes(&self.version.1, pin.package.version_text()) && pin.artifacts.iter().any(|it| is_asked(&it.name))
    }

    fn has_dependencies(&self) -> bool {
        self.dependencies
    }

    fn digests(&self) -> &[Digest] {
        &self.sha256
    }
}

impl FromStr for Wish {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(text.trim().to_owned(), Box::new(match_spec("any", text.trim())?)))
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Wish);
