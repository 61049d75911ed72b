//! A hub's API: commits, their files, and downloads.

use std::io::Read;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::HF;
use super::spelling::{DATASETS, is_commit, is_path};
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Error, Result};
use crate::model::Package;
use crate::policy::Wanted;
use crate::resolve::Memo;
use crate::text::printable;
use crate::upstream::{Delivery, Expected, Fault, FillError, Remote, UpstreamRequest, Upstreams, blocking, if_present};

const PAGE_LIMIT: u64 = 64 << 20;
/// Of the files or the commits of one repository.
const ENTRY_LIMIT: usize = 200_000;
const PAGES_LIMIT: usize = 4000;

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

/// By upstream, name and revision.
#[derive(Default)]
struct Memory(Memo<[String; 3], Option<Arc<Commit>>>);

impl Listed {
    pub fn sha256(&self) -> Option<Digest> {
        self.lfs.as_ref().map(|large| large.oid)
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
            let Some(Revision { sha, date }) = if_present(self.get(url).await)?.map(|(found, _)| found) else {
                return Ok(None);
            };
            let mut found = Dated { id: sha, date };
            if let Some(latest) = latest.filter(|latest| !is_commit(revision) && date.is_none_or(|date| date > *latest))
            {
                let is_in_time = |commit: &Dated| commit.date.is_some_and(|date| date <= latest);
                let history = self.list(self.api(&["commits", revision]), is_in_time).await?;
                found = history.into_iter().find(is_in_time).unwrap_or(found);
            }
            if !is_commit(&found.id) || is_commit(revision) && found.id != revision {
                return Err(Fault::unreadable("its answer", "it names no commit, or another"));
            }
            let mut url = self.api(&["tree", &found.id]);
            url.query_pairs_mut().append_pair("recursive", "true");
            let mut files: Vec<Listed> = self.list(url, |_| false).await?;
            files.retain(|file| file.kind == "file");
            files.sort_by(|a, b| a.path.cmp(&b.path));
            files.dedup_by(|a, b| a.path == b.path);
            if let Some(odd) = files.iter().find(|file| !is_path(&file.path)) {
                return Err(Fault::unreadable("its files", &format!("{:.200} is not a plain path", odd.path)));
            }
            Ok(Some(Arc::new(Commit { id: found.id, date: found.date, files })))
        };
        let read = async {
            match read.await {
                Err(fault) if self.was_there && self.remote.hides(&fault) => Ok(None),
                found => found.map_err(|fault| self.remote.context(format_args!("hf:{}", self.name), fault)),
            }
        };
        let question = format!("{revision} {:?} {}", latest.map(Timestamp::as_second), self.was_there);
        let key = [self.remote.key.clone(), self.name.into(), question];
        self.upstreams.memory::<Memory>().0.get(key, read).await
    }

    pub fn file(&self, commit: &str, path: &str) -> Url {
        self.below(self.name.split('/').chain(["resolve", commit]).chain(path.split('/')))
    }

    /// Puts a file in the store. A small one is listed only by git's id, which is checked once it is there.
    pub async fn download(&self, package: &Package, file: &Listed) -> Result<Blob> {
        let expected = Expected { sha256: file.sha256(), size: Some(file.size) };
        let delivery = Delivery { file: Some(&file.path), ..Delivery::new(self.remote, package, expected) };
        let download = async {
            let request = UpstreamRequest::get(self.file(package.version_text(), &file.path));
            let blob = self.upstreams.once(delivery, self.upstreams.deliver(delivery, &request)).await?;
            let store = self.upstreams.store().clone();
            let id = move || git_id(store.require(blob)?, blob.size).at("read in", store.folder());
            match file.lfs.is_some() || blocking(id).await?? == file.oid {
                true => Ok(blob),
                false => Err(Fault::lasting("it is not the file that its commit lists. Find out why")),
            }
        };
        download
            .await
            .map_err(|fault| self.remote.context(format_args!("{package} ({})", printable(&file.path)), fault))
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

    /// With where the list goes on.
    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<(T, Option<Url>), Fault> {
        let page = self.remote.page(&UpstreamRequest::page(url, "application/json"), PAGE_LIMIT).await?;
        let parsed =
            serde_json::from_slice(&page.body).map_err(|why| Fault::unreadable("its answer", &why.to_string()))?;
        Ok((parsed, page.next()))
    }

    /// Its pages, up to the first that has an entry which `is_enough`.
    async fn list<T: DeserializeOwned>(&self, mut url: Url, is_enough: impl Fn(&T) -> bool) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        for _ in 0..PAGES_LIMIT {
            let (mut entries, next): (Vec<T>, _) = self.get(url.clone()).await?;
            let next = next.filter(|_| !entries.iter().any(&is_enough));
            all.append(&mut entries);
            match next {
                _ if all.len() > ENTRY_LIMIT => break,
                // A mirror may pass on the hub's own link.
                Some(next) => url.set_query(next.query()),
                None => return Ok(all),
            }
        }
        Err(Error::failed(format!("it is over the limit of {ENTRY_LIMIT} files or commits. Pin its files by URL"))
            .into())
    }
}

fn git_id(mut file: impl Read, size: u64) -> std::io::Result<String> {
    let (mut hash, mut piece) = (Context::new(&SHA1_FOR_LEGACY_USE_ONLY), vec![0; 64 << 10]);
    hash.update(format!("blob {size}\0").as_bytes());
    loop {
        match file.read(&mut piece)? {
            0 => return Ok(hex::encode(hash.finish())),
            length => hash.update(&piece[..length]),
        }
    }
}
