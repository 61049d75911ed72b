//! A rule of `[apt]`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::spelling::parse_version;
use crate::config::units::Period;
use crate::digest::Digest;
use crate::model::{Pattern, Pin, Terms};
use crate::text::serde_as_text;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AptRule {
    pub version: Wildcard,
    /// Its suites join those of the base, and the package itself comes from it.
    pub upstream: Option<String>,
    /// Likewise.
    pub suite: Option<String>,
    pub dependencies: bool,
    pub recommends: bool,
    pub min_age: Option<Period>,
    sha256: Vec<Digest>,
}

/// A version, in which `*` stands for any text, as on apt's command line.
#[derive(Debug, Clone)]
pub struct Wildcard(String);

impl Default for AptRule {
    fn default() -> Self {
        let (version, sha256) = (Wildcard("*".into()), Vec::new());
        Self { version, upstream: None, suite: None, dependencies: true, recommends: true, min_age: None, sha256 }
    }
}

impl FromStr for AptRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, ..Self::default() })
    }
}

/// One name may come from Debian and from Ubuntu, so a rule lays no claim to an upstream.
impl Terms for AptRule {
    fn admits(&self, pin: &Pin) -> bool {
        self.version.takes(pin.package.version_text())
    }

    fn has_dependencies(&self) -> bool {
        self.dependencies
    }

    fn digests(&self) -> &[Digest] {
        &self.sha256
    }
}

impl Wildcard {
    pub fn takes(&self, version: &str) -> bool {
        WildMatch::new(&self.0).matches(version)
    }

    pub fn only_version(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|text| !text.contains(['*', '?']))
    }

    pub fn is_any(&self) -> bool {
        self.0 == "*"
    }
}

impl FromStr for Wildcard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |_| format!("{text:?} is not a deb's version. Give a whole one, or one with a wildcard like 1.6*");
        parse_version(&Pattern::sample(text)).map(|_| Self(text.to_owned())).map_err(wrong)
    }
}

impl std::fmt::Display for Wildcard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Wildcard);
