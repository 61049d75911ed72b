//! Reads a few parts of a large file by range requests, so that resolving never downloads a wheel to reject it.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use headers::{ContentRange, HeaderMapExt};
use http::header::RANGE;
use tokio::runtime::Handle;
use url::Url;

use super::remote::{Remote, UpstreamRequest};

const BLOCK: u64 = 256 << 10;
const BLOCK_LIMIT: usize = 64;

/// Made on the runtime and read on a blocking thread.
pub struct RemoteFile {
    remote: Arc<Remote>,
    runtime: Handle,
    url: Url,
    size: u64,
    position: u64,
    /// Counted from the end, where a zip has its directory and a wheel its metadata.
    blocks: HashMap<u64, Vec<u8>>,
    failed: bool,
}

impl RemoteFile {
    pub fn new(remote: Arc<Remote>, url: Url, size: u64) -> Self {
        Self { remote, runtime: Handle::current(), url, size, position: 0, blocks: HashMap::new(), failed: false }
    }

    /// What its block has from the position on, which is inside the file.
    fn ahead(&mut self) -> Option<&[u8]> {
        let number = (self.size - 1 - self.position) / BLOCK;
        let end = self.size - number * BLOCK;
        let start = end.saturating_sub(BLOCK);
        let spent = self.failed || self.blocks.len() == BLOCK_LIMIT;
        let block = match self.blocks.entry(number) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if spent => return None,
            Entry::Vacant(slot) => {
                let request = UpstreamRequest::get(self.url.clone()).with(RANGE, &format!("bytes={start}-{}", end - 1));
                let page = self.runtime.block_on(self.remote.page(&request, BLOCK)).ok().filter(|page| {
                    let range = page.headers.typed_get::<ContentRange>().and_then(|range| range.bytes_range());
                    range == Some((start, end - 1)) && page.body.len() as u64 == end - start
                });
                self.failed = page.is_none();
                slot.insert(page?.body)
            }
        };
        block.get((self.position - start) as usize..)
    }
}

impl Read for RemoteFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size {
            return Ok(0);
        }
        let count = self.ahead().ok_or_else(|| io::Error::other("the upstream gave no such range"))?.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for RemoteFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
