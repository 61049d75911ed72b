//! The HTTP under the S3 client. The library's own follows redirects, by which the bucket could send the door to any
//! address, and takes a slow upload for silence.

use std::io;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};

use crate::config::Fleet;
use crate::config::units::Period;
use crate::error::{Error, Result};
use crate::upstream::dialer::read_authorities;
use crate::upstream::fault::root_cause;

pub const CONNECT_WAIT: Duration = Duration::from_secs(3);
/// In bytes a second, for each upload. A link that has died is noticed sooner, by TCP.
const SLOWEST_UPLOAD: u64 = 8 << 10;
/// A bucket may take minutes to join the parts of a large file.
const JOINING: Duration = Duration::from_mins(15);
/// Of any answer but an object, which the library holds whole.
const ANSWER_LIMIT: usize = 16 << 20;

#[derive(Debug, Clone)]
pub struct Transport {
    /// Gives up after `silence`, which it counts from the start of a request.
    downloads: reqwest::Client,
    uploads: reqwest::Client,
    silence: Duration,
}

impl Transport {
    pub fn new(fleet: &Fleet) -> Result<Self> {
        // An image may have no authorities at all.
        let authorities = fleet.uses_tls().then(|| read_authorities(fleet.ca_file.as_deref())).transpose()?;
        let client = |builder: reqwest::ClientBuilder| {
            let builder = builder
                .user_agent(concat!("necessary-door/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .no_gzip()
                .connect_timeout(CONNECT_WAIT);
            let builder = match authorities.clone() {
                Some(authorities) => builder.tls_certs_merge(authorities),
                None => builder.tls_certs_only([]),
            };
            builder.build().map_err(|error| {
                Error::failed(format!(
                    "cannot set up TLS: {}. Check the system's certificates, SSL_CERT_FILE, and `ca_file` under [fleet]",
                    root_cause(error)
                ))
            })
        };
        let silence = fleet.timeout.0;
        let downloads = client(reqwest::Client::builder().read_timeout(silence))?;
        Ok(Self { downloads, uploads: client(reqwest::Client::builder())?, silence })
    }

    /// The bucket has nothing to say until it is done, so it gets `work` more.
    async fn upload(&self, request: HttpRequest, work: Duration) -> Result<HttpResponse, HttpError> {
        let limit = self.silence + work;
        let exchange = async {
            let (mut head, body) = limited(self.uploads.call(request).await?).into_parts();
            let body = body.bytes().await?;
            // S3 wants an upload again that stalled or met another, and the library sends again only by the status.
            let says = |code: &str| memchr::memmem::find(&body, format!("<Code>{code}</Code>").as_bytes()).is_some();
            if head.status == 400 && says("RequestTimeout") || head.status == 409 && says("OperationAborted") {
                head.status = http::StatusCode::REQUEST_TIMEOUT;
            }
            Ok(HttpResponse::from_parts(head, body.into()))
        };
        tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| {
            let late = io::Error::other(format!("an upload had no answer in {}", Period(limit)));
            Err(HttpError::new(HttpErrorKind::Timeout, late))
        })
    }
}

fn limited(response: HttpResponse) -> HttpResponse {
    let too_large =
        |_| HttpError::new(HttpErrorKind::Decode, io::Error::other("an answer is over the limit of 16 MiB"));
    let why =
        move |error: Box<dyn std::error::Error + Send + Sync>| error.downcast().map_or_else(too_large, |own| *own);
    response.map(|body| HttpResponseBody::new(Limited::new(body, ANSWER_LIMIT).map_err(why)))
}

impl HttpService for Transport {
    fn call<'own, 'call>(&'own self, request: HttpRequest) -> BoxFuture<'call, Result<HttpResponse, HttpError>>
    where
        'own: 'call,
        Self: 'call,
    {
        let sending = Duration::from_secs(request.body().content_length() as u64 / SLOWEST_UPLOAD);
        let names_an_upload = request.uri().query().is_some_and(|query| query.contains("uploadId="));
        match *request.method() {
            http::Method::PUT => Box::pin(self.upload(request, sending)),
            http::Method::POST if names_an_upload => Box::pin(self.upload(request, JOINING)),
            _ => Box::pin(async move {
                // An object is streamed, and has the limit of whoever reads it.
                let is_object = request.method() == http::Method::GET && request.uri().query().is_none();
                let response = self.downloads.call(request).await?;
                Ok(if is_object && response.status().is_success() { response } else { limited(response) })
            }),
        }
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
