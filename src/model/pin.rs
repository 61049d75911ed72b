//! What a lock holds, in one shape for every ecosystem.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Ecosystem, Finding, Package, Route, Via};
use crate::digest::{Blob, Digest};

/// One version of a package.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub package: Package,
    /// The upstream's key, where the package's name does not say it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// Empty in a snapshot, so that lists can share the pin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Via>,
    /// What the next locking must know. Empty in a snapshot too.
    #[serde(default, skip_serializing_if = "Meta::is_empty")]
    pub notes: Meta,
    pub artifacts: Vec<Artifact>,
}

/// The unit of approval: a wheel, a crate, an image.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Artifact {
    pub name: String,
    pub blob: Blob,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploaded: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The further files that come with it. They may repeat `blob`, to say more of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Meta::is_empty")]
    pub meta: Meta,
}

/// Such as a wheel's metadata, or a layer.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub kind: Cow<'static, str>,
    pub blob: Blob,
    #[serde(default, skip_serializing_if = "Meta::is_empty")]
    pub meta: Meta,
}

/// What only the ecosystem reads, such as an index line. A sorted list takes far less memory than a map of so few.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Meta(Box<[(Cow<'static, str>, String)]>);

/// An artifact, and the pin that it is of.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub pin: &'a Pin,
    pub artifact: &'a Artifact,
}

/// One ecosystem's pins, in the order of their lookup keys.
#[derive(Clone, Copy)]
pub struct Pins<'a>(&'a [Arc<Pin>]);

impl Pin {
    pub fn new(package: Package, upstream: Option<String>, via: Vec<Via>, artifacts: Vec<Artifact>) -> Self {
        Self { package, upstream, via, notes: Meta::default(), artifacts }
    }

    pub fn ecosystem(&self) -> Ecosystem {
        self.package.ecosystem
    }

    pub fn identity(&self) -> Package {
        self.ecosystem().protocol().identity(self)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.artifacts.iter().map(|artifact| Row { pin: self, artifact })
    }

    /// The order of two pins of one name. One whose version is not valid comes first.
    pub fn compare_versions(&self, other: &Self) -> Ordering {
        let (names, own, other) = (self.ecosystem().protocol(), self.identity(), other.identity());
        let (own, other) = (own.version_text(), other.version_text());
        let is_valid = |version| names.compare_versions(version, version).is_some();
        names.compare_versions(own, other).unwrap_or_else(|| is_valid(own).cmp(&is_valid(other)))
    }
}

impl Artifact {
    pub fn new(name: String, blob: Blob) -> Self {
        Self { name, blob, uploaded: None, findings: Vec::new(), parts: Vec::new(), meta: Meta::default() }
    }

    pub fn parts_of_kind(&self, kind: &str) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.kind == kind)
    }
}

impl Part {
    pub fn new(kind: &'static str, blob: Blob) -> Self {
        Self { kind: kind.into(), blob, meta: Meta::default() }
    }
}

impl Meta {
    /// Of the entries that have a value.
    pub fn of(entries: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Self {
        let mut entries: Vec<_> = entries.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        entries.sort();
        Self(entries.into())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, value.as_str()))
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Of two entries with one key, the later counts.
impl FromIterator<(String, String)> for Meta {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(entries: I) -> Self {
        Self(BTreeMap::from_iter(entries).into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

impl Serialize for Meta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(|entries| Self(entries.into_iter().collect()))
    }
}

impl<'a> Row<'a> {
    pub fn package(self) -> &'a Package {
        &self.pin.package
    }

    pub fn ecosystem(self) -> Ecosystem {
        self.pin.ecosystem()
    }

    /// The digest that an approval names.
    pub fn sha256(self) -> Digest {
        self.artifact.blob.sha256
    }

    pub fn findings(self) -> &'a [Finding] {
        &self.artifact.findings
    }

    /// Whether `asked`, which may have no version, names this row.
    pub fn is(self, asked: &Package) -> bool {
        let is_version = |version: &String| self.ecosystem().protocol().is_version_of(self, version);
        self.package().same_name(asked) && asked.version.as_ref().is_none_or(is_version)
    }

    /// All the names by which a pattern catches it, its own first.
    pub fn names(self) -> Vec<Package> {
        [self.package().clone()].into_iter().chain(self.ecosystem().protocol().other_names(self)).collect()
    }

    pub fn is_source(self) -> bool {
        self.ecosystem().protocol().is_source(self.artifact)
    }

    pub fn route(self) -> Route {
        self.ecosystem().protocol().route_to(self.package(), Some(self.artifact))
    }

    pub fn is_derived(self, part: &Part) -> bool {
        self.ecosystem().info().derived_parts.contains(&&*part.kind)
    }

    /// Every file that a client can get through it, each with the part that it is.
    pub fn files(self) -> impl Iterator<Item = (Blob, Option<&'a Part>)> {
        let Artifact { blob, parts, .. } = self.artifact;
        let own = parts.iter().all(|part| part.blob != *blob || self.is_derived(part)).then_some((*blob, None));
        own.into_iter().chain(parts.iter().map(|part| (part.blob, Some(part))))
    }

    /// Those of them that come from the upstream.
    pub fn downloads(self) -> impl Iterator<Item = (Blob, Option<&'a Part>)> {
        self.files().filter(move |(_, part)| part.is_none_or(|part| !self.is_derived(part)))
    }

    pub fn size(self) -> u64 {
        self.downloads().fold(0, |size, (blob, _)| blob.size.saturating_add(size))
    }
}

impl<'a> Pins<'a> {
    /// Puts pins in the order that [`Self::of`] needs. Versions stay in theirs.
    pub fn sort(pins: &mut [Arc<Pin>]) {
        pins.sort_by_cached_key(|pin| (pin.ecosystem(), pin.ecosystem().lookup_key(&pin.package.name)));
    }

    pub fn of(sorted: &'a [Arc<Pin>], ecosystem: Ecosystem) -> Self {
        Self(equal_range(sorted, |pin| pin.ecosystem().cmp(&ecosystem)))
    }

    pub fn all(self) -> impl Iterator<Item = Row<'a>> {
        self.0.iter().flat_map(|pin| pin.rows())
    }

    /// The rows of a name, in any of its spellings.
    pub fn named(self, name: &str) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let wanted = self.0.first().map(|pin| pin.ecosystem().lookup_key(name)).unwrap_or_default();
        Self(equal_range(self.0, |pin| pin.ecosystem().lookup_key(&pin.package.name).cmp(&wanted))).all()
    }
}

/// The run of a sorted slice that compares equal.
fn equal_range<T>(sorted: &[T], compare: impl Fn(&T) -> Ordering) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| compare(item).is_lt())..];
    &rest[..rest.partition_point(|item| compare(item).is_eq())]
}
