//! A sparse cargo index: a crate's versions, and their downloads.

use std::sync::Arc;

use url::Url;

use super::index::{self, Entry, IndexConfig};
use super::{parse_name, parse_version};
use crate::digest::{Blob, Digest};
use crate::ecosystems::CARGO;
use crate::error::{Error, Result};
use crate::model::Package;
use crate::policy::Wanted;
use crate::upstream::{
    Delivery, Expected, Fault, FillError, Kind, Recent, UpstreamRequest, Upstreams, below, blocking, if_present,
};

const INDEX_LIMIT: u64 = 128 << 20;
const CONFIG_LIMIT: u64 = 64 << 10;

/// The configured cargo indexes.
#[derive(Clone)]
pub struct Indexes {
    upstreams: Upstreams,
    memory: Arc<Memory>,
}

struct Memory {
    /// Only locking reads these; a fill needs just the configuration.
    crates: Recent<Option<Arc<[Entry]>>>,
    configs: Recent<IndexConfig>,
}

impl Default for Memory {
    fn default() -> Self {
        let weigh =
            |entries: &Option<Arc<[Entry]>>| entries.as_deref().unwrap_or_default().iter().map(Entry::weight).sum();
        Self { crates: Recent::new(192 << 20, weigh), configs: Recent::new(1 << 20, |_| 0) }
    }
}

impl Indexes {
    pub fn of(upstreams: &Upstreams) -> Self {
        Self { upstreams: upstreams.clone(), memory: upstreams.memory() }
    }

    /// A crate's versions, or `None` where there is no such crate, with `-` or with `_`.
    pub async fn index(&self, key: &str, name: &str) -> Result<Option<Arc<[Entry]>>> {
        let (remote, home) = self.upstreams.registry(CARGO, key)?;
        let name = parse_name(name).map_err(Error::usage)?.to_ascii_lowercase();
        let read = async {
            let mut spellings = vec![name.clone()];
            spellings
                .extend([name.replace('-', "_"), name.replace('_', "-")].into_iter().filter(|other| *other != name));
            for spelling in spellings {
                let request = UpstreamRequest::page(below(home, &index::path(&spelling)), "text/plain, */*");
                if let Some(page) = if_present(remote.page(&request, INDEX_LIMIT).await)? {
                    let entries = blocking(move || index::parse(&spelling, &page.body)).await?;
                    return Ok(Some(entries.map_err(|why| Fault::unreadable("its index file", &why))?.into()));
                }
            }
            // A `url` that is no index at all would otherwise pass for a missing crate.
            self.index_config(key).await.map(|_| None)
        };
        self.memory.crates.get(key, &name, read).await.map_err(|fault| remote.context(format!("cargo:{name}"), fault))
    }

    /// Puts a crate in the store, verified against its line.
    pub async fn download(&self, key: &str, entry: &Entry) -> Result<Blob> {
        let ((remote, _), package) = (self.upstreams.registry(CARGO, key)?, &entry.package());
        let delivery = Delivery::new(remote, package, expected(entry));
        let download = self.deliver_crate(delivery, entry.sha256);
        self.upstreams.once(delivery, download).await.map_err(|fault| remote.context(package, fault))
    }

    /// A crate's size, if that can be learnt without downloading it.
    pub async fn size(&self, key: &str, entry: &Entry) -> Result<Option<u64>> {
        let ((remote, _), package) = (self.upstreams.registry(CARGO, key)?, &entry.package());
        let size = async {
            match self.upstreams.stored(expected(entry)).await? {
                Some(blob) => Ok(Some(blob.size)),
                None => remote.size(self.crate_request(key, package, entry.sha256).await?).await,
            }
        };
        size.await.map_err(|fault| remote.context(package, fault))
    }

    /// Where some crate would be downloaded from.
    pub async fn sample_link(&self, key: &str) -> Result<Url> {
        let (remote, _) = self.upstreams.registry(CARGO, key)?;
        let request = self.crate_request(key, &Package::new(CARGO, "serde", Some("1.0.0")), Digest::of("")).await;
        Ok(request.map_err(|fault| remote.context("config.json", fault))?.url)
    }

    /// Brings a pinned crate.
    pub async fn fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        let (remote, _) = self.upstreams.registry(CARGO, wanted.upstream())?;
        let delivery = Delivery::new(remote, &wanted.package, wanted.blob.into());
        self.upstreams.fill(delivery, self.deliver_crate(delivery, wanted.blob.sha256)).await
    }

    async fn deliver_crate(&self, delivery: Delivery<'_>, sha256: Digest) -> Result<Blob, Fault> {
        let key = &delivery.remote.key;
        let first = self.crate_request(key, delivery.package, sha256).await?;
        let fault = match self.upstreams.deliver(delivery, &first).await {
            Ok(blob) => return Ok(blob),
            Err(fault) => fault,
        };
        // Downloads may have moved since `dl` was read.
        self.memory.configs.forget(key, "").await;
        if matches!(fault.kind, Kind::Refused(_)) {
            let fresh = self.crate_request(key, delivery.package, sha256).await?;
            if (&fresh.url, fresh.takes_login) != (&first.url, first.takes_login) {
                return self.upstreams.deliver(delivery, &fresh).await;
            }
        }
        Err(fault)
    }

    pub async fn crate_request(&self, key: &str, package: &Package, sha256: Digest) -> Result<UpstreamRequest, Fault> {
        let (_, home) = self.upstreams.registry(CARGO, key)?;
        let name = parse_name(&package.name).map_err(Error::usage)?;
        let version = parse_version(package.version.as_deref().unwrap_or_default()).map_err(Error::usage)?;
        let config = self.index_config(key).await?;
        let link = config.download_url(&below(home, ""), &name, &version.to_string(), sha256);
        let link = link.map_err(|why| Fault::unreadable("its config.json", &why))?;
        // Credentials that the operator keeps under TLS never travel without it.
        let takes_login = config.auth_required && (link.scheme() == "https" || home.scheme() == "http");
        Ok(UpstreamRequest { takes_login, ..UpstreamRequest::get(link) })
    }

    async fn index_config(&self, key: &str) -> Result<IndexConfig, Fault> {
        let (remote, home) = self.upstreams.registry(CARGO, key)?;
        let read = async {
            let request = UpstreamRequest::page(below(home, "config.json"), "application/json, */*");
            let page = if_present(remote.page(&request, CONFIG_LIMIT).await)?.ok_or_else(|| {
                Fault::lasting(format!(
                    "it has no config.json. Set `url` under [{}] to the root of a sparse index",
                    remote.table
                ))
            })?;
            let mut config =
                IndexConfig::parse(&page.body).map_err(|why| Fault::unreadable("its config.json", &why))?;
            // Only the index itself says where its credentials go, not a host that it redirects to.
            config.auth_required &= page.url.origin() == home.origin();
            Ok(config)
        };
        self.memory.configs.get(key, "", read).await
    }
}

fn expected(entry: &Entry) -> Expected {
    Expected { sha256: Some(entry.sha256), size: None }
}
