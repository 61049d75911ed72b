//! HTTP/2, because cargo opens only two connections to a host. Each stream takes a channel of its own, so the
//! limits and the kill switch treat it as they would a connection.

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use http::header::HOST;
use http::{HeaderMap, HeaderValue, Response};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http2;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use super::body::Body;
use super::clients::TOKEN_HEADERS;
use super::connection_state::{Connection, HEAD_LIMIT};
use super::connection_table::{Channel, Phase, Slot};
use super::delivery::Piece;
use super::h2_refusals::RefusalWatcher;
use super::request::{self, Unread};

/// A client that already has this many connections gets HTTP/1.1, so that its streams stay few.
pub const MOST_CONNECTIONS: u32 = 16;
const MOST_STREAMS: u32 = 32;
const SEND_BUFFER: usize = 64 << 10;

struct Multiplexed {
    connection: Connection,
    deciding: Cell<u32>,
    closing: Notify,
    /// Of the latest request. They stand for those of a stream that the library does not show.
    credentials: RefCell<HeaderMap>,
    /// A refusal found no place, which ends the connection.
    overflowed: Cell<bool>,
}

/// A body that keeps its stream's place.
struct Streamed {
    body: Body,
    /// The head is of a body that is not sent, so it must not get this one's length.
    describes_another: bool,
    /// Even an empty body gets a frame, by which [`RefusalWatcher`] tells a response of ours.
    begun: bool,
    carrier: Rc<Channel>,
    _slot: Slot,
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
    connection.channel.enter(Phase::Multiplexing);
    let (deciding, closing, credentials, overflowed) = Default::default();
    let shared = Rc::new(Multiplexed { connection, deciding, closing, credentials, overflowed });
    let ended = answer_streams(&shared, stream).await;
    if shared.overflowed.get() {
        request::record_unread(&shared.connection, &shared.credentials.take(), Unread::OverLimit).await;
    }
    ended
}

async fn answer_streams<S: AsyncRead + AsyncWrite + Unpin + 'static>(
    shared: &Rc<Multiplexed>,
    stream: S,
) -> io::Result<()> {
    let service = hyper::service::service_fn(|request: http::Request<_>| {
        shared.note_credentials(request.headers());
        // Detached, so that resetting a stream cancels neither its record nor the delay of its refusal.
        let answering = spawn_local(answer(shared.clone(), request));
        async { answering.await? }
    });
    let stream = RefusalWatcher::new(stream, |unread| record_unread(shared, unread));
    let mut conversation = pin!(
        http2::Builder::new(OnThisThread)
            .max_concurrent_streams(MOST_STREAMS)
            // A client may cancel all that it has asked for, and each request still gets its record.
            .max_pending_accept_reset_streams(MOST_STREAMS as usize)
            .max_header_list_size(HEAD_LIMIT as u32)
            .max_send_buf_size(SEND_BUFFER)
            // The only body that is read is a small one.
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

impl Multiplexed {
    fn note_credentials(&self, headers: &HeaderMap) {
        let mut credentials = self.credentials.borrow_mut();
        credentials.clear();
        credentials
            .extend(TOKEN_HEADERS.into_iter().filter_map(|name| headers.get(&name).map(|value| (name, value.clone()))));
    }

    fn open_stream(&self) -> io::Result<(Connection, Slot)> {
        let Connection { gate, channel: carrier, port, inside, relayed, .. } = &self.connection;
        let place = gate.shared.places.take(carrier.place.share(), &gate.config().settings.limits);
        let slot = gate.connections.open_stream(carrier, place.ok_or(io::ErrorKind::ResourceBusy)?);
        let (channel, inside, relayed) = (slot.channel.clone(), inside.clone(), relayed.clone());
        Ok((
            Connection { gate, channel, port: *port, encrypted: true, inside, relayed, opens: RefCell::default() },
            slot,
        ))
    }
}

/// It keeps a place for as long as any other refusal would, which bounds a flood of them.
fn record_unread(shared: &Rc<Multiplexed>, unread: Unread) -> io::Result<()> {
    let (stream, slot) = shared.open_stream().inspect_err(|_| shared.overflowed.set(true))?;
    let (shared, before) = (shared.clone(), shared.credentials.borrow().clone());
    spawn_local(async move {
        // The library sends its refusals before it hands over the requests that came with them.
        let credentials = Some(shared.credentials.borrow().clone()).filter(|now| !now.is_empty()).unwrap_or(before);
        request::record_unread(&stream, &credentials, unread).await;
        drop(slot);
    });
    Ok(())
}

async fn answer(shared: Rc<Multiplexed>, request: http::Request<Incoming>) -> io::Result<Response<Streamed>> {
    let (mut head, body) = request::split(request);
    let Connection { gate, channel: carrier, .. } = &shared.connection;
    let (stream, slot) = shared.open_stream()?;
    if gate.draining.get() {
        shared.closing.notify_one();
    }
    head.headers.extend(head.uri.authority().and_then(|host| Some((HOST, HeaderValue::from_str(host.as_str()).ok()?))));
    shared.deciding.update(|count| count + 1);
    carrier.enter(Phase::Deciding);
    let mut response = request::consider(&stream, &head, body).await.response(&stream).await;
    shared.deciding.update(|count| count - 1);
    if shared.deciding.get() == 0 {
        carrier.enter(Phase::Multiplexing);
    }
    let describes_another = head.method == http::Method::HEAD || response.status() == http::StatusCode::NOT_MODIFIED;
    if describes_another {
        *response.body_mut() = Body::EMPTY;
    }
    Ok(response.map(|body| Streamed { body, describes_another, begun: false, carrier: carrier.clone(), _slot: slot }))
}

impl hyper::body::Body for Streamed {
    type Data = Piece;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Piece>>>> {
        self.carrier.enter(self.carrier.phase());
        self.begun = true;
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.begun && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.describes_another { SizeHint::default() } else { self.body.size_hint() }
    }
}
