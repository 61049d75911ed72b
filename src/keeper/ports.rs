//! The listening sockets. The keeper holds them, so that clients queue while a gate is replaced.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use tokio::net::TcpSocket;

use super::relay_socket::RelaySocket;
use crate::config::Config;
use crate::error::{Error, Result};

/// For a thousand sandboxes that start together. The kernel may grant less.
const BACKLOG: i32 = 16_384;

pub struct Ports {
    pub sandbox: Port,
    pub proxy: Option<Port>,
    relays: RelaySocket,
}

pub struct Port {
    socket: TcpSocket,
    pub address: SocketAddr,
}

impl Ports {
    /// Claims the addresses, so that one in use is found before any wait. Clients are refused until [`Ports::open`].
    pub fn bind(config: &Config) -> Result<Self> {
        Ok(Self {
            sandbox: Port::bind(config.listen)?,
            proxy: config.proxy.as_ref().map(|proxy| Port::bind(proxy.listen)).transpose()?,
            relays: RelaySocket::bind(&config.state)?,
        })
    }

    pub fn open(&self) -> Result<()> {
        self.all().try_for_each(|port| {
            rustix::net::listen(&port.socket, BACKLOG).map_err(|error| cannot_listen(port.address, &error.into()))
        })
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        [self.relays.as_fd()].into_iter().chain(self.all().map(|port| port.socket.as_fd())).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Port> {
        [&self.sandbox].into_iter().chain(&self.proxy)
    }
}

impl Port {
    fn bind(address: SocketAddr) -> Result<Self> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            io::Result::Ok(Self { address: socket.local_addr()?, socket })
        };
        bind().map_err(|error| cannot_listen(address, &error))
    }
}

pub fn cannot_listen(address: SocketAddr, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::AddrInUse => Error::failed(format!(
            "{address} is already in use. Stop what listens there, or change `listen` in door.toml"
        )),
        _ => Error::usage(format!("cannot listen on {address}: {error}. Change `listen` in door.toml")),
    }
}
