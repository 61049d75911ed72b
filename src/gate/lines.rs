//! The open connections: what each is doing, whose share it takes, and when it is closed.
//!
//! One sweep enforces every time limit, since a timer for each request costs a tenth of the request.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

use super::Gate;
use super::answers::Answer;
use super::clients::{Identity, Share};
use super::transfer::{LEAVES_AT_ONCE, Transfer};
use crate::config::Limits;

const SWEEP_EVERY: Duration = Duration::from_millis(250);
const SWEEP_WHILE_DRAINING: Duration = Duration::from_millis(10);
/// Within the 30 seconds that service managers give.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
/// How long a connection that is over a limit has to ask, so that it can be told.
const CROWDED_TIME: Duration = Duration::from_secs(1);

pub struct Lines {
    open: RefCell<HashMap<u64, Rc<Line>>>,
    next_id: Cell<u64>,
    /// What the limit on descriptors leaves for connections.
    most: u64,
}

pub struct Line {
    pub peer: SocketAddr,
    /// Over a limit when it was accepted: it gets one refusal.
    pub crowded: bool,
    /// For a stream of HTTP/2, the connection that carries it.
    carrier: Option<Rc<Line>>,
    phase: Cell<(Phase, Instant)>,
    share: RefCell<Rc<Share>>,
    /// What was last allowed and to whom, from the decision until the response or, if that is large, the next request.
    pub download: RefCell<Option<(Identity, Rc<Answer>)>>,
    /// Who has been sent something large, of which the kernel may still hold a part.
    exposed: RefCell<Option<Identity>>,
    /// Files that the socket is to send without copying them, in order.
    pub spliced: RefCell<VecDeque<Rc<Transfer>>>,
    /// Bodies that hyper is still taking from, or streams that this line carries.
    pub bodies: Cell<u32>,
    /// Whether closing must also discard what the kernel has yet to send.
    pub cut: Cell<bool>,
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
}

/// A line's place among the open ones, which dropping gives up.
pub struct Seat {
    lines: &'static Lines,
    id: u64,
    pub line: Rc<Line>,
}

impl Lines {
    pub fn new(most: u64) -> Self {
        Self { open: RefCell::default(), next_id: Cell::new(0), most }
    }

    /// Past a limit a client is told so, at its rate of refusals; the rest are closed unanswered.
    pub fn seat(&'static self, peer: SocketAddr, share: Rc<Share>, limits: &Limits) -> Option<Seat> {
        self.seat_on(None, peer, share, limits)
    }

    pub fn seat_stream(&'static self, carrier: &Rc<Line>, limits: &Limits) -> Option<Seat> {
        let seat = self.seat_on(Some(carrier.clone()), carrier.peer, carrier.share.borrow().clone(), limits)?;
        carrier.bodies.update(|count| count + 1);
        Some(seat)
    }

    fn seat_on(
        &'static self,
        carrier: Option<Rc<Line>>,
        peer: SocketAddr,
        share: Rc<Share>,
        limits: &Limits,
    ) -> Option<Seat> {
        let crowded = self.open.borrow().len() as u64 >= self.most.min(limits.connections.get().into())
            || share.connections.get() >= limits.connections_per_identity.get();
        if crowded {
            if share.is_throttled() {
                return None;
            }
            share.refuse(limits.refusals_per_second.get());
        }
        share.connections.update(|count| count + 1);
        let line = Rc::new(Line {
            peer,
            crowded,
            carrier,
            phase: Cell::new((Phase::Receiving, Instant::now())),
            share: RefCell::new(share),
            download: RefCell::default(),
            exposed: RefCell::default(),
            spliced: RefCell::default(),
            bodies: Cell::new(0),
            cut: Cell::new(false),
            task: OnceCell::new(),
        });
        let id = self.next_id.replace(self.next_id.get() + 1);
        self.open.borrow_mut().insert(id, line.clone());
        Some(Seat { lines: self, id, line })
    }

    pub fn cut_downloads(&self, of: impl Fn(&Identity) -> bool) {
        self.cut(|line| {
            line.download.borrow().iter().map(|(identity, _)| identity).chain(&*line.exposed.borrow()).any(&of)
        });
    }

    /// After a reload: what is no longer served stops on its way.
    pub fn cut_what_is_refused(&self, gate: &Gate) {
        let rules = gate.rules();
        self.cut(|line| {
            line.download.borrow().as_ref().is_some_and(|(identity, answer)| {
                let policy = identity.policy(&rules, line.peer.ip());
                answer.blob.is_some_and(|blob| blob.size > LEAVES_AT_ONCE)
                    && policy.is_none_or(|policy| gate.answers.decide(&policy, identity.pass(), &answer.route).is_err())
            })
        });
    }

    fn cut(&self, which: impl Fn(&Line) -> bool) {
        self.open.borrow().values().filter(|line| which(line)).for_each(|line| line.close(true));
    }
}

impl Line {
    pub fn phase(&self) -> Phase {
        self.phase.get().0
    }

    pub fn in_phase(&self) -> Duration {
        self.phase.get().1.elapsed()
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.set((phase, Instant::now()));
    }

    /// Counts this connection against `share` from now on, if that has room for it.
    pub fn join(&self, share: &Rc<Share>, limits: &Limits) -> bool {
        if !Rc::ptr_eq(&self.share.borrow(), share) {
            if share.connections.get() >= limits.connections_per_identity.get() {
                return false;
            }
            share.connections.update(|count| count + 1);
            self.share.replace(share.clone()).connections.update(|count| count - 1);
        }
        true
    }

    pub fn expose(&self, identity: &Identity) {
        *self.carrier.as_deref().unwrap_or(self).exposed.borrow_mut() = Some(identity.clone());
    }

    pub fn is_exposed(&self) -> bool {
        self.exposed.borrow().is_some()
    }

    /// How many connections its client has, this one included.
    pub fn siblings(&self) -> u32 {
        self.share.borrow().connections.get()
    }

    fn close(&self, discard: bool) {
        if let Some(carrier) = &self.carrier {
            return carrier.close(discard);
        }
        self.cut.set(discard);
        if let Some(task) = self.task.get() {
            task.abort();
        }
    }

    fn enforce(&self, limits: &Limits, now: Instant, draining: bool) {
        let (phase, since) = self.phase.get();
        let limit = match phase {
            Phase::Deciding => return,
            _ if self.carrier.is_some() => return,
            _ if self.crowded => CROWDED_TIME,
            Phase::Receiving if draining => CROWDED_TIME,
            Phase::Receiving => limits.request_time.0,
            Phase::Flowing | Phase::Multiplexing
                if draining && self.bodies.get() == 0 && self.spliced.borrow().is_empty() =>
            {
                SWEEP_EVERY
            }
            Phase::Multiplexing if self.bodies.get() > 0 => limits.stall_time.0,
            Phase::Flowing | Phase::Multiplexing => limits.idle_time.0,
            Phase::Stalled => limits.stall_time.0,
        };
        if now.saturating_duration_since(since) >= limit {
            self.close(phase == Phase::Stalled);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.line.share.borrow().connections.update(|count| count - 1);
        self.line.spliced.take();
        if let Some(carrier) = &self.line.carrier {
            carrier.bodies.update(|count| count - 1);
        }
        self.lines.open.borrow_mut().remove(&self.id);
    }
}

/// Closes the lines that are past a time limit. Returns once the gate has drained.
pub async fn watch(gate: &'static Gate) {
    let (mut tidied, mut swept, mut draining_since) = (Instant::now(), Instant::now(), None);
    loop {
        tokio::time::sleep(if gate.draining.get() { SWEEP_WHILE_DRAINING } else { SWEEP_EVERY / 5 }).await;
        let (now, draining) = (Instant::now(), gate.draining.get());
        if draining || now - swept >= SWEEP_EVERY {
            let limits = gate.rules().settings.limits;
            gate.lines.open.borrow().values().for_each(|line| line.enforce(&limits, now, draining));
            swept = now;
        }
        if now - tidied >= Duration::from_secs(5) {
            gate.lines.cut_downloads(|identity| identity.pass().is_some_and(|held| !held.is_valid()));
            gate.clients.tidy();
            tidied = now;
        }
        if draining {
            if now - *draining_since.get_or_insert(now) >= DRAIN_LIMIT {
                gate.lines.cut(|_| true);
            }
            if gate.lines.open.borrow().is_empty() && gate.recorder.is_idle() {
                return;
            }
        }
    }
}
