//! S3, with the credentials that `door.toml` names and no others.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, Checksum};
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::path::Path;
use object_store::{ListResult, ObjectStoreExt, RetryConfig};
use secrecy::ExposeSecret;
use tokio::io::AsyncReadExt;

use super::Object;
use super::credentials::Checked;
use super::transport::{CONNECT_WAIT, Transport};
use crate::config::{BucketCredentials, BucketUrl, Fleet};
use crate::error::{Error, Result};
use crate::text::{clip, printable};

const PART_SIZE: u64 = 8 << 20;
/// S3 takes 10,000.
const MOST_PARTS: u64 = 9000;
/// A request is signed once, and S3 takes a signature for 15 minutes.
const RETRY_FILES_FOR: Duration = Duration::from_mins(10);
const MOST_PAGES: usize = 20_000;
/// Of memory, for some five million objects.
const LISTING_LIMIT: usize = 512 << 20;

/// Clones share connections.
#[derive(Clone)]
pub struct Bucket {
    s3: AmazonS3,
    /// For files, whose refusal comes only once they are sent, and so too late for the other's retries.
    uploads: AmazonS3,
    url: BucketUrl,
}

impl Bucket {
    pub(super) fn open(fleet: &Fleet) -> Result<Self> {
        let mut builder = with_credentials(fleet.credentials()?)
            .with_bucket_name(&fleet.bucket.name)
            .with_region(&fleet.region)
            .with_http_connector(Transport::new(fleet)?);
        if fleet.checksums {
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        }
        if let Some(endpoint) = &fleet.endpoint {
            builder = builder.with_endpoint(endpoint.as_str()).with_allow_http(true);
        }
        let build = |builder: AmazonS3Builder, retry_timeout| {
            let builder = builder.with_retry(RetryConfig { max_retries: 2, retry_timeout, ..Default::default() });
            builder.build().map_err(|error| Error::usage(format!("cannot use [fleet]: {error}")))
        };
        let credentials = Arc::new(Checked(build(builder.clone(), CONNECT_WAIT)?.credentials().clone()));
        let retrying_for = |time| build(builder.clone().with_credentials(credentials.clone()), time);
        Ok(Self { s3: retrying_for(CONNECT_WAIT)?, uploads: retrying_for(RETRY_FILES_FOR)?, url: fleet.bucket.clone() })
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
        let failed = |error| self.failure("write to", &error);
        if size <= part_size {
            let whole = read_part(&mut file, size).await.map_err(unreadable)?;
            return self.uploads.put(&self.path(key), whole.into()).await.map(drop).map_err(failed);
        }
        let mut upload = self.uploads.put_multipart(&self.path(key)).await.map_err(failed)?;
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
        let offset = after.map(|name| self.path(&format!("{folder}/{name}")).to_string());
        let (start, mut objects) = (format!("{}/", self.path(folder)), Vec::new());
        let take = |page: ListResult| {
            objects.extend(page.objects.iter().map(|found| Object {
                name: found.location.as_ref().strip_prefix(&start).unwrap_or_default().to_owned(),
                size: found.size,
                modified: found.last_modified.timestamp_millis(),
            }))
        };
        self.read_pages(folder, PaginatedListOptions { offset, ..Default::default() }, take).await?;
        objects.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(objects)
    }

    /// The names of the folders in `folder`.
    pub(super) async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let (options, mut names) =
            (PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() }, Vec::new());
        let take =
            |page: ListResult| names.extend(page.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned));
        self.read_pages(folder, options, take).await.map(|()| names)
    }

    async fn read_pages(
        &self,
        folder: &str,
        mut options: PaginatedListOptions,
        mut take: impl FnMut(ListResult),
    ) -> Result<()> {
        let (prefix, mut held) = (format!("{}/", self.path(folder)), 0);
        for _ in 0..MOST_PAGES {
            let page = self.s3.list_paginated(Some(&prefix), options.clone()).await;
            let PaginatedListResult { result, page_token } = page.map_err(|error| self.failure("list", &error))?;
            let paths = result.objects.iter().map(|found| &found.location).chain(&result.common_prefixes);
            held += paths.map(|path| 64 + path.as_ref().len().saturating_sub(prefix.len())).sum::<usize>();
            take(result);
            match page_token.filter(|token| !token.is_empty()) {
                None => return Ok(()),
                token if token == options.page_token || held > LISTING_LIMIT => break,
                token => options.page_token = token,
            }
        }
        Err(Error::failed(format!(
            "the listing of {}/{folder} repeats itself, or is over the limit of 20,000 pages or 512 MiB. Check the \
             bucket, or archive some of its objects",
            self.url
        )))
    }

    fn path(&self, key: &str) -> Path {
        format!("{}/{key}", self.url.prefix).into()
    }

    /// Of an answer's body only the code is repeated: the rest may quote the request, credentials and all.
    fn failure(&self, verb: &str, error: &object_store::Error) -> Error {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let code = cause.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
        // The library gives a refusal as "PREAMBLE status code: STATUS: BODY".
        let words = match cause.split_once("status code: ") {
            Some((_, answer)) => format!("it answered {}: {code}", answer.split(':').next().unwrap_or_default()),
            None => format!("{}{code}", cause.split('<').next().unwrap_or_default()),
        };
        let advice = match error {
            object_store::Error::InvalidPath { .. } => "Delete that object, whose key no door writes",
            _ => "Check the network, and [fleet] in door.toml with its credentials",
        };
        Error::failed(format!(
            "cannot {verb} the bucket {}: {}. {advice}",
            self.url,
            printable(clip(words.trim_end_matches([':', ' ', '\n']), 200))
        ))
    }
}

/// Each arm gives all that its way needs. With less, the builder would turn to the metadata address.
fn with_credentials(credentials: BucketCredentials) -> AmazonS3Builder {
    let builder = AmazonS3Builder::new();
    match credentials {
        BucketCredentials::Key { key_id, secret, session } => {
            let builder =
                builder.with_access_key_id(key_id.expose_secret()).with_secret_access_key(secret.expose_secret());
            match session {
                Some(session) => builder.with_token(session.expose_secret()),
                None => builder,
            }
        }
        BucketCredentials::Role { token_file, arn, service } => builder
            .with_config(Key::WebIdentityTokenFile, token_file)
            .with_config(Key::RoleArn, arn)
            .with_config(Key::RoleSessionName, "necessary-door")
            .with_config(Key::StsEndpoint, service),
        BucketCredentials::Agent { token_file, url } => builder
            .with_config(Key::ContainerAuthorizationTokenFile, token_file)
            .with_config(Key::ContainerCredentialsFullUri, url),
    }
}

async fn read_part(file: &mut tokio::fs::File, size: u64) -> std::io::Result<Vec<u8>> {
    let mut part = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut part).await.map(|_| part)
}
