//! Inspects files of the store, once each.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::config::Config;
use crate::digest::{Blob, Digest};
use crate::ecosystem::{Finding, cargo, oci, pypi};
use crate::error::{AtPath, Error, Result};
use crate::store::{Presence, Store};

/// Every method blocks, and needs its file in the store unless it has seen that file before.
#[derive(Clone)]
pub struct Inspector {
    store: Store,
    cache: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inspected {
    pub findings: Vec<Finding>,
    /// A wheel's `METADATA`, which is now in the store.
    pub metadata: Option<Blob>,
}

impl Inspector {
    /// Raise it whenever the same file could get other findings: caches and locks then go stale.
    pub const VERSION: u32 = 1;

    pub fn new(config: &Config, store: Store) -> Self {
        Self { store, cache: config.state.cache().join(format!("findings-v{}", Self::VERSION)) }
    }

    /// A wheel or an sdist of `project`, a normalised name.
    pub fn distribution(&self, project: &str, filename: &str, blob: Blob) -> Result<Inspected> {
        self.cached(&format!("pypi {project} {filename}"), blob, |file| {
            let contents = pypi::inspect::distribution(&file, project, filename);
            let metadata = contents.metadata.map(|metadata| self.store.insert_bytes(&metadata)).transpose()?;
            Ok(Inspected { findings: contents.findings, metadata })
        })
    }

    /// A crate, with its name and version spelt as the index spells them.
    pub fn of_crate(&self, name: &str, version: &str, blob: Blob) -> Result<Vec<Finding>> {
        self.findings(&format!("cargo {name} {version}"), blob, |file| cargo::inspect::findings(&file, name, version))
    }

    pub fn image_config(&self, blob: Blob) -> Result<Vec<Finding>> {
        self.findings("oci", blob, oci::inspect::findings)
    }

    fn findings(&self, subject: &str, blob: Blob, inspect: impl FnOnce(File) -> Vec<Finding>) -> Result<Vec<Finding>> {
        Ok(self.cached(subject, blob, |file| Ok(Inspected { findings: inspect(file), metadata: None }))?.findings)
    }

    /// `subject` is all that the findings depend on beside the bytes: pip may ship `pip`, and no other project may.
    fn cached(&self, subject: &str, blob: Blob, inspect: impl FnOnce(File) -> Result<Inspected>) -> Result<Inspected> {
        let path = self.cache.join(Digest::of(format!("{} {subject}", blob.sha256)).to_string());
        if let Some(known) = fs::read(&path).ok().and_then(|json| serde_json::from_slice::<Inspected>(&json).ok()) {
            let presence = known.metadata.map(|metadata| self.store.check(metadata.sha256)).transpose()?;
            if matches!(presence, None | Some(Presence::Good(_))) {
                return Ok(known);
            }
        }
        let file = self.store.read(blob.sha256)?.ok_or_else(|| {
            Error::failed(format!("the store no longer has the file with sha256 {}. Try again", blob.sha256))
        })?;
        let inspected = inspect(file)?;
        // Not synced: an entry that a crash cuts short is not JSON, and is made again.
        let save = || -> io::Result<()> {
            fs::create_dir_all(&self.cache)?;
            let mut entry = NamedTempFile::new_in(&self.cache)?;
            entry.write_all(&serde_json::to_vec(&inspected)?)?;
            Ok(entry.persist(&path).map(drop)?)
        };
        save().at("write", &path)?;
        Ok(inspected)
    }
}
