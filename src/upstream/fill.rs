//! Gets a file into the store: download once, verify, record, and only then keep.

use std::fmt;
use std::sync::Arc;

use super::download::Expected;
use super::fault::{Fault, Kind};
use super::remote::{Remote, UpstreamRequest};
use super::{Upstreams, blocking};
use crate::audit::Event;
use crate::audit::record::Fetch;
use crate::digest::stated::Checksum;
use crate::digest::{Blob, Digest};
use crate::ecosystem::{Ecosystem, Package, oci};
use crate::error::{AtPath, Error};
use crate::policy::{Source, Wanted};
use crate::store::{Mismatch, Presence, Spool};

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
    /// Makes sure that the store has a pin. Dropping the future ends the download, unless another waits for it.
    pub async fn fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        let Wanted { package, blob, source } = wanted;
        let failed = |fault: Fault| FillError::new(fault, |fault| fault.error.context(package));
        if self.stored(Expected::from(*blob)).await.map_err(failed)?.is_some() {
            return Ok(());
        }
        let remote = match source {
            Source::PypiMetadata { wheel } => {
                Box::pin(self.fill(wheel)).await?;
                return self.rebuild_metadata(wheel, *blob).await.map_err(failed);
            }
            Source::PypiFile { upstream, .. } => self.registry(Ecosystem::Pypi, upstream)?.0,
            Source::Crate { upstream } => self.registry(Ecosystem::Cargo, upstream)?.0,
            Source::OciManifest | Source::OciBlob => self.registry(Ecosystem::Oci, oci::split_name(&package.name).0)?.0,
            Source::File => self.0.hosts.of(&package.name)?.0,
        };
        let delivery = Delivery::new(remote, package, (*blob).into());
        let download = async {
            match source {
                Source::PypiFile { filename, .. } => self.pypi_deliver(delivery, filename, None).await,
                Source::Crate { .. } => self.cargo_deliver(delivery, blob.sha256).await,
                Source::OciManifest => {
                    self.deliver(delivery, &self.oci_request_manifest(&package.name, &blob.sha256.prefixed())?).await
                }
                Source::OciBlob => self.deliver(delivery, &self.oci_request_blob(&package.name, blob.sha256)?).await,
                _ => self.file_deliver(delivery).await,
            }
        };
        match self.once(delivery, download).await {
            Ok(_) => Ok(()),
            Err(fault) => Err(FillError::new(fault, |fault| remote.context(package, fault))),
        }
    }

    /// Runs `download` unless the store has the file, or joins the one that is under way for the same digest.
    pub(super) async fn once(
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
        let source = format!("{} {}", delivery.remote.table, delivery.package);
        // The cache shares an error among those who wait and keeps none, so every outcome travels as one.
        let Err(landed) =
            self.0.flights.try_get_with(digest, async { Err(((&mut flight).await, source.clone())) }).await;
        match Arc::unwrap_or_clone(landed) {
            // Images share layers, and one repository's failure says nothing of another's.
            (Err(_), other) if other != source => flight.await,
            (outcome, _) => outcome,
        }
    }

    /// The store's copy, where the digest is known and it has one.
    pub(super) async fn stored(&self, expected: Expected) -> Result<Option<Blob>, Fault> {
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

    pub(super) async fn deliver(&self, delivery: Delivery<'_>, request: &UpstreamRequest) -> Result<Blob, Fault> {
        let spool = delivery.remote.download(&self.0.store, request, delivery.expected).await?;
        self.verify_and_store(delivery, spool).await
    }

    /// Verifies and records what arrived. The store gets it last, so that it holds no download without a record.
    pub(super) async fn verify_and_store(&self, delivery: Delivery<'_>, spool: Spool) -> Result<Blob, Fault> {
        let Expected { sha256, size } = delivery.expected;
        let verdict = match sha256 {
            Some(sha256) => blocking(move || spool.verify(sha256, size)).await?,
            None => Ok(spool.pin_as_found()),
        };
        let (arrived, expected) = match &verdict {
            Ok(verified) => (verified.blob(), None),
            Err(mismatch) => (mismatch.actual, Some(mismatch.expected)),
        };
        self.record(delivery, arrived, expected).await?;
        let (mut verified, store, checksums) = (verdict?, self.0.store.clone(), delivery.checksums.to_vec());
        if let Some(size) = size.filter(|size| *size != arrived.size) {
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
    pub(super) async fn spool(&self, bytes: Vec<u8>) -> Result<Spool, Fault> {
        let store = self.0.store.clone();
        let spool = blocking(move || {
            let mut spool = store.spool(bytes.len() as u64)?;
            spool.append(&bytes).map(|()| spool)
        });
        Ok(spool.await??)
    }
}

impl FillError {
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
