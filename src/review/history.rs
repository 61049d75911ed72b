//! Goes through logs in order, keeping what deciding a request again needs: snapshots and the terms of passes.

use std::collections::HashMap;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use memchr::memmem::Finder;

use super::describe::event_name;
use crate::audit::reader::{self, Block, Blocks, Position};
use crate::audit::record::{PassTerms, Request, Sandbox, Targets};
use crate::audit::{Decision, Event, Folder, Record};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::policy::{Narrowing, Snapshot, Table};

/// A request is recorded some time after it is decided, such as when its file has been fetched on demand.
const LONGEST_REQUEST: SignedDuration = SignedDuration::from_hours(1);

/// The most by which the record of an allowed request follows its decision.
const RECORDING_TIME: SignedDuration = SignedDuration::from_mins(2);

/// What one log has said so far.
pub struct History {
    pub folder: Folder,
    /// By list.
    in_force: HashMap<String, Digest>,
    /// Each snapshot that has been in force, with the time when it was replaced.
    ended: HashMap<Digest, Option<Timestamp>>,
    targets: HashMap<Digest, Targets>,
    passes: HashMap<String, Holder>,
    locked_down_since: Option<Timestamp>,
    /// By name, or with none for a replaced key: the last issue time that has ended, and when the log said so.
    revoked: HashMap<Option<String>, Vec<(Timestamp, Timestamp)>>,
    /// By pass, for those that were revoked one by one: when the log first said so.
    revoked_passes: HashMap<String, Timestamp>,
    /// Most passes have the same terms, so they share them.
    distinct_terms: HashMap<String, Rc<Terms>>,
    /// Only those in force are kept, so this takes no more memory than the gate did.
    tables: HashMap<Digest, Rc<Table>>,
}

struct Holder {
    sandbox: Option<String>,
    issued: Timestamp,
    expires: Timestamp,
    terms: Rc<Terms>,
}

#[derive(Default)]
pub struct Terms {
    /// The same for equal terms within one log, and 0 where there is no pass.
    pub id: usize,
    pub list: Option<String>,
    pub narrowing: Narrowing,
}

/// The records of one log, parsed on every core. A damaged line is an error, after which the rest still follow.
pub fn records(folder: &Folder) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
    let parse = |block: &Block| block.lines().map(|line| block.record(line)).collect::<Vec<_>>();
    let parsed = Blocks::new(folder, Position::default())?.spread(reader::cores(), parse);
    Ok(parsed.flat_map(|parsed| parsed.map_or_else(|error| vec![Err(error)], |(_, records)| records)))
}

/// The records of one rare kind, found without parsing the rest.
pub fn records_of_event(folder: &Folder, name: &'static str) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
    let quoted = Finder::new(&format!("\"{name}\"")).into_owned();
    let find = move |block: Block| match quoted.find(&block.bytes) {
        Some(_) => {
            block.lines().filter(|line| quoted.find(line.bytes).is_some()).map(|line| block.record(line)).collect()
        }
        None => Vec::new(),
    };
    let found = Blocks::new(folder, Position::default())?
        .flat_map(move |block| block.map_or_else(|error| vec![Err(error)], &find));
    Ok(found.filter(move |record| record.as_ref().map_or(true, |record| event_name(&record.event) == name)))
}

pub fn no_such_sandbox(name: &str) -> Error {
    Error::failed(format!("the log has no request from the sandbox {name:?}. `door audit log --summary` lists them"))
}

impl History {
    pub fn new(folder: &Folder) -> Self {
        Self {
            folder: folder.clone(),
            in_force: HashMap::new(),
            ended: HashMap::new(),
            targets: HashMap::new(),
            passes: HashMap::new(),
            locked_down_since: None,
            revoked: HashMap::new(),
            revoked_passes: HashMap::new(),
            distinct_terms: HashMap::new(),
            tables: HashMap::new(),
        }
    }

    /// Takes note of a record that is no request.
    pub fn learn(&mut self, record: &Record) -> Result<()> {
        match &record.event {
            Event::Policy { list, policy, targets } => {
                self.targets.extend(policy.zip(targets.clone()));
                self.ended.extend(self.in_force.remove(list).map(|old| (old, Some(record.time))));
                self.ended.extend(policy.map(|new| (new, None)));
                self.in_force.extend(policy.map(|new| (list.clone(), new)));
                self.tables.retain(|policy, _| self.ended.get(policy) == Some(&None));
            }
            // Each start announces its lists again.
            Event::Start { .. } => self.ended.extend(self.in_force.drain().map(|(_, old)| (old, Some(record.time)))),
            Event::Lockdown { on, .. } => {
                self.locked_down_since = on.then(|| self.locked_down_since.unwrap_or(record.time))
            }
            Event::Sandbox(Sandbox { until: Some(until), sandbox, .. }) => {
                self.revoked.entry(sandbox.clone()).or_default().push((*until, record.time))
            }
            Event::Sandbox(Sandbox { only: Some(only), .. }) => {
                self.revoked_passes.entry(only.pass.clone()).or_insert(record.time);
            }
            Event::Carried { revoked, revoked_passes, rotated, .. } => {
                for only in revoked_passes {
                    self.revoked_passes.entry(only.pass.clone()).or_insert(record.time);
                }
                let named = revoked.iter().map(|(name, until)| (Some(name.clone()), *until));
                for (name, until) in named.chain(rotated.map(|until| (None, until))) {
                    self.revoked.entry(name).or_default().push((until, record.time));
                }
            }
            Event::Sandbox(Sandbox { terms: Some(terms), sandbox, .. }) => {
                let shared = self.share(terms).map_err(|why| Error::failed(format!("record {}: {why}", record.seq)))?;
                self.passes.insert(
                    terms.pass.clone(),
                    Holder { sandbox: sandbox.clone(), issued: terms.issued, expires: terms.expires, terms: shared },
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether this snapshot could have decided a request that was recorded at `time`.
    pub fn was_in_force(&self, policy: Digest, time: Timestamp) -> bool {
        self.ended
            .get(&policy)
            .is_some_and(|ended| ended.is_none_or(|ended| time.duration_since(ended) <= LONGEST_REQUEST))
    }

    /// What the log has said that rules out this request, whatever its allowlist.
    pub fn contradicts(&self, request: &Request, time: Timestamp) -> Option<&'static str> {
        let holder = request.pass.as_ref().and_then(|pass| self.passes.get(pass));
        let allowed_after =
            |moment| request.decision == Decision::Allow && time.duration_since(moment) > RECORDING_TIME;
        let is_revoked = |holder: &Holder| {
            let mut orders = [&holder.sandbox, &None].into_iter().filter_map(|name| self.revoked.get(name)).flatten();
            orders.any(|(until, recorded)| holder.issued <= *until && allowed_after(*recorded))
                || request
                    .pass
                    .as_ref()
                    .and_then(|pass| self.revoked_passes.get(pass))
                    .is_some_and(|at| allowed_after(*at))
        };
        match holder {
            Some(holder) if holder.sandbox.as_ref() != Some(&request.sandbox) => Some("its pass is another sandbox's"),
            Some(holder) if allowed_after(holder.expires) => Some("its pass had expired"),
            Some(holder) if is_revoked(holder) => Some("its pass had been revoked"),
            _ => self.locked_down_since.is_some_and(allowed_after).then_some("the door was in lockdown"),
        }
    }

    /// `None` for a pass whose terms the log has not given.
    pub fn terms(&self, request: &Request) -> Option<Rc<Terms>> {
        request
            .pass
            .as_ref()
            .map_or_else(|| Some(Rc::default()), |pass| self.passes.get(pass).map(|holder| holder.terms.clone()))
    }

    pub fn targets(&self, policy: Digest) -> Option<&Targets> {
        self.targets.get(&policy)
    }

    pub fn table(&mut self, policy: Digest) -> Result<Rc<Table>> {
        if let Some(table) = self.tables.get(&policy) {
            return Ok(table.clone());
        }
        let json = self.folder.policy(policy).map_err(|error| error.context("a policy snapshot is lost"))?;
        let table = Rc::new(Table::new(Snapshot::from_json(&json)?));
        self.tables.insert(policy, table.clone());
        Ok(table)
    }

    fn share(&mut self, PassTerms { list, deny, as_of, .. }: &PassTerms) -> Result<Rc<Terms>, String> {
        let (key, id) = (format!("{:?}", (list, deny, as_of)), self.distinct_terms.len() + 1);
        if let Some(known) = self.distinct_terms.get(&key) {
            return Ok(known.clone());
        }
        let deny = deny.iter().map(|pattern| pattern.parse()).collect::<Result<_, _>>()?;
        let terms = Terms { id, list: Some(list.clone()), narrowing: Narrowing { deny, as_of: *as_of } };
        Ok(self.distinct_terms.entry(key).or_insert(terms.into()).clone())
    }
}
