//! Packuments, and the page of one version.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Serialize;

use super::manifest::{Manifest, replaces_tool};
use super::spelling::{LATEST, parse_version, tarball_path, words};
use super::{GYP, LOCAL, RELEASE, SCRIPT, key};
use crate::ecosystems::pypi::findings::REPLACES_TOOL;
use crate::model::{FindingKind, Page, Route, Row};

/// One version, as a page has it.
pub struct Entry<'a> {
    pub version: &'a str,
    pub manifest: Manifest,
    /// It makes npm read the scripts from the tarball.
    pub has_script: bool,
    /// Both in hex.
    pub sha512: Option<&'a str>,
    pub sha1: Option<&'a str>,
    pub uploaded: Option<Timestamp>,
    pub tags: Vec<&'a str>,
}

#[derive(Serialize)]
struct Packument<'a> {
    name: &'a str,
    #[serde(rename = "dist-tags")]
    tags: BTreeMap<&'a str, &'a str>,
    versions: BTreeMap<&'a str, Version<'a>>,
    time: BTreeMap<&'a str, Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Version<'a> {
    name: &'a str,
    version: &'a str,
    #[serde(flatten)]
    manifest: &'a Manifest,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_install_script: bool,
    dist: Dist<'a>,
}

#[derive(Serialize)]
struct Dist<'a> {
    tarball: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    integrity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shasum: Option<&'a str>,
}

impl<'a> Entry<'a> {
    /// The manifest is only the lock's word, so it gets no command or path that would have needed approval.
    pub fn pinned(row: Row<'a>) -> Self {
        let has = |kinds: &[FindingKind]| row.findings().iter().any(|finding| kinds.contains(&finding.kind));
        let mut manifest = Manifest::pinned(row.artifact);
        manifest.bin.retain(|command, _| has(&[REPLACES_TOOL]) || !replaces_tool(&row.package().name, command));
        if !has(&[LOCAL]) {
            manifest.drop_local_needs();
        }
        // Yarn fails on an optional dependency that has no page.
        for name in words(row.artifact, key::LEFT_OUT) {
            if manifest.optional_dependencies.remove(name).is_some() {
                manifest.dependencies.remove(name);
            }
        }
        Self {
            version: row.package().version_text(),
            manifest,
            has_script: has(&[SCRIPT, GYP, FindingKind::AMBIGUOUS]),
            sha512: row.artifact.meta.get(key::SHA512),
            sha1: row.artifact.meta.get(key::SHA1),
            uploaded: row.artifact.uploaded,
            tags: words(row.artifact, key::TAGS).collect(),
        }
    }

    /// Whether the page of one version could be this. Any may stand for `latest`.
    pub fn answers_to(&self, asked: &str) -> bool {
        asked == LATEST || asked == self.version || self.tags.contains(&asked)
    }
}

/// `entries` is not empty.
pub fn render(route: &Route, mut entries: Vec<Entry<'_>>) -> Page {
    entries.sort_by_cached_key(|entry| parse_version(entry.version).ok());
    let (name, base) = (route.text("name"), route.text("base"));
    let newest = entries.iter().rfind(|entry| !entry.version.contains('-')).or(entries.last());
    let tagged = entries.iter().flat_map(|entry| entry.tags.iter().map(|tag| (*tag, entry.version)));
    let tags = BTreeMap::from_iter(newest.map(|entry| (LATEST, entry.version)).into_iter().chain(tagged));
    let versions = BTreeMap::from_iter(entries.iter().map(|entry| (entry.version, version(name, base, entry))));
    let body = if route.is(&RELEASE) {
        let asked = route.text("asked");
        serde_json::to_vec(&versions.get(tags.get(asked).copied().unwrap_or(asked)))
    } else {
        let time = entries.iter().filter_map(|entry| Some((entry.version, entry.uploaded?))).collect();
        serde_json::to_vec(&Packument { name, tags, versions, time })
    };
    Page::new("application/json", body.expect("it has only text keys"))
}

fn version<'a>(name: &'a str, base: &str, entry: &'a Entry<'_>) -> Version<'a> {
    let sha512 = entry.sha512.and_then(|text| hex::decode(text).ok());
    let dist = Dist {
        tarball: format!("{base}/{}", tarball_path(name, entry.version)),
        integrity: sha512.map(|bytes| format!("sha512-{}", BASE64_STANDARD.encode(bytes))),
        shasum: entry.sha1,
    };
    Version { name, version: entry.version, manifest: &entry.manifest, has_install_script: entry.has_script, dist }
}
