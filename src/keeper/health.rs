//! `[metrics] listen`: `/metrics`, `/healthz` and `/readyz`. It is for the operator's monitoring, never for sandboxes.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, block_in_place};

use super::Keeper;
use super::ports::cannot_listen;
use crate::error::Result;

const MOST_CONNECTIONS: usize = 128;
/// For a whole connection, which carries one request.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const HEAD_LIMIT: usize = 16 << 10;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PLAIN: &str = "text/plain; charset=utf-8";

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| cannot_listen(address, &error).context("[metrics]"))
}

pub async fn run(keeper: Arc<Keeper>, listener: TcpListener) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(converse(keeper.clone(), stream))),
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn converse(keeper: Arc<Keeper>, stream: TcpStream) {
    let service = service_fn(|request: http::Request<_>| {
        std::future::ready(Ok::<_, Infallible>(answer(&keeper, request.method(), request.uri().path())))
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(HEAD_LIMIT)
        .serve_connection(TokioIo::new(stream), service);
    let _ = tokio::time::timeout(TIME_LIMIT, connection).await;
}

fn answer(keeper: &Keeper, method: &Method, path: &str) -> Response<String> {
    let (status, content_type, body) = match path {
        _ if method != Method::GET && method != Method::HEAD => {
            (StatusCode::METHOD_NOT_ALLOWED, PLAIN, "only GET and HEAD are answered\n".into())
        }
        // It takes no lock: a slow disk is no reason to kill the door.
        "/healthz" => (StatusCode::OK, PLAIN, "ok\n".into()),
        "/readyz" => match block_in_place(|| keeper.why_not_ready()) {
            None => (StatusCode::OK, PLAIN, "ready\n".into()),
            Some(why) => (StatusCode::SERVICE_UNAVAILABLE, PLAIN, format!("not ready: {why}\n")),
        },
        "/metrics" => (StatusCode::OK, OPEN_METRICS, block_in_place(|| keeper.scrape())),
        _ => (StatusCode::NOT_FOUND, PLAIN, "this port has /metrics, /healthz and /readyz\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

impl Keeper {
    /// Why another replica would serve a client better. Lockdown is no reason: its refusals belong on record.
    pub(super) fn why_not_ready(&self) -> Option<&'static str> {
        let (open, has_gate) = (self.published.lock().open, self.gate_status.lock().pid.is_some());
        let writer = self.writer.lock();
        let reasons = [
            (self.draining.load(Ordering::Relaxed), "the door is closing"),
            (!open, "the store is being filled"),
            (self.store_watch.is_unusable(), "a folder of the store is gone, and cannot be made again"),
            (self.filler.has_lost_files(), "files were deleted from the store or cannot be had, and are not there yet"),
            (!has_gate, "the gate is being replaced"),
            (writer.fault.is_some(), "the log cannot be written"),
            (writer.controls.cut_off, "the fleet's bucket cannot be read, or takes no log"),
        ];
        reasons.into_iter().find_map(|(holds, why)| holds.then_some(why))
    }
}
