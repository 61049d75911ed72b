//! The process that parses sandbox traffic. For each request it does one thing: identify, parse, decide,
//! record, send. It has no credentials, no way to connect out, and nothing to write to.
//!
//! It is one event loop: the log's sync is the limit, and more threads only split its batches.

mod active_config;
mod body;
mod clients;
pub mod confine;
mod connection;
mod connection_state;
mod connection_table;
mod control;
mod delivery;
mod grant;
mod h2_refusals;
mod multiplex;
pub mod posted;
mod proxy;
mod recorder;
mod refusal;
mod relayed;
mod reply;
mod request;
mod response_cache;
mod transfer;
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
use std::rc::Rc;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::link::{FromGate, Setup, frame};
use crate::policy::pass::Controls;

/// Half of the 61 tasks that tokio runs between two looks at its sockets, as each request runs twice: to be read,
/// and to be answered. A crowd then reaches the keeper in several batches, and one is synced while the next is read.
const SOCKETS_A_TURN: usize = 30;

/// All that requests share. It lives as long as the process.
struct Gate {
    config: RefCell<Rc<active_config::ActiveConfig>>,
    controls: RefCell<Controls>,
    clients: clients::Clients,
    connections: connection_table::ConnectionTable,
    responses: response_cache::ResponseCache,
    files: verified_files::VerifiedFiles,
    recorder: recorder::Recorder,
    to_keeper: mpsc::UnboundedSender<FromGate>,
    draining: Cell<bool>,
}

/// Runs until the keeper says to drain, or is gone.
pub fn run() -> io::Result<()> {
    // Started by way of /proc, it would show in `top` as "exe".
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(c"door-gate")?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let records = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (setup, listeners) = receive_setup(&control)?;
    let store = File::open(&setup.store)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_io_events_per_tick(SOCKETS_A_TURN).enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        // A service manager may signal both processes. The keeper decides when this one ends.
        let _ignored = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        let (control, records) = (asynchronous(control)?, asynchronous(records)?);
        let descriptors = confine::raise_descriptor_limit();
        let held = if setup.confine { confine::confine(&setup.store) } else { Default::default() };

        let (to_keeper, outbox) = mpsc::unbounded_channel();
        let gate: &'static Gate = Box::leak(Box::new(Gate {
            config: RefCell::default(),
            controls: RefCell::default(),
            clients: clients::Clients::default(),
            connections: connection_table::ConnectionTable::new(descriptors - descriptors / 8),
            responses: response_cache::ResponseCache::new(),
            files: verified_files::VerifiedFiles::new(store, descriptors / 10),
            recorder: recorder::Recorder::default(),
            to_keeper,
            draining: Cell::new(false),
        }));
        gate.ask(FromGate::Confined(held));
        // Tasks, so that they take their turns among the connections and not only between batches of them.
        let recording = tokio::task::spawn_local(gate.recorder.run(records));
        let obeying = tokio::task::spawn_local(control::obey(gate, control, outbox, listeners));
        let watching = tokio::task::spawn_local(connection_table::watch(gate));
        tokio::select! {
            ended = recording => ended?,
            ended = obeying => ended?,
            drained = watching => Ok(drained?),
        }
    })
}

impl Gate {
    fn config(&self) -> Rc<active_config::ActiveConfig> {
        self.config.borrow().clone()
    }

    fn ask(&self, message: FromGate) {
        // The receiver ends only with the process.
        let _ = self.to_keeper.send(message);
    }
}

fn asynchronous(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

/// The relays' socket comes first, then the sandbox port, and then the proxy port if there is one.
fn receive_setup(mut control: &UnixStream) -> io::Result<(Setup, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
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
