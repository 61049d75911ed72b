//! A sandbox's one way out. The relay names a pass at the start of each connection to the gate, and then copies
//! bytes. It reads none of them, and nothing that a sandbox sends chooses where they go.

mod copy;
mod door;
#[cfg(target_os = "linux")]
mod splice;
mod token;

use std::cell::Cell;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio_util::either::Either;

use self::copy::{Client, Copier};
pub use self::door::Door;
pub use self::token::Token;
use crate::link::relay::{Port, Preamble};

/// Where a sandbox finds the door's two ports, on its own loopback.
pub const SANDBOX_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8417);
pub const PROXY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8418);

/// As many as the door gives one pass by default. More wait in the listener's queue.
const CONNECTIONS_OF_ONE: usize = 1024;
/// As many as it takes in all.
const CONNECTIONS_OF_MANY: usize = 16_384;
/// A sandbox can make connections fail as fast as it likes, and must not fill a log that way.
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

pub struct Relay {
    door: Door,
    inlet: Inlet,
}

/// What a relay listens on.
pub enum Inlet {
    /// A sandbox's ports. Whoever reaches them uses the pass.
    Ports(Vec<(Port, std::net::TcpListener)>, Token),
    /// A socket for other relays, which have passes of their own and no network.
    Relays(std::os::unix::net::UnixListener),
}

/// A relay on a thread of its own. Dropping this closes its listeners and connections.
pub struct Running {
    _stop: oneshot::Sender<Infallible>,
}

/// What the connections share.
struct Carrier {
    door: Door,
    copier: Copier,
    places: Arc<Semaphore>,
    complained: Cell<Option<Instant>>,
}

impl Relay {
    pub fn new(inlet: Inlet, door: Door) -> Self {
        Self { door, inlet }
    }

    pub fn start(self) -> io::Result<Running> {
        let (stop, stopped) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            let outcome = self.run_until(async { stopped.await.map(drop).or(Ok(())) });
            outcome.unwrap_or_else(|error| tracing::error!("the relay has ended, and with it every route: {error}"));
        })?;
        Ok(Running { _stop: stop })
    }

    pub fn run_until(self, end: impl Future<Output = io::Result<()>>) -> io::Result<()> {
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = LocalSet::new().block_on(&runtime, async {
            self.listen()?;
            end.await
        });
        // A name lookup or a read of standard input may still hang.
        runtime.shutdown_background();
        outcome
    }

    fn listen(self) -> io::Result<()> {
        let most = if matches!(self.inlet, Inlet::Ports(..)) { CONNECTIONS_OF_ONE } else { CONNECTIONS_OF_MANY };
        let places = Semaphore::new(most).into();
        let carrier = Rc::new(Carrier { door: self.door, copier: Copier::new(), places, complained: Cell::new(None) });
        match self.inlet {
            Inlet::Ports(listeners, token) => {
                for (port, listener) in listeners {
                    listener.set_nonblocking(true)?;
                    let (listener, token) = (TcpListener::from_std(listener)?, token.clone());
                    let accept = async move || {
                        let (client, _) = listener.accept().await?;
                        client.set_nodelay(true).map(|()| Either::Left(client))
                    };
                    let preamble = move || Preamble { port, token: token.read()? }.to_bytes();
                    spawn_local(carrier.clone().carry_all(accept, preamble));
                }
            }
            Inlet::Relays(listener) => {
                listener.set_nonblocking(true)?;
                let listener = UnixListener::from_std(listener)?;
                let accept = async move || Ok(Either::Right(listener.accept().await?.0));
                spawn_local(carrier.carry_all(accept, || Ok(Vec::new())));
            }
        }
        Ok(())
    }
}

impl Carrier {
    async fn carry_all(
        self: Rc<Self>,
        accept: impl AsyncFn() -> io::Result<Client>,
        preamble: impl Fn() -> io::Result<Vec<u8>>,
    ) {
        while let Ok(place) = self.places.clone().acquire_owned().await {
            let Ok(client) = accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (carrier, preamble) = (self.clone(), preamble());
            spawn_local(async move {
                match async { carrier.door.connect(&preamble?).await }.await {
                    Ok(gate) => carrier.copier.both_ways(client, gate).await,
                    Err(error) => carrier.complain(&error),
                }
                drop(place);
            });
        }
    }

    fn complain(&self, error: &io::Error) {
        if self.complained.get().is_none_or(|last| last.elapsed() >= COMPLAIN_EVERY) {
            self.complained.set(Some(Instant::now()));
            tracing::warn!("the relay closed a connection: {error}");
        }
    }
}
