//! The start of a relay's connection, which fixes whose requests all that follow are.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;

use tokio::io::AsyncRead;
use tokio::net::{TcpStream, UnixStream};

use super::Gate;
use super::clients::Identity;
use super::connection_table::{Channel, Phase};
use crate::link::relay::{Port, Preamble};

/// What records have for a client on the relays' socket. No TCP peer can have it.
pub const PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// The gate only reads, writes and closes a connection, which is the same for both kinds of socket.
pub fn as_tcp(stream: UnixStream) -> io::Result<TcpStream> {
    TcpStream::from_std(OwnedFd::from(stream.into_std()?).into())
}

/// Reads the preamble. A token that does not open is refused on record, request by request, and is never anonymous.
pub async fn identify(
    gate: &Gate,
    channel: &Channel,
    stream: &mut (impl AsyncRead + Unpin),
) -> io::Result<(Port, Identity)> {
    let Preamble { port, token } = Preamble::read(stream).await?;
    channel.enter(Phase::Deciding);
    let identity = gate.shared.clients.identify(gate, &token).await;
    channel.enter(Phase::Receiving);
    // Now, and not at the first request: a sandbox that sends none must use up its own share and no other.
    let share =
        identity.pass().map_or_else(|| gate.shared.clients.address(channel.peer.ip()), |held| held.share.clone());
    let config = gate.config();
    if !channel.place.join(&share, &config.settings.limits) {
        return Err(io::ErrorKind::ResourceBusy.into());
    }
    let is_replayed = config.settings.ignore_tokens && identity.pass().is_some();
    Ok((port, if is_replayed { Identity::of_address(&config, channel.peer.ip()) } else { identity }))
}
