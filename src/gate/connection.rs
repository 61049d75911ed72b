//! From an accepted socket to its requests: plain HTTP, TLS, and a CONNECT that ends here.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::task::spawn_local;
use tokio_rustls::server::TlsStream;
use tokio_util::io::InspectReader;

use super::Gate;
use super::active_config::Tls;
use super::connection_state::{Connection, HEAD_LIMIT, Port, Tunnel};
use super::connection_table::{Channel, Phase};
use super::delivery::Outlet;
use super::request::Unread;
use super::share::{Place, Share};
use super::unparsed::Unparsed;
use super::wire::Wire;
use super::{multiplex, relayed, request};
use crate::link::relay;

/// A head and one piece of a file. A stalled reader holds this much.
const TLS_BUFFER: usize = 40 << 10;
/// One record, so that a tunnel's TLS and a relay's together stay within what a delivery allows for.
const RELAY_TLS_BUFFER: usize = 16 << 10;
const TLS_HANDSHAKE: u8 = 0x16;
/// Out of descriptors or memory, some connection has to end first.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

trait Stream: AsyncRead + AsyncWrite + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + 'static> Stream for S {}

pub async fn accept(gate: &'static Gate, listener: TcpListener, port: Port) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let _ = stream.set_nodelay(true);
        hand_over(gate, stream, peer, gate.shared.clients.address(peer.ip()), move |gate, wire| {
            serve(gate, wire, port)
        });
    }
}

pub async fn accept_relays(gate: &'static Gate, listener: UnixListener) {
    loop {
        let Ok(stream) = listener.accept().await.and_then(|(stream, _)| relayed::as_tcp(stream)) else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        // A share of its own until its pass is known, so that no relay's connections count against another's.
        hand_over(gate, stream, relayed::PEER, Arc::default(), serve_relay);
    }
}

/// It takes its place first, so that the limits also bound what waits for a loop.
fn hand_over<F: Future<Output = io::Result<()>> + 'static>(
    gate: &'static Gate,
    stream: TcpStream,
    peer: SocketAddr,
    share: Arc<Share>,
    serve: impl FnOnce(&'static Gate, Wire) -> F + Send + 'static,
) {
    let Some(place) = gate.shared.places.take(share, &gate.config().settings.limits) else { return };
    let turn = gate.shared.loops.next_turn();
    if turn == gate.number {
        return start(gate, stream, peer, place, serve);
    }
    let Ok(stream) = stream.into_std() else { return };
    gate.shared.loops.give(turn, move |gate| {
        if let Ok(stream) = TcpStream::from_std(stream) {
            start(gate, stream, peer, place, serve);
        }
    });
}

fn start<F: Future<Output = io::Result<()>> + 'static>(
    gate: &'static Gate,
    stream: TcpStream,
    peer: SocketAddr,
    place: Place,
    serve: impl FnOnce(&'static Gate, Wire) -> F + 'static,
) {
    let (half, sending) = stream.into_split();
    let outlet = Outlet::new(sending, peer == relayed::PEER);
    let slot = gate.connections.open(outlet, peer, place);
    let channel = slot.channel.clone();
    let task = spawn_local(async move {
        let ended = serve(gate, Wire { half, channel: slot.channel.clone(), unread: Bytes::new() }).await;
        if ended.is_ok() && slot.channel.outlet.carries(|_| true) {
            // The sweep ends this task.
            slot.channel.enter(Phase::Closing);
            std::future::pending::<()>().await;
        }
        drop(slot);
    });
    let _ = channel.task.set(task.abort_handle());
}

impl Connection {
    fn new(gate: &'static Gate, channel: Rc<Channel>, port: Port) -> Self {
        Self { gate, channel, port, encrypted: false, inside: None, relayed: None, opens: RefCell::default() }
    }
}

async fn serve(gate: &'static Gate, wire: Wire, port: Port) -> io::Result<()> {
    let connection = Connection::new(gate, wire.channel.clone(), port);
    let tls = gate.config().tls.clone();
    match tls.filter(|_| port == Port::Sandbox) {
        // TLS state is large, and boxing it keeps it out of every plain connection.
        Some(tls) => Box::pin(serve_securely(Connection { encrypted: true, ..connection }, tls, wire)).await,
        None => converse_and_tunnel(connection, wire, |wire, unread| Wire { unread, ..wire }).await,
    }
}

async fn serve_relay(gate: &'static Gate, mut wire: Wire) -> io::Result<()> {
    let channel = wire.channel.clone();
    let (port, identity) = relayed::identify(gate, &channel, &mut wire).await?;
    let connection = Connection { relayed: Some(identity), ..Connection::new(gate, channel, port) };
    converse_and_tunnel(connection, wire, |wire, unread| Wire { unread, ..wire }).await
}

/// The sandbox port's TLS, inside which is a client, or a relay on another machine.
async fn serve_securely(connection: Connection, tls: Tls, wire: Wire) -> io::Result<()> {
    let mut stream = handshake(&connection.channel, tls, wire).await?;
    if stream.get_ref().1.alpn_protocol() != Some(relay::PROTOCOL) {
        return converse_securely(connection, stream).await;
    }
    stream.get_mut().1.set_buffer_limit(Some(RELAY_TLS_BUFFER));
    let (port, identity) = relayed::identify(connection.gate, &connection.channel, &mut stream).await?;
    let put_back = |stream, unread| {
        let (reading, writing) = tokio::io::split(stream);
        tokio::io::join(io::Cursor::new(unread).chain(reading), writing)
    };
    Box::pin(converse_and_tunnel(Connection { port, relayed: Some(identity), ..connection }, stream, put_back)).await
}

/// `put_back` gives a stream that starts with bytes that were already read.
async fn converse_and_tunnel<S: Stream, T: Stream>(
    connection: Connection,
    stream: S,
    put_back: impl FnOnce(S, Bytes) -> T,
) -> io::Result<()> {
    let mut inner = connection.clone();
    let Some((mut stream, read_ahead, mut tunnel)) = converse(connection, stream).await? else {
        return Ok(());
    };
    inner.channel.enter(Phase::Receiving);
    let unread: Bytes = if read_ahead.is_empty() { vec![stream.read_u8().await?].into() } else { read_ahead };
    tunnel.site.secure = unread[0] == TLS_HANDSHAKE;
    let (stream, site) = (put_back(stream, unread), tunnel.site.clone());
    inner.inside = Some(tunnel);
    if !site.secure {
        return Box::pin(converse(inner, stream)).await.map(drop);
    }
    let tls = inner.gate.config().proxy_tls.get(&site.host).cloned().ok_or(io::ErrorKind::NotFound)?;
    Box::pin(async {
        let stream = handshake(&inner.channel, tls, stream).await?;
        converse_securely(Connection { encrypted: true, ..inner }, stream).await
    })
    .await
}

async fn handshake<S: Stream>(channel: &Channel, tls: Tls, stream: S) -> io::Result<TlsStream<S>> {
    let multiplexes = !channel.place.crowded && channel.place.siblings() <= multiplex::MOST_CONNECTIONS;
    let acceptor = if multiplexes { tls.multiplexing } else { tls.serial };
    channel.outlet.note_buffering();
    acceptor.accept_with(stream, |session| session.set_buffer_limit(Some(TLS_BUFFER))).await
}

async fn converse_securely<S: Stream>(connection: Connection, stream: TlsStream<S>) -> io::Result<()> {
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        Box::pin(multiplex::converse(connection, stream)).await
    } else {
        converse(connection, stream).await.map(drop)
    }
}

/// Answers requests until the connection ends, or a CONNECT hands it on.
async fn converse<S: AsyncRead + AsyncWrite + Unpin>(
    connection: Connection,
    stream: S,
) -> io::Result<Option<(S, Bytes, Tunnel)>> {
    let (connection, unparsed) = (Rc::new(connection), Unparsed::default());
    let service = hyper::service::service_fn(|request: http::Request<hyper::body::Incoming>| {
        let length = hyper::body::Body::size_hint(request.body()).exact();
        unparsed.forget_request(length.unwrap_or(0));
        let (connection, (head, body)) = (connection.clone(), request::split(request));
        let considering = async move { (request::consider(&connection, &head, body).await, connection) };
        Box::pin(considering).then(|(reply, connection)| reply.response(&connection)).map(move |mut response| {
            // Only hyper knows where a chunked body ends, so a malformed request behind it could not be named.
            if length.is_none() {
                response.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        })
    });
    let conversation = http1::Builder::new()
        // A client that hangs up must not cancel its request: the record, and the delay of a refusal, still count.
        .half_close(true)
        // Bodies must reach the socket as they are, or it could not tell a file's stand-in.
        .writev(true)
        .max_header_size(HEAD_LIMIT)
        .max_buf_size(HEAD_LIMIT)
        .header_read_timeout(None)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(InspectReader::new(stream, |read: &[u8]| unparsed.keep(read))), service);
    match conversation.without_shutdown().await {
        Ok(parts) => match (parts.io.into_inner().into_inner(), connection.opens.take()) {
            (stream, Some(tunnel)) => Ok(Some((stream, parts.read_buf, tunnel))),
            (mut stream, None) => stream.shutdown().await.map(|()| None),
        },
        Err(error) if error.is_parse() => {
            let unread = if error.is_parse_too_large() { Unread::Oversized } else { Unread::Malformed };
            Box::pin(request::record_unread(&connection, &unparsed.credentials(), unread)).await;
            Ok(None)
        }
        Err(error) => Err(io::Error::other(error)),
    }
}
