//! One loop's open connections: what each is doing, whose share it takes, and when it is closed.
//!
//! One sweep enforces every time limit, since a timer for each request costs a tenth of the request.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

use super::Gate;
use super::clients::Identity;
use super::delivery::{Delivery, Outlet};
use super::share::Place;
use super::transfer::Transfer;
use crate::config::Limits;
use crate::policy::Content;

const SWEEP_EVERY: Duration = Duration::from_millis(250);
const SWEEP_WHILE_DRAINING: Duration = Duration::from_millis(10);
/// Within the 30 seconds that service managers give.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
/// How long a connection that is over a limit has to ask, so that it can be told.
const CROWDED_TIME: Duration = Duration::from_secs(1);
/// A body up to this size leaves in one go, unless its client holds it back.
const LEAVES_AT_ONCE: u64 = 64 << 10;

#[derive(Default)]
pub struct ConnectionTable {
    open: RefCell<HashMap<u64, Rc<Channel>>>,
    next_id: Cell<u64>,
}

/// A connection, or one stream of HTTP/2.
pub struct Channel {
    pub peer: SocketAddr,
    pub place: Place,
    /// For a stream of HTTP/2, the connection that carries it.
    carrier: Option<Rc<Channel>>,
    phase: Cell<(Phase, Instant)>,
    pub outlet: Rc<Outlet>,
    /// Files that the socket is to send without copying them, in order.
    pub spliced: RefCell<VecDeque<Rc<Transfer>>>,
    /// Bodies that hyper is still taking from, or streams that this channel carries.
    pub bodies: Cell<u32>,
    /// Whether closing must also discard what the kernel has yet to send.
    cut: Cell<bool>,
    pub task: OnceCell<AbortHandle>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Receiving,
    /// The wait is the door's, not the client's.
    Deciding,
    /// Sending without hindrance, or between requests.
    Flowing,
    Stalled,
    /// Carrying streams, whose progress is what counts.
    Multiplexing,
    /// The conversation is over, and the kernel still holds some of it.
    Closing,
}

/// A channel's entry among the open ones. Dropping it gives up the channel's place.
pub struct Slot {
    connections: &'static ConnectionTable,
    id: u64,
    pub channel: Rc<Channel>,
}

impl ConnectionTable {
    pub fn open(&'static self, outlet: Rc<Outlet>, peer: SocketAddr, place: Place) -> Slot {
        self.open_on(None, outlet, peer, place)
    }

    pub fn open_stream(&'static self, carrier: &Rc<Channel>, place: Place) -> Slot {
        carrier.bodies.update(|count| count + 1);
        self.open_on(Some(carrier.clone()), carrier.outlet.clone(), carrier.peer, place)
    }

    fn open_on(
        &'static self,
        carrier: Option<Rc<Channel>>,
        outlet: Rc<Outlet>,
        peer: SocketAddr,
        place: Place,
    ) -> Slot {
        let channel = Rc::new(Channel {
            peer,
            place,
            carrier,
            phase: Cell::new((Phase::Receiving, Instant::now())),
            outlet,
            spliced: RefCell::default(),
            bodies: Cell::new(0),
            cut: Cell::new(false),
            task: OnceCell::new(),
        });
        let id = self.next_id.replace(self.next_id.get() + 1);
        self.open.borrow_mut().insert(id, channel.clone());
        Slot { connections: self, id, channel }
    }

    pub fn cut_downloads(&self, of: impl Fn(&Identity) -> bool) {
        self.cut(|channel| channel.outlet.carries(|delivery| of(&delivery.identity)));
    }

    /// After a reload: what is no longer served stops on its way. A small response that only waits for its record is
    /// left to the sweep, so that a client that takes it at once keeps its connection.
    pub fn cut_what_is_refused(&self, gate: &Gate) {
        let config = gate.config();
        self.cut(|channel| {
            channel.outlet.carries(|Delivery { identity, answer, length, begun, withdrawn, .. }| {
                let policy = identity.policy(&config, channel.peer.ip());
                let now = policy.and_then(|policy| gate.responses.decide(&policy, identity.pass(), &answer.route).ok());
                // A URL or a tag may now be pinned to other bytes.
                let is_file = matches!(answer.permit.content(), Content::File { .. });
                let is_refused = now.is_none_or(|now| is_file && now.blob != answer.blob);
                withdrawn.set(is_refused);
                is_refused && (begun.get() || *length > LEAVES_AT_ONCE)
            })
        });
    }

    pub fn cut(&self, which: impl Fn(&Channel) -> bool) {
        self.open.borrow().values().filter(|channel| which(channel)).for_each(|channel| channel.close(true));
    }
}

impl Channel {
    pub fn phase(&self) -> Phase {
        self.phase.get().0
    }

    pub fn in_phase(&self) -> Duration {
        self.phase.get().1.elapsed()
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.set((phase, Instant::now()));
    }

    pub fn close(&self, discard: bool) {
        if let Some(carrier) = &self.carrier {
            return carrier.close(discard);
        }
        self.cut.set(discard);
        if let Some(task) = self.task.get() {
            task.abort();
        }
    }

    fn enforce(&self, limits: &Limits, now: Instant, draining: bool) {
        if self.carrier.is_some() {
            return;
        }
        if self.outlet.review() && matches!(self.phase(), Phase::Flowing | Phase::Closing) {
            self.enter(self.phase());
        }
        if self.outlet.carries(|delivery| delivery.withdrawn.get() && delivery.begun.get()) {
            return self.close(true);
        }
        let (phase, since) = self.phase.get();
        let limit = match phase {
            Phase::Deciding => return,
            Phase::Closing if self.outlet.is_finished() => Duration::ZERO,
            _ if self.place.crowded => CROWDED_TIME,
            Phase::Receiving if draining => CROWDED_TIME,
            Phase::Receiving => limits.request_time.0,
            _ if self.outlet.is_sending() => limits.stall_time.0,
            Phase::Flowing | Phase::Multiplexing | Phase::Closing
                if draining && self.bodies.get() == 0 && self.spliced.borrow().is_empty() =>
            {
                SWEEP_EVERY
            }
            Phase::Multiplexing if self.bodies.get() > 0 => limits.stall_time.0,
            Phase::Flowing | Phase::Multiplexing | Phase::Closing => limits.idle_time.0,
            Phase::Stalled => limits.stall_time.0,
        };
        if now.saturating_duration_since(since) >= limit {
            self.close(phase == Phase::Stalled);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.channel.place.give_up();
        self.channel.spliced.take();
        match &self.channel.carrier {
            Some(carrier) => carrier.bodies.update(|count| count - 1),
            None => self.channel.outlet.close(self.channel.cut.get()),
        }
        self.connections.open.borrow_mut().remove(&self.id);
    }
}

/// Closes the connections that are past a time limit. Returns once this loop has drained.
pub async fn watch(gate: &'static Gate) {
    let (mut tidied, mut swept, mut draining_since) = (Instant::now(), Instant::now(), None);
    loop {
        tokio::time::sleep(if gate.draining.get() { SWEEP_WHILE_DRAINING } else { SWEEP_EVERY / 5 }).await;
        let (now, draining) = (Instant::now(), gate.draining.get());
        if draining || now - swept >= SWEEP_EVERY {
            let limits = gate.config().settings.limits;
            gate.connections.open.borrow().values().for_each(|channel| channel.enforce(&limits, now, draining));
            swept = now;
        }
        if now - tidied >= Duration::from_secs(5) {
            gate.connections.cut_downloads(|identity| identity.pass().is_some_and(|held| !held.is_valid()));
            if gate.number == 0 {
                gate.shared.clients.tidy();
            }
            tidied = now;
        }
        if draining {
            if now - *draining_since.get_or_insert(now) >= DRAIN_LIMIT {
                gate.connections.cut(|_| true);
            }
            if gate.connections.open.borrow().is_empty() && gate.recorder.is_idle() {
                return;
            }
        }
    }
}
