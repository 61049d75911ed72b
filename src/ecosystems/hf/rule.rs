//! A rule of `[hf]`.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};
use wildmatch::WildMatch;

use super::spelling::{MAIN, is_commit, parse_revision, revisions};
use crate::config::units::Period;
use crate::digest::Digest;
use crate::model::{DEFAULT_UPSTREAM, Pin, Terms};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HfRule {
    #[serde(deserialize_with = "revision")]
    pub version: String,
    /// Further names for the commit. Locks hold a digest of the rule, to which an empty list must add nothing.
    #[serde(deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<String>,
    /// Paths, in which `*` and `?` are wildcards. With none, the usual files.
    pub files: Vec<String>,
    pub upstream: String,
    pub min_age: Option<Period>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
}

impl Default for HfRule {
    fn default() -> Self {
        Self {
            version: MAIN.into(),
            revisions: Vec::new(),
            files: Vec::new(),
            upstream: DEFAULT_UPSTREAM.into(),
            min_age: None,
            sha256: Vec::new(),
        }
    }
}

impl FromStr for HfRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: parse_revision(version)?, ..Self::default() })
    }
}

impl Terms for HfRule {
    fn admits(&self, pin: &Pin) -> bool {
        let mut names = pin.artifacts.iter().flat_map(revisions).chain([pin.package.version_text()]);
        pin.upstream.as_ref() == Some(&self.upstream) && names.any(|name| name == self.version)
    }

    fn upstream(&self) -> Option<&str> {
        Some(&self.upstream)
    }

    fn digests(&self) -> &[Digest] {
        &self.sha256
    }

    fn names_file(&self, name: &str) -> bool {
        self.files.is_empty() || self.files.iter().any(|pattern| WildMatch::new(pattern).matches(name))
    }
}

fn revision<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    parse_revision(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let name = |text: &String| match is_commit(text) {
        true => Err(format!("{text} is a commit, which cannot be a name for another. Give it as `version`")),
        false => parse_revision(text),
    };
    Vec::<String>::deserialize(deserializer)?.iter().map(name).collect::<Result<_, _>>().map_err(de::Error::custom)
}
