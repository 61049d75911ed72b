//! The files of a lock, as a dry run and a summary count them.

use serde::Serialize;

use crate::digest::Digest;
use crate::model::{Package, Pin};
use crate::policy::Lock;
use crate::text::redact;

/// A file that is or would be pinned.
#[derive(Debug, Clone, Serialize)]
pub struct Item {
    pub package: Package,
    pub file: String,
    pub sha256: Option<Digest>,
    pub size: Option<u64>,
}

impl Item {
    pub fn of_pin(pin: &Pin) -> impl Iterator<Item = Self> {
        pin.rows().flat_map(|row| {
            row.downloads().map(move |(blob, part)| {
                let file = match part {
                    Some(_) => blob.sha256.prefixed(),
                    None if row.ecosystem().names_are_urls() => redact::url(&row.package().name).into_owned(),
                    None => row.artifact.name.clone(),
                };
                Self { package: row.package().clone(), file, sha256: Some(blob.sha256), size: Some(blob.size) }
            })
        })
    }

    pub fn of_lock(lock: &Lock) -> Vec<Self> {
        lock.pins.iter().flat_map(Self::of_pin).collect()
    }
}
