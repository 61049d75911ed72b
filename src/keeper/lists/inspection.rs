//! No file is served on a lock's word. The gate hears that a file is ready only after it has been inspected here,
//! and after every snapshot that pins it has what was found. So the snapshot in the log is the one that decided.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Compilation, Compiled};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::keeper::Keeper;
use crate::link::Settings;
use crate::policy::Snapshot;

impl Keeper {
    /// Puts what is found in a file of the store into the lists that are in force. It blocks.
    pub(in crate::keeper) fn inspect_arrival(&self, digest: Digest) -> Result<()> {
        let awaited =
            |lists: &Compilation| Vec::from_iter(lists.values().flat_map(|list| list.coverage.lock().awaited(digest)));
        let files = awaited(&self.published.lock().lists);
        if files.is_empty() {
            return Ok(());
        }
        // The slow part, without the lock.
        files.iter().try_for_each(|file| self.filler.inspector().result(file).map(drop))?;
        let mut published = self.published.lock();
        let mut replaced = Compilation::new();
        for (name, list) in &published.lists {
            replaced.extend(self.with_findings_of(list, &[digest])?.map(|list| (name.clone(), list)));
        }
        if !replaced.is_empty() {
            let mut settings = published.settings.clone();
            settings.lists.extend(replaced.iter().map(|(name, list)| (name.clone(), list.status.policy)));
            let lists = published.lists.clone().into_iter().chain(replaced).collect();
            self.replace_published(&mut published, lists, settings)?;
        }
        if !awaited(&published.lists).is_empty() {
            return Err(Error::failed("it left the store before it was inspected"));
        }
        Ok(())
    }

    /// Does the slow part of [`Self::catch_up`] beforehand, with no lock held.
    pub(in crate::keeper) fn inspect_arrivals(&self, lists: &Compilation) -> Result<()> {
        let (arrived, mut files) = (self.filler.arrived(), Vec::new());
        for list in lists.values() {
            files.extend(among(list, &arrived).into_iter().flat_map(|digest| list.coverage.lock().awaited(digest)));
        }
        self.filler.inspector().prepare(files.iter())
    }

    /// Takes in the files that have arrived since `lists` were compiled. An arrival sees only to the lists in force, so
    /// the caller holds the lock on those from before this until it has published these.
    pub(in crate::keeper) fn catch_up(&self, lists: &mut Compilation, settings: &mut Settings) -> Result<()> {
        let arrived = self.filler.arrived();
        for (name, list) in lists {
            if let Some(replaced) = self.with_findings_of(list, &among(list, &arrived))? {
                settings.lists.insert(name.clone(), replaced.status.policy);
                *list = replaced;
            }
        }
        Ok(())
    }

    /// The list anew, if one of these files has a finding that its snapshot lacks.
    fn with_findings_of(&self, list: &Compiled, files: &[Digest]) -> Result<Option<Arc<Compiled>>> {
        for digest in files {
            if !list.coverage.lock().admit(*digest, self.filler.inspector())? {
                let snapshot = Snapshot::from_json(&self.writer.lock().log.policy(list.status.policy)?)?;
                return Ok(Some(Arc::new(self.adopt(snapshot, list.targets.clone(), None)?)));
            }
        }
        Ok(None)
    }
}

/// The files of `arrived` that `list` still waits to inspect.
fn among(list: &Compiled, arrived: &HashSet<Digest>) -> Vec<Digest> {
    list.coverage.lock().absent().filter(|digest| arrived.contains(digest)).collect()
}
