//! What every ecosystem is given while one list is locked.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Request, Session};
use crate::digest::Digest;
use crate::error::Error;
use crate::model::Package;
use crate::policy::Lock;

/// The key in a lock's `inputs` for the pins themselves.
pub const PINS: &str = "pins";
/// The key for the settings that say which files of a release or an image are wanted.
pub const TARGETS: &str = "targets";
/// Further warnings are only counted. Packages say how many there are.
const WARNING_LIMIT: usize = 10_000;

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    pub upgrade: bool,
    pub dry_run: bool,
    /// A list that fails does not stop the others.
    pub keep_going: bool,
    /// Solve from the pins and the store alone, or fail. Only right for a fresh lock that has since lost rules.
    pub from_pins: bool,
}

pub struct Job {
    pub session: Arc<Session>,
    pub request: Request,
    /// Whether pins move to the newest that their rules admit.
    pub upgrade: bool,
    pub dry_run: bool,
    /// No page is fetched: the lock is all that there is to choose from.
    pub from_pins: bool,
    /// The keys of the lock's `inputs` whose digest is another now.
    pub changed: BTreeSet<String>,
    warnings: Mutex<Warnings>,
}

#[derive(Default)]
struct Warnings {
    kept: BTreeSet<String>,
    dropped: usize,
}

impl Job {
    pub fn new(session: Arc<Session>, request: Request, changed: BTreeSet<String>, options: Options) -> Arc<Self> {
        let Options { upgrade, dry_run, from_pins, .. } = options;
        let job = Self { session, request, upgrade, dry_run, from_pins, changed, warnings: Mutex::default() };
        job.request.unserved().for_each(|warning| job.warn(warning));
        Arc::new(job)
    }

    pub fn warnings(&self) -> Vec<String> {
        let Warnings { kept, dropped } = &*self.warnings.lock();
        let rest = format!("{dropped} more, past the limit of {WARNING_LIMIT} warnings. Settle these to see them");
        kept.iter().cloned().chain((*dropped > 0).then_some(rest)).collect()
    }

    pub fn old(&self) -> &Lock {
        &self.request.list().lock
    }

    /// Whether the lock's findings are this inspector's, so that a kept pin needs no download.
    pub fn is_intact(&self) -> bool {
        !self.changed.contains(PINS)
    }

    /// Whether the lock was made for the same Pythons, platforms and use of sdists.
    pub fn has_same_targets(&self) -> bool {
        !self.changed.contains(TARGETS)
    }

    /// Whether the upstream is asked about a name. A denied one never is.
    pub fn asks_about(&self, name: &Package) -> bool {
        !self.from_pins && !self.request.denies(name)
    }

    pub fn warn(&self, warning: impl Display) {
        let (warning, Warnings { kept, dropped }) = (warning.to_string(), &mut *self.warnings.lock());
        if kept.len() < WARNING_LIMIT {
            kept.insert(warning);
        } else if !kept.contains(&warning) {
            *dropped += 1;
        }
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
