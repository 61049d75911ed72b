//! How toys are spelt, and their rules.

use std::cmp::Ordering;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FILE, PAGE, RUN, TOY, Toy};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Info, Names, Pattern, Pin, RouteKind, RuleTable, Rules, Spec, Terms, Versions};

static INFO: Info =
    Info { findings: &[RUN], osv_names: &["Toy"], ..Info::new("toy", "/toy/door-probe-unlisted.json", ROUTES) };
static ROUTES: &[&RouteKind] = &[&PAGE, &FILE];

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToyRule {
    /// A number, or `*` for the newest.
    pub version: String,
    /// Toys have none, but an exported allowlist says so.
    dependencies: bool,
    sha256: Vec<Digest>,
}

impl Names for Toy {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let Some((name, version)) = text.split_once('@') else { return Ok((parse_name(text)?, None)) };
        let version: u32 = version.parse().map_err(|_| format!("{version:?} is not a number"))?;
        Ok((parse_name(name)?, Some(version.to_string())))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (_, version) = self.parse_package(&Pattern::sample(text))?;
        let only = |version: String| Arc::new(move |other: &str| other == version) as Versions;
        Ok((text.split('@').next().unwrap_or_default().to_owned(), version.map(only)))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        self.parse_package(text).map(|(name, version)| Spec::new(TOY, &name, version))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<ToyRule>(parse_name)
    }

    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        Some(a.parse::<u32>().ok()?.cmp(&b.parse().ok()?))
    }
}

impl ToyRule {
    pub fn takes(&self, version: &str) -> bool {
        self.version == "*" || self.version == version
    }
}

impl FromStr for ToyRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.to_owned(), ..Self::default() })
    }
}

impl Terms for ToyRule {
    fn admits(&self, pin: &Pin) -> bool {
        self.takes(pin.package.version_text())
    }

    fn digests(&self) -> &[Digest] {
        &self.sha256
    }
}

fn parse_name(name: &str) -> Result<String, String> {
    let is_valid = (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    is_valid.then(|| name.to_owned()).ok_or_else(|| format!("{name:?} is not a toy's name. Use letters and `-`"))
}
