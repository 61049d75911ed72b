//! The one place that a relay dials.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rustls::pki_types::ServerName;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use url::Url;

use crate::error::{Error, Result};
use crate::link::relay::PROTOCOL;
use crate::link::{trust, with_short_path};

const CONNECT_WAIT: Duration = Duration::from_secs(15);
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(20);

/// A connection to the gate, on this machine or another.
pub type Gate = Either<UnixStream, TlsStream<TcpStream>>;

pub enum Door {
    /// A door's socket for relays, or that of a relay which leads to a remote one.
    Socket(PathBuf),
    Remote {
        host: ServerName<'static>,
        port: u16,
        tls: TlsConnector,
    },
}

impl Door {
    /// A door's sandbox port. It must have TLS, since tokens cross it.
    pub fn remote(url: &Url, ca: Option<&Path>) -> Result<Self> {
        let host = url.host_str().and_then(|host| ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok());
        let Some(host) = host.filter(|_| url.scheme() == "https" && url.path() == "/" && url.query().is_none()) else {
            return Err(Error::usage(
                "a relay reaches a remote door only over TLS. Give an address like https://door.example:8417, \
                 and add a line `[tls]` to that door's door.toml",
            ));
        };
        let mut config = trust::client_config(ca)?;
        config.alpn_protocols = vec![PROTOCOL.to_vec()];
        Ok(Self::Remote { host, port: url.port().unwrap_or(443), tls: Arc::new(config).into() })
    }

    pub(super) async fn connect(&self, preamble: &[u8]) -> io::Result<Gate> {
        let connect = async {
            let mut gate = match self {
                Self::Socket(path) => Either::Left(connect_here(path).await?),
                Self::Remote { host, port, tls } => Either::Right(connect_afar(host, *port, tls).await?),
            };
            gate.write_all(preamble).await?;
            gate.flush().await.map(|()| gate)
        };
        let connected = tokio::time::timeout(CONNECT_WAIT, connect).await.unwrap_or_else(|late| Err(late.into()));
        connected.map_err(|error| io::Error::other(format!("cannot reach {self} ({error}). Check that the door runs")))
    }
}

async fn connect_here(path: &Path) -> io::Result<UnixStream> {
    let connect = |path: PathBuf| {
        use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
        let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        UnixStream::from_std(socket.into())
    };
    loop {
        match with_short_path(path, connect) {
            // Unlike TCP, a Unix socket does not wait for room in the listener's queue.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => tokio::time::sleep(FULL_QUEUE_PAUSE).await,
            connected => return connected,
        }
    }
}

async fn connect_afar(host: &ServerName<'static>, port: u16, tls: &TlsConnector) -> io::Result<TlsStream<TcpStream>> {
    let socket = TcpStream::connect((&*host.to_str(), port)).await?;
    socket.set_nodelay(true)?;
    let stream = tls.connect(host.clone(), socket).await?;
    // Any other server would take the token and the sandbox's bytes for a request.
    if stream.get_ref().1.alpn_protocol() != Some(PROTOCOL) {
        return Err(io::Error::other("it does not take relays: it is an older door, or something else ends its TLS"));
    }
    Ok(stream)
}

impl fmt::Display for Door {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(f),
            Self::Remote { host, port, .. } => write!(f, "{}:{port}", host.to_str()),
        }
    }
}
