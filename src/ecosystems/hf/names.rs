//! How models and data sets are named in commands, allowlists and records.

use std::cmp::Ordering;
use std::sync::Arc;

use super::rule::HfRule;
use super::spelling::{DATASETS, MAIN, parse_name, parse_revision, revisions};
use super::{AGENTS, FILE, HF, HuggingFace, INFO, MODEL_CODE, PICKLE, TREE};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Info, Names, Package, PageUse, Pattern, Purl, RouteKind, Row, RuleTable, Rules, Spec, Versions};

pub const HUB: &str = "huggingface.co";

static FACTS: Info = Info {
    findings: &[PICKLE, MODEL_CODE],
    rule_options: &["files", "upstream"],
    any_version: MAIN,
    component: "machine-learning-model",
    example_url: |_| format!("https://{HUB}/"),
    page_use: PageUse::Browsing,
    has_several_files: true,
    files_are_paths: true,
    usual_hosts: &[HUB],
    ..Info::new("hf", "/hf/api/models/door-probe-unlisted", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&INFO, &TREE, &FILE, &AGENTS];

impl Names for HuggingFace {
    fn info(&self) -> &'static Info {
        &FACTS
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (name, revision) = text.split_once('@').map_or((text, None), |(name, revision)| (name, Some(revision)));
        Ok((parse_name(name)?, revision.map(parse_revision).transpose()?))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, revision) = text.split_once('@').map_or((text, None), |(name, revision)| (name, Some(revision)));
        parse_name(&Pattern::sample(name))?;
        let only = |own: String| Arc::new(move |other: &str| other == own) as Versions;
        Ok((self.fold(name), revision.map(parse_revision).transpose()?.map(only)))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        self.parse_package(text).map(|(name, revision)| Spec::new(HF, &name, revision))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<HfRule>(parse_name)
    }

    fn fold(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn compare_versions(&self, _: &str, _: &str) -> Option<Ordering> {
        None
    }

    fn is_version_of(&self, row: Row<'_>, version: &str) -> bool {
        row.package().version_text() == version || revisions(row.artifact).any(|own| own == version)
    }

    fn other_names(&self, row: Row<'_>) -> Vec<Package> {
        revisions(row.artifact).map(|revision| Package::new(HF, &row.package().name, Some(revision))).collect()
    }

    fn purl(&self, package: &Package, _: Option<Digest>, _: Option<Row<'_>>) -> Purl {
        let own = package.name.strip_prefix(DATASETS).unwrap_or(&package.name);
        let (namespace, name) = own.split_once('/').map_or((None, own), |(owner, name)| (Some(owner.into()), name));
        let kind = (own != package.name).then(|| "dataset".into());
        Purl {
            kind: "huggingface",
            namespace,
            name: name.into(),
            version: package.version.clone(),
            qualifiers: vec![("type", kind)],
        }
    }
}
