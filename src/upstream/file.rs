//! Plain files, which have no registry: their URL is their name.

use std::fs::File;
use std::io::{Seek, Write};
use std::sync::Arc;

use url::Url;

use super::address::Reach;
use super::arriving::Arriving;
use super::dialer::{Dialer, origin, read_authorities};
use super::download::Expected;
use super::fault::Fault;
use super::fill::Delivery;
use super::remote::{Remote, UpstreamRequest, table_name};
use super::{FillError, Upstreams, blocking};
use crate::config::{Config, Fill, HttpUrl};
use crate::digest::Blob;
use crate::digest::stated::Stated;
use crate::error::{Error, Result};
use crate::model::{Ecosystem, Package};
use crate::policy::Wanted;
use crate::text::redact;

/// What records call the upstream of a plain file.
const KEY: &str = "file";

pub struct Hosts {
    /// One for each registry, whose certificate authority and credentials serve the files at its origin too.
    beside_registries: Vec<Arc<Remote>>,
    elsewhere: Arc<Remote>,
}

impl Hosts {
    pub fn new(config: &Config, registries: &[Arc<Remote>]) -> Result<Self> {
        let (settings, table) = (&config.upstream.file, table_name(Ecosystem::of_urls(), KEY));
        let reach = Reach::new(registries.iter().flat_map(|registry| &registry.home), &settings.trusted_hosts);
        let ca_file = settings.ca_file.as_deref().filter(|_| config.fill != Fill::Never);
        let authorities = read_authorities(ca_file).map_err(|error| error.context(format!("[{table}]")))?;
        let remote = |registry: Option<&Arc<Remote>>| {
            let more = registry.iter().flat_map(|registry| &registry.dialer.authorities);
            let dialer =
                Dialer::new(&table, reach.clone(), authorities.iter().chain(more).cloned().collect(), settings.timeout);
            let mut remote = Remote::new(Ecosystem::of_urls(), KEY, dialer, config.fill);
            if let Some(registry) = registry {
                (remote.home, remote.login) = (registry.home.clone(), registry.login.clone());
                remote.table = registry.table.clone();
            }
            Arc::new(remote)
        };
        Ok(Self { beside_registries: registries.iter().map(Some).map(remote).collect(), elsewhere: remote(None) })
    }

    /// The file's own URL decides, so no redirect can lead it to a registry's credentials.
    pub fn of(&self, url: &str) -> Result<(&Arc<Remote>, Url)> {
        let url: HttpUrl = url.parse().map_err(Error::usage)?;
        let at_origin = |remote: &&Arc<Remote>| remote.home.as_ref().is_some_and(|home| home.origin() == url.origin());
        let best = self.beside_registries.iter().filter(at_origin).min_by_key(|remote| remote.login.is_none());
        Ok((best.unwrap_or(&self.elsewhere), Url::clone(&url)))
    }
}

impl Upstreams {
    /// Puts a file in the store. Where nothing is stated, whatever arrives is what the caller pins.
    pub async fn file_download(&self, url: &str, stated: &Stated) -> Result<Blob> {
        let (remote, _) = self.0.hosts.of(url)?;
        let package = &Package::new(Ecosystem::of_urls(), url, None);
        let expected = Expected { sha256: stated.sha256, size: None };
        let delivery = Delivery { checksums: &stated.others, ..Delivery::new(remote, package, expected) };
        self.once(delivery, self.file_deliver(delivery)).await.map_err(|fault| remote.context(package, fault))
    }

    /// What a plain file is fetched by.
    #[cfg(feature = "record")]
    pub fn host_of(&self, url: &str) -> Result<(&Arc<Remote>, Url)> {
        self.0.hosts.of(url)
    }

    /// Brings a pinned file into the store.
    pub async fn file_fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        let delivery = Delivery::new(self.0.hosts.of(&wanted.package.name)?.0, &wanted.package, wanted.blob.into());
        self.fill(delivery, self.file_deliver(delivery)).await
    }

    async fn file_deliver(&self, delivery: Delivery<'_>) -> Result<Blob, Fault> {
        if redact::is_redacted(&delivery.package.name) {
            return Err(Fault::lasting(
                "this URL is redacted, as logs and reports give it. Put the whole one in its place",
            ));
        }
        self.deliver(delivery, &UpstreamRequest::get(self.0.hosts.of(&delivery.package.name)?.1)).await
    }

    /// A file's size, if that can be learnt without downloading it.
    pub async fn file_size(&self, url: &str) -> Result<Option<u64>> {
        let (remote, link) = self.0.hosts.of(url)?;
        remote.size(link).await.map_err(|fault| remote.context(Package::new(Ecosystem::of_urls(), url, None), fault))
    }

    /// Downloads at most `limit` bytes that the door reads but never serves, to a file that has no name.
    pub async fn download_temporary(&self, url: &str, limit: u64) -> Result<File> {
        let (remote, link) = self.0.hosts.of(url)?;
        // Unlike a pinned file's, this URL is no public name, so its query stays out of errors and the log.
        let package = &Package::new(Ecosystem::of_urls(), &format!("{}{}", origin(&link), link.path()), None);
        let unwritable =
            |why: std::io::Error| Fault::lasting(format!("cannot write a temporary file: {why}. Check TMPDIR"));
        let save = |mut arriving: Arriving| async move {
            let mut size = 0;
            let mut file = blocking(tempfile::tempfile).await?.map_err(unwritable)?;
            while let Some(chunk) = arriving.chunk().await? {
                size += chunk.len() as u64;
                if size > limit {
                    let limit = crate::config::units::Size(limit);
                    return Err(Fault::lasting(format!("it is over the limit of {limit}. Use a smaller file")));
                }
                file = blocking(move || file.write_all(&chunk).map(|()| file)).await?.map_err(unwritable)?;
            }
            Ok(file)
        };
        let download = async {
            let mut file = Arriving::read(remote, &UpstreamRequest::get(link), save).await?;
            let hash = move || {
                let blob = file.rewind().and_then(|()| Blob::read(&file))?;
                file.rewind().map(|()| (file, blob))
            };
            let (file, blob) = blocking(hash).await?.map_err(unwritable)?;
            self.record(Delivery::new(remote, package, Expected::default()), blob, None).await?;
            Ok(file)
        };
        download.await.map_err(|fault| remote.context(package, fault))
    }
}
