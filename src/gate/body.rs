//! The body of a response.

use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use hyper::body::{Frame, SizeHint};

use super::connection_table::Channel;
use super::delivery::{Delivery, Piece};
use super::transfer::Transfer;
use super::wire;

/// Up to here, one write of head and bytes beats a write and a `sendfile`.
const COPY_UP_TO: u64 = 16 << 10;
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

impl Body {
    pub const EMPTY: Self = Self::Whole(None);

    pub fn file(transfer: Transfer, delivery: Rc<Delivery>, channel: &Rc<Channel>, encrypted: bool) -> Self {
        let (remaining, transfer) = (transfer.remaining(), Rc::new(transfer));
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
