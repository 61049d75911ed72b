//! The sockets on which the gate's event loops send their entries. One thread reads them all, so that more loops
//! do not mean more syncs.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::task::{Context, Poll};

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use tokio::io::Interest;
use tokio::runtime::{Builder, Runtime};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::link::{Receipt, frame};

/// The most that one loop adds to a batch.
const BATCH_BYTES: usize = 256 << 10;

pub struct RecordLinks {
    pub open: Vec<Link>,
    chunk: Vec<u8>,
    /// Its own, so that no other thread has to wake this one.
    waiter: Runtime,
}

pub struct Link {
    socket: UnixStream,
    /// The same socket, which only says when there is something to read.
    watched: tokio::net::UnixStream,
    /// It remembers the length of a frame that has come in part.
    codec: LengthDelimitedCodec,
    unread: BytesMut,
    /// How many of its entries are in the batch at hand.
    entries: usize,
}

impl RecordLinks {
    pub fn new(sockets: Vec<UnixStream>) -> io::Result<Self> {
        let waiter = Builder::new_current_thread().enable_io().build()?;
        let link = |socket: UnixStream| {
            let _inside = waiter.enter();
            // tokio takes no socket that blocks, and never reads or writes this one.
            socket.set_nonblocking(true)?;
            let watched = tokio::net::UnixStream::from_std(socket.try_clone()?)?;
            socket.set_nonblocking(false)?;
            Ok(Link {
                socket,
                watched,
                codec: frame::codec(frame::FROM_GATE_LIMIT),
                unread: BytesMut::new(),
                entries: 0,
            })
        };
        let open = sockets.into_iter().map(link).collect::<io::Result<_>>()?;
        Ok(Self { open, chunk: vec![0; BATCH_BYTES], waiter })
    }

    /// Waits for bytes, and takes them from every loop that has some. `false` once all have closed.
    pub fn read(&mut self) -> io::Result<bool> {
        while !self.open.is_empty() {
            let flags = if self.open.len() == 1 { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
            let (mut has_read, mut closed) = (false, None);
            for (index, link) in self.open.iter_mut().enumerate() {
                match rustix::io::retry_on_intr(|| recv(&link.socket, &mut self.chunk[..], flags)) {
                    // One loop's end must not cost another the entries that it has sent.
                    Ok((0, _)) | Err(Errno::CONNRESET) => closed = Some(index),
                    Ok((count, _)) => {
                        link.unread.extend_from_slice(&self.chunk[..count]);
                        has_read = true;
                    }
                    Err(Errno::AGAIN) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            match closed {
                _ if has_read => return Ok(true),
                Some(index) => drop(self.open.remove(index)),
                None => self.waiter.block_on(std::future::poll_fn(|context| self.poll_any(context)))?,
            }
        }
        Ok(false)
    }

    /// Tells each loop of its part of a batch, in which the entries are in the order of the links.
    pub fn reply(&mut self, mut first_seq: Option<u64>) -> io::Result<()> {
        let mut reply = Vec::new();
        for link in self.open.iter_mut().filter(|link| link.entries > 0) {
            let entries = std::mem::take(&mut link.entries);
            reply.clear();
            frame::write(&Receipt { entries, first_seq }, &mut reply);
            link.socket.write_all(&reply)?;
            first_seq = first_seq.map(|first| first + entries as u64);
        }
        Ok(())
    }

    /// Readiness is cleared before the sockets are read, so nothing that arrives is missed.
    fn poll_any(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut any = Poll::Pending;
        for link in &self.open {
            if link.watched.poll_read_ready(context)?.is_ready() {
                let _ = link.watched.try_io::<()>(Interest::READABLE, || Err(io::ErrorKind::WouldBlock.into()));
                any = Poll::Ready(Ok(()));
            }
        }
        any
    }
}

impl Link {
    /// The next whole entry, which is then part of the batch.
    pub fn next_frame(&mut self) -> io::Result<Option<BytesMut>> {
        Ok(self.codec.decode(&mut self.unread)?.inspect(|_| self.entries += 1))
    }
}
