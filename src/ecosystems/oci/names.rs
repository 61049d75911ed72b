//! How images are spelt, and the facts that shared code needs.

use std::cmp::Ordering;
use std::sync::Arc;

use super::routes::{BLOB, MANIFEST, PING, REFERRERS, TAGS};
use super::rule::OciRule;
use super::{ONBUILD, Oci, Reference, parse_name, qualify, split_reference};
use crate::digest::Digest;
use crate::ecosystems::OCI;
use crate::error::Result;
use crate::model::v1::key;
use crate::model::{
    Info, Names, Package, PageUse, Pattern, Pin, Purl, RouteKind, Row, RuleTable, Rules, Spec, Versions, file_url,
};

static INFO: Info = Info {
    prefix: "v2",
    findings: &[ONBUILD],
    any_version: "latest",
    lockfiles: &["a Dockerfile", "a Compose file"],
    component: "container",
    example_url: |key| format!("https://{}", if key == "docker.io" { "registry-1.docker.io" } else { key }),
    page_use: PageUse::Browsing,
    has_dates: false,
    keys_are_hosts: true,
    ..Info::new("oci", "/v2/door-probe/unlisted/manifests/1", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&PING, &MANIFEST, &BLOB, &TAGS, &REFERRERS];

/// A version is `TAG`, `sha256:HEX` or `TAG@sha256:HEX`.
impl Names for Oci {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (name, reference) = split_reference(text);
        let reference = reference.map(str::parse::<Reference>).transpose()?;
        Ok((parse_name(name)?, reference.map(|reference| reference.to_string())))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let (name, reference) = split_reference(text);
        parse_name(&Pattern::sample(name))?;
        let name = if name.starts_with('*') { name.to_owned() } else { qualify(name) };
        let Some(wanted) = reference.filter(|reference| *reference != "*") else { return Ok((name, None)) };
        let Reference { tag, digest } = wanted.parse()?;
        let matches =
            move |found: Reference| digest.is_some() && digest == found.digest || tag.is_some() && tag == found.tag;
        Ok((name, Some(Arc::new(move |reference| reference.parse().is_ok_and(&matches)))))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        self.parse_package(text).map(|(name, reference)| Spec::new(OCI, &name, reference))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.by_name::<OciRule>(parse_name)
    }

    fn separator(&self, version: &str) -> &'static str {
        if version.starts_with("sha256:") { "@" } else { ":" }
    }

    /// Tags have no order but that of their text.
    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering> {
        Some(a.parse::<Reference>().ok()?.cmp(&b.parse().ok()?))
    }

    fn is_version_of(&self, row: Row<'_>, version: &str) -> bool {
        version.parse::<Reference>().is_ok_and(|asked| match asked.digest {
            Some(digest) => row.artifact.parts_of_kind(key::MANIFEST).any(|manifest| manifest.blob.sha256 == digest),
            None => asked.tag == Reference::of(row.pin).tag,
        })
    }

    /// Tag and digest both, since a lock may hold one tag at two digests for two sources.
    fn identity(&self, pin: &Pin) -> Package {
        Package::new(OCI, &pin.package.name, Some(&Reference::of(pin).to_string()))
    }

    /// An image also goes by the digest of each of its manifests.
    fn other_names(&self, row: Row<'_>) -> Vec<Package> {
        let digests = row.artifact.parts_of_kind(key::MANIFEST).map(|manifest| manifest.blob.sha256.prefixed());
        digests.map(|digest| Package::new(OCI, &row.package().name, Some(&digest))).collect()
    }

    fn purl(&self, package: &Package, file: Option<Digest>, _: Option<Row<'_>>) -> Purl {
        let tag = package.version_text().parse::<Reference>().ok().and_then(|reference| reference.tag);
        Purl {
            kind: "oci",
            namespace: None,
            name: file_url::file_name(&package.name).to_owned(),
            version: file.as_ref().map(Digest::prefixed),
            qualifiers: vec![("repository_url", Some(package.name.clone())), ("tag", tag)],
        }
    }
}
