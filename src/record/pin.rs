//! Turns a rehearsal's notes into rules and pins. The list changes in one step, at the end.

use std::sync::Arc;

use indicatif::ProgressBar;
use jiff::Timestamp;
use toml_edit::Value;

use super::notes::Notes;
use crate::audit::Sink;
use crate::config::Config;
use crate::curate::lock::{Locked, Options, Spec, Transaction};
use crate::ecosystems::learner;
use crate::error::{Error, Result};
use crate::model::{Ecosystem, Pins, Platform};
use crate::policy::{Snapshot, compose};
use crate::resolve::learn::{Learnt, Rehearsal, Remark};

/// The list that is recorded into.
pub struct Destination<'a> {
    pub config: &'a Config,
    pub list: &'a str,
    /// The text of a new one.
    pub starter: fn() -> String,
    pub platform: &'a Platform,
    pub journal: Arc<dyn Sink>,
    pub progress: ProgressBar,
}

/// A change that is locked, and not yet saved.
pub struct Change {
    pub transaction: Transaction,
    pub locked: Locked,
    pub added: Vec<Learnt>,
    pub new_platform: Option<Platform>,
    /// How many of the script's files the list had before.
    pub known: usize,
}

/// The rules for all that was seen. What has none goes into `notes`.
pub async fn conclude(rehearsal: &Rehearsal, notes: &mut Notes) -> Vec<Learnt> {
    let mut rules = Vec::new();
    for ecosystem in Ecosystem::all() {
        let own = Vec::from_iter(notes.seen.extract_if(.., |seen| seen.visit.route.ecosystem() == ecosystem));
        match learner(ecosystem).conclude(rehearsal, &own).await {
            Ok(lessons) => {
                rules.extend(lessons.rules);
                notes.unpinned.extend(lessons.unpinned);
                notes.cautions.extend(lessons.cautions);
            }
            Err(error) => notes.unpinned.extend([all_of(ecosystem, &error)]),
        }
    }
    rules.sort_by(|a, b| a.package.cmp(&b.package));
    rules
}

impl Destination<'_> {
    pub fn open(&self) -> Result<Transaction> {
        let mut transaction = Transaction::open(self.config)?;
        transaction.start(self.list, self.starter).map(|()| transaction)
    }

    /// A file that the lock would not serve is left out, as is an ecosystem that cannot be locked. Both go into `notes`.
    pub async fn lock(&self, rules: &[Learnt], notes: &mut Notes) -> Result<Change> {
        let (mut rules, mut attempt) = (rules.to_vec(), self.try_with(rules).await);
        if attempt.is_err() {
            drop(self.try_with(&[]).await?);
            let mut kept = Vec::new();
            for own in rules.chunk_by(|a, b| a.package.ecosystem == b.package.ecosystem) {
                match self.try_with(&[&kept, own].concat()).await {
                    Ok(_) => kept.extend_from_slice(own),
                    Err(error) => notes.unpinned.extend([all_of(own[0].package.ecosystem, &error)]),
                }
            }
            (attempt, rules) = (self.try_with(&kept).await, kept);
        }
        loop {
            let (change, served) = attempt?;
            let unserved = Vec::from_iter(rules.extract_if(.., |rule| !rule.is_in(&served)));
            if unserved.is_empty() {
                return Ok(change);
            }
            let why = "has other bytes on a second fetch or in the lock, or a rule of the list leaves its file out";
            unserved.iter().for_each(|rule| notes.unpinned.add(&rule.package, why));
            drop(change);
            attempt = self.try_with(&rules).await;
        }
    }

    /// With what the list would then serve.
    async fn try_with(&self, rules: &[Learnt]) -> Result<(Change, Snapshot)> {
        let mut transaction = self.open()?;
        // Rules that were written and never locked may be all that the script needs.
        let (before, earlier) = self.lock_unsaved(&mut transaction).await?;
        let (known, added): (Vec<_>, Vec<_>) = rules.iter().cloned().partition(|rule| rule.is_in(&before));
        let mut platforms = transaction.lists().get(self.list)?.allowlist.platforms.clone();
        let is_listed = platforms.iter().any(|listed| [self.platform, &Platform::All].contains(&listed));
        let new_platform = (!is_listed && added.iter().any(|rule| rule.needs_platform)).then(|| self.platform.clone());
        transaction.edit(self.list, |editor| {
            if new_platform.is_some() {
                platforms.push(self.platform.clone());
                editor.set("platforms", Value::from_iter(platforms.iter().map(ToString::to_string)));
            }
            added.iter().for_each(|rule| editor.allow_beside(&spec(rule), rule.keys.clone()));
            Ok(())
        })?;
        let (after, mut locked) = self.lock_unsaved(&mut transaction).await?;
        locked.outcomes.splice(..0, earlier.outcomes.into_iter().filter(|outcome| outcome.changed));
        Ok((Change { transaction, locked, added, new_platform, known: known.len() }, after))
    }

    async fn lock_unsaved(&self, transaction: &mut Transaction) -> Result<(Snapshot, Locked)> {
        let (names, journal) = ([self.list.to_owned()], self.journal.clone());
        self.progress.reset();
        let locked = transaction.lock_unsaved(&names, Options::default(), journal, self.progress.clone()).await?;
        Ok((sorted(compose(&transaction.lists().family(self.list)?, Timestamp::now())?), locked))
    }
}

pub(super) fn sorted(mut snapshot: Snapshot) -> Snapshot {
    Pins::sort(&mut snapshot.pins);
    snapshot
}

fn spec(Learnt { package, sha256, .. }: &Learnt) -> Spec {
    let fragment = sha256.filter(|_| package.ecosystem.names_are_urls()).map(|sha256| format!("#sha256={sha256}"));
    let exact = Spec::exactly(package);
    Spec { version: fragment.or(exact.version.clone()), ..exact }
}

fn all_of(ecosystem: Ecosystem, error: &Error) -> Remark {
    Remark::new(format!("{ecosystem}:*"), format!("could not be locked: {error}"))
}
