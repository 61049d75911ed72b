//! The door's own side of a fetch, so that it has the address checks and credentials of any other request.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::GIT;
use super::negotiation::{packet, packet_length};
use super::protocol::RESULT;
use super::scratch::{Scratch, finish};
use super::spelling::{is_object, is_ref_name};
use crate::error::Result;
use crate::resolve::{Budget, Share};
use crate::text::{clip, printable};
use crate::upstream::{Arriving, Fault, Remote, UpstreamRequest, Upstreams, below, if_present};

const REFS_LIMIT: u64 = 256 << 20;
/// Of the refs of all the repositories that are open at once.
const HELD_LIMIT_MIB: usize = 256;
/// About what a ref takes beside its line.
const REF_WEIGHT: usize = 192;
/// Some forges speak this protocol only to a client that says it is git.
const AGENT: &str = concat!("git/2 (necessary-door/", env!("CARGO_PKG_VERSION"), ")");
const NAME_LIMIT: usize = 1024;
const KEPT: [&str; 2] = ["refs/heads/", "refs/tags/"];
const WISHES: [&str; 4] = ["side-band-64k", "ofs-delta", "include-tag", "no-progress"];
/// A pack's signature, its version and its number of objects.
const PACK_HEADER: usize = 12;
/// Every object is checked, but for the slips in names, dates and modes that well-known repositories have.
const INDEX_PACK: [&str; 5] = [
    "index-pack",
    "--stdin",
    // Each thread has a cache of its own.
    "--threads=3",
    "--max-input-size=34359738368",
    "--strict=badTimezone=ignore,badDate=ignore,zeroPaddedDate=ignore,zeroPaddedFilemode=ignore,badEmail=ignore,\
     badName=ignore,missingEmail=ignore,missingNameBeforeEmail=ignore,missingSpaceBeforeDate=ignore,\
     missingSpaceBeforeEmail=ignore,missingTaggerEntry=ignore",
];

/// A repository at its upstream, with the refs that it has now.
pub struct Source {
    pub remote: Arc<Remote>,
    url: Url,
    capabilities: Vec<String>,
    /// `HEAD`, the branches and the tags.
    pub refs: BTreeMap<String, Target>,
    _share: Share,
}

struct Held(Budget);

impl Default for Held {
    fn default() -> Self {
        let advice = "Pin an archive of the repository instead, or use a mirror with fewer of them";
        Self(Budget::of_memory(HELD_LIMIT_MIB, "the branches and tags", advice))
    }
}

#[derive(Clone)]
pub struct Target {
    pub object: String,
    /// What that leads to, if it is an annotated tag.
    pub peeled: Option<String>,
}

impl Source {
    /// `None` if there is no such repository.
    pub async fn open(upstreams: &Upstreams, name: &str) -> Result<Option<Self>> {
        Self::find(upstreams, name, false).await
    }

    /// For a repository that was there once. `None` also if the forge now hides it.
    pub async fn open_again(upstreams: &Upstreams, name: &str) -> Result<Option<Self>> {
        Self::find(upstreams, name, true).await
    }

    async fn find(upstreams: &Upstreams, name: &str, was_there: bool) -> Result<Option<Self>> {
        let (host, path) = name.split_once('/').unwrap_or_default();
        let (remote, home) = upstreams.registry(GIT, host)?;
        let open = async {
            for ending in [".git", ""] {
                let mut url = below(home, &format!("{path}{ending}/info/refs"));
                url.query_pairs_mut().append_pair("service", "git-upload-pack");
                let request = UpstreamRequest::page(url, "*/*").with(USER_AGENT, AGENT);
                if let Some(page) = if_present(remote.page(&request, REFS_LIMIT).await)? {
                    let share = upstreams.memory::<Held>().0.share(weight(&page.body))?;
                    let source = Self::read(remote.clone(), &page.url, &page.body, share);
                    return source
                        .map(Some)
                        .ok_or_else(|| Fault::unreadable("its refs", "they are not in git's smart protocol"));
                }
            }
            Ok(None)
        };
        match open.await {
            Err(fault) if was_there && remote.hides(&fault) => Ok(None),
            found => found.map_err(|fault| remote.context(format_args!("git:{name}"), fault)),
        }
    }

    /// `url` is where the refs were found, which a renamed repository redirects to.
    fn read(remote: Arc<Remote>, url: &Url, mut page: &[u8], _share: Share) -> Option<Self> {
        let url = url.join("../git-upload-pack").ok()?;
        let mut source = Self { remote, url, capabilities: Vec::new(), refs: BTreeMap::new(), _share };
        while !page.is_empty() {
            let (line, rest) = page.split_at_checked(packet_length(page.first_chunk()?)?)?;
            page = rest;
            let line = String::from_utf8_lossy(&line[4..]);
            let (line, capabilities) = line.trim_end().split_once('\0').unwrap_or((line.trim_end(), ""));
            // As in git, only the first ref has them.
            if source.capabilities.is_empty() {
                source.capabilities.extend(capabilities.split_whitespace().map(str::to_owned));
            }
            let Some((object, name)) = line.split_once(' ').filter(|(object, _)| is_object(object)) else { continue };
            let is_kept = name == "HEAD" || KEPT.iter().any(|start| name.starts_with(start));
            if let Some(tag) = name.strip_suffix("^{}").and_then(|tag| source.refs.get_mut(tag)) {
                tag.peeled = Some(object.into());
            } else if is_kept && name.len() < NAME_LIMIT && is_ref_name(name) {
                source.refs.insert(name.into(), Target { object: object.into(), peeled: None });
            }
        }
        (!source.capabilities.is_empty()).then_some(source)
    }

    /// The branch of `HEAD`.
    pub fn default_branch(&self) -> &str {
        let named = self.capabilities.iter().find_map(|it| it.strip_prefix("symref=HEAD:"));
        named.filter(|branch| self.refs.contains_key(*branch)).unwrap_or("refs/heads/main")
    }

    /// Brings these objects, which may be abbreviated, with their history and the tags of that.
    pub async fn fetch(&self, scratch: &Scratch, wanted: &BTreeSet<&str>) -> Result<(), Fault> {
        let tips = BTreeSet::from_iter(self.refs.values().map(|target| target.object.as_str()));
        let takes_any = self.capabilities.iter().any(|it| it == "allow-reachable-sha1-in-want");
        let can_ask = wanted.iter().all(|object| tips.contains(object) || takes_any && is_object(object));
        let wishes = Vec::from_iter(WISHES.into_iter().filter(|wish| self.capabilities.iter().any(|it| it == wish)));
        let mut body = String::new();
        for object in if can_ask { wanted } else { &tips } {
            let wishes = if body.is_empty() { format!(" {}", wishes.join(" ")) } else { String::new() };
            body += &packet(&format!("want {object}{wishes}\n"));
        }
        let body = Some(format!("{body}0000{}", packet("done\n")).into());
        let request = UpstreamRequest { method: Method::POST, body, ..UpstreamRequest::get(self.url.clone()) };
        let request = request.with(CONTENT_TYPE, "application/x-git-upload-pack-request").with(ACCEPT, RESULT);
        let (request, has_bands) = (request.with(USER_AGENT, AGENT), wishes.contains(&WISHES[0]));
        Arriving::read(&self.remote, &request, |arriving| receive(arriving, has_bands, scratch)).await
    }
}

/// The most memory that the branches and tags of a page will take. Other refs, of which forges have many, are not kept.
fn weight(page: &[u8]) -> usize {
    let count: usize = KEPT.iter().map(|start| memchr::memmem::find_iter(page, start).count()).sum();
    count * REF_WEIGHT + page.len().min(count * NAME_LIMIT)
}

async fn receive(mut arriving: Arriving, has_bands: bool, scratch: &Scratch) -> Result<(), Fault> {
    let mut indexer = scratch.start(&INDEX_PACK, Stdio::null())?;
    let (mut pack, mut unread, mut is_raw) = (indexer.stdin.take().expect("it is a pipe"), BytesMut::new(), false);
    let (mut header, mut size) = (Vec::new(), 0);
    'arriving: while let Some(chunk) = arriving.chunk().await? {
        unread.extend_from_slice(&chunk);
        while let Some(mut piece) =
            if is_raw { Some(unread.split()).filter(|it| !it.is_empty()) } else { next_line(&mut unread)? }
        {
            match &piece[..] {
                _ if is_raw => {}
                [1, ..] => piece.advance(1),
                [3, words @ ..] | [b'E', b'R', b'R', words @ ..] => {
                    let words = String::from_utf8_lossy(words);
                    let words = printable(clip(words.trim(), 300));
                    return Err(Fault::lasting(format!("it said {words:?}. Check the revision")));
                }
                line => {
                    is_raw = !has_bands && line.starts_with(b"NAK");
                    continue;
                }
            }
            header.extend_from_slice(&piece[..piece.len().min(PACK_HEADER - header.len())]);
            size += piece.len() as u64;
            scratch.limit(&indexer, size.max(least_size(&header)))?;
            if pack.write_all(&piece).await.is_err() {
                break 'arriving;
            }
        }
    }
    drop(pack);
    Ok(finish(indexer, "").await.map(drop).map_err(|error| error.context("its pack is refused"))?)
}

/// git makes its table of all objects as soon as it has their number, and refuses a pack that has fewer.
fn least_size(header: &[u8]) -> u64 {
    let count = header.get(8..).and_then(|count| count.try_into().ok()).map_or(0, u32::from_be_bytes);
    u64::from(count) * 3
}

/// `None` until a whole packet is there.
fn next_line(unread: &mut BytesMut) -> Result<Option<BytesMut>, Fault> {
    let Some(digits) = unread.first_chunk() else { return Ok(None) };
    let length = packet_length(digits).ok_or_else(|| Fault::unreadable("its pack", "a packet is malformed"))?;
    Ok((unread.len() >= length).then(|| unread.split_to(length).split_off(4)))
}
