//! What locking a list did, or would do.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use crate::digest::{Blob, Digest};
use crate::ecosystem::Package;
use crate::policy::{List, Lock, Wanted};
use crate::text::redact;

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub list: String,
    /// Whether its lock is, or would be, another.
    pub changed: bool,
    pub added: Vec<Package>,
    pub removed: Vec<Package>,
    pub packages: usize,
    pub files: usize,
    /// Of the files whose size is known.
    pub bytes: u64,
    /// In a dry run, the files that the store lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub downloads: Option<Vec<Item>>,
    pub warnings: Vec<String>,
}

/// A file that is or would be pinned.
#[derive(Debug, Clone, Serialize)]
pub struct Item {
    pub package: Package,
    pub file: String,
    pub sha256: Option<Digest>,
    pub size: Option<u64>,
}

impl Outcome {
    pub(super) fn new(old: &List, items: &[Item]) -> Self {
        let packages = |items: &[Item]| items.iter().map(|item| item.package.clone()).collect::<BTreeSet<_>>();
        let (before, after) = (packages(&Item::of_lock(&old.lock)), packages(items));
        let distinct: Vec<_> = distinct(items).collect();
        Self {
            list: old.name.clone(),
            changed: before != after,
            added: after.difference(&before).cloned().collect(),
            removed: before.difference(&after).cloned().collect(),
            packages: after.len(),
            files: distinct.len(),
            bytes: total(distinct),
            ..Self::default()
        }
    }

    pub(super) fn list_downloads(&mut self, items: Vec<Item>, is_stored: impl Fn(&Item) -> bool) {
        self.downloads = Some(distinct(&items).filter(|item| !is_stored(item)).cloned().collect());
    }

    pub fn download_bytes(&self) -> u64 {
        total(self.downloads.iter().flatten())
    }
}

impl Item {
    pub fn new(package: Package, file: String, blob: Blob) -> Self {
        Self { package, file, sha256: Some(blob.sha256), size: Some(blob.size) }
    }

    pub(super) fn of_lock(lock: &Lock) -> Vec<Self> {
        let distributions = lock.pypi.iter().flat_map(|release| {
            release.files.iter().map(|file| Self::new(release.package(), file.name.clone(), file.blob()))
        });
        let crates = lock.cargo.iter().map(|pin| Self::new(pin.package(), crate_file(&pin.package()), pin.blob()));
        let plain =
            lock.file.iter().map(|pin| Self::new(pin.package(), redact::url(&pin.url).into_owned(), pin.blob()));
        distributions.chain(crates).chain(lock.oci.iter().flat_map(Self::of_image)).chain(plain).collect()
    }

    pub(super) fn of_image(image: &crate::ecosystem::oci::Image) -> impl Iterator<Item = Self> {
        Wanted::of_image(image).map(|part| Self::new(part.package, part.blob.sha256.prefixed(), part.blob))
    }
}

pub(super) fn crate_file(package: &Package) -> String {
    format!("{}-{}.crate", package.name, package.version.as_deref().unwrap_or_default())
}

/// Images share layers.
fn distinct(items: &[Item]) -> impl Iterator<Item = &Item> {
    let mut seen = HashSet::new();
    items.iter().filter(move |item| item.sha256.is_none_or(|sha256| seen.insert(sha256)))
}

fn total<'a>(items: impl IntoIterator<Item = &'a Item>) -> u64 {
    items.into_iter().filter_map(|item| item.size).fold(0, u64::saturating_add)
}
