//! The recorder's side of a relay: both of its ports, and a tunnel to any host.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::answer::Answerer;
use super::transfer::{Body, whole};
use crate::digest::Digest;
use crate::keeper::authority::Authority;
use crate::link::relay::{Port, Preamble, RECORDER_MARK};
use crate::model::Site;

/// Further connections wait.
const CONNECTION_LIMIT: usize = 512;
/// For a preamble, a handshake, or the head of the next request.
const SILENCE: Duration = Duration::from_secs(120);
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Server {
    answerer: Arc<Answerer>,
    authority: Authority,
    token: String,
}

/// How a connection's requests name their site.
#[derive(Clone)]
enum Way {
    Port(Port),
    Tunnel(Site),
}

impl Server {
    pub fn new(answerer: Arc<Answerer>, authority: Authority, token: String) -> Arc<Self> {
        Arc::new(Self { answerer, authority, token })
    }

    pub async fn accept(self: Arc<Self>, listener: UnixListener) {
        let slots = Arc::new(Semaphore::new(CONNECTION_LIMIT));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().admit(stream).map(|()| drop(slot)))),
                // Such as a want of descriptors, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn admit(self: Arc<Self>, mut stream: UnixStream) {
        if let Ok(Ok(Preamble { port, token })) = timeout(SILENCE, Preamble::read(&mut stream)).await
            && Digest::of(token) == Digest::of(&self.token)
        {
            self.serve(stream, Way::Port(port)).await;
        }
    }

    /// Ends with the connection, also where that becomes a tunnel.
    fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        way: Way,
    ) -> BoxFuture<'static, ()> {
        let serve = async move {
            let tunnel = parking_lot::Mutex::new(None);
            let service = service_fn(|mut request: Request<Incoming>| {
                let site = Site::of(request.uri()).filter(|_| matches!(way, Way::Port(Port::Proxy)));
                let opening = site.filter(|_| request.method() == Method::CONNECT);
                let is_opening = opening.is_some();
                *tunnel.lock() = opening.map(|site| (site, hyper::upgrade::on(&mut request)));
                self.respond(request, &way, is_opening).map(Ok::<_, Infallible>)
            });
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(SILENCE);
            // A client may leave at any time.
            let _ = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
            if let Some((site, upgrade)) = tunnel.into_inner() {
                self.enter(site, upgrade).await;
            }
        };
        serve.boxed()
    }

    async fn respond(&self, request: Request<Incoming>, way: &Way, is_opening: bool) -> Response<Body> {
        let (head, body) = request.into_parts();
        let mut response = match way {
            _ if is_opening => Response::new(whole("")),
            Way::Tunnel(site) => self.answerer.answer(&head, body, Some(site)).await,
            Way::Port(Port::Proxy) => self.answerer.answer(&head, body, Site::of(&head.uri).as_ref()).await,
            Way::Port(Port::Sandbox) => self.answerer.answer(&head, body, None).await,
        };
        response.headers_mut().insert(RECORDER_MARK, HeaderValue::from_static("1"));
        response
    }

    async fn enter(self: Arc<Self>, site: Site, upgrade: OnUpgrade) {
        let Ok(upgraded) = upgrade.await else { return };
        let mut stream = BufReader::new(TokioIo::new(upgraded));
        let Ok(Ok(&[first, ..])) = timeout(SILENCE, stream.fill_buf()).await else { return };
        let complain =
            |why: String| self.answerer.notes.lock().unpinned.add(format!("{}:{}", site.host, site.port), why);
        if first != TLS_HANDSHAKE {
            if !stream
                .buffer()
                .split(|byte| *byte == b' ')
                .next()
                .is_some_and(|it| it.iter().all(u8::is_ascii_uppercase))
            {
                return complain("was asked for a tunnel that is neither HTTPS nor HTTP".into());
            }
            return self.serve(stream, Way::Tunnel(Site { secure: false, ..site })).await;
        }
        let tls = match self.authority.certify(&[&site.host]).and_then(|certificates| certificates.server_config()) {
            Ok(tls) => tls,
            Err(error) => return complain(error.to_string()),
        };
        match timeout(SILENCE, TlsAcceptor::from(tls).accept(stream)).await {
            Ok(Ok(stream)) => self.serve(stream, Way::Tunnel(site)).await,
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                complain(format!("has a client that refused the door's TLS ({error}). Make it trust $SSL_CERT_FILE"));
            }
            _ => {}
        }
    }
}
