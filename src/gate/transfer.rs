//! The body of a response. A file's stamp is checked again for each piece that is sent.

use std::cell::Cell;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use hyper::body::{Frame, SizeHint};

use super::connection_table::Channel;
use super::delivery::{Delivery, Piece};
use super::recorder::Recorded;
use super::verified_files::Stored;
use super::wire;

/// Up to here, one write of head and bytes beats a write and a `sendfile`.
const COPY_UP_TO: u64 = 16 << 10;
/// The piece that is read at a time for TLS.
const PIECE: u64 = 32 << 10;
/// What one response sends before the others get their turn.
const TURN: usize = 512 << 10;

pub enum Body {
    Whole(Option<Piece>),
    File(FileBody),
}

pub struct FileBody {
    transfer: Rc<Transfer>,
    delivery: Rc<Delivery>,
    channel: Rc<Channel>,
    /// What hyper has yet to take.
    remaining: u64,
    spliced: bool,
    this_turn: usize,
}

/// A stretch of a file on its way out.
pub struct Transfer {
    stored: Stored,
    start: u64,
    length: u64,
    sent: Cell<u64>,
}

impl Body {
    pub const EMPTY: Self = Self::Whole(None);

    pub fn file(transfer: Transfer, delivery: Rc<Delivery>, channel: &Rc<Channel>, encrypted: bool) -> Self {
        let (remaining, transfer) = (transfer.length, Rc::new(transfer));
        let spliced = wire::CAN_SPLICE && !encrypted && remaining > COPY_UP_TO;
        if spliced {
            channel.spliced.borrow_mut().push_back(transfer.clone());
        }
        channel.bodies.update(|count| count + 1);
        Self::File(FileBody { transfer, delivery, channel: channel.clone(), remaining, spliced, this_turn: 0 })
    }

    fn remaining(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.as_ref().map_or(0, |bytes| bytes.remaining() as u64),
            Self::File(file) => file.remaining,
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Piece;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Piece>>>> {
        let file = match self.get_mut() {
            Self::Whole(bytes) => return Poll::Ready(bytes.take().map(|bytes| Ok(Frame::data(bytes)))),
            Self::File(file) if file.remaining == 0 => return Poll::Ready(None),
            Self::File(file) => file,
        };
        // A fast reader of a large file must not keep the loop from everyone else.
        if file.this_turn >= TURN {
            file.this_turn = 0;
            ready!(pin!(tokio::task::yield_now()).poll(context));
        }
        let piece = if file.spliced { wire::stand_in(file.remaining) } else { file.transfer.read()? };
        file.remaining -= piece.len() as u64;
        file.this_turn += piece.len();
        Poll::Ready(Some(Ok(Frame::data(file.delivery.piece(piece)))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining())
    }
}

impl Drop for FileBody {
    fn drop(&mut self) {
        self.channel.bodies.update(|count| count - 1);
    }
}

impl Transfer {
    pub fn new(stored: Stored, _: Recorded, start: u64, length: u64) -> Self {
        Self { stored, start, length, sent: Cell::new(0) }
    }

    pub fn remaining(&self) -> u64 {
        self.length - self.sent.get()
    }

    #[cfg(target_os = "linux")]
    pub fn send_to(&self, socket: &tokio::net::TcpStream, most: usize) -> io::Result<usize> {
        let file = self.stored.unchanged()?;
        let sent = rustix::fs::sendfile(socket, file, Some(&mut (self.start + self.sent.get())), most)?;
        self.sent.update(|total| total + sent as u64);
        Ok(sent)
    }

    fn read(&self) -> io::Result<Bytes> {
        let mut piece = vec![0; self.remaining().min(PIECE) as usize];
        self.stored.file().read_exact_at(&mut piece, self.start + self.sent.get())?;
        // After the read: a write moves the stamp before it moves a byte.
        self.stored.unchanged()?;
        self.sent.update(|total| total + piece.len() as u64);
        Ok(piece.into())
    }
}
