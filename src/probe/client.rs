//! Sends the door a request exactly as it is written. An ordinary client would tidy the path and obey proxy settings.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, HOST, USER_AGENT};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use crate::error::Result;
use crate::link::relay::RECORDER_MARK;
use crate::link::trust;

/// For a response's head. A door holds refusals back to their rate, and may be busy.
const HEAD_WAIT: Duration = Duration::from_secs(20);
const BODY_WAIT: Duration = Duration::from_secs(300);
/// How much of a body is kept. All of it is hashed.
const KEPT: usize = 16 << 20;

type Fault = Box<dyn std::error::Error + Send + Sync>;

pub struct Client {
    url: Url,
    token: Option<String>,
    tls: Option<TlsConnector>,
}

pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
    pub sha256: String,
    pub is_recorder: bool,
}

impl Client {
    pub fn new(url: &Url, token: Option<&str>, ca: Option<&Path>) -> Result<Self> {
        let tls = (url.scheme() == "https").then(|| trust::client_config(ca)).transpose()?;
        let tls = tls.map(|config| Arc::new(config).into());
        Ok(Self { url: url.clone(), token: token.map(str::to_owned), tls })
    }

    pub fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.url.as_str().trim_end_matches('/'))
    }

    /// The door's own `HOST:PORT`.
    pub fn address(&self) -> String {
        format!("{}:{}", self.host(), self.url.port_or_known_default().unwrap_or_default())
    }

    /// `target` is a path below the door's URL, or a CONNECT's `HOST:PORT`.
    pub async fn ask(&self, method: Method, target: &str) -> Result<Answer, Fault> {
        let request = self.request(method, target)?;
        let tunnel = request.method() == Method::CONNECT;
        let head = timeout(HEAD_WAIT, self.send(request)).await;
        let (head, mut rest) = head.map_err(|_| format!("no answer in {} s", HEAD_WAIT.as_secs()))??.into_parts();
        let (mut body, mut hash) = (Vec::new(), Sha256::new());
        let read = async {
            while let Some(frame) = rest.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                hash.update(&data);
                body.extend(data.iter().take(KEPT - body.len()));
            }
            Ok::<_, Fault>(())
        };
        if !tunnel {
            timeout(BODY_WAIT, read).await.map_err(|_| format!("no end in {} s", BODY_WAIT.as_secs()))??;
        }
        let is_recorder = head.headers.contains_key(RECORDER_MARK);
        Ok(Answer { status: head.status.as_u16(), body, sha256: hex::encode(hash.finalize()), is_recorder })
    }

    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    fn request(&self, method: Method, target: &str) -> http::Result<Request<Empty<Bytes>>> {
        let prefix = if method == Method::CONNECT { "" } else { self.url.path().trim_end_matches('/') };
        let request = Request::builder()
            .method(method)
            .uri(format!("{prefix}{target}"))
            .header(HOST, &self.url[Position::BeforeHost..Position::AfterPort])
            .header(USER_AGENT, "door-probe")
            .header(ACCEPT, "application/vnd.pypi.simple.v1+json, */*;q=0.1");
        match &self.token {
            Some(token) => request.header(AUTHORIZATION, format!("Bearer {token}")),
            None => request,
        }
        .body(Empty::new())
    }

    async fn send(&self, request: Request<Empty<Bytes>>) -> Result<Response<Incoming>, Fault> {
        let socket = TcpStream::connect(self.address()).await?;
        match &self.tls {
            Some(tls) => {
                let name = ServerName::try_from(self.host().trim_matches(['[', ']']).to_owned())?;
                exchange(tls.connect(name, socket).await?, request).await
            }
            None => exchange(socket, request).await,
        }
    }
}

async fn exchange(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<Response<Incoming>, Fault> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}
