//! A rule under `[cargo]`.

use std::str::FromStr;

use semver::{Comparator, Op, Version};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{parse_requirement, parse_version};
use crate::config::units::Period;
use crate::digest::Digest;
use crate::model::{DEFAULT_UPSTREAM, Keep, Pin, Terms};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CargoRule {
    #[serde(deserialize_with = "requirement")]
    pub version: semver::VersionReq,
    pub keep: Keep,
    /// `None` is every feature.
    #[serde(deserialize_with = "features")]
    pub features: Option<Vec<String>>,
    pub default_features: bool,
    pub upstream: String,
    pub min_age: Option<Period>,
    pub dependencies: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
}

impl Default for CargoRule {
    fn default() -> Self {
        Self {
            version: semver::VersionReq::STAR,
            keep: Keep::Newest(1),
            features: None,
            default_features: true,
            upstream: DEFAULT_UPSTREAM.into(),
            min_age: None,
            dependencies: true,
            sha256: Vec::new(),
        }
    }
}

impl FromStr for CargoRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: parse_requirement(version)?, ..Self::default() })
    }
}

impl Terms for CargoRule {
    fn admits(&self, pin: &Pin) -> bool {
        pin.upstream.as_ref() == Some(&self.upstream)
            && parse_version(pin.package.version_text()).is_ok_and(|version| self.version.matches(&version))
    }

    fn upstream(&self) -> Option<&str> {
        Some(&self.upstream)
    }

    fn has_dependencies(&self) -> bool {
        self.dependencies
    }

    fn digests(&self) -> &[Digest] {
        &self.sha256
    }
}

fn requirement<'de, D: Deserializer<'de>>(deserializer: D) -> Result<semver::VersionReq, D::Error> {
    parse_requirement(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn features<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(all) if all == "all" => Ok(None),
        list => {
            list.try_into().map(Some).map_err(|_| de::Error::custom("`features` takes a list of names, or \"all\""))
        }
    }
}

pub fn exactly(version: &Version) -> semver::VersionReq {
    let Version { major, minor, patch, pre, .. } = version.clone();
    semver::VersionReq::from_iter([Comparator { op: Op::Exact, major, minor: Some(minor), patch: Some(patch), pre }])
}
