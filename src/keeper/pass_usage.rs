//! The passes that the door has seen, and what each has spent.
//!
//! The log is the truth. `passes.json` is its sum up to some record, so that a start reads only what came after.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::key_in_use;
use super::state_file::{self, Found};
use crate::audit::{Event, Log, Reason};
use crate::config::State;
use crate::error::Result;
use crate::link::{SandboxState, SandboxStatus};
use crate::policy::pass::{Controls, Pass, PassId, Spent};

/// How long `sandbox list` still shows a pass that has expired.
pub const KEEP_EXPIRED: SignedDuration = SignedDuration::from_hours(24);

pub struct PassUsage {
    path: PathBuf,
    accounts: HashMap<PassId, Account>,
    /// The log and the record that the file has reached.
    saved: (String, u64),
}

#[derive(Clone, Serialize, Deserialize)]
struct Account {
    pass: Arc<Pass>,
    spent: Spent,
}

/// What a record means for the accounts, once it is on disk.
pub enum Entry {
    Request {
        pass: PassId,
        reason: Reason,
        bytes: u64,
    },
    Pass(Arc<Pass>),
    /// The requests and bytes of each pass, by the end of earlier logs.
    Carried(BTreeMap<String, (u64, u64)>),
}

/// A copy to write while the log goes on.
#[derive(Serialize, Deserialize)]
pub struct Sum {
    #[serde(skip)]
    path: PathBuf,
    log: String,
    next_seq: u64,
    accounts: Vec<Account>,
}

impl PassUsage {
    pub fn open(state: &State, log: &Log) -> Result<Self> {
        let path = state.root().join("passes.json");
        let found = state_file::read::<Sum>(&path)?;
        if let Found::Damaged(why) = &found {
            tracing::warn!("{why}, and is being rebuilt from the log");
        }
        // Where there has never been a key there has never been a pass. This shell may not know where the key is.
        let is_unused = matches!(found, Found::Missing) && !state.pass_key().exists() && !key_in_use::is_noted(state);
        let sum = found.whole();
        let from = match &sum {
            Some(sum) if sum.log == log.verifier_key() => sum.next_seq.min(log.next_seq()),
            None if is_unused => log.next_seq(),
            _ => 0,
        };
        let saved = sum.as_ref().map(|sum| (sum.log.clone(), sum.next_seq)).unwrap_or_default();
        let accounts = sum.into_iter().flat_map(|sum| sum.accounts).map(|account| (account.pass.id, account)).collect();
        let mut usage = Self { path, accounts, saved };
        if from < log.next_seq() {
            for record in log.records_since(from)? {
                Entry::of(&record?.event).into_iter().for_each(|entry| usage.enter(entry));
            }
        }
        Ok(usage)
    }

    pub fn enter(&mut self, entry: Entry) {
        match entry {
            Entry::Request { pass, reason, bytes } => {
                self.accounts.entry(pass).and_modify(|account| account.spent.charge(reason, bytes));
            }
            Entry::Pass(pass) => {
                self.accounts.entry(pass.id).or_insert_with(|| Account { pass, spent: Spent::default() });
            }
            Entry::Carried(carried) => {
                for (id, (requests, bytes)) in carried {
                    if let Some(Account { spent, .. }) = id.parse().ok().and_then(|id| self.accounts.get_mut(&id)) {
                        *spent = Spent { requests: requests.max(spent.requests), bytes: bytes.max(spent.bytes) };
                    }
                }
            }
        }
    }

    pub fn pass(&self, id: PassId) -> Option<&Pass> {
        self.accounts.get(&id).map(|account| account.pass.as_ref())
    }

    pub fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.accounts.values().map(|account| account.pass.as_ref())
    }

    pub fn spent(&self, id: PassId) -> Spent {
        self.accounts.get(&id).map(|account| account.spent).unwrap_or_default()
    }

    /// The sum to save, if the log has moved.
    pub fn unsaved(&mut self, log: &Log, is_in_use: impl Fn(PassId) -> bool) -> Option<Sum> {
        let (now, reached) = (Timestamp::now(), (log.verifier_key(), log.next_seq()));
        self.accounts.retain(|id, account| now.duration_since(account.pass.expires) < KEEP_EXPIRED || is_in_use(*id));
        (std::mem::replace(&mut self.saved, reached.clone()) != reached).then(|| Sum {
            path: self.path.clone(),
            log: reached.0,
            next_seq: reached.1,
            accounts: self.accounts.values().cloned().collect(),
        })
    }

    pub fn list(&self, controls: &Controls, now: Timestamp) -> Vec<SandboxStatus> {
        let seen = self.accounts.values().map(|Account { pass, spent }| SandboxStatus {
            name: pass.name.clone(),
            state: match () {
                () if controls.revokes(pass) => SandboxState::Revoked,
                () if pass.expires <= now => SandboxState::Expired,
                () if !pass.affords(*spent, 0) => SandboxState::Spent,
                () => SandboxState::Active,
            },
            pass: Some(pass.id.to_string()),
            list: Some(pass.list.clone()),
            requests: spent.requests,
            bytes: spent.bytes,
            max_requests: Some(pass.max_requests),
            max_bytes: pass.max_bytes,
            labels: pass.labels.clone(),
            issued: Some(pass.issued),
            expires: Some(pass.expires),
        });
        let names: HashSet<_> = self.passes().map(|pass| &pass.name).collect();
        let unseen = controls
            .revoked
            .iter()
            .filter(|(name, until)| !names.contains(name) && now.duration_since(**until) < KEEP_EXPIRED);
        let mut all: Vec<_> = seen
            .chain(unseen.map(|(name, _)| SandboxStatus { name: name.clone(), ..SandboxStatus::default() }))
            .collect();
        all.sort_by(|a, b| (&a.name, a.issued).cmp(&(&b.name, b.issued)));
        all
    }
}

impl Entry {
    pub fn of(event: &Event) -> Option<Self> {
        match event {
            Event::Request(request) => {
                let pass = request.pass.as_ref()?.parse().ok()?;
                Some(Self::Request { pass, reason: request.reason, bytes: request.body_bytes() })
            }
            Event::Sandbox(sandbox) => {
                Some(Self::Pass(Pass::from_terms(sandbox.sandbox.clone()?, sandbox.terms.clone()?).ok()?.into()))
            }
            Event::Carried { spent, .. } => Some(Self::Carried(spent.clone())),
            _ => None,
        }
    }
}

impl Sum {
    pub fn save(&self) -> Result<()> {
        state_file::write(&self.path, self)
    }
}
