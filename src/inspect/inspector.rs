//! Inspects files of the store, once each, and remembers what was found.

use std::fs;
use std::io::{self, Write};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Contents, Footprint, Subject, child};
use crate::archive::{Doubt, Signature};
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::model::Finding;
use crate::staged::Staged;
use crate::store::{Presence, Store};

/// How many of each are kept in memory. What drops out is read from the disk again.
const RESULTS_KEPT: usize = 500_000;
const FOOTPRINTS_KEPT: usize = 256;
const COMPARISONS_KEPT: usize = 500_000;

/// A handle that is cheap to clone. Every method blocks.
#[derive(Clone)]
pub struct Inspector(Arc<Shared>);

struct Shared {
    store: Store,
    folder: PathBuf,
    results: Cache<Digest, Arc<Inspected>>,
    footprints: Cache<Digest, Arc<Footprint>>,
    comparisons: Cache<(Digest, Digest), Option<String>>,
}

/// A file, and what it is inspected as.
#[derive(Debug, Clone)]
pub struct Examined {
    sha256: Digest,
    subject: Subject,
    /// Stands for both in caches.
    key: Digest,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Inspected {
    pub findings: Vec<Finding>,
    /// Its derived part.
    pub metadata: Option<Blob>,
    /// Its project, and its [`Footprint::areas`].
    pub installs: Option<(String, Vec<String>)>,
}

/// A new result, with the parts that are too large to keep.
struct Fresh {
    inspected: Arc<Inspected>,
    metadata: Option<Vec<u8>>,
    footprint: Option<Arc<Footprint>>,
}

impl Examined {
    pub fn new(sha256: Digest, subject: Subject) -> Self {
        let key = Digest::of(serde_json::to_vec(&(sha256, &subject)).expect("a subject has only text keys"));
        Self { sha256, subject, key }
    }

    pub fn sha256(&self) -> Digest {
        self.sha256
    }
}

impl Inspected {
    /// Installers take a wheel's dependencies from the part that its lock states, and not from the one that was inspected.
    pub fn doubt_of(&self, stated: Blob) -> Option<Finding> {
        self.metadata
            .filter(|own| *own != stated)
            .map(|_| Doubt::new("the lock gives it other metadata than its own").into())
    }
}

impl Inspector {
    /// Raise it whenever the same file could get other findings: caches then go stale. Locks need not, since every
    /// command adds what it finds to what they state.
    const VERSION: u32 = 33;

    pub fn new(store: Store) -> Self {
        Self(Arc::new(Shared {
            folder: store.cache().join(format!("findings-v{}", Self::VERSION)),
            store,
            results: Cache::new(RESULTS_KEPT),
            footprints: Cache::new(FOOTPRINTS_KEPT),
            comparisons: Cache::new(COMPARISONS_KEPT),
        }))
    }

    /// Inspects a file that is about to be pinned. Its derived part, if it has one, is in the store afterwards.
    pub fn before_pinning(&self, subject: Subject, blob: Blob) -> Result<Inspected> {
        let file = Examined::new(blob.sha256, subject);
        if let Some(known) = self.remembered(&file) {
            let presence = known.metadata.map(|metadata| self.0.store.check(metadata.sha256)).transpose()?;
            if matches!(presence, None | Some(Presence::Good(_))) {
                return Ok(Arc::unwrap_or_clone(known));
            }
        }
        let Fresh { inspected, metadata, .. } = self.inspect(&file)?.ok_or_else(|| gone(blob))?;
        metadata.map(|metadata| self.0.store.insert_bytes(&metadata)).transpose()?;
        Ok(Arc::unwrap_or_clone(inspected))
    }

    /// `None` if the file has never been inspected, and the store lacks it.
    pub fn result(&self, file: &Examined) -> Result<Option<Arc<Inspected>>> {
        match self.remembered(file) {
            Some(known) => Ok(Some(known)),
            None => Ok(self.inspect(file)?.map(|fresh| fresh.inspected)),
        }
    }

    /// Brings the results of those that the store has into memory, on several cores.
    pub fn prepare<'a>(&self, files: impl Iterator<Item = &'a Examined>) -> Result<()> {
        let new: Vec<_> = files.filter(|file| !self.0.results.contains_key(&file.key)).collect();
        let (workers, queue) = (new.len().min(child::at_once()), parking_lot::Mutex::new(new));
        let work = || std::iter::from_fn(|| queue.lock().pop()).try_for_each(|file| self.result(file).map(drop));
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }

    /// A member of `wheel` that overwrites a file of `other`.
    pub fn overwrites(&self, wheel: &Examined, other: &Examined) -> Result<Option<String>> {
        if let Some(known) = self.0.comparisons.get(&(wheel.key, other.key)) {
            return Ok(known);
        }
        let (Some(ours), Some(theirs)) = (self.footprint(wheel)?, self.footprint(other)?) else {
            return Ok(None);
        };
        let member = ours.overwrites(&theirs).map(str::to_owned);
        self.0.comparisons.insert((wheel.key, other.key), member.clone());
        Ok(member)
    }

    fn footprint(&self, wheel: &Examined) -> Result<Option<Arc<Footprint>>> {
        if let Some(known) = self.0.footprints.get(&wheel.key) {
            return Ok(Some(known));
        }
        if let Some(saved) = load::<Arc<Footprint>>(&self.path(wheel).with_extension("files")) {
            self.0.footprints.insert(wheel.key, saved.clone());
            return Ok(Some(saved));
        }
        Ok(self.inspect(wheel)?.and_then(|fresh| fresh.footprint))
    }

    fn remembered(&self, file: &Examined) -> Option<Arc<Inspected>> {
        self.0.results.get(&file.key).or_else(|| load(&self.path(file)).map(|known| self.keep(file, known)))
    }

    fn inspect(&self, file: &Examined) -> Result<Option<Fresh>> {
        let Some(opened) = self.0.store.read(file.sha256)? else { return Ok(None) };
        // Neither an inert file nor a crash is saved: the one is as quick to see again, and the other may be the
        // machine's fault.
        let signature = file.subject.goes_by_signature.then(|| Signature::of(&opened)).transpose();
        let is_inert = signature.at("read", self.0.store.folder())?.is_some_and(|signature| signature.is_none());
        let (Contents { findings, metadata, footprint, .. }, is_saved) = if is_inert {
            (Contents::default(), false)
        } else {
            child::inspect(&file.subject, opened)?.map_or_else(|doubt| (doubt.into(), false), |answer| (answer, true))
        };
        let installs = footprint
            .as_ref()
            .map(|footprint| (footprint.project.clone(), footprint.areas().into_iter().map(str::to_owned).collect()));
        let inspected = Inspected { findings, metadata: metadata.as_ref().map(Blob::of), installs };
        if is_saved {
            let path = self.path(file);
            // An entry that cannot be saved costs only time, and a full disk must not keep a denial from loading.
            let listed = footprint.iter().try_for_each(|footprint| self.save(&path.with_extension("files"), footprint));
            let _ = listed.and_then(|()| self.save(&path, &inspected));
        }
        Ok(Some(Fresh { inspected: self.keep(file, inspected), metadata, footprint: footprint.map(Arc::new) }))
    }

    fn keep(&self, file: &Examined, inspected: Inspected) -> Arc<Inspected> {
        let inspected = Arc::new(inspected);
        self.0.results.insert(file.key, inspected.clone());
        inspected
    }

    /// Not synced: an entry that a crash cuts short is not JSON, and is made again.
    fn save(&self, path: &Path, entry: &impl Serialize) -> io::Result<()> {
        fs::create_dir_all(&self.0.folder)?;
        let mut staged = Staged::new_in(&self.0.folder)?;
        staged.write_all(&serde_json::to_vec(entry)?)?;
        staged.replace(path).map(drop)
    }

    fn path(&self, file: &Examined) -> PathBuf {
        self.0.folder.join(file.key.to_string())
    }
}

fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_str(&files::read_text(path).ok()?).ok()
}

fn gone(blob: Blob) -> Error {
    Error::failed(format!("the store no longer has the file with sha256 {}. Try again", blob.sha256))
}
