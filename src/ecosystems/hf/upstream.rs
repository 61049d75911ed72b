//! A hub's API: commits, their files, and downloads.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::HF;
use super::spelling::{DATASETS, is_commit, is_path};
use crate::digest::stated::Checksum;
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Error, Result};
use crate::model::Package;
use crate::policy::Wanted;
use crate::resolve::{Budget, Memo, Share};
use crate::text::printable;
use crate::upstream::{Delivery, Expected, Fault, FillError, Remote, UpstreamRequest, Upstreams, blocking, if_present};

const PAGE_LIMIT: u64 = 64 << 20;
/// Of the files or the commits of one repository.
const ENTRY_LIMIT: usize = 200_000;
const PAGES_LIMIT: usize = 4000;
/// Of all the pages whose entries are held.
const LISTS_LIMIT_MIB: usize = 384;

/// One repository at its upstream.
pub struct Repository<'a> {
    upstreams: &'a Upstreams,
    pub remote: &'a Arc<Remote>,
    home: &'a Url,
    name: &'a str,
    was_there: bool,
}

pub struct Commit {
    pub id: String,
    pub date: Option<Timestamp>,
    pub files: Vec<Listed>,
    _shares: Vec<Share>,
}

#[derive(Deserialize)]
pub struct Listed {
    #[serde(rename = "type")]
    kind: String,
    pub path: String,
    #[serde(default)]
    pub size: u64,
    /// git's id of the file, or of the pointer to a large one.
    pub oid: String,
    lfs: Option<Large>,
}

#[derive(Deserialize)]
struct Large {
    oid: Digest,
}

#[derive(Deserialize)]
struct Dated {
    id: String,
    date: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
    #[serde(rename = "lastModified")]
    date: Option<Timestamp>,
}

struct Memory {
    /// By upstream, name and revision.
    commits: Memo<[String; 3], Option<Arc<Commit>>>,
    lists: Budget,
}

impl Default for Memory {
    fn default() -> Self {
        let advice = "Lock fewer repositories at a time, or pin their files by URL";
        Self { commits: Memo::default(), lists: Budget::of_memory(LISTS_LIMIT_MIB, "the hub's listings", advice) }
    }
}

impl Listed {
    pub fn sha256(&self) -> Option<Digest> {
        self.lfs.as_ref().map(|large| large.oid)
    }

    /// A small file is listed only by git's id.
    fn checksum(&self) -> Option<Checksum> {
        self.lfs.is_none().then(|| Checksum::git_id(&self.oid))
    }
}

impl<'a> Repository<'a> {
    pub fn at(upstreams: &'a Upstreams, key: &str, name: &'a str) -> Result<Self> {
        upstreams.registry(HF, key).map(|(remote, home)| Self { upstreams, remote, home, name, was_there: false })
    }

    /// For a repository that was there once, and so counts as gone if the hub now hides it.
    pub fn again(self) -> Self {
        Self { was_there: true, ..self }
    }

    /// As it is now, or else as it was at `latest`. `None` if the upstream has no such name or revision.
    pub async fn commit(&self, revision: &str, latest: Option<Timestamp>) -> Result<Option<Arc<Commit>>> {
        let read = async {
            let url = self.api(&["revision", revision]);
            let Some(Revision { sha, date }) = if_present(self.get(url).await)?.map(|(found, ..)| found) else {
                return Ok(None);
            };
            let mut found = Dated { id: sha, date };
            if let Some(latest) = latest.filter(|latest| !is_commit(revision) && date.is_none_or(|date| date > *latest))
            {
                let is_in_time = |commit: &Dated| commit.date.is_some_and(|date| date <= latest);
                let (history, _shares) = self.list(self.api(&["commits", revision]), is_in_time).await?;
                found = history.into_iter().find(is_in_time).unwrap_or(found);
            }
            if !is_commit(&found.id) || is_commit(revision) && found.id != revision {
                return Err(Fault::unreadable("its answer", "it names no commit, or another"));
            }
            let mut url = self.api(&["tree", &found.id]);
            url.query_pairs_mut().append_pair("recursive", "true");
            let (mut files, _shares) = self.list(url, |_: &Listed| false).await?;
            files.retain(|file| file.kind == "file");
            files.sort_by(|a, b| a.path.cmp(&b.path));
            files.dedup_by(|a, b| a.path == b.path);
            if let Some(odd) = files.iter().find(|file| !is_path(&file.path)) {
                return Err(Fault::unreadable("its files", &format!("{:.200} is not a plain path", odd.path)));
            }
            Ok(Some(Arc::new(Commit { id: found.id, date: found.date, files, _shares })))
        };
        let read = async {
            match read.await {
                Err(fault) if self.was_there && self.remote.hides(&fault) => Ok(None),
                found => found.map_err(|fault| self.remote.context(format_args!("hf:{}", self.name), fault)),
            }
        };
        let question = format!("{revision} {:?} {}", latest.map(Timestamp::as_second), self.was_there);
        let key = [self.remote.key.clone(), self.name.into(), question];
        self.upstreams.memory::<Memory>().commits.get(key, read).await
    }

    pub fn file(&self, commit: &str, path: &str) -> Url {
        self.below(self.name.split('/').chain(["resolve", commit]).chain(path.split('/')))
    }

    /// Puts a file in the store.
    pub async fn download(&self, package: &Package, file: &Listed) -> Result<Blob> {
        let (expected, checksum) = (Expected { sha256: file.sha256(), size: Some(file.size) }, file.checksum());
        let delivery = Delivery {
            file: Some(&file.path),
            checksums: checksum.as_slice(),
            ..Delivery::new(self.remote, package, expected)
        };
        let request = UpstreamRequest::get(self.file(package.version_text(), &file.path));
        let blob = self.upstreams.once(delivery, self.upstreams.deliver(delivery, &request)).await;
        blob.map_err(|fault| self.remote.context(format_args!("{package} ({})", printable(&file.path)), fault))
    }

    /// What `file` is listed with that `pinned` does not have. A lock holds no git id, so that takes the store's copy.
    pub async fn difference(&self, file: &Listed, pinned: Blob) -> Result<Option<String>> {
        if let Some(now) = file.sha256() {
            return Ok((now != pinned.sha256).then(|| format!("sha256 {now}")));
        }
        if file.size != pinned.size {
            return Ok(Some(format!("{} bytes", file.size)));
        }
        let (store, listed) = (self.upstreams.store().clone(), Checksum::git_id(&file.oid));
        let compare = move || -> Result<_> {
            let own = store.read(pinned.sha256)?.map(|copy| Checksum::of(listed.algorithm(), copy));
            let own = own.transpose().at("read in", store.folder())?;
            Ok(own.filter(|own| *own != listed).map(|_| format!("the git id {}", printable(listed.hex()))))
        };
        blocking(compare).await.map_err(|fault| fault.error)?
    }

    pub async fn fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        let delivery = Delivery {
            file: Some(&wanted.artifact),
            ..Delivery::new(self.remote, &wanted.package, wanted.blob.into())
        };
        let request = UpstreamRequest::get(self.file(wanted.package.version_text(), &wanted.artifact));
        self.upstreams.fill(delivery, self.upstreams.deliver(delivery, &request)).await
    }

    fn api(&self, rest: &[&str]) -> Url {
        let start = if self.name.starts_with(DATASETS) { &["api"][..] } else { &["api", "models"] };
        self.below(start.iter().copied().chain(self.name.split('/')).chain(rest.iter().copied()))
    }

    fn below<'b>(&self, segments: impl Iterator<Item = &'b str>) -> Url {
        let mut url = self.home.clone();
        url.path_segments_mut().expect("it is HTTP").pop_if_empty().extend(segments);
        url
    }

    /// With where the list goes on, and the room that it takes.
    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<(T, Option<Url>, Share), Fault> {
        let page = self.remote.page(&UpstreamRequest::page(url, "application/json"), PAGE_LIMIT).await?;
        let objects = memchr::memchr_iter(b'{', &page.body).count();
        let share = self.upstreams.memory::<Memory>().lists.share(page.body.len() + size_of::<Listed>() * objects)?;
        let parsed =
            serde_json::from_slice(&page.body).map_err(|why| Fault::unreadable("its answer", &why.to_string()))?;
        Ok((parsed, page.next(), share))
    }

    /// Its pages, up to the first that has an entry which `is_enough`.
    async fn list<T: DeserializeOwned>(
        &self,
        mut url: Url,
        is_enough: impl Fn(&T) -> bool,
    ) -> Result<(Vec<T>, Vec<Share>), Fault> {
        let (mut all, mut shares) = (Vec::new(), Vec::new());
        for _ in 0..PAGES_LIMIT {
            let (mut entries, next, share): (Vec<T>, _, _) = self.get(url.clone()).await?;
            shares.push(share);
            let next = next.filter(|_| !entries.iter().any(&is_enough));
            all.append(&mut entries);
            match next {
                _ if all.len() > ENTRY_LIMIT => break,
                // A mirror may pass on the hub's own link.
                Some(next) => url.set_query(next.query()),
                None => return Ok((all, shares)),
            }
        }
        Err(Error::failed(format!("it is over the limit of {ENTRY_LIMIT} files or commits. Pin its files by URL"))
            .into())
    }
}
