//! An upstream's answer as it arrives, neither verified nor stored. Only `door record` takes one.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use reqwest::Response;
use url::Url;

use super::Upstreams;
use super::fault::Fault;
use super::remote::{Remote, UpstreamRequest};
use super::retry::Retries;
use crate::error::Result;

pub struct Arriving {
    remote: Arc<Remote>,
    response: Response,
}

impl Arriving {
    /// Follows redirects, with the address checks and the credentials of any other request to `remote`.
    pub async fn open(remote: Arc<Remote>, request: &UpstreamRequest) -> Result<Self, Fault> {
        let mut retries = Retries::default();
        loop {
            match remote.open(request).await {
                Ok(response) => return Ok(Self { remote, response }),
                Err(fault) => remote.back_off(&mut retries, request, fault).await?,
            }
        }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        self.remote.chunk(&mut self.response).await
    }
}

impl Upstreams {
    /// What a plain file is fetched by.
    pub fn host_of(&self, url: &str) -> Result<(&Arc<Remote>, Url)> {
        self.0.hosts.of(url)
    }
}
