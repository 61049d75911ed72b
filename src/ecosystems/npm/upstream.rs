//! What is asked of an npm registry.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use nodejs_semver::Version;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use super::NPM;
use super::bounded::Bounded;
use super::manifest::Manifest;
use super::spelling::{is_tag, parse_version, tarball_path};
use crate::digest::Blob;
use crate::digest::stated::Checksum;
use crate::error::{Error, Result};
use crate::model::Package;
use crate::policy::Wanted;
use crate::resolve::json_weight;
use crate::text::json::without_lone_surrogates;
use crate::upstream::{
    Delivery, Expected, Fault, FillError, Recent, Remote, UpstreamRequest, Upstreams, below, blocking, if_present,
};

/// The largest public packuments have a third of this.
const PAGE_LIMIT: u64 = 128 << 20;
/// Of one version's entry, which in old packages holds the README.
const ENTRY_LIMIT: usize = 4 << 20;
const PARSED_ENTRY_LIMIT: usize = 64 << 20;
const PAGES_KEPT: u64 = 96 << 20;
const TAG_LIMIT: usize = 16;

pub struct Registry<'a> {
    upstreams: &'a Upstreams,
    pub remote: &'a Arc<Remote>,
    home: &'a Url,
}

struct Pages(Recent<Option<Arc<Packument>>>);

/// Most versions are never looked at, so each stays text until it is.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Packument {
    versions: Bounded<Box<RawValue>>,
    #[serde(rename = "dist-tags", deserialize_with = "only_texts")]
    tags: Bounded<String>,
    time: Bounded<Box<RawValue>>,
}

/// What the registry says of one version. Only its tarball says what it depends on for certain.
#[derive(Clone)]
pub struct Release {
    pub tarball: Url,
    pub hashes: Vec<Checksum>,
    pub uploaded: Option<Timestamp>,
    pub tags: Vec<String>,
    pub declared: Manifest,
    #[cfg_attr(not(feature = "record"), allow(dead_code, reason = "only a recording door reads it"))]
    pub has_script: bool,
    pub deprecation: Option<String>,
}

impl Default for Pages {
    fn default() -> Self {
        let weigh = |page: &Option<Arc<Packument>>| {
            let entries = page.iter().flat_map(|page| page.versions.0.iter().chain(&page.time.0));
            let tags = page.iter().flat_map(|page| &page.tags.0).map(|(tag, version)| 100 + tag.len() + version.len());
            entries.map(|(key, entry)| 100 + key.len() + entry.get().len()).chain(tags).sum()
        };
        Self(Recent::new(PAGES_KEPT, weigh))
    }
}

impl<'a> Registry<'a> {
    pub fn at(upstreams: &'a Upstreams, key: &str) -> Result<Self> {
        upstreams.registry(NPM, key).map(|(remote, home)| Self { upstreams, remote, home })
    }

    /// `None` if the registry lacks the name.
    pub async fn packument(&self, name: &str) -> Result<Option<Arc<Packument>>> {
        self.read(name).await.map_err(|fault| self.remote.context(Package::new(NPM, name, None), fault))
    }

    /// The tarball has every one of `hashes`, or is thrown away.
    pub async fn download(
        &self,
        package: &Package,
        url: &Url,
        hashes: &[Checksum],
        known: Option<Blob>,
    ) -> Result<Blob> {
        let expected = known.map_or_else(Expected::default, Expected::from);
        let delivery = Delivery { checksums: hashes, ..Delivery::new(self.remote, package, expected) };
        let request = UpstreamRequest::get(url.clone());
        let blob = self.upstreams.once(delivery, self.upstreams.deliver(delivery, &request)).await;
        blob.map_err(|fault| self.remote.context(package, fault))
    }

    /// Locks hold no URL. Nearly every registry has the usual one, which saves asking for the page.
    pub async fn fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        let (name, version) = (&wanted.package.name, wanted.package.version_text());
        let delivery = Delivery::new(self.remote, &wanted.package, wanted.blob.into());
        let usual = UpstreamRequest::get(below(self.home, &tarball_path(name, version)));
        let listed = async {
            let release = self.read(name).await?.and_then(|page| page.release(version, self.home)?.ok());
            Ok(release.map(|release| release.tarball))
        };
        self.upstreams.fill(delivery, self.upstreams.deliver_guessed(delivery, &usual, listed)).await
    }

    /// `None` if the packument lacks the version.
    pub fn release(&self, packument: &Packument, package: &Package) -> Result<Option<Release>> {
        let unusable = |why: String| -> Error { self.remote.context(package, Fault::unreadable("its entry", &why)) };
        packument.release(package.version_text(), self.home).transpose().map_err(unusable)
    }

    async fn read(&self, name: &str) -> Result<Option<Arc<Packument>>, Fault> {
        let read = async {
            // Only the full form has dates.
            let request = UpstreamRequest::page(below(self.home, &name.replace('/', "%2f")), "application/json");
            let Some(page) = if_present(self.remote.page(&request, PAGE_LIMIT).await)? else { return Ok(None) };
            let parsed = blocking(move || serde_json::from_str(&String::from_utf8_lossy(&{ page }.body))).await?;
            parsed.map(|it| Some(Arc::new(it))).map_err(|why| Fault::unreadable("its packument", &why.to_string()))
        };
        self.upstreams.memory::<Pages>().0.get(&self.remote.key, name, read).await
    }
}

impl Packument {
    /// Even an unpublished name keeps its times.
    pub fn is_blank(&self) -> bool {
        self.versions.0.is_empty() && self.time.0.is_empty()
    }

    /// The newest first.
    pub fn versions(&self) -> Vec<Version> {
        let mut versions = Vec::from_iter(self.versions.0.keys().filter_map(|text| parse_version(text).ok()));
        versions.sort_by(|a, b| b.cmp(a));
        versions
    }

    pub fn tagged(&self, tag: &str) -> Option<Version> {
        parse_version(self.tags.0.get(tag).filter(|version| self.versions.0.contains_key(*version))?).ok()
    }

    pub fn uploaded(&self, version: &str) -> Option<Timestamp> {
        serde_json::from_str(self.time.0.get(version)?.get()).ok()
    }

    fn release(&self, version: &str, home: &Url) -> Option<Result<Release, String>> {
        let read = |text: &str| {
            if text.len() > ENTRY_LIMIT || json_weight(text) > PARSED_ENTRY_LIMIT {
                return Err("it is over the limit of 4 MiB, or of 64 MiB once parsed".to_owned());
            }
            let json: Value = serde_json::from_str(&without_lone_surrogates(text)).map_err(|why| why.to_string())?;
            let tarball = json["dist"]["tarball"].as_str().and_then(|url| home.join(url).ok());
            let mut hashes = integrity(json["dist"]["integrity"].as_str().unwrap_or_default())?;
            hashes.extend(
                json["dist"]["shasum"]
                    .as_str()
                    .filter(|hex| !hex.is_empty())
                    .and_then(|hex| Checksum::new("sha1", hex)),
            );
            let tags = self.tags.0.iter().filter(|(tag, own)| *own == version && is_tag(tag));
            let scripts = ["preinstall", "install", "postinstall"].map(|script| &json["scripts"][script]);
            Ok(Release {
                tarball: tarball.ok_or("it has no tarball")?,
                hashes: Some(hashes).filter(|all| !all.is_empty()).ok_or("it states no hash of its tarball")?,
                uploaded: self.uploaded(version),
                tags: tags.map(|(tag, _)| tag.clone()).take(TAG_LIMIT).collect(),
                declared: Manifest::of(json["name"].as_str().unwrap_or_default(), &json),
                has_script: json["hasInstallScript"] == true || scripts.iter().any(|script| !script.is_null()),
                deprecation: json["deprecated"].as_str().filter(|why| !why.is_empty()).map(str::to_owned),
            })
        };
        self.versions.0.get(version).map(|entry| read(entry.get()))
    }
}

impl Release {
    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        let texts = self.tags.iter().chain(&self.deprecation).map(String::len).sum::<usize>();
        size_of::<Self>() + self.tarball.as_str().len() + texts + json_weight(&self.declared.to_text())
    }
}

/// A tag that was removed may be left as `null`.
fn only_texts<'de, D: Deserializer<'de>>(from: D) -> Result<Bounded<String>, D::Error> {
    let text = |(tag, value): (String, Box<RawValue>)| Some((tag, serde_json::from_str(value.get()).ok()?));
    Ok(Bounded(Bounded::deserialize(from)?.0.into_iter().filter_map(text).collect()))
}

/// The hashes of <https://www.w3.org/TR/SRI/>. A file must have them all.
pub fn integrity(text: &str) -> Result<Vec<Checksum>, String> {
    let hash = |word: &str| {
        let (algorithm, digest) = word.split('?').next()?.split_once('-')?;
        Checksum::new(algorithm, &hex::encode(BASE64_STANDARD.decode(digest).ok()?))
    };
    let hashes = text.split_whitespace().map(hash).collect::<Option<Vec<_>>>().filter(|all| all.len() <= 8);
    hashes.ok_or_else(|| "its integrity is not up to 8 hashes like sha512-BASE64".to_owned())
}
