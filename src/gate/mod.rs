//! The process that parses sandbox traffic. For each request it does one thing: identify, parse, decide,
//! record, send. It has no credentials, no way to connect out, and nothing to write to.
//!
//! It runs one or more event loops, each on a thread. A connection stays on one, and whatever counts across
//! connections is in [`Shared`]. The first loop also accepts, and listens to the keeper.

mod active_config;
mod body;
mod charge;
mod clients;
pub mod confine;
mod connection;
mod connection_state;
mod connection_table;
mod control;
mod delivery;
mod grant;
mod h2_refusals;
mod loops;
mod multiplex;
pub mod posted;
mod proxy;
mod recorder;
mod refusal;
mod relayed;
mod reply;
mod request;
mod request_text;
mod response_cache;
mod share;
mod transfer;
mod tripwires;
mod unparsed;
mod unsent;
mod verified_files;
mod wire;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tracing_mutex::parkinglot::RwLock;

use crate::link::{FromGate, Setup, frame};
use crate::policy::pass::Controls;

/// Half of the 61 tasks that tokio runs between two looks at its sockets, as each request runs twice: to be read,
/// and to be answered. A crowd then reaches the keeper in several batches, and one is synced while the next is read.
const SOCKETS_A_TURN: usize = 30;
/// As much as the first loop has, on the main thread.
const STACK: usize = 8 << 20;

/// What the requests of one event loop share. It lives as long as the process.
struct Gate {
    shared: &'static Shared,
    /// Which loop this is, from 0.
    number: usize,
    config: RefCell<Arc<active_config::ActiveConfig>>,
    connections: connection_table::ConnectionTable,
    responses: response_cache::ResponseCache,
    files: verified_files::OpenFiles,
    recorder: recorder::Recorder,
    draining: Cell<bool>,
}

/// What all loops share. Each count has one home, so no limit depends on where a connection lands.
struct Shared {
    controls: RwLock<Controls>,
    clients: clients::Clients,
    places: share::Places,
    files: verified_files::VerifiedFiles,
    loops: loops::Loops,
    to_keeper: mpsc::UnboundedSender<FromGate>,
}

/// Runs until the keeper says to drain, or is gone, or any loop fails.
pub fn run() -> io::Result<()> {
    // Started by way of /proc, it would show in `top` as "exe".
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(c"door-gate")?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let records = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let descriptors = confine::raise_descriptor_limit();
    let (setup, mut listeners) = receive_setup(&control)?;
    let more_records = listeners.split_off(setup.listeners.min(listeners.len()));
    let (loops, inboxes) = loops::Loops::new(1 + more_records.len());
    let (to_keeper, outbox) = mpsc::unbounded_channel();
    let shared: &'static Shared = Box::leak(Box::new(Shared {
        controls: RwLock::default(),
        clients: clients::Clients::default(),
        places: share::Places::new(descriptors - descriptors / 8),
        files: verified_files::VerifiedFiles::new(File::open(&setup.store)?, descriptors / 10 / inboxes.len() as u64),
        loops,
        to_keeper,
    }));
    let mut inboxes = inboxes.into_iter();
    let inbox = inboxes.next().ok_or(io::ErrorKind::InvalidInput)?;
    let start_threads = || -> io::Result<FuturesUnordered<_>> {
        let others = (1..).zip(more_records).zip(inboxes);
        others.map(|((number, records), inbox)| start_thread(shared, number, records.into(), inbox)).collect()
    };
    LocalSet::new().block_on(&runtime()?, async {
        // A service manager may signal both processes. The keeper decides when this one ends.
        let _ignored =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
        let (control, records) = (asynchronous(control)?, asynchronous(records)?);
        let (held, threads) = match setup.confine {
            true => confine::confine(&setup.store, start_threads),
            false => (Default::default(), start_threads()),
        };
        let (gate, mut threads) = (Gate::new(shared, 0), threads?);
        gate.ask(FromGate::Confined(held));
        let obeying = spawn_local(control::obey(gate, control, outbox, listeners));
        tokio::select! {
            ended = gate.work(records, inbox) => ended,
            ended = obeying => ended?,
            Some(ended) = threads.next() => ended.map_err(|_| io::Error::other("an event loop has failed"))?,
        }
    })
}

/// Returns once the thread has made every call that the filter will forbid. The receiver says how its loop ended.
fn start_thread(
    shared: &'static Shared,
    number: usize,
    records: UnixStream,
    inbox: loops::Inbox,
) -> io::Result<oneshot::Receiver<io::Result<()>>> {
    let ((start, started), (end, ended)) = (std::sync::mpsc::channel(), oneshot::channel());
    std::thread::Builder::new().name(format!("door-gate-{number}")).stack_size(STACK).spawn(move || {
        let work = async move {
            let records = asynchronous(records)?;
            let _ = start.send(());
            Gate::new(shared, number).work(records, inbox).await
        };
        let _ = end.send(runtime().and_then(|runtime| LocalSet::new().block_on(&runtime, work)));
    })?;
    started.recv().map(|()| ended).map_err(|_| io::Error::other("cannot start an event loop. Lower `event_loops`"))
}

fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().max_io_events_per_tick(SOCKETS_A_TURN).enable_all().build()
}

impl Gate {
    fn new(shared: &'static Shared, number: usize) -> &'static Self {
        Box::leak(Box::new(Self {
            shared,
            number,
            config: RefCell::default(),
            connections: connection_table::ConnectionTable::default(),
            responses: response_cache::ResponseCache::new(),
            files: verified_files::OpenFiles::new(&shared.files),
            recorder: recorder::Recorder::default(),
            draining: Cell::new(false),
        }))
    }

    /// Returns once every loop has drained, or this one cannot go on.
    async fn work(&'static self, records: tokio::net::UnixStream, inbox: loops::Inbox) -> io::Result<()> {
        // Tasks, so that they take their turns among the connections and not only between batches of them.
        let recording = spawn_local(self.recorder.run(records));
        let helping = spawn_local(loops::do_jobs(self, inbox));
        let watching = spawn_local(async move {
            connection_table::watch(self).await;
            // Meanwhile it still answers the first loop, which may have a kill switch for the others.
            self.shared.loops.drained.wait().await;
        });
        tokio::select! {
            ended = recording => ended?,
            ended = helping => Ok(ended?),
            drained = watching => Ok(drained?),
        }
    }

    fn config(&self) -> Arc<active_config::ActiveConfig> {
        self.config.borrow().clone()
    }

    fn ask(&self, message: FromGate) {
        // The receiver ends only with the process.
        let _ = self.shared.to_keeper.send(message);
    }
}

fn asynchronous(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

fn receive_setup(mut control: &UnixStream) -> io::Result<(Setup, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(Setup::MOST_DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(control, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::empty())?;
    let mut listeners = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            listeners.extend(descriptors);
        }
    }
    let mut length = [0; 4];
    control.read_exact(&mut length)?;
    let mut setup = vec![0; u32::from_be_bytes(length) as usize];
    control.read_exact(&mut setup)?;
    Ok((frame::read(&setup)?, listeners))
}
