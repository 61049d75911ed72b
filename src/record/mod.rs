//! `door record`: stands in the gate's place for one trusted script, fetches what that asks for, and turns it into rules.
//!
//! It keeps none of the door's promises, so nothing that serves may use it.

mod answer;
mod notes;
pub mod pin;
mod server;
mod transfer;

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::runtime::Runtime;

use self::answer::Answerer;
pub use self::notes::Notes;
use self::server::Server;
use crate::audit::{Event, Sink};
use crate::config::{Config, State};
use crate::curate::lock::read_request;
use crate::error::{Error, Result};
use crate::keeper::authority::Authority;
use crate::keeper::random;
use crate::keeper::relay_socket::RelaySocket;
use crate::model::Platform;
use crate::policy::pass::TOKEN_PREFIX;
use crate::policy::{List, compose};
use crate::resolve::learn::Rehearsal;
use crate::store::Store;
use crate::upstream::Upstreams;

pub struct Recorder {
    /// Its own, with its socket. The door's keys and log are never opened.
    pub state: State,
    pub token: String,
    pub ca_pem: String,
    answerer: Arc<Answerer>,
    runtime: Runtime,
    _socket: RelaySocket,
}

/// Nothing that the recorder fetches is kept. Locking fetches again, on the log.
struct NoLog;

impl Recorder {
    /// `folder` is for this run alone.
    pub fn start(config: &Config, family: Vec<Arc<List>>, platform: &Platform, folder: &Path) -> Result<Self> {
        let state = State(folder.join("recorder"));
        let store = Store::open(&Config { state: state.clone(), ..config.clone() })?;
        let rehearsal = rehearsal(config, Upstreams::new(config, store, Arc::new(NoLog))?, family, platform)?;
        let answerer = Arc::new(Answerer::new(config, rehearsal));
        let ((authority, ca_pem), token) =
            (Authority::throwaway()?, format!("{TOKEN_PREFIX}{}", hex::encode(random::<32>()?)));
        let (server, socket) = (Server::new(answerer.clone(), authority, token.clone()), RelaySocket::bind(&state)?);
        let start = || {
            let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
            let listener = UnixListener::from(socket.as_fd().try_clone_to_owned()?);
            let listener = runtime.block_on(async { tokio::net::UnixListener::from_std(listener) })?;
            runtime.spawn(server.accept(listener));
            Ok(runtime)
        };
        let runtime =
            start().map_err(|why: std::io::Error| Error::failed(format!("cannot start the recorder: {why}")))?;
        Ok(Self { state, token, ca_pem, answerer, runtime, _socket: socket })
    }

    pub fn stop(self) -> Notes {
        self.runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        std::mem::take(&mut self.answerer.notes.lock())
    }
}

pub fn rehearsal(
    config: &Config,
    upstreams: Upstreams,
    family: Vec<Arc<List>>,
    platform: &Platform,
) -> Result<Rehearsal> {
    let now = Timestamp::now();
    let (snapshot, request) = (pin::sorted(compose(&family, now)?), read_request(family, now)?);
    Ok(Rehearsal {
        upstreams,
        claims: request.claims()?,
        request,
        snapshot,
        store: Store::open(config)?,
        platform: platform.clone(),
    })
}

impl Sink for NoLog {
    fn record(&self, _: Vec<Event>) -> Result<()> {
        Ok(())
    }
}
