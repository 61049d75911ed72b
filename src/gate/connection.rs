//! From an accepted socket to its requests: plain HTTP, TLS, and a CONNECT that ends here.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::spawn_local;
use tokio_util::io::InspectReader;

use super::Gate;
use super::active_config::Tls;
use super::connection_state::{Connection, HEAD_LIMIT, Port, Tunnel};
use super::connection_table::Phase;
use super::delivery::Outlet;
use super::request::Unread;
use super::unparsed::Unparsed;
use super::wire::Wire;
use super::{multiplex, request};

/// A head and one piece of a file. A stalled reader holds this much.
const TLS_BUFFER: usize = 40 << 10;
const TLS_HANDSHAKE: u8 = 0x16;

pub async fn accept(gate: &'static Gate, listener: TcpListener, port: Port) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // Out of descriptors or memory: some connection has to end first.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let _ = stream.set_nodelay(true);
        let ((half, sending), share) = (stream.into_split(), gate.clients.address(peer.ip()));
        let Some(slot) = gate.connections.open(Outlet::new(sending), peer, share, &gate.config().settings.limits)
        else {
            continue;
        };
        let channel = slot.channel.clone();
        let task = spawn_local(async move {
            let ended = serve(gate, Wire { half, channel: slot.channel.clone(), unread: Bytes::new() }, port).await;
            if ended.is_ok() && slot.channel.outlet.carries(|_| true) {
                // The sweep ends this task.
                slot.channel.enter(Phase::Closing);
                std::future::pending::<()>().await;
            }
            drop(slot);
        });
        let _ = channel.task.set(task.abort_handle());
    }
}

async fn serve(gate: &'static Gate, wire: Wire, port: Port) -> io::Result<()> {
    let channel = wire.channel.clone();
    let connection = |encrypted, inside| Connection {
        gate,
        channel: channel.clone(),
        port,
        encrypted,
        inside,
        opens: RefCell::default(),
    };
    // TLS state is large, and boxing it keeps it out of every plain connection.
    let secured = |tls, wire, inside| Box::pin(converse_securely(connection(true, inside), tls, wire));
    let tls = gate.config().tls.clone();
    if let Some(tls) = tls.filter(|_| port == Port::Sandbox) {
        return secured(tls, wire, None).await;
    }
    let Some((mut wire, read_ahead, mut tunnel)) = converse(connection(false, None), wire).await? else {
        return Ok(());
    };
    channel.enter(Phase::Receiving);
    wire.unread = if read_ahead.is_empty() { vec![wire.read_u8().await?].into() } else { read_ahead };
    tunnel.site.secure = wire.unread[0] == TLS_HANDSHAKE;
    if !tunnel.site.secure {
        return Box::pin(converse(connection(false, Some(tunnel)), wire)).await.map(drop);
    }
    let tls = gate.config().proxy_tls.get(&tunnel.site.host).cloned().ok_or(io::ErrorKind::NotFound)?;
    secured(tls, wire, Some(tunnel)).await
}

async fn converse_securely(connection: Connection, tls: Tls, wire: Wire) -> io::Result<()> {
    let multiplexes = !wire.channel.crowded && wire.channel.siblings() <= multiplex::MOST_CONNECTIONS;
    let acceptor = if multiplexes { tls.multiplexing } else { tls.serial };
    let stream = acceptor.accept_with(wire, |session| session.set_buffer_limit(Some(TLS_BUFFER))).await?;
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
    let service = hyper::service::service_fn(|request: http::Request<_>| {
        unparsed.forget_head();
        let (connection, (head, _body)) = (connection.clone(), request.into_parts());
        let considering = async move { (request::consider(&connection, &head).await, connection) };
        Box::pin(considering).then(|(reply, connection)| reply.response(&connection)).map(Ok::<_, Infallible>)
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
