//! How conda's packages are named in commands, allowlists and records.

use std::cmp::Ordering;
use std::sync::Arc;

use super::rule::CondaRule;
use super::spelling::{self, Location, match_spec, parse_name, parse_version, parts, split, takes};
use super::{ACTIVATION, CONDA, Conda, LINK_SCRIPT, OPTIONAL, PACKAGE, REPODATA};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Info, Names, Package, PageUse, Pattern, Purl, RouteKind, Row, RuleTable, Rules, Spec, Versions};

static INFO: Info = Info {
    findings: &[LINK_SCRIPT, ACTIVATION],
    rule_options: &["upstream", "dependencies"],
    lockfiles: &["environment.yml", "an explicit list of conda's", "conda-lock.yml", "pixi.lock"],
    example_url: |key| format!("https://channels.example/{key}/"),
    page_use: PageUse::Browsing,
    sign_of_a_missing_name: Some("NAME does not exist"),
    index_folder: Some("/noarch/repodata"),
    has_several_files: true,
    has_channels: true,
    ..Info::new("conda", "/conda/main/noarch/door-probe-unlisted-1-0.conda", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&REPODATA, &PACKAGE, &OPTIONAL];

impl Names for Conda {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (name, version) = split(text);
        let version = version.map(|version| version.trim_start_matches("=="));
        version.map(parse_version).transpose()?;
        Ok((parse_name(name)?, version.map(str::to_owned)))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, wish) = split(text);
        let sample = parse_name(&Pattern::sample(name))?;
        let spec = wish.filter(|wish| *wish != "*").map(|wish| match_spec(&sample, wish)).transpose()?;
        if spec.as_ref().is_some_and(|spec| spec.build.is_some()) {
            return Err("a pattern is for all builds of a version. Leave the build out".into());
        }
        Ok((name.to_ascii_lowercase(), spec.map(|spec| Arc::new(move |other: &str| takes(&spec, other)) as Versions)))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        let (name, wish) = split(text);
        let name = parse_name(name)?;
        wish.map(|wish| match_spec(&name, wish)).transpose()?;
        Ok(Spec::new(CONDA, &name, wish.map(str::to_owned)))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<CondaRule>(parse_name)
    }

    fn separator(&self, version: &str) -> &'static str {
        spelling::separator(version)
    }

    fn exactly(&self, version: &str) -> String {
        format!("=={version}")
    }

    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        Some(parse_version(a).ok()?.cmp(&parse_version(b).ok()?))
    }

    fn purl(&self, package: &Package, _: Option<Digest>, row: Option<Row<'_>>) -> Purl {
        let place = row.map(|row| Location::of(&row.artifact.name));
        let qualifiers = [
            ("build", place.and_then(|it| parts(it.file)).map(|[.., build]| build)),
            ("channel", place.map(|it| it.channel)),
            ("subdir", place.map(|it| it.subdir)),
            ("type", place.map(|it| if it.file.ends_with(".conda") { "conda" } else { "tar.bz2" })),
        ];
        let qualifiers = qualifiers.map(|(key, value)| (key, value.map(str::to_owned))).into();
        Purl {
            kind: "conda",
            namespace: None,
            name: package.name.clone(),
            version: package.version.clone(),
            qualifiers,
        }
    }
}
