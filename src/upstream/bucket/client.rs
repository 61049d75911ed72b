//! S3, with the credentials that `door.toml` names and no others.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use secrecy::ExposeSecret;
use tokio::io::AsyncReadExt;

use super::Object;
use crate::config::{BucketUrl, Fleet};
use crate::error::{Error, Result};
use crate::text::{clip, printable};
use crate::upstream::dialer::read_authorities;
use crate::upstream::fault::root_cause;

const CONNECT_WAIT: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(60);
const PART_SIZE: u64 = 8 << 20;
/// S3 takes 10,000.
const MOST_PARTS: u64 = 9000;
const MOST_LISTED: usize = 10_000_000;

/// Clones share connections.
#[derive(Clone)]
pub struct Bucket {
    s3: AmazonS3,
    url: BucketUrl,
}

/// The library's own client follows redirects, by which the bucket could send the door to any address.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl Bucket {
    pub(super) fn open(fleet: &Fleet) -> Result<Self> {
        let credentials = fleet.credentials()?;
        // With a key given, the builder turns to no variable, file or metadata address for one.
        let mut builder = AmazonS3Builder::new()
            .with_access_key_id(credentials.key_id.expose_secret())
            .with_secret_access_key(credentials.secret.expose_secret())
            .with_bucket_name(&fleet.bucket.name)
            .with_region(&fleet.region)
            .with_retry(RetryConfig { max_retries: 2, retry_timeout: CONNECT_WAIT, ..RetryConfig::default() })
            .with_http_connector(Connector::new(fleet)?);
        if let Some(session) = &credentials.session {
            builder = builder.with_token(session.expose_secret());
        }
        if let Some(endpoint) = &fleet.endpoint {
            builder = builder.with_endpoint(endpoint.as_str()).with_allow_http(true);
        }
        let s3 = builder.build().map_err(|error| Error::usage(format!("cannot use [fleet]: {error}")))?;
        Ok(Self { s3, url: fleet.bucket.clone() })
    }

    pub fn url(&self) -> &BucketUrl {
        &self.url
    }

    pub async fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.s3.put(&self.path(key), bytes.into()).await.map(drop).map_err(|error| self.failure("write to", &error))
    }

    /// Holds one part of the file in memory at a time.
    pub(super) async fn put_file(&self, key: &str, file: std::fs::File) -> Result<()> {
        let unreadable = |error| Error::failed(format!("cannot read the file for {key}: {error}"));
        let size = file.metadata().map_err(unreadable)?.len();
        let (mut file, part_size) = (tokio::fs::File::from_std(file), PART_SIZE.max(size.div_ceil(MOST_PARTS)));
        if size <= part_size {
            return self.put(key, read_part(&mut file, size).await.map_err(unreadable)?).await;
        }
        let failed = |error| self.failure("write to", &error);
        let mut upload = self.s3.put_multipart(&self.path(key)).await.map_err(failed)?;
        let sent = async {
            for _ in 0..size.div_ceil(part_size) {
                let part = read_part(&mut file, part_size).await.map_err(unreadable)?;
                upload.put_part(part.into()).await.map_err(failed)?;
            }
            upload.complete().await.map(drop).map_err(failed)
        };
        let sent = sent.await;
        if sent.is_err() {
            let _ = upload.abort().await;
        }
        sent
    }

    pub(super) async fn stream(&self, key: &str) -> Result<Option<BoxStream<'_, Result<Bytes>>>> {
        match self.s3.get(&self.path(key)).await {
            Ok(found) => Ok(Some(found.into_stream().map_err(|error| self.failure("read", &error)).boxed())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure("read", &error)),
        }
    }

    /// All that is below `folder`, or only what sorts `after` a name, in order.
    pub async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        let prefix = self.path(folder);
        let mut listing = match after {
            Some(name) => self.s3.list_with_offset(Some(&prefix), &self.path(&format!("{folder}/{name}"))),
            None => self.s3.list(Some(&prefix)),
        };
        let (start, mut objects) = (format!("{prefix}/"), Vec::new());
        while let Some(found) = listing.try_next().await.map_err(|error| self.failure("list", &error))? {
            if objects.len() == MOST_LISTED {
                return Err(Error::failed(format!("{}/{folder} has over 10 million objects. Archive some", self.url)));
            }
            let name = found.location.as_ref().strip_prefix(&start).unwrap_or_default().to_owned();
            objects.push(Object { name, size: found.size, modified: found.last_modified.timestamp_millis() });
        }
        objects.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(objects)
    }

    /// The names of the folders in `folder`.
    pub(super) async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let listing = self.s3.list_with_delimiter(Some(&self.path(folder))).await;
        let folders = listing.map_err(|error| self.failure("list", &error))?.common_prefixes;
        Ok(folders.iter().filter_map(Path::filename).map(str::to_owned).collect())
    }

    fn path(&self, key: &str) -> Path {
        format!("{}/{key}", self.url.prefix).into()
    }

    /// Of an answer's body only the code is repeated: the rest may quote the request, credentials and all.
    fn failure(&self, verb: &str, error: &object_store::Error) -> Error {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let code = cause.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
        let words = format!("{}{code}", cause.split('<').next().unwrap_or_default());
        Error::failed(format!(
            "cannot {verb} the bucket {}: {}. Check the network, and [fleet] in door.toml with its credentials",
            self.url,
            printable(clip(words.trim_end_matches([':', ' ', '\n']), 200))
        ))
    }
}

async fn read_part(file: &mut tokio::fs::File, size: u64) -> std::io::Result<Vec<u8>> {
    let mut part = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut part).await.map(|_| part)
}

impl Connector {
    fn new(fleet: &Fleet) -> Result<Self> {
        let builder = reqwest::Client::builder()
            .user_agent(concat!("necessary-door/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .no_gzip()
            .connect_timeout(CONNECT_WAIT)
            .read_timeout(SILENCE);
        let builder = match &fleet.endpoint {
            // An image may have no authorities at all.
            Some(endpoint) if endpoint.scheme() == "http" => builder.tls_certs_only([]),
            _ => builder.tls_certs_merge(read_authorities(fleet.ca_file.as_deref())?),
        };
        builder.build().map(Self).map_err(|error| {
            Error::failed(format!(
                "cannot set up TLS: {}. Check the system's certificates, SSL_CERT_FILE, and `ca_file` under [fleet]",
                root_cause(error)
            ))
        })
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}
