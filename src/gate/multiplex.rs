//! HTTP/2, because cargo opens only two connections to a host. Each stream takes a line of its own, so the
//! limits and the kill switch treat it as they would a connection.

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::HOST;
use http::request::Parts;
use http::{HeaderValue, Response};
use hyper::body::{Frame, SizeHint};
use hyper::server::conn::http2;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use super::connection::{Connection, HEAD_LIMIT};
use super::lines::{Line, Phase, Seat};
use super::request;
use super::transfer::Body;

/// A client that already has this many connections gets HTTP/1.1, so that its streams stay few.
pub const MOST_CONNECTIONS: u32 = 16;
const MOST_STREAMS: u32 = 32;
const SEND_BUFFER: usize = 64 << 10;

struct Multiplexed {
    connection: Connection,
    deciding: Cell<u32>,
    closing: Notify,
}

/// A body that keeps its stream's place.
struct Streamed {
    body: Body,
    carrier: Rc<Line>,
    _seat: Seat,
}

#[derive(Clone)]
struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

pub async fn converse<S: AsyncRead + AsyncWrite + Unpin + 'static>(
    connection: Connection,
    stream: S,
) -> io::Result<()> {
    connection.line.enter(Phase::Multiplexing);
    let shared = Rc::new(Multiplexed { connection, deciding: Cell::new(0), closing: Notify::new() });
    let service = hyper::service::service_fn(|request: http::Request<_>| {
        // Detached, so that resetting a stream cancels neither its record nor the delay of its refusal.
        let answering = spawn_local(answer(shared.clone(), request.into_parts().0));
        async { answering.await? }
    });
    let mut conversation = pin!(
        http2::Builder::new(OnThisThread)
            .max_concurrent_streams(MOST_STREAMS)
            .max_header_list_size(HEAD_LIMIT as u32)
            .max_send_buf_size(SEND_BUFFER)
            // No request has a body that is read.
            .initial_stream_window_size(1 << 10)
            .initial_connection_window_size(64 << 10)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service)
    );
    tokio::select! {
        ended = &mut conversation => return ended.map_err(io::Error::other),
        () = shared.closing.notified() => conversation.as_mut().graceful_shutdown(),
    }
    conversation.await.map_err(io::Error::other)
}

async fn answer(shared: Rc<Multiplexed>, mut head: Parts) -> io::Result<Response<Streamed>> {
    let Connection { gate, line: carrier, port, inside, .. } = &shared.connection;
    let seat = gate.lines.seat_stream(carrier, &gate.rules().settings.limits).ok_or(io::ErrorKind::ResourceBusy)?;
    if gate.draining.get() {
        shared.closing.notify_one();
    }
    head.headers.extend(head.uri.authority().and_then(|host| Some((HOST, HeaderValue::from_str(host.as_str()).ok()?))));
    let stream = Connection {
        gate,
        line: seat.line.clone(),
        port: *port,
        encrypted: true,
        inside: inside.clone(),
        opens: RefCell::default(),
    };
    shared.deciding.update(|count| count + 1);
    carrier.enter(Phase::Deciding);
    let mut response = request::answer(&stream, &head).await;
    shared.deciding.update(|count| count - 1);
    if shared.deciding.get() == 0 {
        carrier.enter(Phase::Multiplexing);
    }
    if head.method == http::Method::HEAD {
        *response.body_mut() = Body::EMPTY;
    }
    Ok(response.map(|body| Streamed { body, carrier: carrier.clone(), _seat: seat }))
}

impl hyper::body::Body for Streamed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.carrier.enter(self.carrier.phase());
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
