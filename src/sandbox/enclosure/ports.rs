//! The relay's ports are opened inside, and then handed out. A socket stays in the network in which it was made.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use crate::link::relay::Port;
use crate::relay::{PROXY_PORT, SANDBOX_PORT};

/// In every network namespace.
const LOOPBACK_INDEX: i32 = 1;

pub fn open() -> io::Result<[TcpListener; 2]> {
    raise_loopback()?;
    Ok([TcpListener::bind(SANDBOX_PORT)?, TcpListener::bind(PROXY_PORT)?])
}

pub fn send(socket: &UnixStream, listeners: &[TcpListener; 2]) -> io::Result<()> {
    let (descriptors, mut space) =
        (listeners.each_ref().map(AsFd::as_fd), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))]);
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(socket, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive(socket: &UnixStream) -> io::Result<Vec<(Port, TcpListener)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
    let Some(RecvAncillaryMessage::ScmRights(descriptors)) = ancillary.drain().next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    Ok([Port::Sandbox, Port::Proxy].into_iter().zip(descriptors.map(TcpListener::from)).collect())
}

/// One `RTM_SETLINK` of rtnetlink(7): a `nlmsghdr`, and then an `ifinfomsg`.
fn raise_loopback() -> io::Result<()> {
    let (flags, up) = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16, (libc::IFF_UP as u32).to_ne_bytes());
    let head = [&32u32.to_ne_bytes()[..], &libc::RTM_SETLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
    let request = [&head[..], &[0; 4], &LOOPBACK_INDEX.to_ne_bytes(), &up, &up].concat();
    let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    net::send(&socket, &request, SendFlags::empty())?;
    let mut answer = [0; 20];
    net::recv(&socket, &mut answer, RecvFlags::empty())?;
    // The acknowledgement has an error number after its head.
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negative => Err(io::Error::from_raw_os_error(-negative)),
    }
}
