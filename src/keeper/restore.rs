//! Works out which switches are thrown. The log has them all, and `controls.json` is its sum up to some record, so
//! either makes up for the other.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::recent_revocations::{self, Revocation};
use super::state_file::{self, Found};
use crate::audit::reader::{Blocks, Position};
use crate::audit::record::{OnePass, Sandbox, SandboxAction};
use crate::audit::{Event, Folder, Log, Record};
use crate::config::State;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::link::Attribution;
use crate::policy::RevokedPasses;
use crate::policy::pass::Controls;

/// What `controls.json` holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Saved {
    #[serde(flatten)]
    pub controls: Controls,
    #[serde(default, skip_serializing_if = "RevokedPasses::is_unused")]
    pub revoked_passes: RevokedPasses,
    /// Who last set lockdown.
    pub lockdown_by: Option<Attribution>,
    /// The log's key, and its first record that this does not include.
    pub reached: Option<(String, u64)>,
    /// Of the switches and `reached`. A file that was edited since no longer stands in for the log.
    digest: Option<Digest>,
}

pub struct Restored {
    pub saved: Saved,
    /// Whether the current log alone would give less, and so must be told.
    pub log_lacks_some: bool,
}

pub fn path(state: &State) -> PathBuf {
    state.root().join("controls.json")
}

/// `unrecorded` are switches that the log has yet to take.
pub fn restore(state: &State, log: &Log, unrecorded: &[Event]) -> Result<Restored> {
    let (file, damage) = match state_file::read::<Saved>(&path(state))? {
        Found::Damaged(why) => (None, Some(why)),
        found => (found.whole(), None),
    };
    let reached =
        file.as_ref().filter(|file| file.digest == Some(file.true_digest())).and_then(|file| file.reached.as_ref());
    let from = reached.filter(|(key, seq)| *key == log.verifier_key() && *seq <= log.next_seq()).map(|(_, seq)| *seq);
    let history = match from {
        Some(seq) if seq == log.next_seq() => Ok(History::default()),
        Some(seq) => {
            switches_in(&Folder::at(state.audit()), seq).map(|records| History { records, ..History::default() })
        }
        None => History::of(state, file.is_none()),
    };
    let refusal = |why: &str| {
        Error::failed(format!(
            "{why}, so revocations may be lost. Restore {} from a backup, or write {{\"version\":1,\"lockdown\":false,\
             \"revoked\":{{}}}} to it and end every pass with `door sandbox rotate`",
            path(state).display()
        ))
    };
    let history = match (history, &damage) {
        (Err(error), _) if file.is_none() => return Err(refusal(&error.to_string())),
        (Ok(History { is_partial: true, .. }), Some(why)) => {
            return Err(refusal(&format!("{why}, and sealed logs have been moved away")));
        }
        (Ok(_), Some(why)) if has_only_downloads(&Folder::at(state.audit()))? => {
            return Err(refusal(&format!("{why}, and the log has been started anew")));
        }
        (history, _) => history.inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default(),
    };
    if let Some(why) = damage {
        tracing::warn!("{why}, and is being rebuilt from the log");
    } else if history.is_partial && file.is_none() {
        tracing::warn!(
            "there is no {}, and sealed logs have been moved away. If they hold a revocation, order it again",
            path(state).display()
        );
    }

    let mut saved = file.clone().unwrap_or_default();
    // A file that is not the sum of this log may close the door, and must not outdate the log's lockdown.
    if from.is_none() && !saved.controls.lockdown {
        saved.controls.lockdown_set = None;
    }
    let file_has_passes = !saved.revoked_passes.is_unused();
    let file = file.map(|file| file.controls).unwrap_or_default();
    let (mut log_is_open, mut is_dated) = (false, false);
    for Record { event, time, .. } in &history.records {
        saved.learn(event, *time, &file);
        if let Event::Lockdown { on, set, .. } = event {
            (log_is_open, is_dated) = (!on, set.is_some());
        }
    }
    // A time that was made up for an ending could outdate a fleet's later lockdown.
    if !saved.controls.lockdown && !is_dated {
        saved.controls.lockdown_set = file.lockdown_set.filter(|_| from.is_some());
    }
    // Nothing signs the file, so what it alone holds must not pass for a new order.
    if log_is_open && saved.controls.lockdown {
        tracing::warn!("{} has a lockdown that the log has ended. End it again if it is over", path(state).display());
        let (by, why) = saved.lockdown_by.take().map(|it| (format!(", from {}", it.by), it.why)).unwrap_or_default();
        saved.lockdown_by = Some(Attribution { by: format!("controls.json{by}"), why });
    }
    let only_in_file =
        from.is_none() && (file.lockdown || file_has_passes || file.key_rotated.is_some() || !file.revoked.is_empty());
    let mut log_lacks_some = history.needs_sealed_logs || only_in_file || log_is_open && saved.controls.lockdown;
    unrecorded.iter().for_each(|event| saved.learn(event, Timestamp::now(), &file));
    let mut has_recent = false;
    recent_revocations::read(state, |revocation| {
        has_recent = true;
        match revocation {
            Revocation::Name { name, until } => {
                log_lacks_some |= saved.controls.lacks(&name, until);
                saved.controls.revoke(&name, until);
            }
            Revocation::Pass { only } => log_lacks_some |= saved.revoked_passes.add(only),
        }
    })?;
    saved.controls.end_all(None);
    saved.revoked_passes.drop_issued_by(saved.controls.key_rotated);
    saved.controls.cut_off = false;
    saved.reached = saved.reached.filter(|_| from.is_some() && unrecorded.is_empty() && !has_recent);
    Ok(Restored { saved, log_lacks_some })
}

/// A time for a setting of lockdown that follows the last, which may have come from a clock that is ahead.
pub fn after(last: Option<Timestamp>, time: Timestamp) -> Timestamp {
    last.and_then(|last| last.checked_add(Duration::from_micros(1)).ok()).map_or(time, |next| next.max(time))
}

impl Saved {
    pub fn new(
        controls: Controls,
        revoked_passes: RevokedPasses,
        lockdown_by: Option<Attribution>,
        reached: Option<(String, u64)>,
    ) -> Self {
        let saved = Self { controls, revoked_passes, lockdown_by, reached, digest: None };
        Self { digest: Some(saved.true_digest()), ..saved }
    }

    fn true_digest(&self) -> Digest {
        // A file from a release that revoked only names keeps its digest.
        let json = match self.revoked_passes.is_unused() {
            true => serde_json::to_vec(&(&self.controls, &self.reached)),
            false => serde_json::to_vec(&(&self.controls, &self.reached, &self.revoked_passes)),
        };
        Digest::of(json.expect("its keys are all text"))
    }

    /// Records of the first release have no `until` or `set`. Their own time is later than that, by however long a
    /// replica took to hear, so it counts only for what `file` lacks.
    fn learn(&mut self, event: &Event, time: Timestamp, file: &Controls) {
        let controls = &mut self.controls;
        match event {
            Event::Sandbox(Sandbox { action: SandboxAction::Revoked, only: Some(only), until: None, .. }) => {
                self.revoked_passes.add(OnePass::clone(only));
            }
            Event::Sandbox(Sandbox { action: SandboxAction::Revoked, sandbox: Some(name), until, .. }) => {
                controls.revoke(name, until.or(file.revoked.get(name).copied()).unwrap_or(time));
            }
            Event::Sandbox(Sandbox { action: SandboxAction::Rotated, until, .. }) => {
                controls.key_rotated = controls.key_rotated.max(until.or(file.key_rotated).or(Some(time)));
            }
            Event::Carried { revoked, revoked_passes, lapsed, rotated, .. } => {
                self.revoked_passes.lapse(*lapsed);
                for pass in revoked_passes {
                    self.revoked_passes.add(pass.clone());
                }
                revoked.iter().for_each(|(name, until)| controls.revoke(name, *until));
                controls.key_rotated = controls.key_rotated.max(*rotated);
            }
            // Ending a lockdown takes both the record and the file.
            Event::Lockdown { on: false, .. } if file.lockdown => {}
            Event::Lockdown { on, set: None, .. } if *on == controls.lockdown || Some(time) < controls.lockdown_set => {
            }
            Event::Lockdown { on, set, by, why } => {
                let set = set.unwrap_or(if *on { time } else { after(controls.lockdown_set, Timestamp::MIN) });
                if controls.is_later(*on, set) {
                    (controls.lockdown, controls.lockdown_set) = (*on, Some(set));
                    self.lockdown_by = by.clone().map(|by| Attribution { by, why: why.clone() });
                }
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct History {
    records: Vec<Record>,
    /// The current log follows another, and lacks the last of its `carried` records.
    needs_sealed_logs: bool,
    /// So does the oldest that is still here.
    is_partial: bool,
}

impl History {
    /// Goes back as far as a log that stands alone. With `is_only_source`, each must be what its checkpoint says.
    fn of(state: &State, is_only_source: bool) -> Result<Self> {
        let mut history = Self::default();
        for folder in Folder::chain(&state.audit())?.iter().rev() {
            if is_only_source && !folder.extends(&folder.checkpoint()?)? {
                return Err(Error::failed(format!("the log in {} is not what was signed", folder.path.display())));
            }
            let records = switches_in(folder, 0)?;
            let has = |wanted: fn(&Event) -> bool| records.iter().any(|record| wanted(&record.event));
            history.is_partial = has(|event| matches!(event, Event::Continued { .. }))
                && !has(|event| matches!(event, Event::Carried { more: false, .. }));
            history.records.splice(..0, records);
            if !history.is_partial {
                break;
            }
            history.needs_sealed_logs = true;
        }
        Ok(history)
    }
}

/// Every other record is from a writer that had the switches, and has told the log of them.
fn has_only_downloads(folder: &Folder) -> Result<bool> {
    for block in Blocks::new(folder, Position::default())? {
        let block = block?;
        let is_other = |event| !matches!(event, Event::Fetch(_) | Event::Adopted { .. } | Event::Recovered { .. });
        if block.lines().any(|line| block.record(line).is_ok_and(|record| is_other(record.event))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The records from `seq` on that bear on switches. Only lines that may be such are parsed, since a log can be huge.
fn switches_in(folder: &Folder, seq: u64) -> Result<Vec<Record>> {
    let marks = [r#""action":"r"#, r#""event":"lockdown""#, r#""event":"c"#].map(Finder::new);
    let segment = folder.segments()?.into_iter().rfind(|first| *first <= seq).unwrap_or(0);
    let mut records = Vec::new();
    for block in Blocks::new(folder, Position { segment, offset: 0 })? {
        let block = block?;
        let is_marked = |bytes: &[u8]| marks.iter().any(|mark| mark.find(bytes).is_some());
        if is_marked(&block.bytes) {
            for line in block.lines().filter(|line| is_marked(line.bytes)) {
                // One damaged line must not take the other switches with it.
                let Ok(mut record) = block.record(line).inspect_err(|error| tracing::warn!("{error}")) else {
                    continue;
                };
                if let Event::Carried { spent, .. } = &mut record.event {
                    spent.clear();
                }
                records.extend(Some(record).filter(|record| record.seq >= seq));
            }
        }
    }
    // Anyone who can write the folder can get a line adopted, so such a line may close the door and never open it.
    let adopted = folder.adopted_since(seq)?;
    for record in records.iter_mut().filter(|record| adopted.covers(record.seq)) {
        match &mut record.event {
            // Every other order is later, and so wins.
            Event::Lockdown { on: false, set, .. } => *set = Some(Timestamp::MIN),
            // The next log repeats this under its own signature.
            Event::Lockdown { by, .. } => {
                *by = Some(by.take().map_or("adopted".into(), |by| format!("adopted, from {by}")))
            }
            _ => {}
        }
    }
    Ok(records)
}
