//! What a statement is made from: the running door where there is one, and otherwise the files.

use std::net::SocketAddr;

use jiff::Timestamp;

use crate::audit::Folder;
use crate::cli::running::ask_door;
use crate::config::{Config, Fill};
use crate::curate::vet::Composer;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::link::{FromGate, Order, Outcome, Status};
use crate::policy::{Lists, Snapshot, Table};

pub struct Source {
    pub config: Config,
    pub status: Option<Status>,
    pub table: Table,
    pub policy: Digest,
    /// What a reader must know about this moment.
    pub notes: Vec<String>,
}

impl Source {
    pub fn read(config: Config, list: &str) -> Result<Self> {
        let mut lists = Lists::new(&config.allowlists);
        let written = lists.family(list).and_then(|family| Composer::new(&config)?.snapshot(&family, Timestamp::now()));
        let Some(Outcome::Status(status)) = ask_door(&config, &Order::Status)? else {
            let idle = "No door is running. This is what its files say, and the gate's confinement is unknown.";
            let notes = [idle.into()].into_iter().chain(others(list, lists.names()?)).collect();
            let snapshot = written?;
            let policy = Digest::of(snapshot.to_json());
            return Ok(Self { config, status: None, table: Table::new(snapshot), policy, notes });
        };
        if status.config != config.digest {
            return Err(Error::usage(format!(
                "{} is not the configuration that the running door has. Run `door reload`, or undo the edit",
                config.path.display()
            )));
        }
        let Some(policy) = status.lists.iter().find(|served| served.name == list).map(|served| served.policy) else {
            written?;
            return Err(Error::usage(format!("the running door does not serve the list `{list}`. Run `door reload`")));
        };
        let table = Table::new(Snapshot::from_json(&Folder::at(config.state.audit()).policy(policy)?)?);
        let edited = !written.is_ok_and(|snapshot| Digest::of(snapshot.to_json()) == policy);
        let notes = notes(&status, list, edited);
        Ok(Self { config, status: Some(*status), table, policy, notes })
    }

    pub fn fill(&self) -> Fill {
        let set = self.status.as_ref().map_or(self.config.fill, |status| status.fill);
        if self.is_replaying() { Fill::Never } else { set }
    }

    pub fn is_replaying(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.replay.is_some())
    }

    /// Whether the running gate has said that this measure confines it.
    pub fn holds(&self, measure: &str) -> bool {
        self.status.as_ref().is_some_and(|status| status.gate.confinement.iter().any(|held| held == measure))
    }

    /// The measures that a running gate lacks.
    pub fn lacks(&self) -> Vec<&'static str> {
        FromGate::MEASURES.into_iter().filter(|measure| self.status.is_some() && !self.holds(measure)).collect()
    }

    pub fn is_local(&self) -> bool {
        let (listen, proxy) = match &self.status {
            Some(status) => (status.listen, status.proxy),
            None => (self.config.listen, self.config.proxy.as_ref().map(|proxy| proxy.listen)),
        };
        [listen].into_iter().chain(proxy).all(is_loopback)
    }

    /// The metrics port, if other machines can reach it.
    pub fn open_metrics(&self) -> Option<SocketAddr> {
        let written = self.config.metrics.as_ref().map(|metrics| metrics.listen);
        self.status.as_ref().map_or(written, |status| status.metrics).filter(|address| !is_loopback(*address))
    }
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn notes(status: &Status, list: &str, edited: bool) -> Vec<String> {
    let stale = "The allowlist's files differ from what the door serves. This is what it serves, until a reload.";
    let replay = |sandbox| format!("The door is replaying {sandbox}: it serves what that sandbox got, to any client.");
    let notes = [
        (edited && status.replay.is_none()).then(|| stale.into()),
        status.lockdown.then(|| "The door is in lockdown, and refuses everything until that ends.".into()),
        status.replay.as_ref().map(replay),
        status.log.error.as_ref().map(|error| format!("Nothing is served, since the log cannot be written: {error}")),
        others(list, status.lists.iter().map(|served| served.name.clone()).collect()),
    ];
    notes.into_iter().flatten().collect()
}

fn others(list: &str, mut names: Vec<String>) -> Option<String> {
    names.retain(|name| name != list);
    (!names.is_empty()).then(|| format!("Other lists have statements of their own: {}.", names.join(", ")))
}
