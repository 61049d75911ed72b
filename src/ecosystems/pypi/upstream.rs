//! A Python index: project pages, core metadata and files.

use std::sync::Arc;

use http::StatusCode;
use http::header::USER_AGENT;
use tokio::sync::Semaphore;
use url::Url;

use super::index::{File, Project};
use super::inspect::confined;
use super::parse_name;
use crate::digest::stated::Checksum;
use crate::digest::{Blob, Digest};
use crate::ecosystems::PYPI;
use crate::error::{Error, Result};
use crate::model::Package;
use crate::policy::Wanted;
use crate::upstream::{
    Delivery, Expected, Fault, FillError, Kind, Recent, Remote, UpstreamRequest, Upstreams, below, blocking, if_present,
};

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";
/// devpi answers an index URL without `+simple`, which works in pip, only if the client names an installer.
const AGENT: &str = concat!("necessary-door/", env!("CARGO_PKG_VERSION"), " (like pip/25)");
const PAGE_LIMIT: u64 = 128 << 20;
/// Of the pages that are being parsed, which takes many times their size. A larger one is parsed alone.
const PARSING_LIMIT_MIB: usize = 16;
const METADATA_LIMIT: u64 = 16 << 20;
/// A smaller wheel costs less whole than in pieces, and may be pinned in the end anyway.
const RANGES_FROM: u64 = 1 << 20;

/// The configured Python indexes.
#[derive(Clone)]
pub struct Indexes {
    upstreams: Upstreams,
    memory: Arc<Memory>,
}

struct Memory {
    projects: Recent<Option<Arc<Project>>>,
    metadata: Recent<Vec<u8>>,
    /// Files that came without a digest, by which the store could otherwise be asked for them again.
    unhashed: Recent<Blob>,
    parsing: Semaphore,
}

impl Default for Memory {
    fn default() -> Self {
        let weigh = |project: &Option<Arc<Project>>| project.as_deref().map_or(0, Project::weight);
        Self {
            projects: Recent::new(64 << 20, weigh),
            metadata: Recent::new(64 << 20, Vec::len),
            unhashed: Recent::new(16 << 20, |_| 0),
            parsing: Semaphore::new(PARSING_LIMIT_MIB),
        }
    }
}

impl Indexes {
    pub fn of(upstreams: &Upstreams) -> Self {
        Self { upstreams: upstreams.clone(), memory: upstreams.memory() }
    }

    /// A project's page, or `None` where the upstream has no such project.
    pub async fn project(&self, key: &str, name: &str) -> Result<Option<Arc<Project>>> {
        let (remote, _) = self.upstreams.registry(PYPI, key)?;
        let name = parse_name(name).map_err(Error::usage)?;
        self.page(key, &name).await.map_err(|fault| remote.context(format!("pypi:{name}"), fault))
    }

    /// A wheel's `METADATA`, by the cheapest way that works. Only a pinned wheel's own is ever served.
    pub async fn metadata(&self, key: &str, package: &Package, wheel: &File) -> Result<Vec<u8>> {
        let (remote, _) = self.upstreams.registry(PYPI, key)?;
        let find = async {
            if self.upstreams.stored(expected(wheel)).await?.is_none() {
                if let Some(metadata) = offered_metadata(remote, wheel).await? {
                    return Ok(metadata);
                }
                if let Some(metadata) = metadata_by_ranges(remote, wheel).await? {
                    return Ok(metadata);
                }
            }
            let blob = self.listed_file(remote, package, wheel).await?;
            self.stored_metadata(blob.sha256, &wheel.name).await
        };
        self.memory.metadata.get(key, &wheel.name, find).await.map_err(|fault| remote.context(package, fault))
    }

    /// Puts a file in the store, verified against whatever its page says of it.
    pub async fn download(&self, key: &str, package: &Package, file: &File) -> Result<Blob> {
        let (remote, _) = self.upstreams.registry(PYPI, key)?;
        let subject = format!("{package} ({})", file.name);
        self.listed_file(remote, package, file).await.map_err(|fault| remote.context(subject, fault))
    }

    /// A file's size, if that can be learnt without downloading it.
    pub async fn size(&self, key: &str, package: &Package, file: &File) -> Result<Option<u64>> {
        let (remote, _) = self.upstreams.registry(PYPI, key)?;
        listed_size(remote, file).await.map_err(|fault| remote.context(package, fault))
    }

    /// Some of the index's links, from the first of a few projects that nearly every index has.
    pub async fn sample_links(&self, key: &str) -> Result<Vec<Url>> {
        for name in ["six", "pip", "setuptools"] {
            if let Some(project) = self.project(key, name).await? {
                return Ok(project.files.iter().map(|file| file.url.clone()).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Downloads a file from `known`, or else from its link on the project's page.
    async fn deliver_file(&self, delivery: Delivery<'_>, filename: &str, known: Option<&Url>) -> Result<Blob, Fault> {
        let delivery = Delivery { file: Some(filename), ..delivery };
        let (key, name) = (&delivery.remote.key, &delivery.package.name);
        let link = || async {
            let project = self.page(key, name).await?;
            let file = project.iter().flat_map(|project| &project.files).find(|file| file.name == filename);
            Ok::<_, Fault>(file.map(|file| file.url.clone()))
        };
        let attempt = |url: Option<Url>| async {
            let outcome = match url {
                Some(url) => self.upstreams.deliver(delivery, &UpstreamRequest::get(url)).await,
                None => Err(Fault::new(
                    Kind::Refused(StatusCode::NOT_FOUND),
                    format!("it does not list {filename}. Check its `url`, or pin another with `door lock --upgrade`"),
                )),
            };
            if outcome.is_err() {
                self.memory.projects.forget(key, name).await;
            }
            outcome
        };
        let first = if known.is_some() { known.cloned() } else { link().await? };
        let outcome = attempt(first.clone()).await;
        // The page may have been stale: files move, and signed links expire.
        if matches!(outcome, Err(Fault { kind: Kind::Refused(_), .. })) {
            let fresh = link().await?;
            if fresh != first {
                return attempt(fresh).await;
            }
        }
        outcome
    }

    /// Brings a pinned file, or reads the pinned `METADATA` out of a wheel that the store has.
    pub async fn fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        if let Some(wheel) = wanted.derived_from() {
            let read = self.stored_metadata(wheel.blob.sha256, &wheel.artifact).await;
            let metadata = read.map_err(|fault| FillError::of(&wanted.package, fault))?;
            return self.upstreams.store_derived(wanted, metadata).await;
        }
        let (remote, _) = self.upstreams.registry(PYPI, wanted.upstream())?;
        let delivery = Delivery::new(remote, &wanted.package, wanted.blob.into());
        self.upstreams.fill(delivery, self.deliver_file(delivery, &wanted.artifact, None)).await
    }

    async fn page(&self, key: &str, name: &str) -> Result<Option<Arc<Project>>, Fault> {
        let (remote, home) = self.upstreams.registry(PYPI, key)?;
        let request = |accept| UpstreamRequest::page(below(home, &format!("{name}/")), accept).with(USER_AGENT, AGENT);
        let read = async {
            let answer = match remote.page(&request(ACCEPT), PAGE_LIMIT).await {
                // Some old servers cannot weigh a list of types.
                Err(Fault { kind: Kind::Refused(StatusCode::NOT_ACCEPTABLE), .. }) => {
                    remote.page(&request("text/html"), PAGE_LIMIT).await
                }
                answer => answer,
            };
            let (name, Some(page)) = (name.to_owned(), if_present(answer)?) else {
                return Ok(None);
            };
            let _room = self.memory.parsing.acquire_many((page.body.len() >> 20).min(PARSING_LIMIT_MIB) as u32).await;
            let project = blocking(move || Project::parse(&name, &page.url, page.content_type(), &page.body)).await?;
            Ok(Some(Arc::new(project.map_err(|why| Fault::unreadable("its page", &why))?)))
        };
        self.memory.projects.get(key, name, read).await
    }

    async fn listed_file(&self, remote: &Remote, package: &Package, file: &File) -> Result<Blob, Fault> {
        let delivery = Delivery { checksums: &file.checksums, ..Delivery::new(remote, package, expected(file)) };
        let download = self.deliver_file(delivery, &file.name, Some(&file.url));
        match file.sha256 {
            Some(_) => self.upstreams.once(delivery, download).await,
            None => self.memory.unhashed.get(&remote.key, &file.name, download).await,
        }
    }

    async fn stored_metadata(&self, wheel: Digest, filename: &str) -> Result<Vec<u8>, Fault> {
        // Each takes a thread and a process, and a solver may ask about hundreds of wheels at once.
        static READERS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(16);
        let _turn = READERS.acquire().await;
        let (store, filename) = (self.upstreams.store().clone(), filename.to_owned());
        let read = blocking(move || match store.read(wheel)? {
            Some(file) => confined::wheel_metadata(file, &filename),
            None => Err(Error::failed(format!("{filename} has just changed in the store. Try again"))),
        });
        Ok(read.await??)
    }
}

fn expected(file: &File) -> Expected {
    Expected { sha256: file.sha256, size: file.size }
}

async fn listed_size(remote: &Remote, file: &File) -> Result<Option<u64>, Fault> {
    if file.size.is_some() { Ok(file.size) } else { remote.size(file.url.clone()).await }
}

/// The `.metadata` beside a wheel. Mirrors copy the promise of one without the file, so its absence is no fault.
async fn offered_metadata(remote: &Remote, wheel: &File) -> Result<Option<Vec<u8>>, Fault> {
    if !wheel.has_metadata {
        return Ok(None);
    }
    let mut url = wheel.url.clone();
    url.set_path(&format!("{}.metadata", wheel.url.path()));
    let is_promised = |body: &[u8]| {
        wheel.metadata_sha256.is_none_or(|promised| promised == Digest::of(body))
            && Checksum::check_all(&wheel.metadata_checksums, std::io::Cursor::new(body)).is_ok()
    };
    match remote.page(&UpstreamRequest::page(url, "*/*"), METADATA_LIMIT).await {
        Ok(page) if is_promised(&page.body) => Ok(Some(page.body)),
        Ok(_) => {
            tracing::warn!("{}.metadata is not what its page promises, so the wheel is read instead", wheel.name);
            Ok(None)
        }
        Err(Fault { kind: Kind::Refused(_), .. }) => Ok(None),
        Err(fault) => Err(fault),
    }
}

async fn metadata_by_ranges(remote: &Remote, wheel: &File) -> Result<Option<Vec<u8>>, Fault> {
    let Some(size) = listed_size(remote, wheel).await?.filter(|size| *size >= RANGES_FROM) else {
        return Ok(None);
    };
    // Whatever went wrong, the whole wheel either works or fails with a better message.
    let read = remote.inspect_by_ranges(&wheel.url, size, |blocks| confined::pieces_subject(&wheel.name, blocks)).await;
    Ok(read.and_then(|contents| contents.metadata))
}
