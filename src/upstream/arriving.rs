//! An upstream's answer as it arrives, neither verified nor stored. It is for a reader that checks it by other means.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Response;

use super::fault::Fault;
use super::remote::{Remote, UpstreamRequest};
use super::retry::Retries;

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

    #[cfg(feature = "record")]
    pub fn status(&self) -> http::StatusCode {
        self.response.status()
    }

    #[cfg(feature = "record")]
    pub fn headers(&self) -> &http::HeaderMap {
        self.response.headers()
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        self.remote.chunk(&mut self.response).await
    }
}
