//! Streams one file into the store's spool, taking it up again after a cut.

use bytes::Bytes;
use headers::{ContentRange, HeaderMapExt};
use http::header::{ETAG, IF_RANGE, LAST_MODIFIED, RANGE, TRANSFER_ENCODING};
use http::{HeaderValue, StatusCode};
use reqwest::Response;
use tokio::sync::mpsc;

use super::blocking;
use super::dialer::origin;
use super::fault::{Fault, Kind};
use super::remote::{Remote, UpstreamRequest, content_length, cut};
use super::retry::Retries;
use crate::config::units::Size;
use crate::digest::{Blob, Digest};
use crate::error::Result;
use crate::store::{Spool, Store};

/// How far past its size a file is read, so that a small change is reported by its true digest.
const OVERRUN: u64 = 1 << 20;
/// For a file whose size nobody gave. The floor of free space usually comes first.
const SIZE_LIMIT: u64 = 1 << 40;
/// Tries that each got further than the last.
const RESUME_LIMIT: u32 = 100;
/// Chunks between the socket and the disk; each is under half a megabyte.
const QUEUE: usize = 4;

/// What is known of a file before it arrives.
#[derive(Debug, Clone, Copy, Default)]
pub struct Expected {
    pub sha256: Option<Digest>,
    pub size: Option<u64>,
}

impl From<Blob> for Expected {
    fn from(pin: Blob) -> Self {
        Self { sha256: Some(pin.sha256), size: Some(pin.size) }
    }
}

struct Transfer<'a> {
    remote: &'a Remote,
    store: &'a Store,
    request: &'a UpstreamRequest,
    expected: Expected,
    /// What earlier tries brought.
    partial: Option<Spool>,
    /// Names the version of the file that they came from.
    validator: Option<HeaderValue>,
}

impl Remote {
    /// The bytes that the upstream sent, unverified.
    pub async fn download(&self, store: &Store, request: &UpstreamRequest, expected: Expected) -> Result<Spool, Fault> {
        let _slot = self.downloads.acquire().await;
        let mut transfer = Transfer { remote: self, store, request, expected, partial: None, validator: None };
        let (mut retries, mut furthest, mut resumes) = (Retries::default(), 0, 0);
        loop {
            let fault = match transfer.attempt().await {
                Ok(spool) => return Ok(spool),
                Err(fault) => fault,
            };
            let reached = transfer.partial.as_ref().map_or(0, Spool::size);
            if reached > furthest && resumes < RESUME_LIMIT {
                (furthest, resumes) = (reached, resumes + 1);
                retries.progressed();
            }
            self.back_off(&mut retries, request, fault).await?;
        }
    }
}

impl Transfer<'_> {
    async fn attempt(&mut self) -> Result<Spool, Fault> {
        let (mut response, spool) = match self.resume().await? {
            Some(resumed) => resumed,
            None => self.restart(self.remote.open(self.request).await?).await?,
        };
        let framed = content_length(response.headers()).is_some() || response.headers().contains_key(TRANSFER_ENCODING);
        let whole = response.headers().typed_get::<ContentRange>().and_then(|range| range.bytes_len());
        let limit = self.expected.size.map_or(SIZE_LIMIT, |size| size.saturating_add(OVERRUN));
        let (spool, outcome) = self.copy_body(&mut response, spool, limit).await?;
        // Neither a closed connection nor a short range is reported as a cut.
        let due = whole.or(self.expected.size.filter(|_| !framed)).unwrap_or(0).min(limit);
        match outcome {
            Ok(()) if spool.size() >= SIZE_LIMIT => {
                Err(Fault::lasting(format!("the file is over the limit of {}. Split it", Size(SIZE_LIMIT))))
            }
            Ok(()) if spool.size() >= due => Ok(spool),
            outcome => {
                self.partial = Some(spool);
                Err(outcome.err().unwrap_or_else(|| cut(response.url(), "it ended early")))
            }
        }
    }

    /// Asks for the rest, where there is a start and a way to notice that the two belong to different files.
    async fn resume(&mut self) -> Result<Option<(Response, Spool)>, Fault> {
        let offset = self.partial.as_ref().map_or(0, Spool::size);
        if offset == 0 || self.expected.sha256.is_none() && self.validator.is_none() {
            return Ok(None);
        }
        let mut request = self.request.clone().with(RANGE, &format!("bytes={offset}-"));
        request.headers.extend(self.validator.clone().map(|validator| (IF_RANGE, validator)));
        let response = match self.remote.open(&request).await {
            Err(Fault { kind: Kind::Refused(_), .. }) => return Ok(None),
            opened => opened?,
        };
        if response.status() != StatusCode::PARTIAL_CONTENT {
            return self.restart(response).await.map(Some);
        }
        let same_file = validator(&response).is_none_or(|now| self.validator.as_ref().is_none_or(|then| *then == now));
        let follows = range_start(&response) == Some(offset) && same_file;
        Ok(self.partial.take().filter(|_| follows).map(|spool| (response, spool)))
    }

    async fn restart(&mut self, response: Response) -> Result<(Response, Spool), Fault> {
        if response.status() == StatusCode::PARTIAL_CONTENT && range_start(&response) != Some(0) {
            let host = origin(response.url());
            return Err(Fault::lasting(format!("{host} sent a part of the file unasked. Tell its owner")));
        }
        self.validator = validator(&response);
        let size = self.expected.size.or(content_length(response.headers())).unwrap_or(0);
        let (store, stale) = (self.store.clone(), self.partial.take());
        let spool = blocking(move || {
            drop(stale);
            store.spool(size)
        });
        Ok((response, spool.await??))
    }

    /// Moves the body to a thread that writes and hashes it, until the spool holds `limit` bytes.
    /// The outer error is the disk's, and the inner the network's.
    async fn copy_body(
        &self,
        response: &mut Response,
        mut spool: Spool,
        limit: u64,
    ) -> Result<(Spool, Result<(), Fault>), Fault> {
        let mut room = limit.saturating_sub(spool.size());
        let (sender, mut chunks) = mpsc::channel::<Bytes>(QUEUE);
        let writer = tokio::task::spawn_blocking(move || -> Result<Spool> {
            while let Some(chunk) = chunks.blocking_recv() {
                spool.append(&chunk)?;
            }
            Ok(spool)
        });
        let reader = async move {
            while room > 0
                && let Some(mut chunk) = self.remote.chunk(response).await?
            {
                chunk.truncate(usize::try_from(room).unwrap_or(usize::MAX));
                room -= chunk.len() as u64;
                if sender.send(chunk).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let outcome = reader.await;
        Ok((writer.await??, outcome))
    }
}

pub fn range_start(response: &Response) -> Option<u64> {
    Some(response.headers().typed_get::<ContentRange>()?.bytes_range()?.0)
}

/// `If-Range` takes no weak tag.
fn validator(response: &Response) -> Option<HeaderValue> {
    let strong = response.headers().get(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
    strong.or(response.headers().get(LAST_MODIFIED)).cloned()
}
