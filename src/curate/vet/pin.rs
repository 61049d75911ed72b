//! One pinned file or image, whatever its ecosystem.

use std::sync::Arc;

use super::inspector::Examined;
use crate::digest::{Blob, Digest};
use crate::ecosystem::inspect::Subject;
use crate::ecosystem::{Finding, Package, Route, Via, cargo, file, oci, pypi};
use crate::policy::{Denial, Lock, Narrowing, Snapshot, Table};

#[derive(Clone, Copy)]
pub enum Pin<'a> {
    Distribution(&'a pypi::Release, &'a pypi::Distribution),
    Crate(&'a cargo::Crate),
    Image(&'a oci::Image),
    File(&'a file::PlainFile),
}

impl<'a> Pin<'a> {
    pub fn in_lock(lock: &'a Lock) -> impl Iterator<Item = Self> {
        (lock.pypi.iter().flat_map(Self::in_release))
            .chain(lock.cargo.iter().map(Self::Crate))
            .chain(lock.oci.iter().map(Self::Image))
            .chain(lock.file.iter().map(Self::File))
    }

    pub fn in_snapshot(snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        (snapshot.pypi.iter().map(Arc::as_ref).flat_map(Self::in_release))
            .chain(snapshot.cargo.iter().map(|pin| Self::Crate(pin)))
            .chain(snapshot.oci.iter().map(|pin| Self::Image(pin)))
            .chain(snapshot.files.iter().map(|pin| Self::File(pin)))
    }

    fn in_release(release: &'a pypi::Release) -> impl Iterator<Item = Self> {
        release.files.iter().map(move |file| Self::Distribution(release, file))
    }

    pub fn package(self) -> Package {
        match self {
            Self::Distribution(release, _) => release.package(),
            Self::Crate(pin) => pin.package(),
            Self::Image(image) => image.package(),
            Self::File(pin) => pin.package(),
        }
    }

    /// Whether `asked`, which may have no version, names this pin.
    pub fn is(self, asked: &Package) -> bool {
        let own = self.package();
        let same_version = |version: &String| match self {
            Self::Distribution(release, _) => {
                version.parse::<pypi::Specifiers>().is_ok_and(|exact| exact.matches(&release.version))
            }
            Self::Image(image) => version.parse::<oci::Reference>().is_ok_and(|reference| match reference.digest {
                Some(digest) => image.manifests.iter().any(|manifest| manifest.sha256 == digest),
                None => reference.tag == image.tag,
            }),
            Self::Crate(pin) => pin.version == *version || pin.version.split('+').next() == Some(version),
            Self::File(_) => false,
        };
        own.same_name(asked) && asked.version.as_ref().is_none_or(same_version)
    }

    pub fn file_name(self) -> String {
        match self {
            Self::Distribution(_, file) => file.name.clone(),
            Self::Crate(pin) => format!("{}-{}.crate", pin.name, pin.version),
            Self::Image(_) => "manifest".into(),
            Self::File(pin) => file::file_name(&pin.url).to_owned(),
        }
    }

    /// The digest that an approval names.
    pub fn sha256(self) -> Digest {
        match self {
            Self::Distribution(_, file) => file.sha256,
            Self::Crate(pin) => pin.sha256,
            Self::Image(image) => image.sha256,
            Self::File(pin) => pin.sha256,
        }
    }

    /// All that a client downloads for it.
    pub fn blobs(self) -> Vec<Blob> {
        match self {
            Self::Distribution(_, file) => vec![file.blob()],
            Self::Crate(pin) => vec![pin.blob()],
            Self::Image(image) => image.manifests.iter().map(oci::Manifest::blob).chain(image.blobs.clone()).collect(),
            Self::File(pin) => vec![pin.blob()],
        }
    }

    pub fn size(self) -> u64 {
        self.blobs().iter().fold(0, |size, blob| blob.size.saturating_add(size))
    }

    pub fn findings(self) -> &'a [Finding] {
        match self {
            Self::Distribution(_, file) => &file.findings,
            Self::Crate(pin) => &pin.findings,
            Self::Image(image) => &image.findings,
            Self::File(pin) => &pin.findings,
        }
    }

    /// The findings of each of these pins, by its package and digest.
    pub(super) fn findings_mut(
        releases: impl Iterator<Item = &'a mut pypi::Release>,
        crates: impl Iterator<Item = &'a mut cargo::Crate>,
        images: impl Iterator<Item = &'a mut oci::Image>,
        files: impl Iterator<Item = &'a mut file::PlainFile>,
    ) -> impl Iterator<Item = ((Package, Digest), &'a mut Vec<Finding>)> {
        let distributions = releases.flat_map(|release| {
            let package = release.package();
            release.files.iter_mut().map(move |file| ((package.clone(), file.sha256), &mut file.findings))
        });
        (distributions.chain(crates.map(|pin| ((pin.package(), pin.sha256), &mut pin.findings))))
            .chain(images.map(|image| ((image.package(), image.sha256), &mut image.findings)))
            .chain(files.map(|pin| ((pin.package(), pin.sha256), &mut pin.findings)))
    }

    /// Every file that a client can get through this pin, with what it is inspected as.
    pub(super) fn examined(self) -> Vec<Examined> {
        let part = |blob: Blob| Examined::new(blob.sha256, Subject::Part);
        let (subject, metadata) = match self {
            Self::Distribution(release, file) => {
                (Subject::Distribution { project: release.name.clone(), filename: file.name.clone() }, file.metadata)
            }
            Self::Crate(pin) => (Subject::Crate { name: pin.name.clone(), version: pin.version.clone() }, None),
            Self::File(_) => (Subject::PlainFile { filename: self.file_name() }, None),
            Self::Image(_) => return self.blobs().into_iter().map(part).collect(),
        };
        [Examined::new(self.sha256(), subject)].into_iter().chain(metadata.map(part)).collect()
    }

    /// Empty in a snapshot.
    pub fn via(self) -> &'a [Via] {
        match self {
            Self::Distribution(release, _) => &release.via,
            Self::Crate(pin) => &pin.via,
            Self::Image(image) => &image.via,
            Self::File(_) => &[Via::Rule],
        }
    }

    /// The upstream's key, where the package's name does not say it.
    pub fn upstream(self) -> Option<&'a str> {
        match self {
            Self::Distribution(release, _) => Some(&release.upstream),
            Self::Crate(pin) => Some(&pin.upstream),
            Self::Image(_) | Self::File(_) => None,
        }
    }

    /// What the gate would answer to a request for it, unless it would serve it.
    pub fn refusal(self, table: &Table) -> Option<Denial> {
        let route = match self {
            Self::Distribution(_, file) => Route::PypiFile { filename: file.name.clone() },
            Self::Crate(pin) => Route::CargoCrate { name: pin.name.clone(), version: pin.version.clone() },
            Self::Image(image) => Route::OciManifest {
                name: image.name.clone(),
                reference: image.tag.clone().unwrap_or_else(|| image.sha256.prefixed()),
            },
            Self::File(pin) => Route::File { location: file::location(&pin.url).to_owned() },
        };
        table.decide(&route, &Narrowing::default()).err()
    }
}
