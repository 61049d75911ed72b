//! The four arrays of pins, and their conversions to and from the shared [`Pin`].

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::digest::{Blob, Digest};
use crate::model::{Artifact, Ecosystem, Finding, Meta, Package, Part, Pin, Via, file_url};

/// The names that their fields have in a shared pin's `meta`, `notes` and `parts`.
pub mod key {
    pub const REQUIRES_PYTHON: &str = "requires_python";
    pub const YANKED: &str = "yanked";
    pub const METADATA: &str = "metadata";
    pub const INDEX: &str = "index";
    pub const REFERRERS: &str = "referrers";
    pub const MANIFEST: &str = "manifest";
    pub const BLOB: &str = "blob";
    pub const MEDIA_TYPE: &str = "media_type";
    pub const REFERS: &str = "refers";
}

/// Pins as they are written. Those of every later ecosystem are in `later`, as they are.
#[derive(Default)]
pub struct Arrays {
    pub pypi: Vec<Release>,
    pub cargo: Vec<Crate>,
    pub oci: Vec<Image>,
    pub file: Vec<PlainFile>,
    pub later: Vec<Pin>,
}

/// A Python release.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub name: String,
    pub version: String,
    pub upstream: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Via>,
    pub files: Vec<Distribution>,
}

/// A wheel or an sdist.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distribution {
    pub name: String,
    pub sha256: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploaded: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires_python: Option<String>,
    /// The reason, which may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
    /// The wheel's own `METADATA` file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Blob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// One version of a crate.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crate {
    /// Spelt as the index spells it.
    pub name: String,
    pub version: String,
    pub upstream: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Via>,
    pub sha256: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploaded: Option<Timestamp>,
    /// The upstream's index line, byte for byte, without its newline.
    pub index: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// `REGISTRY/REPOSITORY`. The registry is the upstream's key.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// The manifest or index that the tag names. Approvals name this.
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Via>,
    /// Whether the registry was asked for its referrers, where the manifests would suggest otherwise. Only in locks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub referrers: Option<bool>,
    /// That one, its descendants for the listed platforms, and any pinned referrers.
    pub manifests: Vec<Manifest>,
    /// Their configurations and layers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blobs: Vec<Blob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub sha256: Digest,
    pub size: u64,
    pub media_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refers: Option<Referrer>,
}

/// What the referrers page says of a manifest that has a `subject`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Referrer {
    pub subject: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlainFile {
    pub url: String,
    pub sha256: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl Arrays {
    pub fn of<'a>(pins: impl IntoIterator<Item = &'a Pin>) -> Self {
        let mut arrays = Self::default();
        for pin in pins {
            match pin.ecosystem().as_str() {
                "pypi" => arrays.pypi.push(pin.into()),
                "cargo" => arrays.cargo.push(pin.into()),
                "oci" => arrays.oci.push(pin.into()),
                "file" => arrays.file.push(pin.into()),
                _ => arrays.later.push(pin.clone()),
            }
        }
        arrays
    }

    pub fn into_pins(self) -> Result<Vec<Pin>, String> {
        let has_own_array = |pin: &&Pin| ["pypi", "cargo", "oci", "file"].contains(&pin.ecosystem().as_str());
        if let Some(pin) = self.later.iter().find(has_own_array) {
            return Err(format!("{} is under `pin`, but its ecosystem has an array of its own", pin.package));
        }
        let released = (self.pypi.into_iter().map(Pin::from))
            .chain(self.cargo.into_iter().map(Pin::from))
            .chain(self.oci.into_iter().map(Pin::from))
            .chain(self.file.into_iter().map(Pin::from));
        Ok(released.chain(self.later).collect())
    }
}

fn package(ecosystem: &str, name: &str, version: Option<&str>) -> Package {
    Package::new(Ecosystem::named(ecosystem).expect("the first four are always registered"), name, version)
}

impl Release {
    pub fn package(&self) -> Package {
        package("pypi", &self.name, Some(&self.version))
    }
}

impl From<Release> for Pin {
    fn from(release: Release) -> Self {
        let package = release.package();
        Self::new(package, Some(release.upstream), release.via, release.files.into_iter().map(Artifact::from).collect())
    }
}

impl From<&Pin> for Release {
    fn from(pin: &Pin) -> Self {
        Self {
            name: pin.package.name.clone(),
            version: pin.package.version_text().to_owned(),
            upstream: pin.upstream.clone().unwrap_or_default(),
            via: pin.via.clone(),
            files: pin.artifacts.iter().map(Distribution::from).collect(),
        }
    }
}

impl Distribution {
    pub fn blob(&self) -> Blob {
        Blob { sha256: self.sha256, size: self.size }
    }

    pub fn is_wheel(&self) -> bool {
        self.name.ends_with(".whl")
    }
}

impl From<Distribution> for Artifact {
    fn from(file: Distribution) -> Self {
        Self {
            blob: file.blob(),
            name: file.name,
            uploaded: file.uploaded,
            findings: file.findings,
            parts: file.metadata.into_iter().map(|blob| Part::new(key::METADATA, blob)).collect(),
            meta: Meta::of([(key::REQUIRES_PYTHON, file.requires_python), (key::YANKED, file.yanked)]),
        }
    }
}

impl From<&Artifact> for Distribution {
    fn from(artifact: &Artifact) -> Self {
        Self {
            name: artifact.name.clone(),
            sha256: artifact.blob.sha256,
            size: artifact.blob.size,
            uploaded: artifact.uploaded,
            requires_python: artifact.meta.get(key::REQUIRES_PYTHON).map(str::to_owned),
            yanked: artifact.meta.get(key::YANKED).map(str::to_owned),
            metadata: artifact.parts_of_kind(key::METADATA).next().map(|part| part.blob),
            findings: artifact.findings.clone(),
        }
    }
}

impl Crate {
    pub fn package(&self) -> Package {
        package("cargo", &self.name, Some(&self.version))
    }
}

impl From<Crate> for Pin {
    fn from(pin: Crate) -> Self {
        let (package, blob) = (pin.package(), Blob { sha256: pin.sha256, size: pin.size });
        let artifact = Artifact {
            uploaded: pin.uploaded,
            findings: pin.findings,
            meta: Meta::of([(key::INDEX, Some(pin.index))]),
            ..Artifact::new(format!("{}-{}.crate", pin.name, pin.version), blob)
        };
        Self::new(package, Some(pin.upstream), pin.via, vec![artifact])
    }
}

impl From<&Pin> for Crate {
    fn from(pin: &Pin) -> Self {
        let artifact = &pin.artifacts[0];
        Self {
            name: pin.package.name.clone(),
            version: pin.package.version_text().to_owned(),
            upstream: pin.upstream.clone().unwrap_or_default(),
            via: pin.via.clone(),
            sha256: artifact.blob.sha256,
            size: artifact.blob.size,
            uploaded: artifact.uploaded,
            index: artifact.meta.get(key::INDEX).unwrap_or_default().to_owned(),
            findings: artifact.findings.clone(),
        }
    }
}

impl Image {
    pub fn package(&self) -> Package {
        package("oci", &self.name, Some(&self.tag.clone().unwrap_or_else(|| self.sha256.prefixed())))
    }
}

impl From<Image> for Pin {
    fn from(image: Image) -> Self {
        let (package, sha256) = (image.package(), image.sha256);
        let size = image.manifests.iter().find(|manifest| manifest.sha256 == sha256).map_or(0, |own| own.size);
        let blobs = image.blobs.into_iter().map(|blob| Part::new(key::BLOB, blob));
        let artifact = Artifact {
            findings: image.findings,
            parts: blobs.chain(image.manifests.into_iter().map(Part::from)).collect(),
            ..Artifact::new(key::MANIFEST.into(), Blob { sha256, size })
        };
        let notes = Meta::of([(key::REFERRERS, image.referrers.map(|asked| asked.to_string()))]);
        Self { notes, ..Self::new(package, None, image.via, vec![artifact]) }
    }
}

impl From<&Pin> for Image {
    fn from(pin: &Pin) -> Self {
        let artifact = &pin.artifacts[0];
        Self {
            name: pin.package.name.clone(),
            tag: pin.package.version.clone().filter(|version| *version != artifact.blob.sha256.prefixed()),
            sha256: artifact.blob.sha256,
            via: pin.via.clone(),
            referrers: pin.notes.get(key::REFERRERS).map(|asked| asked == "true"),
            manifests: artifact.parts_of_kind(key::MANIFEST).map(Manifest::from).collect(),
            blobs: artifact.parts_of_kind(key::BLOB).map(|part| part.blob).collect(),
            findings: artifact.findings.clone(),
        }
    }
}

impl From<Manifest> for Part {
    fn from(Manifest { sha256, size, media_type, refers }: Manifest) -> Self {
        let refers = refers.map(|refers| serde_json::to_string(&refers).expect("a referrer has only text keys"));
        let meta = Meta::of([(key::MEDIA_TYPE, Some(media_type)), (key::REFERS, refers)]);
        Self { meta, ..Self::new(key::MANIFEST, Blob { sha256, size }) }
    }
}

impl From<&Part> for Manifest {
    fn from(part: &Part) -> Self {
        Self {
            sha256: part.blob.sha256,
            size: part.blob.size,
            media_type: part.meta.get(key::MEDIA_TYPE).unwrap_or_default().to_owned(),
            refers: part.meta.get(key::REFERS).and_then(|refers| serde_json::from_str(refers).ok()),
        }
    }
}

impl From<PlainFile> for Pin {
    fn from(PlainFile { url, sha256, size, findings }: PlainFile) -> Self {
        let artifact = Artifact { findings, ..Artifact::new(file_url::file_name(&url).into(), Blob { sha256, size }) };
        Self::new(package("file", &url, None), None, vec![Via::Rule], vec![artifact])
    }
}

impl From<&Pin> for PlainFile {
    fn from(pin: &Pin) -> Self {
        let Artifact { blob, findings, .. } = &pin.artifacts[0];
        Self { url: pin.package.name.clone(), sha256: blob.sha256, size: blob.size, findings: findings.clone() }
    }
}
