//! A pinned file, with all that is needed to fetch it. Upstream requests are built from this alone.

use crate::digest::Blob;
use crate::ecosystem::{Package, cargo, file, oci, pypi};
use crate::text::redact;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wanted {
    pub package: Package,
    pub blob: Blob,
    pub source: Source,
}

/// The rest of where it is; `package` has the name and version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    PypiFile {
        upstream: String,
        filename: String,
    },
    /// Never downloaded: it is read out of this wheel.
    PypiMetadata {
        wheel: Box<Wanted>,
    },
    Crate {
        upstream: String,
    },
    OciManifest,
    OciBlob,
    File,
}

impl Wanted {
    pub fn distribution(release: &pypi::Release, file: &pypi::Distribution) -> Self {
        let source = Source::PypiFile { upstream: release.upstream.clone(), filename: file.name.clone() };
        Self { package: release.package(), blob: file.blob(), source }
    }

    pub fn metadata(release: &pypi::Release, wheel: &pypi::Distribution) -> Option<Self> {
        let source = Source::PypiMetadata { wheel: Box::new(Self::distribution(release, wheel)) };
        Some(Self { package: release.package(), blob: wheel.metadata?, source })
    }

    pub fn of_crate(pin: &cargo::Crate) -> Self {
        Self { package: pin.package(), blob: pin.blob(), source: Source::Crate { upstream: pin.upstream.clone() } }
    }

    pub fn of_image(image: &oci::Image) -> impl Iterator<Item = Self> {
        let manifests = image.manifests.iter().map(|manifest| (manifest.blob(), Source::OciManifest));
        let blobs = image.blobs.iter().map(|blob| (*blob, Source::OciBlob));
        manifests.chain(blobs).map(|(blob, source)| Self { package: image.package(), blob, source })
    }

    /// A snapshot that is read back from the log has its URLs redacted, and only the whole one can be fetched.
    pub fn stands_for(&self, other: &Self) -> bool {
        let is_plain = (&self.source, &other.source) == (&Source::File, &Source::File);
        self == other || is_plain && self.blob == other.blob && redact::url(&self.package.name) == other.package.name
    }

    pub fn of_file(pin: &file::PlainFile) -> Self {
        Self { package: pin.package(), blob: pin.blob(), source: Source::File }
    }
}
