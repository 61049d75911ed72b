//! How debs are named in commands, allowlists and records.

use std::cmp::Ordering;
use std::sync::Arc;

use super::deb::{self, Listing};
use super::rule::{AptRule, Wildcard};
use super::spelling::{compare_versions, parse_name, parse_version};
use super::{APT, Apt, DEB, GENERATED_SCRIPT, HOOK, OPTIONAL, PACKAGES, RELEASE, SCRIPT};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Info, Names, Package, PageUse, Pattern, Purl, RouteKind, Row, RuleTable, Rules, Spec, Versions};

static INFO: Info = Info {
    findings: &[SCRIPT, GENERATED_SCRIPT, HOOK],
    rule_options: &["upstream", "suite", "dependencies", "recommends"],
    lockfiles: &["a dpkg status file"],
    osv_names: &["Debian", "Ubuntu"],
    example_url: |_| "http://mirror.example/debian/".into(),
    page_use: PageUse::Browsing,
    sign_of_a_missing_name: Some("Unable to locate package NAME"),
    index_folder: Some("/dists/"),
    has_several_files: true,
    has_suites: true,
    ..Info::new("apt", "/apt/debian/pool/door-probe-unlisted_1_all.deb", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&RELEASE, &PACKAGES, &DEB, &OPTIONAL];

impl Names for Apt {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (name, version) = split(text);
        version.map(parse_version).transpose()?;
        Ok((parse_name(name)?, version.map(str::to_owned)))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, bound) = text.split_at(text.find(['<', '>', '=']).unwrap_or(text.len()));
        parse_name(&Pattern::sample(name.trim()))?;
        let (operator, version) = bound.split_at(bound.find(|c| !"<>=".contains(c)).unwrap_or(bound.len()));
        let compared = |holds: fn(Ordering) -> bool| {
            let bound = parse_version(version.trim())?;
            Ok::<Versions, String>(Arc::new(move |other| parse_version(other).is_ok_and(|own| holds(own.cmp(&bound)))))
        };
        let versions: Option<Versions> = match operator {
            "" => None,
            "=" => Some(version.trim().parse::<Wildcard>().map(|it| Arc::new(move |other: &str| it.takes(other)))?),
            "<" | "<<" => Some(compared(Ordering::is_lt)?),
            "<=" => Some(compared(Ordering::is_le)?),
            ">" | ">>" => Some(compared(Ordering::is_gt)?),
            ">=" => Some(compared(Ordering::is_ge)?),
            _ => return Err("a deb's version follows one of =, <, <=, > and >=".into()),
        };
        Ok((name.trim().to_owned(), versions))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        let (name, version) = split(text);
        version.map(str::parse::<Wildcard>).transpose()?;
        Ok(Spec::new(APT, &parse_name(name)?, version.map(str::to_owned)))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<AptRule>(parse_name)
    }

    fn separator(&self, _: &str) -> &'static str {
        "="
    }

    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        compare_versions(a, b)
    }

    fn purl(&self, package: &Package, _: Option<Digest>, row: Option<Row<'_>>) -> Purl {
        let listing = row.and_then(|row| Listing::all(row.artifact).next());
        let origin = listing.and_then(|listing| listing.suite_field("Origin")?.split([' ', '/']).next());
        let vendor = origin.filter(|origin| !origin.is_empty()).or(row.map(|row| deb::location(&row.artifact.name).0));
        let codename = listing.and_then(|listing| listing.suite_field("Codename")?.split('-').next());
        let arch = row.map(|row| deb::field(row.artifact, "Architecture"));
        Purl {
            kind: "deb",
            namespace: Some(vendor.unwrap_or("unknown").to_lowercase()),
            name: package.name.clone(),
            version: package.version.clone(),
            qualifiers: vec![("arch", arch.map(str::to_owned)), ("distro", codename.map(str::to_owned))],
        }
    }
}

fn split(text: &str) -> (&str, Option<&str>) {
    text.split_once('=').map_or((text, None), |(name, version)| (name, Some(version)))
}
