//! The only code that dials. Every request is built from pins and configuration, and every address that an
//! upstream names is checked before it is dialled.

mod address;
mod bucket;
mod cargo;
mod dialer;
mod download;
mod fault;
mod file;
mod fill;
mod memo;
mod oci;
mod pypi;
mod ranges;
mod recorder;
mod remote;
mod retry;
mod tokens;

use std::convert::Infallible;
use std::sync::Arc;

use moka::future::Cache;
use url::{Position, Url};

pub use self::bucket::{Bucket, Origin, Shipper, Supply};
use self::fault::Fault;
pub use self::fill::FillError;
pub use self::oci::Listing;
use self::recorder::Recorder;
use self::remote::Remote;
use crate::audit::Sink;
use crate::config::Config;
use crate::digest::Digest;
use crate::ecosystem::Ecosystem;
use crate::error::{Error, Result};
use crate::store::Store;

/// Every configured upstream. Clones share connections, caches and limits.
#[derive(Clone)]
pub struct Upstreams(Arc<Shared>);

struct Shared {
    registries: Vec<Arc<Remote>>,
    hosts: file::Hosts,
    store: Store,
    recorder: Recorder,
    /// Holds nothing: it only lets those who want one digest wait for one download.
    flights: Cache<Digest, Infallible>,
    pypi: pypi::Memory,
    cargo: cargo::Memory,
    oci: oci::Memory,
}

impl Upstreams {
    /// Reads credentials and certificates, and makes no request.
    pub fn new(config: &Config, store: Store, sink: Arc<dyn Sink>) -> Result<Self> {
        let tables = &config.upstream;
        let mut registries = Vec::new();
        for (ecosystem, table) in
            [(Ecosystem::Pypi, &tables.pypi), (Ecosystem::Cargo, &tables.cargo), (Ecosystem::Oci, &tables.oci)]
        {
            for (key, upstream) in table {
                registries.push(Arc::new(Remote::registry(ecosystem, key, upstream, config.fill)?));
            }
        }
        Ok(Self(Arc::new(Shared {
            hosts: file::Hosts::new(config, &registries)?,
            registries,
            store,
            recorder: Recorder::new(sink),
            flights: Cache::new(0),
            pypi: pypi::Memory::new(),
            cargo: cargo::Memory::new(),
            oci: oci::Memory::new(),
        })))
    }

    /// The `host` or `host:port` names that a registry's clients dial: its own, and where its downloads are.
    pub async fn aliases(&self, ecosystem: Ecosystem, key: &str) -> Result<Vec<String>> {
        let (remote, url) = self.registry(ecosystem, key)?;
        let downloads = match ecosystem {
            Ecosystem::Pypi => self.pypi_sample_links(key).await?,
            Ecosystem::Cargo => {
                vec![self.cargo_sample_link(key).await.map_err(|fault| remote.context("config.json", fault))?]
            }
            Ecosystem::Oci | Ecosystem::File => Vec::new(),
        };
        let mut names = Vec::new();
        for url in [url].into_iter().chain(&downloads) {
            let name = url[Position::BeforeHost..Position::AfterPort].to_owned();
            if !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// A configured registry and its URL.
    fn registry(&self, ecosystem: Ecosystem, key: &str) -> Result<(&Arc<Remote>, &Url)> {
        let found = self.0.registries.iter().find(|remote| remote.ecosystem == ecosystem && remote.key == key);
        found.and_then(|remote| Some((remote, remote.home.as_ref()?))).ok_or_else(|| {
            let example = match (ecosystem, key) {
                (Ecosystem::Oci, "docker.io") => "https://registry-1.docker.io".to_owned(),
                (Ecosystem::Oci, _) => format!("https://{key}"),
                (Ecosystem::Cargo, _) => "https://crates.example/index/".to_owned(),
                _ => "https://index.example/simple/".to_owned(),
            };
            Error::usage(format!(
                "door.toml has no {ecosystem} upstream {key:?}, and the door reaches only what it names. Add:\n\n[{}]\nurl = {example:?}",
                remote::table_name(ecosystem, key),
            ))
        })
    }
}

/// `path` below `base`, whether or not that ends in a slash. The base's query stays, since some mirrors sign with it.
fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url.set_fragment(None);
    url
}

/// Runs disk, hash and parse work away from the threads that move bytes.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::from)
}
