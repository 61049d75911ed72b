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
    /// Gives the answer to `read`, and a new one from its start after a passing fault, such as a cut. It follows
    /// redirects, with the address checks and the credentials of any other request to `remote`.
    pub async fn read<T, F: Future<Output = Result<T, Fault>>>(
        remote: &Arc<Remote>,
        request: &UpstreamRequest,
        read: impl Fn(Self) -> F,
    ) -> Result<T, Fault> {
        let mut retries = Retries::default();
        loop {
            let fault = match remote.open(request).await {
                Ok(response) => match read(Self { remote: remote.clone(), response }).await {
                    Ok(done) => return Ok(done),
                    Err(fault) => fault,
                },
                Err(fault) => fault,
            };
            remote.back_off(&mut retries, request, fault).await?;
        }
    }

    /// For a reader that passes the answer on, and so cannot start again.
    #[cfg(feature = "record")]
    pub async fn open(remote: Arc<Remote>, request: &UpstreamRequest) -> Result<Self, Fault> {
        Self::read(&remote, request, |arriving| std::future::ready(Ok(arriving))).await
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
