//! Reads `passes.json` of either version, and then whatever the logs have after it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Instant;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::accounts::Accounts;
use super::ledger::{HEADER, Ledger, Reached, Row};
use super::{Entry, PassUsage};
use crate::audit::{Event, Folder, Log};
use crate::config::State;
use crate::error::{Error, Result};
use crate::files;
use crate::keeper::key_in_use;
use crate::policy::pass::{Pass, Spent};

#[derive(Deserialize)]
struct Named<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
}

/// The whole file was one object.
#[derive(Deserialize)]
struct Version1<'a> {
    log: String,
    next_seq: u64,
    #[serde(borrow)]
    accounts: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct AccountOfVersion1 {
    pass: Pass,
    spent: Spent,
}

impl PassUsage {
    pub fn open(state: &State, log: &Log) -> Result<Self> {
        let path = state.root().join("passes.json");
        let read = match start_of(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((Self::empty(&path), None)),
            Err(error) => Err(error),
            Ok(start) if start.starts_with(HEADER) => Self::read(&path),
            Ok(start) => match version_in(&start) {
                Some(version @ 3..) => {
                    return Err(Error::failed(format!("{} has version {version}. Upgrade door", path.display())));
                }
                _ => Self::read_version_1(&path),
            },
        };
        // Where there has never been a key there has never been a pass. This shell may not know where the key is.
        let is_unused = matches!(read, Ok((_, None))) && !state.pass_key().exists() && !key_in_use::is_noted(state);
        let (mut usage, reached) = read.unwrap_or_else(|why| {
            tracing::warn!("{} is damaged ({why}), and is being rebuilt from the log", path.display());
            (Self::empty(&path), None)
        });
        let unread = match &reached {
            Some(reached) if reached.log == log.verifier_key() => Vec::from_iter(
                (reached.next_seq < log.next_seq()).then(|| (Folder::at(state.audit()), reached.next_seq)),
            ),
            None if is_unused => Vec::new(),
            _ => unread_logs(state, reached.as_ref())?,
        };
        for (folder, from) in unread {
            let adopted = folder.adopted_since(from)?;
            for record in folder.records_since(from)? {
                let record = record?;
                match Entry::of(&record.event) {
                    Some(Entry::Pass(pass, _)) => drop(usage.add(&pass, adopted.covers(record.seq))),
                    entry => entry.into_iter().for_each(|entry| usage.enter(entry)),
                }
            }
        }
        usage.note_new_log();
        Ok(usage)
    }

    fn empty(path: &Path) -> Self {
        Self {
            accounts: Accounts::default(),
            ledger: Ledger::new(path),
            saved: None,
            next: None,
            pruned: None,
            names: HashMap::new(),
            started: Instant::now(),
            saved_at: Instant::now(),
            reviewed_at: None,
            recovered_at: None,
        }
    }

    fn read(path: &Path) -> io::Result<(Self, Option<Reached>)> {
        let mut accounts = Accounts::default();
        let opened = Ledger::open(path, |line, place| {
            let Row::<Named> { id, spent: (requests, bytes), lifetime, pass, adopted } = serde_json::from_slice(line)?;
            let slot = accounts.find_or_add(id, lifetime);
            (accounts[slot].spent, accounts[slot].lifetime) = (Spent { requests, bytes }, lifetime);
            if let Some(Named { name }) = pass {
                (accounts[slot].terms, accounts[slot].is_adopted) = (place, adopted);
                accounts.set_name(slot, &name);
            }
            Ok(())
        })?;
        let (ledger, reached) = opened.ok_or_else(|| io::Error::other("it has no good checksum"))?;
        let (pruned, saved) = (reached.pruned, Some(reached.clone()));
        Ok((Self { accounts, ledger, saved, pruned, ..Self::empty(path) }, Some(reached)))
    }

    /// The file stays as it is until the new one is whole and on disk.
    fn read_version_1(path: &Path) -> io::Result<(Self, Option<Reached>)> {
        let (text, mut usage) = (files::read_text(path).map_err(io::Error::other)?, Self::empty(path));
        let Version1 { log, next_seq, accounts } = serde_json::from_str(&text)?;
        for account in accounts {
            let AccountOfVersion1 { pass, spent } = serde_json::from_str(account.get())?;
            let slot = usage.add(&pass, false);
            usage.accounts.spend(slot, |known| *known = spent);
        }
        Ok((usage, Some(Reached { log, next_seq, pruned: None })))
    }
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(32).read_to_end(&mut start).map(|_| start)
}

/// Every version starts with its number.
fn version_in(start: &[u8]) -> Option<u32> {
    let digits = start.strip_prefix(b"{\"version\":")?.split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Each log to read, with its first unread record. They go back to the one that the file has reached, or to one
/// that stands alone.
fn unread_logs(state: &State, reached: Option<&Reached>) -> Result<Vec<(Folder, u64)>> {
    let mut unread = Vec::new();
    for folder in Folder::chain(&state.audit())?.into_iter().rev() {
        let checkpoint = folder.checkpoint()?;
        if reached.is_none() && !folder.extends(&checkpoint)? {
            return Err(Error::failed(format!(
                "passes.json is lost, and the log in {} is not what was signed, so spent budgets may be lost. Restore \
                 either from a backup, or move audit/ and signing.key away and run `door sandbox rotate`",
                folder.path.display()
            )));
        }
        let key_start = format!("{}+", checkpoint.origin);
        let from = reached.filter(|reached| reached.log.starts_with(&key_start)).map(|reached| reached.next_seq);
        let is_enough = from.is_some() || stands_alone(&folder)?;
        unread.insert(0, (folder, from.unwrap_or(0)));
        if is_enough {
            break;
        }
    }
    Ok(unread)
}

/// Whether it follows no other log, or has been told all that those established.
fn stands_alone(folder: &Folder) -> Result<bool> {
    for record in folder.records_since(0)? {
        match record.map(|record| (record.seq, record.event))? {
            (0, Event::Continued { .. }) => {}
            (0, _) | (_, Event::Carried { more: false, .. }) => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}
