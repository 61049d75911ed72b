//! The door's life: claim the state and the ports, fill, open, and at a signal drain and sign.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::OptionFuture;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, block_in_place};
use tracing_mutex::parkinglot::Mutex;

use super::filler::Filler;
use super::fleet::Replica;
use super::ports::Ports;
use super::state_writer::StateWriter;
use super::{Keeper, PassKey, Published, admin, alerts, health, log_upkeep, periodic, supervisor, watch};
use crate::audit::Event;
use crate::audit::record::FORMAT_VERSION;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::link::{self, Access, StateLock, Status, ToGate};
use crate::policy::Snapshot;
use crate::store::{Store, require_free_space};

/// Serves a past run in place of the allowlists.
pub struct Replay {
    pub sandbox: String,
    /// Called again at each reload, which may bring new denials.
    pub recording: Box<Recording>,
}

type Recording = dyn Fn(&Config) -> Result<Snapshot> + Send + Sync;

/// Runs until SIGTERM or SIGINT. It must be polled on the main thread. `opened` is called once the port is open.
pub async fn serve(config: Config, replay: Option<Replay>, opened: impl FnOnce(&Status)) -> Result<()> {
    let (mut terminate, mut interrupt, mut hangup) =
        (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?, listen_for(SignalKind::hangup())?);
    let sight = watch::Sight::of(&config);
    let lock = lock_state(&config)?;
    let monitor = OptionFuture::from(config.metrics.as_ref().map(|metrics| health::bind(metrics.listen)));
    let monitor = monitor.await.transpose()?;
    let (keeper, ports) =
        claim(config.clone(), lock, replay, monitor.as_ref().and_then(|port| port.local_addr().ok()))?;
    let starting = keeper.reloading.lock().await;
    let mut tasks = JoinSet::new();
    tasks.spawn(admin::run(keeper.clone(), admin::bind(&config.state)?));
    if let Some(listener) = monitor {
        tasks.spawn(health::run(keeper.clone(), listener));
    }
    let prepared = block_in_place(|| keeper.prepare(config))?;
    let mut gate = Some(supervisor::start(&keeper, &ports).await?);
    keeper.record_start()?;
    tasks.spawn(alerts::run(keeper.clone()));
    tasks.spawn(periodic::run(keeper.clone()));
    tasks.spawn(log_upkeep::run(keeper.clone()));
    tasks.spawn(watch::run(keeper.clone(), sight));
    keeper.replica.iter().for_each(|replica| replica.start(&keeper, &mut tasks));

    let run = async {
        keeper.apply(prepared).await?;
        if let Some(replica) = &keeper.replica {
            replica.await_first_read().await;
        }
        block_in_place(|| alerts::lock_down(&keeper));
        ports.open()?;
        keeper.open_gate().await;
        drop(starting);
        opened(&keeper.status());
        while hangup.recv().await.is_some() {
            keeper.start_reload();
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = run => outcome,
        never = supervisor::supervise(&keeper, &ports, &mut gate) => match never {},
        _ = tasks.join_next() => Err(Error::failed("a part of the keeper has failed, so the door closes. Start it again")),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    keeper.draining.store(true, Ordering::Relaxed);
    drop(ports);
    if let Some(gate) = &mut gate {
        gate.drain(&keeper, false).await;
    }
    tasks.shutdown().await;
    outcome.and(keeper.stop().await)
}

fn lock_state(config: &Config) -> Result<StateLock> {
    let Access::Direct(lock) = link::access(&config.state)? else {
        return Err(Error::failed(format!(
            "a door is already running on {}. See it with `door status`, or give this one a `state` of its own",
            config.state.root().display()
        )));
    };
    Ok(lock)
}

fn claim(
    config: Config,
    lock: StateLock,
    replay: Option<Replay>,
    metrics_listen: Option<SocketAddr>,
) -> Result<(Arc<Keeper>, Ports)> {
    // A dump would hold every key.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    require_free_space(config.state.root(), config.limits.free_space.0)?;
    let ports = Ports::bind(&config)?;
    let mut writer = StateWriter::open(&config.state, lock)?;
    writer.close()?;
    let replica = Replica::of(&config)?;
    writer.controls.cut_off = replica.is_some();
    let pass_key = PassKey::of(&config)?;
    if writer.take_key(&pass_key, drop)? {
        writer.close()?;
    }
    let keeper = Keeper {
        metrics: writer.metrics.clone(),
        metrics_listen,
        draining: false.into(),
        writer: Arc::new(Mutex::new(writer)),
        filler: Filler::new(Store::open(&config)?, config.confine),
        store_watch: Default::default(),
        gate: Default::default(),
        gate_status: Mutex::default(),
        alerts: Default::default(),
        pass_key: Mutex::new(pass_key),
        reloading: Default::default(),
        queued: Default::default(),
        listen: ports.sandbox.address,
        proxy: ports.proxy.as_ref().map(|proxy| proxy.address),
        replay,
        replica,
        published: Mutex::new(Published {
            config: Arc::new(config),
            settings: Default::default(),
            lists: Default::default(),
            hooks: Default::default(),
            open: false,
        }),
    };
    Ok((Arc::new(keeper), ports))
}

fn listen_for(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|error| Error::failed(format!("cannot handle signals: {error}")))
}

impl Keeper {
    fn record_start(&self) -> Result<()> {
        let (config, confinement) = (self.config(), self.gate_status.lock().confinement.clone());
        let start = Event::Start {
            format: FORMAT_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            listen: self.listen,
            fill: config.fill.as_str().into(),
            confinement,
            waived: config.waived(),
            replay: self.replay.as_ref().map(|replay| replay.sandbox.clone()),
        };
        // Signed at once: it is what tells the records of a crash from lines added while no door was running.
        let mut writer = self.writer.lock();
        writer.append([start])?;
        writer.has_started = true;
        writer.log.sign().map(drop)
    }

    async fn open_gate(&self) {
        {
            let mut published = self.published.lock();
            published.open = true;
            self.gate.tell(ToGate::Open);
        }
        self.gate.sync().await;
    }

    async fn stop(&self) -> Result<()> {
        periodic::exit_if_state_was_replaced(self);
        alerts::flush(self);
        let _ = std::fs::remove_file(self.config().state.root().join("admin.sock"));
        let stopped = self.writer.lock().stop();
        if let Some(replica) = &self.replica {
            replica.part(self).await;
        }
        stopped?;
        periodic::send_checkpoint(self)?;
        let hooks = self.published.lock().hooks.clone();
        hooks.settle().await;
        Ok(())
    }
}
