//! A pinned file, with all that is needed to fetch it. Upstream requests are built from this alone.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::digest::Blob;
use crate::model::{Meta, Package, Part, Row};
use crate::text::redact;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wanted {
    pub package: Package,
    pub upstream: Option<String>,
    pub blob: Blob,
    /// The name of the artifact that it is, or is a part of.
    pub artifact: String,
    /// That artifact's date, by which an archive may find it.
    pub uploaded: Option<Timestamp>,
    /// For a part: its kind, and the artifact's own file.
    pub part: Option<(Cow<'static, str>, Blob)>,
    /// That part's own.
    pub meta: Meta,
}

impl Wanted {
    /// Every file that a client can get through a row.
    pub fn all(row: Row<'_>) -> impl Iterator<Item = Self> {
        row.files().map(move |(_, part)| Self::of(row, part))
    }

    pub fn of(row: Row<'_>, part: Option<&Part>) -> Self {
        let Row { pin, artifact } = row;
        Self {
            package: pin.package.clone(),
            upstream: pin.upstream.clone(),
            blob: part.map_or(artifact.blob, |part| part.blob),
            artifact: artifact.name.clone(),
            uploaded: artifact.uploaded,
            part: part.map(|part| (part.kind.clone(), artifact.blob)),
            meta: part.map(|part| part.meta.clone()).unwrap_or_default(),
        }
    }

    /// For a file whose URL is all that is needed, or a replay, which fetches nothing.
    pub fn unpinned(package: Package, blob: Blob) -> Self {
        let (artifact, meta) = Default::default();
        Self { package, upstream: None, blob, artifact, uploaded: None, part: None, meta }
    }

    pub fn upstream(&self) -> &str {
        self.upstream.as_deref().unwrap_or_default()
    }

    pub fn is_part(&self, kind: &str) -> bool {
        self.part.as_ref().is_some_and(|(own, _)| own == kind)
    }

    /// The artifact that this is read out of, if it is never downloaded itself.
    pub fn derived_from(&self) -> Option<Self> {
        let (kind, blob) = self.part.as_ref()?;
        let is_derived = self.package.ecosystem.info().derived_parts.contains(&&**kind);
        is_derived.then(|| Self { blob: *blob, part: None, meta: Meta::default(), ..self.clone() })
    }

    /// A snapshot that is read back from the log has its URLs redacted, and only the whole one can be fetched.
    pub fn stands_for(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.package, &other.package);
        let is_redacted = own.ecosystem.names_are_urls() && redact::url(&own.name) == theirs.name;
        self == other || self.blob == other.blob && own.ecosystem == theirs.ecosystem && is_redacted
    }
}
