//! Checks logs with nothing but their files and a verifier key, and follows rotations in both directions.

mod adoption;
mod locate;
mod walk;

use std::path::PathBuf;

use serde::Serialize;

pub use self::adoption::Adoption;
use super::{Folder, Note, VerifierKey};
use crate::error::Result;

/// Past this many in one log, more would only bury the first.
const PROBLEM_LIMIT: usize = 20;

#[derive(Default, Serialize)]
pub struct Verdict {
    pub ok: bool,
    /// Records under a good checkpoint, in all the logs.
    pub signed: u64,
    /// Records past a checkpoint, of which nothing is known.
    pub unsigned: u64,
    /// Those of the signed records that a later writer found unsigned.
    pub adopted: u64,
    pub logs: Vec<Checked>,
    pub problems: Vec<Problem>,
    /// What is no fault, but limits what the verdict covers.
    pub notes: Vec<String>,
    /// Where a chain goes on beyond what was given, and no earlier checkpoint stands in for the rest.
    #[serde(skip)]
    loose_ends: Vec<Problem>,
}

/// What was found in one log.
#[derive(Serialize)]
pub struct Checked {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub key: VerifierKey,
    pub ok: bool,
    /// The size and root in its checkpoint.
    pub size: u64,
    pub root: String,
    pub unsigned: u64,
    /// Bytes after the last newline.
    pub torn_bytes: u64,
    pub policies: usize,
    /// The key of the log that it continues.
    pub previous_key: Option<VerifierKey>,
    /// The key of the log that continues it.
    pub next_key: Option<VerifierKey>,
    pub adopted: Vec<Adoption>,
    #[serde(skip)]
    previous_checkpoint: Option<Note>,
    /// Whether a door was running at its end, if it says.
    #[serde(skip)]
    ends_running: Option<bool>,
    /// The records that were not read, since an index had their hashes.
    #[serde(skip)]
    pub by_index: u64,
}

#[derive(Serialize)]
pub struct Problem {
    pub message: String,
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// In that file, from 1.
    pub line: Option<u64>,
    /// Of the record that belongs there.
    pub seq: Option<u64>,
}

/// Checks the logs at `paths` and the sealed logs inside them. Each must be signed by one of `keys`, or be linked
/// by rotations to one that is, and must extend whichever of `earlier` are its checkpoints.
pub fn verify(paths: &[PathBuf], keys: &[VerifierKey], earlier: &[Note]) -> Result<Verdict> {
    let mut verdict = check(&Folder::chains(paths)?, keys, earlier);
    verdict.account_for(earlier, &paths[0]);
    Ok(verdict.summed())
}

/// As [`verify`], of logs that an index may have narrowed, for a command that goes on to read them. An index can only
/// confirm: on any problem they are checked whole, and are no longer narrowed.
pub fn verify_for_reading(folders: &mut [Folder], keys: &[VerifierKey]) -> Verdict {
    let verdict = check(folders, keys, &[]).summed();
    if verdict.ok || folders.iter().all(|folder| folder.excerpt.is_none()) {
        return verdict;
    }
    folders.iter_mut().for_each(|folder| folder.excerpt = None);
    check(folders, keys, &[]).summed()
}

fn check(folders: &[Folder], keys: &[VerifierKey], earlier: &[Note]) -> Verdict {
    let (mut verdict, mut keys, mut waiting) = (Verdict::default(), keys.to_vec(), Vec::new());
    for folder in folders {
        // Read before the records, so that a live log has all that it covers.
        match folder.checkpoint() {
            Ok(checkpoint) => waiting.push((folder, checkpoint)),
            Err(error) => verdict.problems.push(Problem::of(folder, error)),
        }
    }
    let key_for = |keys: &[VerifierKey], note: &Note| keys.iter().find(|key| key.origin() == note.origin).cloned();
    while let Some((at, key)) = waiting.iter().enumerate().find_map(|(at, (_, note))| Some((at, key_for(&keys, note)?)))
    {
        let (folder, checkpoint) = waiting.remove(at);
        if let Err(why) = checkpoint.check(&key) {
            verdict.problems.push(Problem::of(folder, format!("the checkpoint {why}")));
            continue;
        }
        let (checked, problems) = walk::check(folder, key, &checkpoint, earlier);
        keys.extend(checked.previous_key.iter().chain(&checked.next_key).cloned());
        verdict.logs.push(checked);
        verdict.problems.extend(problems);
    }
    for (folder, checkpoint) in waiting {
        verdict.problems.push(Problem::of(folder, unreached(&checkpoint, &keys, verdict.logs.is_empty())));
    }
    verdict.logs.sort_by_key(|log| folders.iter().position(|folder| folder.path == log.path));
    verdict.check_links(earlier);
    verdict.explain_adoptions();
    verdict
}

fn unreached(checkpoint: &Note, keys: &[VerifierKey], none_reached: bool) -> String {
    let origin = &checkpoint.origin;
    match keys {
        [key] if none_reached => format!("wrong key: this is the log {origin}, and the key is for {}", key.origin()),
        _ => format!(
            "no key leads to this log, {origin}: it is foreign, or a log between is missing or damaged. Name that \
             log's folder too, or add a --key"
        ),
    }
}

impl Verdict {
    /// For a door that has stopped: nothing is unsigned, withheld, or added while no door was running.
    pub fn strict(mut self) -> Self {
        for log in &self.logs {
            let at = |seq, message| Problem { message, path: log.path.clone(), line: None, seq: Some(seq) };
            if log.unsigned > 0 || log.torn_bytes > 0 {
                self.problems.push(at(log.size, "the log goes on past its checkpoint".into()));
            }
            let unexplained = log.adopted.iter().filter(|adoption| !adoption.crash_explains).take(PROBLEM_LIMIT);
            self.problems.extend(unexplained.map(|adoption| at(adoption.first, adoption.to_string())));
        }
        self.problems.append(&mut self.loose_ends);
        self.summed()
    }

    /// A door's whole log that is withheld leaves nothing to fail, so each key must find its own.
    pub fn expect_logs_of(&mut self, keys: &[VerifierKey]) {
        let Some(folder) = self.logs.first().filter(|_| self.ok).map(|log| Folder::at(&log.path)) else { return };
        let known = self.logs.iter().flat_map(|log| [Some(&log.key), log.previous_key.as_ref(), log.next_key.as_ref()]);
        let known = Vec::from_iter(known.flatten());
        for key in keys.iter().filter(|key| !known.contains(key)) {
            let message = format!("the log {} is not here. Name its folder too, or leave its key out", key.origin());
            self.loose_ends.push(Problem::of(&folder, &message));
            self.notes.push(message);
        }
    }

    /// What was found in `folder`, if its checkpoint was good.
    pub fn of(&self, folder: &Folder) -> Option<&Checked> {
        self.logs.iter().find(|log| log.path == folder.path)
    }

    fn summed(mut self) -> Self {
        self.ok = self.problems.is_empty();
        self.signed = self.logs.iter().filter(|log| log.ok).map(|log| log.size).sum();
        self.unsigned = self.logs.iter().map(|log| log.unsigned).sum();
        self.adopted = self.logs.iter().flat_map(|log| &log.adopted).fold(0, |sum, run| run.count.saturating_add(sum));
        self
    }

    /// Both ends of a rotation must tell the same story.
    fn check_links(&mut self, earlier: &[Note]) {
        let find = |key: &VerifierKey| self.logs.iter().find(|log| log.key == *key);
        for log in &self.logs {
            let (folder, path) = (Folder::at(&log.path), log.path.display());
            let mut fault = |message: String| self.problems.push(Problem::of(&folder, message));
            if let Some(first) = find(&log.key).filter(|first| !std::ptr::eq(*first, log)) {
                fault(format!("this is the same log as {}. To compare two copies, use --since", first.path.display()));
            }
            match log.previous_key.as_ref().map(|key| (key, find(key))) {
                Some((_, Some(previous))) if previous.ok && !log.continues(previous) => fault(format!(
                    "this log continues another ending than {} has: that one was rolled back or forked",
                    previous.path.display()
                )),
                Some((key, None)) => {
                    self.notes.push(format!("{path} continues the log {}, which was not checked", key.origin()));
                    if !earlier.iter().any(|note| log.follows(note)) {
                        let advice = "Name its folder too, or give its final checkpoint with --since";
                        let message = format!("the log before this one, {}, is not here. {advice}", key.origin());
                        self.loose_ends.push(Problem::of(&folder, message));
                    }
                }
                _ => {}
            }
            match log.next_key.as_ref().map(|key| (key, find(key))) {
                Some((_, Some(next))) if next.ok && next.previous_key.as_ref() != Some(&log.key) => {
                    fault(format!("{} has the next key, but does not continue this log", next.path.display()));
                }
                Some((key, None)) => {
                    self.notes.push(format!(
                        "{path} is sealed and goes on in a log that was not checked, with the key {key}"
                    ));
                    let message = format!("the log after this one, {}, is not here. Name its folder too", key.origin());
                    self.loose_ends.push(Problem::of(&folder, message));
                }
                _ => {}
            }
        }
    }

    /// A door that rotates its log runs on, and writes no `start` in the next.
    fn explain_adoptions(&mut self) {
        let running_before = |log: &Checked| {
            let previous = |log: &&Checked| self.logs.iter().find(|other| log.continues(other));
            let chain = Vec::from_iter(std::iter::successors(Some(log), previous).take(self.logs.len()));
            let is_whole = chain.last().is_some_and(|first| first.previous_key.is_none());
            chain[1..].iter().find_map(|log| log.ends_running).or(is_whole.then_some(false))
        };
        let needs_it = |log: &&Checked| !log.adopted.is_empty() || log.unsigned > 0;
        let was_running =
            Vec::from_iter(self.logs.iter().map(|log| Some(log).filter(needs_it).and_then(running_before)));
        for (log, was_running) in self.logs.iter_mut().zip(was_running) {
            log.adopted.iter_mut().for_each(|adoption| adoption.follow(was_running));
            log.ends_running = log.ends_running.or(was_running);
        }
    }

    /// An earlier checkpoint that no log here was compared with has vouched for nothing.
    fn account_for(&mut self, earlier: &[Note], path: &std::path::Path) {
        for note in earlier.iter().filter(|_| !self.logs.is_empty()) {
            let covers = |log: &Checked| log.key.origin() == note.origin || log.follows(note);
            if !self.logs.iter().any(covers) {
                let message = format!(
                    "the earlier checkpoint is of the log {}, which is not here: it was dropped, or rolled back to \
                     before a rotation. If it is archived, name its folder too",
                    note.origin
                );
                self.problems.push(Problem::of(&Folder::at(path), message));
            }
        }
    }
}

impl Checked {
    /// Whether the writer of record `seq` signed it too.
    pub fn vouches_for(&self, seq: u64) -> bool {
        seq < self.size && self.adoption_of(seq).is_none()
    }

    /// Whether record `seq` came while no door was running.
    pub fn doubts(&self, seq: u64) -> bool {
        seq >= self.size && self.ends_running == Some(false)
            || self.adoption_of(seq).is_some_and(|run| !run.crash_explains)
    }

    fn adoption_of(&self, seq: u64) -> Option<&Adoption> {
        let started = self.adopted.partition_point(|adoption| adoption.first <= seq);
        self.adopted[..started].last().filter(|adoption| adoption.covers(seq))
    }

    /// Whether `note` is the final checkpoint of the log that this one continues.
    fn follows(&self, note: &Note) -> bool {
        let same = |last: &Note| (&last.origin, last.size, last.root) == (&note.origin, note.size, note.root);
        self.previous_checkpoint.iter().any(same)
    }

    fn continues(&self, previous: &Self) -> bool {
        let same_end = |last: &Note| last.size == previous.size && last.root.to_string() == previous.root;
        previous.next_key.as_ref() == Some(&self.key) && self.previous_checkpoint.iter().any(same_end)
    }
}

impl Problem {
    fn of(folder: &Folder, message: impl ToString) -> Self {
        Self { message: message.to_string(), path: folder.path.clone(), line: None, seq: None }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.path.display(), self.message)
    }
}

fn lossy<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
