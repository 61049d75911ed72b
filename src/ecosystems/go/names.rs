//! How modules are named in commands, allowlists and records.

use std::cmp::Ordering;
use std::sync::Arc;

use super::rule::GoRule;
use super::spelling::{Query, answers_to, is_path, is_revision, parse_name, version};
use super::{GO, Go, INFO, LATEST, LIST, MOD, SUMDB, TOOLCHAIN, ZIP};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Info, Names, Package, PageUse, Pattern, Purl, RouteKind, Row, RuleTable, Rules, Spec, Versions};

pub const PROXY: &str = "proxy.golang.org";

static FACTS: Info = Info {
    findings: &[TOOLCHAIN],
    rule_options: &["upstream", "dependencies"],
    lockfiles: &["go.sum"],
    osv_names: &["Go"],
    example_url: |_| format!("https://{PROXY}/"),
    page_use: PageUse::Browsing,
    has_several_files: true,
    has_checksum_db: true,
    usual_hosts: &[PROXY],
    ..Info::new("go", "/go/modules.invalid/door-probe/unlisted/@v/list", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&LIST, &LATEST, &INFO, &MOD, &ZIP, &SUMDB];

impl Names for Go {
    fn info(&self) -> &'static Info {
        &FACTS
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (name, version) = split(text);
        version.map(Query::parse).transpose()?;
        if version.is_some_and(|version| !is_revision(version)) {
            return Err("give one version here, like v1.2.3".into());
        }
        Ok((parse_name(name)?, version.map(str::to_owned)))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, query) = split(text);
        // A wildcard may stand for the host's dot.
        if !(name.contains('*') && is_path(&Pattern::sample(name))) {
            parse_name(&Pattern::sample(name))?;
        }
        let versions: Option<Versions> = match query.filter(|query| *query != "*").map(Query::parse).transpose()? {
            None => None,
            Some(Query::Latest | Query::Revision(_)) => {
                return Err("give a version, its start, or a bound like <v1.2".into());
            }
            Some(query) => Some(Arc::new(move |other| query.takes(other))),
        };
        Ok((name.to_owned(), versions))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        let (name, query) = split(text);
        query.map(Query::parse).transpose()?;
        Ok(Spec::new(GO, &parse_name(name)?, query.filter(|query| *query != "latest").map(str::to_owned)))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<GoRule>(parse_name)
    }

    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        Some(version(a)?.cmp(&version(b)?))
    }

    fn is_version_of(&self, row: Row<'_>, version: &str) -> bool {
        answers_to(row.package().version_text(), row.artifact, version)
    }

    fn purl(&self, package: &Package, _: Option<Digest>, _: Option<Row<'_>>) -> Purl {
        let (namespace, name) =
            package.name.rsplit_once('/').map_or((None, &*package.name), |(start, name)| (Some(start.into()), name));
        Purl { kind: "golang", namespace, name: name.into(), version: package.version.clone(), qualifiers: Vec::new() }
    }
}

fn split(text: &str) -> (&str, Option<&str>) {
    text.split_once('@').map_or((text, None), |(name, version)| (name, Some(version)))
}
