//! Locks one list. An ecosystem whose inputs have not changed keeps its pins, and costs no request.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use super::outcome::{Item, Outcome};
use super::request::Request;
use super::session::Session;
use super::{Options, cargo, files, hashes, inputs, oci, pypi};
use crate::curate::vet::Coverage;
use crate::digest::Digest;
use crate::ecosystem::{Ecosystem, Package};
use crate::error::{Error, Result};
use crate::policy::Lock;
use parking_lot::Mutex;

pub struct Job {
    pub session: Arc<Session>,
    pub request: Request,
    /// Whether pins move to the newest that their rules admit.
    pub upgrade: bool,
    pub dry_run: bool,
    /// No page is fetched: the lock is all that there is to choose from.
    pub from_pins: bool,
    changed: BTreeSet<String>,
    warnings: Mutex<BTreeSet<String>>,
}

impl Job {
    pub fn new(session: Arc<Session>, request: Request, options: Options) -> Arc<Self> {
        let Options { upgrade, dry_run, from_pins, .. } = options;
        let changed = inputs::changed(&request);
        let warnings = Mutex::new(request.unserved().collect());
        Arc::new(Self { session, request, upgrade, dry_run, from_pins, changed, warnings })
    }

    /// The new lock, which a dry run does not have.
    pub async fn run(self: Arc<Self>) -> Result<(Option<Lock>, Outcome)> {
        let (lock, items) = if self.dry_run {
            (None, self.foresee().await?)
        } else {
            let lock = self.lock().await?;
            let items = Item::of_lock(&lock);
            (Some(lock), items)
        };
        let mut outcome = Outcome::new(self.request.list(), &items);
        outcome.changed = lock.as_ref().map_or(outcome.changed || !self.changed.is_empty(), |lock| lock != self.old());
        if self.dry_run {
            outcome.list_downloads(items, |item| self.session.has(item.sha256));
        }
        outcome.warnings = self.warnings.lock().iter().cloned().collect();
        Ok((lock, outcome))
    }

    async fn lock(self: &Arc<Self>) -> Result<Lock> {
        let mut lock = self.old().clone();
        let Lock { pypi: releases, cargo: crates, oci: images, file: plain, .. } = &mut lock;
        tokio::try_join!(
            self.renew(Ecosystem::Pypi, releases, pypi::pins(self)),
            self.renew(Ecosystem::Cargo, crates, cargo::pins(self)),
            self.renew(Ecosystem::Oci, images, oci::pins(self)),
            self.renew(Ecosystem::File, plain, files::pins(self)),
        )?;
        hashes::enforce(self, &mut lock)?;
        lock.sort();
        let complete = move |inspector: &_, _: &_| Coverage::complete_lock(&mut lock, inspector).map(|()| lock);
        let mut lock = self.session.inspect(complete).await?;
        lock.inputs = inputs::of(&self.request, &lock);
        Ok(lock)
    }

    async fn foresee(self: &Arc<Self>) -> Result<Vec<Item>> {
        let old = Item::of_lock(self.old());
        let mut parts = [Ecosystem::Pypi, Ecosystem::Cargo, Ecosystem::Oci, Ecosystem::File]
            .map(|ecosystem| old.iter().filter(|item| item.package.ecosystem == ecosystem).cloned().collect());
        let [releases, crates, images, plain] = &mut parts;
        tokio::try_join!(
            self.renew(Ecosystem::Pypi, releases, pypi::items(self)),
            self.renew(Ecosystem::Cargo, crates, cargo::items(self)),
            self.renew(Ecosystem::Oci, images, oci::items(self)),
            self.renew(Ecosystem::File, plain, files::items(self)),
        )?;
        Ok(parts.concat())
    }

    async fn renew<T>(
        &self,
        part: Ecosystem,
        kept: &mut Vec<T>,
        new: impl Future<Output = Result<Vec<T>>>,
    ) -> Result<()> {
        if self.upgrade || !self.is_intact() || self.changed.contains(part.as_str()) {
            *kept = new.await?;
        }
        Ok(())
    }

    pub fn old(&self) -> &Lock {
        &self.request.list().lock
    }

    /// Whether the lock's findings are this inspector's, so that a kept pin needs no download.
    pub fn is_intact(&self) -> bool {
        !self.changed.contains(inputs::PINS)
    }

    /// Whether the lock was made for the same Pythons, platforms and use of sdists.
    pub fn has_same_targets(&self) -> bool {
        !self.changed.contains(inputs::TARGETS)
    }

    /// Whether the upstream is asked about a name. A denied one never is.
    pub fn asks_about(&self, name: &Package) -> bool {
        !self.from_pins && !self.request.denies(name)
    }

    pub fn warn(&self, warning: impl Display) {
        self.warnings.lock().insert(warning.to_string());
    }

    /// A denial beats every rule, so it is no error that the two meet.
    pub fn warn_denied(&self, place: &str, package: &Package) {
        self.warn(format!("{place}: {package} is denied, so it is not pinned"));
    }

    pub fn warn_vanished(&self, what: impl Display) {
        if self.from_pins {
            return;
        }
        self.warn(format!(
            "{what} is no longer at the upstream. Its pin is kept, and only a store that has it can serve it"
        ));
    }

    pub fn warn_yanked(&self, package: &Package) {
        self.warn(format!("{package} has been yanked since it was pinned. It is kept; `door lock --upgrade` moves on"));
    }
}

/// Registries never replace a published file, so this is never taken in silence, even with `--upgrade`.
pub fn changed_hash(package: &Package, file: &str, pinned: Digest, listed: Digest) -> Error {
    Error::failed(format!(
        "HASH CHANGED for {package}: {file} is pinned with sha256 {pinned}, but the upstream now lists {listed}. The \
         upstream or the lock has been tampered with. Find out which. To move off this version, add it to `deny`; to \
         accept the new bytes, delete its pin from the lock"
    ))
}
