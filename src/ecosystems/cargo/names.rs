//! How crates are spelt, and the facts that shared code needs.

use std::cmp::Ordering;
use std::sync::Arc;

use super::findings::{BUILD_SCRIPT, PROC_MACRO};
use super::routes::{CONFIG, CRATE, INDEX};
use super::rule::{CargoRule, exactly};
use super::{Cargo, fold, parse_name, parse_requirement, parse_version};
use crate::ecosystems::CARGO;
use crate::error::Result;
use crate::model::{Info, Names, PageUse, Pattern, RouteKind, Row, RuleTable, Rules, Spec, Versions};

static INFO: Info = Info {
    findings: &[BUILD_SCRIPT, PROC_MACRO],
    rule_options: &["features", "keep", "upstream", "dependencies"],
    lockfiles: &["Cargo.lock"],
    osv_names: &["crates.io"],
    example_url: |_| "https://crates.example/index/".into(),
    token_scheme: "",
    // cargo sends a token only when asked, which a door that takes anonymous clients never does at `/cargo/index/`.
    token_path: Some("/cargo/pass/index/"),
    absolute_pages: &["/config.json"],
    page_use: PageUse::ResolvingAllTargets,
    ..Info::new("cargo", "/cargo/crates/door-probe-unlisted/1.0.0/download", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&CONFIG, &INDEX, &CRATE];

impl Names for Cargo {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let Some((name, version)) = text.split_once('@') else { return Ok((parse_name(text)?, None)) };
        Ok((parse_name(name.trim())?, Some(parse_version(version.trim())?.to_string())))
    }

    /// Here `a@1.2` is 1.2.x, and not every compatible version.
    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, versions) = text.split_once('@').unwrap_or((text, "*"));
        parse_name(&Pattern::sample(name))?;
        if versions == "*" {
            return Ok((fold(name), None));
        }
        let is_bare = versions.starts_with(|c: char| c.is_ascii_digit()) && !versions.contains('*');
        let requirement = parse_requirement(&format!("{}{versions}", if is_bare { "=" } else { "" }))?;
        // A requirement passes over pre-releases, which a denial must not.
        let matches = move |version: semver::Version| {
            requirement.matches(&version)
                || requirement.matches(&semver::Version::new(version.major, version.minor, version.patch))
        };
        Ok((fold(name), Some(Arc::new(move |version| parse_version(version).is_ok_and(&matches)))))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        let Some((name, version)) = text.split_once('@') else { return Ok(Spec::new(CARGO, &parse_name(text)?, None)) };
        parse_requirement(version)?;
        // A whole version names one package, as it does in records.
        let version = parse_version(version).map_or_else(|_| version.to_owned(), |whole| exactly(&whole).to_string());
        Ok(Spec::new(CARGO, &parse_name(name)?, Some(version)))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<CargoRule>(parse_name)
    }

    fn fold(&self, name: &str) -> String {
        fold(name)
    }

    fn exactly(&self, version: &str) -> String {
        format!("={version}")
    }

    fn fold_requirement(&self, requirement: &str) -> Option<String> {
        parse_requirement(requirement).ok().map(|parsed| parsed.to_string())
    }

    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        Some(parse_version(a).ok()?.cmp(&parse_version(b).ok()?))
    }

    fn is_version_of(&self, row: Row<'_>, version: &str) -> bool {
        let own = row.package().version_text();
        own == version || own.split('+').next() == Some(version)
    }
}
