//! How repositories are named in commands, allowlists and records.

use std::cmp::Ordering;
use std::sync::Arc;

use super::pinned::{self, HEAD};
use super::rule::GitRule;
use super::spelling::{may_be_commit, parse_name, parse_revision, split};
use super::{BUILD_FILE, GIT, Git, PACK, REFS, ROUND};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Info, Names, Package, PageUse, Pattern, Purl, RouteKind, Row, RuleTable, Rules, Spec, Versions};

static INFO: Info = Info {
    findings: &[BUILD_FILE],
    rule_options: &["dependencies"],
    any_version: HEAD,
    example_url: |host| format!("https://{host}/"),
    page_use: PageUse::Browsing,
    keys_are_hosts: true,
    ..Info::new("git", "/git/door-probe.invalid/door-probe/unlisted/info/refs?service=git-upload-pack", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&REFS, &ROUND, &PACK];

impl Names for Git {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (name, revision) = split(text);
        Ok((parse_name(&name)?, revision.as_deref().map(parse_revision).transpose()?))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, revision) = text.split_once('@').map_or((text, None), |(name, revision)| (name, Some(revision)));
        let name = name.strip_suffix(".git").unwrap_or(name);
        parse_name(&Pattern::sample(&if name.ends_with('*') { format!("{name}/x") } else { name.into() }))?;
        let only = |own: String| {
            Arc::new(move |other: &str| other == own || may_be_commit(&own) && other.starts_with(&own)) as Versions
        };
        Ok((self.fold(name), revision.map(parse_revision).transpose()?.map(only)))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        self.parse_package(text).map(|(name, revision)| Spec::new(GIT, &name, revision))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<GitRule>(parse_name)
    }

    /// As the large forges do.
    fn fold(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn compare_versions(&self, _: &str, _: &str) -> Option<Ordering> {
        None
    }

    fn is_version_of(&self, row: Row<'_>, version: &str) -> bool {
        pinned::has_revision(row.artifact, version)
    }

    fn other_names(&self, row: Row<'_>) -> Vec<Package> {
        let revisions = pinned::revisions(row.artifact).map(|(revision, _)| revision);
        let all = revisions.chain(pinned::commits(&row.artifact.name).skip(1));
        all.map(|revision| Package::new(GIT, &row.package().name, Some(revision))).collect()
    }

    fn purl(&self, package: &Package, _: Option<Digest>, _: Option<Row<'_>>) -> Purl {
        let url = format!("git+https://{}@{}", package.name, package.version_text());
        Purl {
            kind: "generic",
            namespace: None,
            name: package.name.rsplit('/').next().unwrap_or_default().to_owned(),
            version: package.version.clone(),
            qualifiers: vec![("vcs_url", Some(url))],
        }
    }
}
