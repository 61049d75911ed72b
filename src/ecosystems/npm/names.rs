//! How npm's packages are named in commands, allowlists and records.

use std::cmp::Ordering;
use std::sync::Arc;

use super::rule::NpmRule;
use super::spelling::{Wish, parse_name, parse_version, scope, split, without_scope};
use super::{AUDIT, GYP, LOCAL, NPM, Npm, PACKUMENT, RELEASE, SCRIPT, TARBALL};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Info, Names, Package, PageUse, Pattern, Purl, RouteKind, Row, RuleTable, Rules, Spec, Versions};

pub const REGISTRY: &str = "registry.npmjs.org";

static INFO: Info = Info {
    findings: &[SCRIPT, GYP, LOCAL],
    rule_options: &["keep", "upstream", "dependencies"],
    lockfiles: &["package-lock.json", "yarn.lock", "pnpm-lock.yaml", "package.json"],
    osv_names: &["npm"],
    example_url: |_| format!("https://{REGISTRY}/"),
    has_only_absolute_pages: true,
    page_use: PageUse::ResolvingAllTargets,
    has_scopes: true,
    usual_hosts: &[REGISTRY, "registry.yarnpkg.com"],
    ..Info::new("npm", "/npm/door-probe-unlisted", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&PACKUMENT, &RELEASE, &TARBALL, &AUDIT];

impl Names for Npm {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (name, version) = split(text);
        version.map(parse_version).transpose()?;
        Ok((parse_name(name)?, version.map(str::to_owned)))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, range) = split(text);
        // A wildcard may stand for the rest of a scope, and its slash.
        let open = if name.starts_with('@') && name.contains('*') && !name.contains('/') { "/x" } else { "" };
        parse_name(&format!("{}{open}", Pattern::sample(name)))?;
        let versions: Option<Versions> = match range.filter(|range| *range != "*").map(Wish::parse).transpose()? {
            None => None,
            // A range passes over pre-releases, which a denial must not.
            Some(Wish::Range(range)) => Some(Arc::new(move |other| {
                parse_version(other).is_ok_and(|other| range.satisfies_with_prerelease(&other, true))
            })),
            Some(_) => return Err("a tag moves, so give a version or a range".into()),
        };
        Ok((name.to_owned(), versions))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        let (name, wish) = split(text);
        wish.map(Wish::parse).transpose()?;
        Ok(Spec::new(NPM, &parse_name(name)?, wish.filter(|wish| !wish.is_empty()).map(str::to_owned)))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<NpmRule>(parse_name)
    }

    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        Some(parse_version(a).ok()?.cmp(&parse_version(b).ok()?))
    }

    fn purl(&self, Package { name, version, .. }: &Package, _: Option<Digest>, _: Option<Row<'_>>) -> Purl {
        let (namespace, name) = (scope(name).map(str::to_owned), without_scope(name).to_owned());
        Purl { kind: "npm", namespace, name, version: version.clone(), qualifiers: Vec::new() }
    }
}
