//! `files/SHA256`: pinned files, which come from the bucket before any registry and are verified alike.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sha2::{Digest as _, Sha256};
use tokio::sync::Semaphore;

use super::Bucket;
use crate::audit::record::Fetch;
use crate::audit::{Event, Sink};
use crate::config::{Config, Fill};
use crate::digest::{Blob, Digest};
use crate::error::{Error, Result};
use crate::policy::Wanted;
use crate::store::Store;
use crate::upstream::fault::Fault;
use crate::upstream::recorder::Recorder;
use crate::upstream::{FillError, Upstreams, blocking};

const FOLDER: &str = "files";
const AT_ONCE: usize = 16;
const WRITE_SIZE: usize = 1 << 20;

/// How a pin's ecosystem brings it from its registry.
pub type Download = for<'a> fn(&'a Upstreams, &'a Wanted) -> BoxFuture<'a, Result<(), FillError>>;

/// Everywhere that a pinned file may come from.
#[derive(Clone)]
pub struct Supply(Arc<Sources>);

struct Sources {
    bucket: Option<Bucket>,
    registries: Option<Upstreams>,
    store: Store,
    recorder: Recorder,
    turns: Semaphore,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Bucket,
    Registry,
}

impl Supply {
    /// In a fleet, `fill = "never"` rules out the registries and leaves the bucket.
    pub fn new(config: &Config, bucket: Option<Bucket>, store: Store, sink: Arc<dyn Sink>) -> Result<Self> {
        let asks_registries = bucket.is_none() || config.fill != Fill::Never;
        let registries = asks_registries.then(|| Upstreams::new(config, store.clone(), sink.clone())).transpose()?;
        let (recorder, turns) = (Recorder::new(sink), Semaphore::new(AT_ONCE));
        Ok(Self(Arc::new(Sources { bucket, registries, store, recorder, turns })))
    }

    /// Brings a file that the store lacks, and says where it last looked. A poisoned object is not passed over for
    /// a registry's copy, or nobody would learn of it.
    pub async fn fill(&self, wanted: &Wanted, download: Download) -> (Origin, Result<(), FillError>) {
        let Sources { bucket, registries, .. } = &*self.0;
        let mut lack = None;
        if let Some(bucket) = bucket {
            lack = Some(match self.0.download(bucket, wanted).await {
                Ok(true) => return (Origin::Bucket, Ok(())),
                Ok(false) => Error::failed(format!("the bucket {} lacks it: run `door store push`", bucket.url())),
                Err(FillError::Other(error)) => error,
                Err(mismatch) => return (Origin::Bucket, Err(mismatch)),
            });
        }
        let Some(registries) = registries else {
            return (Origin::Bucket, lack.map_or(Ok(()), |lack| Err(lack.into())));
        };
        let filled = match (download(registries, wanted).await, lack) {
            (Err(FillError::Other(error)), Some(lack)) => Err(Error::failed(format!("{lack}. Also, {error}")).into()),
            (filled, _) => filled,
        };
        (Origin::Registry, filled)
    }
}

impl Sources {
    /// Whether the bucket had it.
    async fn download(&self, bucket: &Bucket, Wanted { package, blob, .. }: &Wanted) -> Result<bool, FillError> {
        let _turn = self.turns.acquire().await;
        let Some(mut chunks) = bucket.stream(&key(blob.sha256)).await? else { return Ok(false) };
        let (store, Blob { sha256, size }) = (self.store.clone(), *blob);
        let (mut spool, mut unwritten) = (off_thread(move || store.spool(size)).await?, Vec::new());
        loop {
            let chunk = chunks.try_next().await?;
            unwritten.extend_from_slice(chunk.as_deref().unwrap_or_default());
            let ended = chunk.is_none() || spool.size() + unwritten.len() as u64 > size;
            if ended || unwritten.len() >= WRITE_SIZE {
                let bytes = std::mem::take(&mut unwritten);
                spool = off_thread(move || spool.append(&bytes).map(|()| spool)).await?;
            }
            if ended {
                break;
            }
        }
        let verdict = spool.verify(sha256, Some(size));
        if let Err(mismatch) = &verdict {
            self.store.note_damage(mismatch.at(crate::store::Place::Bucket));
        }
        let arrived = verdict.as_ref().map_or_else(|mismatch| mismatch.actual, |verified| verified.blob());
        let fetch = Fetch {
            package: package.to_string(),
            upstream: bucket.url().to_string(),
            file: None,
            sha256: arrived.sha256,
            size: arrived.size,
            expected: verdict.is_err().then_some(sha256),
        };
        self.recorder.record(Event::Fetch(fetch)).await.map_err(|fault| fault.error)?;
        let (verified, store) = (verdict.map_err(FillError::Mismatch)?, self.store.clone());
        off_thread(move || store.insert(verified)).await?;
        Ok(true)
    }
}

impl Bucket {
    /// The size of each file that it says it has.
    pub async fn files(&self) -> Result<HashMap<Digest, u64>> {
        let objects = self.list(FOLDER, None).await?;
        Ok(objects.iter().filter_map(|object| Some((object.name.parse().ok()?, object.size))).collect())
    }

    /// Downloads a file only to hash it.
    pub async fn has_intact(&self, blob: Blob) -> Result<bool> {
        let Some(mut chunks) = self.stream(&key(blob.sha256)).await? else { return Ok(false) };
        let (mut hasher, mut size) = (Sha256::new(), 0);
        while size <= blob.size
            && let Some(chunk) = chunks.try_next().await?
        {
            hasher.update(&chunk);
            size += chunk.len() as u64;
        }
        Ok(Blob { sha256: hasher.into(), size } == blob)
    }

    pub async fn push(&self, digest: Digest, file: File) -> Result<()> {
        self.put_file(&key(digest), file).await
    }
}

fn key(digest: Digest) -> String {
    format!("{FOLDER}/{digest}")
}

pub(super) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    blocking(work).await.map_err(|fault: Fault| fault.error)?
}
