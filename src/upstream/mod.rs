//! The only code that dials. Every request is built from pins and configuration, and every address that an
//! upstream names is checked before it is dialled.

mod address;
mod arriving;
mod bucket;
mod dialer;
mod download;
mod echo;
mod fault;
mod file;
mod fill;
mod ranges;
mod recent;
mod recorder;
mod remote;
mod retry;
mod token_cache;
mod tokens;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use moka::future::Cache;
use tracing_mutex::parkinglot::Mutex;
use url::Url;

pub use self::address::is_public;
pub use self::arriving::Arriving;
pub use self::bucket::{Bucket, Object, Origin, Shipper, Supply};
pub use self::download::Expected;
pub use self::fault::{Fault, Kind, if_present};
pub use self::fill::{Delivery, FillError};
pub use self::recent::Recent;
use self::recorder::Recorder;
pub use self::remote::{MALWARE_VERDICT, Page as Fetched, Remote, UpstreamRequest, header};
use crate::audit::Sink;
use crate::config::Config;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::Ecosystem;
use crate::store::Store;

/// Every configured upstream, and an ecosystem's only way to one. It never gives out a credential or a socket, and
/// what it downloads is verified and recorded. Clones share connections, caches and limits.
#[derive(Clone)]
pub struct Upstreams(Arc<Shared>);

struct Shared {
    registries: Vec<Arc<Remote>>,
    hosts: file::Hosts,
    store: Store,
    recorder: Recorder,
    /// Holds nothing: it only lets those who want one digest wait for one download.
    flights: Cache<Digest, Infallible>,
    memories: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl Upstreams {
    /// Reads credentials and certificates, and makes no request.
    pub fn new(config: &Config, store: Store, sink: Arc<dyn Sink>) -> Result<Self> {
        let mut registries = Vec::new();
        for (ecosystem, key, upstream) in config.upstream.registries() {
            registries.push(Arc::new(Remote::registry(ecosystem, key, upstream, config.fill)?));
        }
        Ok(Self(Arc::new(Shared {
            hosts: file::Hosts::new(config, &registries)?,
            registries,
            store,
            recorder: Recorder::new(sink),
            flights: Cache::new(0),
            memories: Mutex::default(),
        })))
    }

    /// What an ecosystem remembers for as long as these upstreams last. There is one of each type.
    pub fn memory<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let known = self.0.memories.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        known.downcast().expect("it is kept under its own type")
    }

    /// For reading what has arrived.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// A configured registry and its URL.
    pub fn registry(&self, ecosystem: Ecosystem, key: &str) -> Result<(&Arc<Remote>, &Url)> {
        let found = self.0.registries.iter().find(|remote| remote.ecosystem == ecosystem && remote.key == key);
        found.and_then(|remote| Some((remote, remote.home.as_ref()?))).ok_or_else(|| {
            let example = (ecosystem.info().example_url)(key);
            Error::usage(format!(
                "door.toml has no {ecosystem} upstream {key:?}, and the door reaches only what it names. Add:\n\n[{}]\nurl = {example:?}",
                remote::table_name(ecosystem, key),
            ))
        })
    }
}

/// `path` below `base`, whether or not that ends in a slash. The base's query stays, since some mirrors sign with it.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url.set_fragment(None);
    url
}

/// Runs disk, hash and parse work away from the threads that move bytes.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::from)
}
