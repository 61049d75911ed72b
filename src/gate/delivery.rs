//! Follows each allowed response from its decision until its last byte has left the machine.
//!
//! A client decides how long that takes: by not reading, it keeps a body of any size in the buffers of HTTP/2 and
//! of the kernel. Until then a kill switch can stop the body, and one that never leaves gets an `aborted` record.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use rustix::net::sockopt::set_socket_linger;
use tokio::io::Interest;
use tokio::net::tcp::OwnedWriteHalf;

use super::Gate;
use super::clients::Identity;
use super::response_cache::Answer;
use super::unsent::unsent_bytes;
use crate::link::Entry;

/// A busy connection does not wait for the sweep to let go of what has left.
const REVIEW_FROM: usize = 64;
/// The most responses that one connection may leave untaken.
const MOST_DELIVERIES: usize = 512;
/// More than TLS and HTTP/2 together can have taken of a body and not yet written.
const BUFFERED: u64 = 96 << 10;

/// One response. Dropping it unfinished records that.
pub struct Delivery {
    pub identity: Identity,
    pub answer: Rc<Answer>,
    /// Of the body.
    pub length: u64,
    /// The `seq` of its record, once there is one.
    pub request: Cell<Option<u64>>,
    /// Its head has been given to the connection.
    pub begun: Cell<bool>,
    /// A reload has refused it, and left it a moment to finish.
    pub withdrawn: Cell<bool>,
    pub gate: &'static Gate,
    outlet: Rc<Outlet>,
    /// How much of the body the connection has taken, and how much of that at the last time.
    taken: Cell<(u64, u64)>,
    /// How much had been written to the socket by then.
    end: Cell<u64>,
    /// The first flush after that, on a connection that buffers.
    flush: Cell<Option<Rc<Flush>>>,
    /// Its end may have been discarded with the connection's buffers.
    is_in_doubt: Cell<bool>,
}

/// How much had been written to the socket when TLS and HTTP/2 had emptied their buffers, once they have.
type Flush = OnceCell<u64>;

/// A part of a body, which counts what is taken from it.
pub struct Piece {
    bytes: Bytes,
    /// A refusal has none.
    delivery: Option<Rc<Delivery>>,
}

/// The sending side of a socket, with the responses that have not left it. Streams share their connection's.
pub struct Outlet {
    socket: RefCell<Option<OwnedWriteHalf>>,
    /// A Unix socket keeps nothing back: what is written is with its reader.
    is_unix: bool,
    written: Cell<u64>,
    /// `None` unless the connection buffers.
    next_flush: RefCell<Option<Rc<Flush>>>,
    /// Whether the last write had to wait.
    blocked: Cell<bool>,
    /// How much of what was written had left at the last review, where the system tells.
    left: Cell<Option<u64>>,
    deliveries: RefCell<Vec<Rc<Delivery>>>,
}

impl Delivery {
    pub fn start(
        gate: &'static Gate,
        outlet: &Rc<Outlet>,
        identity: Identity,
        answer: Rc<Answer>,
        length: u64,
    ) -> Rc<Self> {
        let (request, begun, withdrawn, taken, end, flush, is_in_doubt) = Default::default();
        let delivery = Rc::new(Self {
            identity,
            answer,
            request,
            begun,
            withdrawn,
            gate,
            outlet: outlet.clone(),
            length,
            taken,
            end,
            flush,
            is_in_doubt,
        });
        // A stream can outlive its connection.
        if outlet.socket.borrow().is_some() {
            outlet.deliveries.borrow_mut().push(delivery.clone());
        }
        if outlet.deliveries.borrow().len() >= REVIEW_FROM {
            outlet.review();
        }
        delivery
    }

    pub fn piece(self: &Rc<Self>, bytes: Bytes) -> Piece {
        Piece { bytes, delivery: Some(self.clone()) }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let (sent, _) = self.taken.get();
        if let Some(request) = self.request.get().filter(|_| sent < self.length || self.is_in_doubt.get()) {
            drop(self.gate.recorder.record(&Entry::Aborted { request, who: self.identity.who(), sent }, None));
        }
    }
}

impl From<Bytes> for Piece {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, delivery: None }
    }
}

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        if let Some(delivery) = self.delivery.as_ref().filter(|_| count > 0) {
            delivery.taken.update(|(total, _)| (total + count as u64, count as u64));
            delivery.end.set(delivery.outlet.written.get());
            delivery.flush.set(delivery.outlet.next_flush.borrow().clone());
        }
    }
}

impl Outlet {
    pub fn new(socket: OwnedWriteHalf, is_unix: bool) -> Rc<Self> {
        // The kernel would go on sending for a gate that has died, out of the kill switch's reach.
        let _ = set_socket_linger(socket.as_ref(), Some(Duration::ZERO));
        let (written, next_flush, blocked, left, deliveries) = Default::default();
        Rc::new(Self { socket: Some(socket).into(), is_unix, written, next_flush, blocked, left, deliveries })
    }

    /// From now on, what is taken of a body is written only later.
    pub fn note_buffering(&self) {
        self.next_flush.borrow_mut().get_or_insert_default();
    }

    pub fn note_flushed(&self) {
        if let Some(flush) = self.next_flush.borrow_mut().as_mut().filter(|flush| Rc::strong_count(flush) > 1) {
            let _ = std::mem::take(flush).set(self.written.get());
        }
    }

    pub fn note_blocked(&self) {
        self.blocked.set(true);
    }

    pub fn note_written(&self, count: usize) {
        self.blocked.set(false);
        self.written.update(|total| total + count as u64);
    }

    /// Lets go of the responses that are over, and says whether any byte has left since the last time.
    pub fn review(&self) -> bool {
        let (socket, mut deliveries) = (self.socket.borrow(), self.deliveries.borrow_mut());
        let Some((socket, newest)) = socket.as_ref().zip(deliveries.last().map(Rc::as_ptr)) else { return false };
        let unsent = if self.is_unix { Some(0) } else { unsent_bytes(socket.as_ref()) };
        let left = unsent.map(|unsent| self.written.get().saturating_sub(unsent));
        let all_has_left = left == Some(self.written.get()) && !self.blocked.get();
        let is_held = |delivery: &Rc<Delivery>| match left {
            Some(left) => !all_has_left && left < delivery.end.get() + BUFFERED,
            // The newest stands for all that the kernel may still hold.
            None => Rc::as_ptr(delivery) == newest,
        };
        deliveries.retain(|delivery| Rc::strong_count(delivery) > 1 || is_held(delivery));
        self.left.replace(left) != left
    }

    /// Whether such a response is on its way.
    pub fn carries(&self, such: impl Fn(&Delivery) -> bool) -> bool {
        let any = || self.deliveries.borrow().iter().any(|delivery| such(delivery));
        any() && {
            self.review();
            any()
        }
    }

    /// Whether, at the last review, the socket was known to be behind with a response.
    pub fn is_sending(&self) -> bool {
        self.left.get().is_some() && !self.deliveries.borrow().is_empty()
    }

    pub fn is_overfull(&self) -> bool {
        self.deliveries.borrow().len() > MOST_DELIVERIES
    }

    /// Whether nothing is gained by keeping the socket, once the conversation is over.
    pub fn is_finished(&self) -> bool {
        let socket = self.socket.borrow();
        let is_gone = |socket: &OwnedWriteHalf| {
            let ready = socket.ready(Interest::READABLE | Interest::ERROR).now_or_never().and_then(Result::ok);
            ready.is_some_and(|ready| ready.is_error() || ready.is_read_closed() && !self.is_sending())
        };
        self.deliveries.borrow().is_empty() || socket.as_ref().is_none_or(is_gone)
    }

    /// A closed socket would go on sending, out of the kill switch's reach, so what has not left is discarded.
    pub fn close(&self, discard: bool) {
        self.review();
        let discard = discard || self.is_sending();
        for delivery in self.deliveries.take() {
            // Only the last take is known to lie just before `end`, and `sent` must never be too little.
            let held = self.left.get().map_or(0, |left| delivery.end.get().saturating_sub(left));
            delivery.taken.update(|(total, last)| (total - held.min(last), 0));
            let may_be_held = |(flush, left): (Rc<Flush>, u64)| flush.get().is_none_or(|written| left < *written);
            delivery.is_in_doubt.set(delivery.flush.take().zip(self.left.get()).is_some_and(may_be_held));
        }
        let Some(socket) = self.socket.take() else { return };
        if !discard {
            let _ = set_socket_linger(socket.as_ref(), None);
        }
        socket.forget();
    }
}
