//! The socket under hyper and TLS. It notes progress for the time limits, and sends files with `sendfile`.
//!
//! hyper knows only buffers. So a file's body is slices of [`stand_in`], which is never read: where one
//! reaches the socket, that many bytes of the channel's next file are sent in its place.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;

use super::connection_table::{Channel, Phase};

/// Whether [`stand_in`] may be used on a connection without TLS.
pub const CAN_SPLICE: bool = cfg!(target_os = "linux");

/// Also the most that one connection sends before the others get their turn.
static STAND_IN: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; 2 << 20]);

/// A buffer that stands for up to `length` bytes of a file.
pub fn stand_in(length: u64) -> Bytes {
    Bytes::from_static(&STAND_IN[..length.min(STAND_IN.len() as u64) as usize])
}

pub struct Wire {
    /// The other half is the channel's, which closes the socket.
    pub half: OwnedReadHalf,
    pub channel: Rc<Channel>,
    /// What was read before a tunnel began, and belongs to it.
    pub unread: Bytes,
}

impl Wire {
    fn note(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        match written {
            Poll::Ready(Ok(count)) => self.channel.outlet.note_written(count),
            _ => self.channel.outlet.note_blocked(),
        }
        match (self.channel.phase(), written.is_ready()) {
            (Phase::Flowing | Phase::Stalled, true) => self.channel.enter(Phase::Flowing),
            (Phase::Flowing, false) => self.channel.enter(Phase::Stalled),
            _ => {}
        }
        written
    }

    fn stream(&self) -> &TcpStream {
        self.half.as_ref()
    }

    #[cfg(not(target_os = "linux"))]
    fn send(&self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        self.stream().try_write_vectored(buffers)
    }

    /// Sends the buffers up to the first stand-in or, if that comes first, the file that it stands for.
    #[cfg(target_os = "linux")]
    fn send(&self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
        let file_at = buffers.iter().position(|buffer| STAND_IN.as_ptr_range().contains(&buffer.as_ptr()));
        let send = || {
            if file_at != Some(0) {
                // A head waits for its file, so that they share a packet.
                let (bytes, more) =
                    file_at.map_or((buffers, SendFlags::empty()), |at| (&buffers[..at], SendFlags::MORE));
                return Ok(sendmsg(
                    self.stream(),
                    bytes,
                    &mut SendAncillaryBuffer::default(),
                    more | SendFlags::NOSIGNAL,
                )?);
            }
            let mut files = self.channel.spliced.borrow_mut();
            let transfer = files.front().ok_or(io::ErrorKind::NotFound)?;
            let sent = transfer.send_to(self.stream(), buffers[0].len())?;
            if transfer.remaining() == 0 {
                files.pop_front();
            }
            Ok(sent)
        };
        self.stream().try_io(tokio::io::Interest::WRITABLE, send)
    }

    fn poll_send(&self, context: &mut Context<'_>, buffers: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream().poll_write_ready(context))?;
            match self.send(buffers) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            ready!(Pin::new(&mut self.half).poll_read(context, buffer))?;
        } else {
            let length = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread.split_to(length));
        }
        // hyper may read the next request while the last response is still leaving.
        if self.channel.phase() == Phase::Flowing
            && self.channel.bodies.get() == 0
            && self.channel.spliced.borrow().is_empty()
        {
            self.channel.enter(Phase::Receiving);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.note(self.poll_send(context, buffers))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.channel.outlet.note_flushed();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        rustix::net::shutdown(self.stream(), rustix::net::Shutdown::Write)?;
        // The kernel counts the end of the stream as one more byte to send.
        self.channel.outlet.note_written(1);
        Poll::Ready(Ok(()))
    }
}
