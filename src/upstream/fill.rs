//! Gets a file into the store: download once, verify, record, and only then keep.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use url::Url;

use super::download::Expected;
use super::fault::{Fault, Kind};
use super::remote::{Remote, UpstreamRequest};
use super::{Upstreams, blocking};
use crate::audit::Event;
use crate::audit::record::Fetch;
use crate::digest::stated::Checksum;
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Error};
use crate::model::Package;
use crate::policy::Wanted;
use crate::store::{Mismatch, Place, Presence, Spool, Verified};

#[derive(Debug, Clone)]
pub enum FillError {
    /// The upstream has other bytes than the pinned ones.
    Mismatch(Mismatch),
    Other(Error),
}

/// One file on its way, with what its record says of it.
#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub remote: &'a Remote,
    pub package: &'a Package,
    pub file: Option<&'a str>,
    pub expected: Expected,
    /// The other hashes that were stated for it.
    pub checksums: &'a [Checksum],
}

impl<'a> Delivery<'a> {
    pub fn new(remote: &'a Remote, package: &'a Package, expected: Expected) -> Self {
        Self { remote, package, file: None, expected, checksums: &[] }
    }
}

impl Upstreams {
    /// Whether the store has a pin already.
    pub async fn has(&self, wanted: &Wanted) -> Result<bool, FillError> {
        let stored = self.stored(wanted.blob.into()).await;
        stored.map(|blob| blob.is_some()).map_err(|fault| FillError::of(&wanted.package, fault))
    }

    /// Brings a pin into the store by `download`. Dropping the future ends that, unless another waits for it.
    pub async fn fill(
        &self,
        delivery: Delivery<'_>,
        download: impl Future<Output = Result<Blob, Fault>>,
    ) -> Result<(), FillError> {
        let failed = |fault| FillError::new(fault, |fault| delivery.remote.context(delivery.package, fault));
        self.once(delivery, download).await.map(drop).map_err(failed)
    }

    /// Stores a part that was read out of a verified artifact, if it is the one that is pinned.
    pub async fn store_derived(&self, wanted: &Wanted, bytes: Vec<u8>) -> Result<(), FillError> {
        let keep = async {
            let verified = self.spool(bytes).await?.verify(wanted.blob.sha256, Some(wanted.blob.size))?;
            let store = self.0.store.clone();
            Ok(blocking(move || store.insert(verified)).await??)
        };
        keep.await.map(drop).map_err(|fault| FillError::of(&wanted.package, fault))
    }

    /// As [`Self::deliver`], for a small file that has been read whole.
    pub async fn deliver_bytes(&self, delivery: Delivery<'_>, bytes: Vec<u8>) -> Result<Blob, Fault> {
        self.verify_and_store(delivery, self.spool(bytes).await?).await
    }

    /// As [`Self::deliver`], for a file that was made from what the upstream sent.
    pub async fn deliver_made(
        &self,
        delivery: Delivery<'_>,
        mut made: impl Read + Send + 'static,
    ) -> Result<Blob, Fault> {
        let store = self.0.store.clone();
        let copy = move || {
            let (mut spool, mut piece) = (store.spool(0)?, vec![0; 1 << 20]);
            loop {
                match made.read(&mut piece).at("read a file for", store.folder())? {
                    0 => return Ok::<_, Error>(spool),
                    length => spool.append(&piece[..length])?,
                }
            }
        };
        self.verify_and_store(delivery, blocking(copy).await??).await
    }

    /// Runs `download` unless the store has the file, or joins the one that is under way for the same digest.
    pub async fn once(
        &self,
        delivery: Delivery<'_>,
        download: impl Future<Output = Result<Blob, Fault>>,
    ) -> Result<Blob, Fault> {
        let mut flight = Box::pin(async {
            match self.stored(delivery.expected).await? {
                Some(blob) => self.check_stored(blob, delivery.checksums).await,
                None => download.await,
            }
        });
        let Some(digest) = delivery.expected.sha256 else {
            return flight.await;
        };
        let source = (format!("{} {}", delivery.remote.table, delivery.package), delivery.checksums.to_vec());
        // The cache shares an error among those who wait and keeps none, so every outcome travels as one.
        let Err(landed) =
            self.0.flights.try_get_with(digest, async { Err(((&mut flight).await, source.clone())) }).await;
        match Arc::unwrap_or_clone(landed) {
            // Images share layers, and one repository's failure says nothing of another's.
            (Err(_), other) if other != source => flight.await,
            // The download that was joined was held to other hashes.
            (Ok(blob), other) if other.1 != source.1 => self.check_stored(blob, delivery.checksums).await,
            (outcome, _) => outcome,
        }
    }

    /// The store's copy, where the digest is known and it has one.
    pub async fn stored(&self, expected: Expected) -> Result<Option<Blob>, Fault> {
        let (store, Some(sha256)) = (self.0.store.clone(), expected.sha256) else {
            return Ok(None);
        };
        let Presence::Good(stamp) = blocking(move || store.check(sha256)).await?? else {
            return Ok(None);
        };
        let actual = Blob { sha256, size: stamp.size };
        if expected.size.is_some_and(|size| size != actual.size) {
            return Err(Mismatch { expected: sha256, expected_size: expected.size, actual }.into());
        }
        Ok(Some(actual))
    }

    async fn check_stored(&self, blob: Blob, checksums: &[Checksum]) -> Result<Blob, Fault> {
        let (store, checksums) = (self.0.store.clone(), checksums.to_vec());
        if !checksums.is_empty() {
            blocking(move || Checksum::check_all(&checksums, store.require(blob)?).map_err(Fault::lasting)).await??;
        }
        Ok(blob)
    }

    /// Downloads a file into the store.
    pub async fn deliver(&self, delivery: Delivery<'_>, request: &UpstreamRequest) -> Result<Blob, Fault> {
        let spool = delivery.remote.download(&self.0.store, request, delivery.expected).await?;
        self.verify_and_store(delivery, spool).await
    }

    /// As [`Self::deliver`], by a link that was only guessed. Where that brings nothing or other bytes, the upstream is at
    /// fault only if `listed` gives no other link.
    pub async fn deliver_guessed(
        &self,
        delivery: Delivery<'_>,
        guess: &UpstreamRequest,
        listed: impl Future<Output = Result<Option<Url>, Fault>>,
    ) -> Result<Blob, Fault> {
        let verdict =
            async { verify(delivery, delivery.remote.download(&self.0.store, guess, delivery.expected).await?).await };
        let verdict = verdict.await;
        if matches!(verdict, Ok(Ok(_)) | Err(Fault { kind: Kind::Busy(..), .. })) {
            return self.keep(delivery, verdict?).await;
        }
        let outcome = match listed.await {
            Ok(Some(url)) if url != guess.url => self.deliver(delivery, &url.into()).await,
            Ok(_) => return self.keep(delivery, verdict?).await,
            Err(fault) => Err(fault),
        };
        // Those bytes may be a sign-in page or a changed file. They go on record, and raise no alert.
        let (Err(fault), Ok(Err(other))) = (&outcome, verdict) else { return outcome };
        self.record(delivery, other.actual, Some(other.expected)).await?;
        let (came, pinned) = (other.actual.sha256, other.expected);
        let error = fault
            .error
            .clone()
            .context(format!("its usual link gives sha256 {came} for {pinned}, and the listed one fails"));
        Err(Fault { error, kind: fault.kind })
    }

    async fn verify_and_store(&self, delivery: Delivery<'_>, spool: Spool) -> Result<Blob, Fault> {
        self.keep(delivery, verify(delivery, spool).await?).await
    }

    /// Records what arrived. The store gets it last, so that it holds no download without a record.
    async fn keep(&self, delivery: Delivery<'_>, verdict: Result<Verified, Mismatch>) -> Result<Blob, Fault> {
        let (arrived, expected) = match &verdict {
            Ok(verified) => (verified.blob(), None),
            Err(mismatch) => {
                self.0.store.note_damage(mismatch.at(Place::Upstream));
                (mismatch.actual, Some(mismatch.expected))
            }
        };
        self.record(delivery, arrived, expected).await?;
        let (mut verified, store, checksums) = (verdict?, self.0.store.clone(), delivery.checksums.to_vec());
        if let Some(size) = delivery.expected.size.filter(|size| *size != arrived.size) {
            let sent = arrived.size;
            return Err(Fault::lasting(format!("its index says {size} bytes, but {sent} came. Tell its owner")));
        }
        let keep = move || {
            if !checksums.is_empty() {
                let file = verified.read().at("read a download in", store.folder())?;
                Checksum::check_all(&checksums, file).map_err(Error::failed)?;
            }
            store.insert(verified)
        };
        Ok(blocking(keep).await??)
    }

    pub(super) async fn record(
        &self,
        delivery: Delivery<'_>,
        arrived: Blob,
        expected: Option<Digest>,
    ) -> Result<(), Fault> {
        let fetch = Fetch {
            package: delivery.package.to_string(),
            upstream: delivery.remote.key.clone(),
            file: delivery.file.map(str::to_owned),
            sha256: arrived.sha256,
            size: arrived.size,
            expected,
        };
        self.0.recorder.record(Event::Fetch(fetch)).await
    }

    /// Spools bytes that are already in memory.
    async fn spool(&self, bytes: Vec<u8>) -> Result<Spool, Fault> {
        let store = self.0.store.clone();
        let spool = blocking(move || {
            let mut spool = store.spool(bytes.len() as u64)?;
            spool.append(&bytes).map(|()| spool)
        });
        Ok(spool.await??)
    }
}

async fn verify(delivery: Delivery<'_>, spool: Spool) -> Result<Result<Verified, Mismatch>, Fault> {
    let Expected { sha256, size } = delivery.expected;
    Ok(match sha256 {
        Some(sha256) => blocking(move || spool.verify(sha256, size)).await?,
        None => Ok(spool.pin_as_found()),
    })
}

impl FillError {
    pub fn of(package: &Package, fault: Fault) -> Self {
        Self::new(fault, |fault| fault.error.context(package))
    }

    fn new(fault: Fault, describe: impl FnOnce(Fault) -> Error) -> Self {
        match fault.kind {
            Kind::Mismatch(mismatch) => Self::Mismatch(mismatch),
            _ => Self::Other(describe(fault)),
        }
    }
}

impl From<Error> for FillError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<FillError> for Error {
    fn from(failure: FillError) -> Self {
        match failure {
            FillError::Mismatch(mismatch) => Fault::from(mismatch).error,
            FillError::Other(error) => error,
        }
    }
}

impl fmt::Display for FillError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Error::from(self.clone()).fmt(f)
    }
}
