//! A rule of `[git]`.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::pinned::{HEAD, has_revision};
use super::spelling::parse_revision;
use crate::config::units::Period;
use crate::model::{Pin, Terms};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GitRule {
    #[serde(deserialize_with = "revision")]
    pub version: String,
    /// Further names under which clients find it.
    #[serde(deserialize_with = "name")]
    pub branch: Option<String>,
    #[serde(deserialize_with = "name")]
    pub tag: Option<String>,
    /// Its submodules.
    pub dependencies: bool,
    /// Whether the list may have other commits of it, which every sandbox then sees.
    pub several_commits: bool,
    pub min_age: Option<Period>,
}

impl Default for GitRule {
    fn default() -> Self {
        Self {
            version: HEAD.into(),
            branch: None,
            tag: None,
            dependencies: true,
            several_commits: false,
            min_age: None,
        }
    }
}

impl FromStr for GitRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: parse_revision(version)?, ..Self::default() })
    }
}

impl Terms for GitRule {
    fn admits(&self, pin: &Pin) -> bool {
        pin.artifacts.iter().any(|artifact| has_revision(artifact, &self.version))
    }

    fn asks_for(&self, version: Option<&str>) -> bool {
        version.is_none_or(|version| version == self.version)
    }

    fn has_dependencies(&self) -> bool {
        self.dependencies
    }
}

fn revision<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    parse_revision(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    revision(deserializer).map(Some)
}
