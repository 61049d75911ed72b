//! Reads a few parts of a large file by range requests, so that resolving never downloads a wheel to reject it.

use std::os::unix::fs::FileExt;

use headers::{ContentRange, HeaderMapExt};
use http::header::RANGE;
use url::Url;

use super::blocking;
use super::remote::{Remote, UpstreamRequest};
use crate::inspect::{BLOCK, Contents, Pieces, Subject, child};

const BLOCK_LIMIT: usize = 64;

impl Remote {
    /// Inspects a file of `size` bytes, fetching only the blocks that the child asks for. `subject` is given the
    /// numbers of those that are there. `None` if anything goes wrong.
    pub async fn inspect_by_ranges(
        &self,
        url: &Url,
        size: u64,
        subject: impl Fn(&[u64]) -> Subject,
    ) -> Option<Contents> {
        let sparse = tempfile::tempfile().ok().filter(|file| file.set_len(size).is_ok())?;
        let (mut present, mut next) = (Vec::new(), 0);
        while present.len() < BLOCK_LIMIT && !present.contains(&next) {
            let range = Pieces::range(size, next)?;
            let (first, last) = (range.start, range.end - 1);
            let request = UpstreamRequest::get(url.clone()).with(RANGE, &format!("bytes={first}-{last}"));
            let page = self.page(&request, BLOCK).await.ok()?;
            let sent = page.headers.typed_get::<ContentRange>().and_then(|range| range.bytes_range());
            if sent != Some((first, last)) || page.body.len() as u64 != range.end - first {
                return None;
            }
            present.push(next);
            let (file, subject, block) = (sparse.try_clone().ok()?, subject(&present), { page }.body);
            let inspect =
                move || file.write_all_at(&block, first).ok().and_then(|()| child::inspect(&subject, file).ok());
            let contents = blocking(inspect).await.ok()??.ok()?;
            match contents.lacks_block {
                Some(block) => next = block,
                None => return Some(contents),
            }
        }
        None
    }
}
