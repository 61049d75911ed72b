//! What a request asks for, once parsed. A route is all that a decision knows of a request.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Ecosystem, Package, pypi};
use crate::digest::Digest;

/// Records hold this whole, so its JSON is part of the log's format. Every kind after `File` is written as a
/// [`Resource`](super::Resource).
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    PypiRoot {
        format: pypi::Format,
    },
    PypiPage {
        name: String,
        format: pypi::Format,
    },
    /// A page asked for without its final slash (`slash` is false), or by another spelling.
    PypiRedirect {
        name: Option<String>,
        slash: bool,
    },
    PypiFile {
        filename: String,
    },
    PypiMetadata {
        filename: String,
    },
    CargoConfig {
        base: String,
        auth_required: bool,
    },
    CargoIndex {
        name: String,
    },
    CargoCrate {
        name: String,
        version: String,
    },
    OciPing,
    /// `name` is `REGISTRY/REPOSITORY` here and below; `reference` is a tag or `sha256:HEX`.
    OciManifest {
        name: String,
        reference: String,
    },
    OciBlob {
        name: String,
        digest: Digest,
    },
    /// `asked` is the repository as the client spelt it, which the page repeats.
    OciTags {
        name: String,
        asked: String,
        n: Option<u32>,
        last: Option<String>,
    },
    OciReferrers {
        name: String,
        digest: Digest,
        artifact_type: Option<String>,
    },
    /// `location` is the URL without its scheme.
    File {
        location: String,
    },
    /// PyPI's JSON API, for a project or one release. `base` is the site that its links name, or empty for the same one.
    PypiJson {
        name: String,
        version: Option<String>,
        base: String,
    },
}

/// A response that is built, not stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub content_type: Cow<'static, str>,
    pub body: Bytes,
    /// For a tag list that goes on: the last tag of this page.
    pub more_after: Option<String>,
}

/// A request that is no route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unrouted {
    pub status: u16,
    /// The error code for container clients.
    pub oci_code: &'static str,
    pub why: &'static str,
}

impl Route {
    pub fn ecosystem(&self) -> Ecosystem {
        match self {
            Self::PypiRoot { .. }
            | Self::PypiPage { .. }
            | Self::PypiRedirect { .. }
            | Self::PypiFile { .. }
            | Self::PypiMetadata { .. }
            | Self::PypiJson { .. } => Ecosystem::Pypi,
            Self::CargoConfig { .. } | Self::CargoIndex { .. } | Self::CargoCrate { .. } => Ecosystem::Cargo,
            Self::File { .. } => Ecosystem::File,
            _ => Ecosystem::Oci,
        }
    }

    /// The package that the route itself names, whether or not it is pinned.
    pub fn package(&self) -> Option<Package> {
        let named = |name: &str, version: Option<&str>| Some(Package::new(self.ecosystem(), name, version));
        match self {
            Self::PypiRoot { .. } | Self::CargoConfig { .. } | Self::OciPing => None,
            Self::PypiRedirect { name, .. } => named(name.as_deref()?, None),
            Self::PypiJson { name, version, .. } => named(name, version.as_deref()),
            Self::PypiFile { filename } | Self::PypiMetadata { filename } => pypi::package_of_file(filename),
            Self::PypiPage { name, .. }
            | Self::CargoIndex { name }
            | Self::OciBlob { name, .. }
            | Self::OciTags { name, .. }
            | Self::OciReferrers { name, .. } => named(name, None),
            Self::CargoCrate { name, version } | Self::OciManifest { name, reference: version } => {
                named(name, Some(version))
            }
            Self::File { location } => named(&format!("https://{location}"), None),
        }
    }
}

impl Page {
    pub fn new(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { content_type: content_type.into(), body: body.into(), more_after: None }
    }
}

impl Unrouted {
    pub const NO_SUCH_ROUTE: Self = Self::new(404, "NAME_UNKNOWN", "the door has no such route");

    pub const fn new(status: u16, oci_code: &'static str, why: &'static str) -> Self {
        Self { status, oci_code, why }
    }
}
