//! `door serve` itself. The keeper holds the keys and credentials, fills the store, writes the log, and
//! supervises the gate, which it does not trust. It parses nothing that a sandbox sent, except a token.

mod aborts;
mod admin;
mod alerts;
pub mod authority;
mod channel;
mod filler;
mod fleet;
mod gate_access;
mod health;
mod key_changes;
pub mod key_in_use;
mod lists;
mod log_upkeep;
mod metrics;
mod offline;
mod pass_usage;
mod periodic;
mod ports;
mod recent_revocations;
mod record_links;
pub mod relay_socket;
mod reload;
mod request_log;
mod reserve;
mod restating;
mod restore;
mod serve;
mod settings;
mod state_file;
mod state_writer;
mod store_watch;
mod supervisor;
mod switches;
mod tokens;
mod watch;
mod webhook;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tracing_mutex::parkinglot::Mutex;

pub use self::authority::{ensure_authority, ensure_authority_at};
pub use self::fleet::{fleet_time, tell_fleet};
pub use self::serve::{Replay, serve};
pub use self::tokens::{PassKey, random};
use crate::config::Config;
use crate::error::Result;
use crate::link::{self, GateStatus, Order, Outcome, SandboxStatus, Sent, Settings, UNKNOWN_ORDER};

struct Keeper {
    /// Locks are taken in the order of these three fields.
    published: Mutex<Published>,
    writer: Arc<Mutex<state_writer::StateWriter>>,
    filler: filler::Filler,
    store_watch: store_watch::StoreWatch,
    gate: channel::Channel,
    gate_status: Mutex<GateStatus>,
    alerts: alerts::Alerts,
    pass_key: Mutex<PassKey>,
    /// Held for the whole of a reload.
    reloading: tokio::sync::Mutex<()>,
    /// How many reloads wait for that.
    queued: tokio::sync::watch::Sender<usize>,
    listen: SocketAddr,
    proxy: Option<SocketAddr>,
    metrics_listen: Option<SocketAddr>,
    metrics: Arc<metrics::Metrics>,
    draining: AtomicBool,
    replica: Option<Arc<fleet::Replica>>,
    replay: Option<Replay>,
}

/// What is in force, and what a new gate must be told.
struct Published {
    config: Arc<Config>,
    settings: Settings,
    lists: BTreeMap<String, Arc<lists::Compiled>>,
    hooks: webhook::Hooks,
    open: bool,
}

/// Has the running door carry out `order` or, if there is none, does it here.
pub fn carry_out(config: &Config, order: Order) -> Result<Outcome> {
    match link::send(&config.state, &order)? {
        Sent::Answered(outcome) => Ok(outcome),
        Sent::NoDoor(lock) => offline::carry_out(config, lock, order),
    }
}

/// The passes of one name, or all, by name and then by age.
pub fn list_sandboxes(config: &Config, name: Option<&str>) -> Result<Vec<SandboxStatus>> {
    let (mut all, mut next) = (Vec::new(), Some(0));
    while let Some(from) = next {
        let outcome = match link::send(&config.state, &Order::FindSandboxes { name: name.map(Into::into), from }) {
            Ok(Sent::Answered(outcome)) => outcome,
            // Opening the state for each page would cost more than one list of all.
            Ok(Sent::NoDoor(lock)) => offline::carry_out(config, lock, Order::ListSandboxes)?,
            Err(error) if error.to_string() == UNKNOWN_ORDER => carry_out(config, Order::ListSandboxes)?,
            Err(error) => return Err(error),
        };
        next = None;
        match outcome {
            Outcome::SomeSandboxes { found, next: after } => {
                all.extend(found);
                next = after;
            }
            Outcome::Sandboxes(whole) => all = whole,
            _ => {}
        }
    }
    all.retain(|sandbox| name.is_none_or(|name| name == sandbox.name));
    all.sort_by(|a, b| (&a.name, a.issued).cmp(&(&b.name, b.issued)));
    Ok(all)
}

impl Keeper {
    fn config(&self) -> Arc<Config> {
        self.published.lock().config.clone()
    }
}
