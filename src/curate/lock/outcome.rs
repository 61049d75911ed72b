//! What locking a list did, or would do.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use crate::model::Package;
use crate::policy::List;
use crate::resolve::Item;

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

/// Images share layers.
fn distinct(items: &[Item]) -> impl Iterator<Item = &Item> {
    let mut seen = HashSet::new();
    items.iter().filter(move |item| item.sha256.is_none_or(|sha256| seen.insert(sha256)))
}

fn total<'a>(items: impl IntoIterator<Item = &'a Item>) -> u64 {
    items.into_iter().filter_map(|item| item.size).fold(0, u64::saturating_add)
}
