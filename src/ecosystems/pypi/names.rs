//! How Python's packages are spelt, and the facts that shared code needs.

use std::cmp::Ordering;
use std::sync::Arc;

use super::findings::{DATA_FILE, PLUGIN, PTH, REPLACES_TOOL, SDIST, STARTUP};
use super::routes::{FILE, JSON, METADATA, PAGE, REDIRECT, ROOT};
use super::rule::PypiRule;
use super::solve::Requirement;
use super::{Pypi, fold, parse_name, parse_version};
use crate::ecosystems::PYPI;
use crate::error::Result;
use crate::model::v1::key;
use crate::model::{Info, Names, Pattern, RouteKind, Row, RuleTable, Rules, Spec, Specifiers, Versions};

static INFO: Info = Info {
    findings: &[SDIST, PTH, STARTUP, REPLACES_TOOL, PLUGIN, DATA_FILE],
    rule_options: &["extras", "keep", "upstream", "dependencies"],
    lockfiles: &["a requirements file", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml"],
    osv_names: &["PyPI"],
    example_url: |_| "https://index.example/simple/".into(),
    derived_parts: &[key::METADATA],
    has_several_files: true,
    ..Info::new("pypi", "/pypi/simple/door-probe-unlisted/", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&ROOT, &PAGE, &REDIRECT, &FILE, &METADATA, &JSON];

impl Names for Pypi {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let Some((name, version)) = text.split_once("==") else { return Ok((parse_name(text)?, None)) };
        Ok((parse_name(name.trim())?, Some(parse_version(version.trim())?.to_string())))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, versions) = text.split_at(text.find(['=', '<', '>', '!', '~', ' ']).unwrap_or(text.len()));
        parse_name(&Pattern::sample(name))?;
        if versions.is_empty() {
            return Ok((fold(name), None));
        }
        let specifiers: Specifiers = versions.parse()?;
        Ok((fold(name), Some(Arc::new(move |version| specifiers.matches(version)))))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        let requirement: Requirement = text.parse()?;
        if requirement.is_url || requirement.has_marker() {
            return Err("a rule has no URL or marker. Write it like pypi:NAME==VERSION or pypi:NAME[EXTRA]<2".into());
        }
        let version = Some(requirement.specifiers().to_owned()).filter(|text| !text.is_empty());
        Ok(Spec {
            extras: requirement.extras().map(str::to_owned).collect(),
            ..Spec::new(PYPI, &requirement.name, version)
        })
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<PypiRule>(parse_name)
    }

    fn fold(&self, name: &str) -> String {
        fold(name)
    }

    /// A requirement brings its own operator.
    fn separator(&self, version: &str) -> &'static str {
        if version.starts_with(['=', '<', '>', '!', '~']) { "" } else { "==" }
    }

    fn exactly(&self, version: &str) -> String {
        format!("=={version}")
    }

    fn fold_requirement(&self, requirement: &str) -> Option<String> {
        requirement.parse::<Specifiers>().ok().map(|specifiers| specifiers.parsed().to_string())
    }

    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        Some(parse_version(a).ok()?.cmp(&parse_version(b).ok()?))
    }

    fn is_version_of(&self, row: Row<'_>, version: &str) -> bool {
        version.parse::<Specifiers>().is_ok_and(|exact| exact.matches(row.package().version_text()))
    }
}
