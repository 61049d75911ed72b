//! The folder of allowlists, held for one command's edits and locks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::edit::Editor;
use super::outcome::Outcome;
use super::request::read_request;
use super::{freshness, job};
use crate::audit::Sink;
use crate::config::Config;
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::policy::{Allowlist, List, Lists, Lock, compose};
use crate::resolve::{Item, Job, Options, Session, broke};
use crate::source_file::SourceFile;

const LISTS_AT_ONCE: usize = 8;

pub struct Transaction {
    config: Config,
    lists: Lists,
    edits: BTreeMap<String, Edit>,
    /// The lists whose lock is new.
    locked: BTreeSet<String>,
    /// The folder itself is what is locked, so that nothing is left in it to commit.
    _held: File,
}

struct Edit {
    /// `None` for a new list.
    before: Option<String>,
    after: String,
}

/// Each list that was looked at, bases first. Without `keep_going` there are no failures.
#[derive(Default)]
pub struct Locked {
    pub outcomes: Vec<Outcome>,
    pub failures: Vec<(String, Error)>,
}

impl Transaction {
    /// Waits until no other command is changing the allowlists.
    pub fn open(config: &Config) -> Result<Self> {
        let folder = &config.allowlists;
        fs::create_dir_all(folder).at("create", folder)?;
        let held = File::open(folder).at("read", folder)?;
        if let Err(TryLockError::WouldBlock) = held.try_lock() {
            tracing::info!("waiting for another command that is changing {}", folder.display());
        }
        held.lock().at("lock", folder)?;
        let (edits, locked) = Default::default();
        Ok(Self { config: config.clone(), lists: Lists::new(folder), edits, locked, _held: held })
    }

    /// The lists as they will be once saved.
    pub fn lists(&mut self) -> &mut Lists {
        &mut self.lists
    }

    /// Starts an allowlist in memory, unless there is one.
    pub fn start(&mut self, name: &str, text: impl FnOnce() -> String) -> Result<()> {
        let path = self.lists.allowlist_path(&Lists::parse_name(name).map_err(Error::usage)?);
        if path.exists() {
            return Ok(());
        }
        self.stage(name, None, SourceFile { path, text: text() }, Lock::default())
    }

    /// Changes an allowlist in memory. [`Self::lock`] or [`Self::save`] writes it.
    pub fn edit<T>(&mut self, name: &str, change: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        let (list, path) = (self.lists.get(name)?, self.lists.allowlist_path(name));
        let (before, text) = match self.edits.get(name) {
            Some(edit) => (edit.before.clone(), edit.after.clone()),
            None => files::read_text(&path).map(|text| (Some(text.clone()), text))?,
        };
        let mut editor = Editor::new(SourceFile { path: path.clone(), text })?;
        let outcome = change(&mut editor)?;
        self.stage(name, before, SourceFile { path, text: editor.text() }, list.lock.clone())?;
        Ok(outcome)
    }

    fn stage(&mut self, name: &str, before: Option<String>, file: SourceFile, lock: Lock) -> Result<()> {
        self.lists.put(List { name: name.to_owned(), allowlist: Allowlist::parse(&file)?, lock })?;
        self.edits.insert(name.to_owned(), Edit { before, after: file.text });
        Ok(())
    }

    /// Locks `names` and any stale list that they extend, and then saves, unless it is a dry run.
    /// `upgrade` is for `names` alone.
    pub async fn lock(
        &mut self,
        names: &[String],
        options: Options,
        journal: Arc<dyn Sink>,
        progress: ProgressBar,
    ) -> Result<Locked> {
        let locked = self.lock_unsaved(names, options, journal, progress).await?;
        if options.dry_run { Ok(locked) } else { self.save().map(|()| locked) }
    }

    /// As [`Self::lock`], with the new locks only in [`Self::lists`].
    pub async fn lock_unsaved(
        &mut self,
        names: &[String],
        options: Options,
        journal: Arc<dyn Sink>,
        progress: ProgressBar,
    ) -> Result<Locked> {
        let (now, mut locked) = (Timestamp::now(), Locked::default());
        let (mut session, mut jobs) = (None, Vec::new());
        let order = self.bases_first(names, options, &mut locked)?;
        for name in &order {
            let upgrade = options.upgrade && names.contains(name);
            let request = self.lists.family(name).and_then(|family| read_request(family, now));
            match request.map(|request| (freshness::changed(&request), request)) {
                Err(error) => locked.fail(name, error, options)?,
                Ok((changed, request)) if !upgrade && !options.dry_run && changed.is_empty() => {
                    let outcome = Outcome::new(request.list(), &Item::of_lock(&request.list().lock));
                    locked.outcomes.push(Outcome { warnings: request.unserved().collect(), ..outcome });
                }
                Ok((changed, request)) => {
                    if session.is_none() {
                        session = Some(Arc::new(Session::open(&self.config, journal.clone(), progress.clone())?));
                    }
                    let options = Options { upgrade, ..options };
                    jobs.extend(session.clone().map(|session| (name, Job::new(session, request, changed, options))));
                }
            }
        }
        let mut new_locks = BTreeMap::new();
        let started = stream::iter(jobs).map(|(name, job)| async move { (name, tokio::spawn(job::run(job)).await) });
        let mut running = started.buffer_unordered(LISTS_AT_ONCE);
        while let Some((name, ended)) = running.next().await {
            progress.set_message(name.clone());
            match ended.map_err(|_| broke("locking")).flatten() {
                Ok((lock, outcome)) => {
                    new_locks.extend(lock.filter(|_| outcome.changed).map(|lock| (name, lock)));
                    locked.outcomes.push(outcome);
                }
                Err(error) if order.len() > 1 && !options.keep_going => return Err(error.context(name)),
                Err(error) => locked.fail(name, error, options)?,
            }
        }
        progress.finish_and_clear();
        locked.outcomes.sort_by_cached_key(|outcome| order.iter().position(|name| *name == outcome.list));
        if !options.dry_run {
            for name in locked.outcomes.iter().map(|outcome| outcome.list.clone()).collect::<Vec<_>>() {
                self.adopt(&name, new_locks.remove(&name), now).or_else(|error| locked.fail(&name, error, options))?;
            }
        }
        Ok(locked)
    }

    fn bases_first(&mut self, names: &[String], options: Options, locked: &mut Locked) -> Result<Vec<String>> {
        let mut sizes = BTreeMap::new();
        for name in names {
            match self.lists.family(name) {
                Ok(family) => {
                    for list in family {
                        sizes.insert(list.name.clone(), self.lists.family(&list.name)?.len());
                    }
                }
                Err(error) => locked.fail(name, error, options)?,
            }
        }
        // A base's family is smaller than that of any list that extends it.
        let mut order: Vec<_> = sizes.keys().cloned().collect();
        order.sort_by_key(|name| sizes[name]);
        Ok(order)
    }

    /// Takes a list's new lock, if it can be served together with those of the lists that it extends.
    fn adopt(&mut self, name: &str, lock: Option<Lock>, now: Timestamp) -> Result<()> {
        let mut family = self.lists.family(name)?;
        let is_new = lock.is_some() || !self.lists.lock_path(name).exists();
        if let Some(lock) = lock {
            Arc::make_mut(&mut family[0]).lock = lock;
        }
        if is_new || family.len() > 1 {
            compose(&family, now)?;
        }
        if is_new {
            self.lists.put(Arc::unwrap_or_clone(family.swap_remove(0)))?;
            self.locked.insert(name.to_owned());
        }
        Ok(())
    }

    /// Writes the edits and the new locks. If one cannot be written, those before it are put back.
    pub fn save(&mut self) -> Result<()> {
        // Locks go first: after a crash between the two, a pin that no rule reaches is not served.
        let mut writes = Vec::new();
        for name in &self.locked {
            writes.push((self.lists.lock_path(name), self.lists.get(name)?.lock.to_text()));
        }
        for (name, Edit { before, after }) in &self.edits {
            let path = self.lists.allowlist_path(name);
            if path.exists().then(|| files::read_text(&path)).transpose()? != *before {
                let fault = "was changed while this command ran, so nothing was written. Run it again";
                return Err(Error::failed(format!("{} {fault}", path.display())));
            }
            writes.extend((before.as_ref() != Some(after)).then(|| (path, after.clone())));
        }
        let mut written: Vec<(PathBuf, Option<Vec<u8>>)> = Vec::new();
        for (path, text) in writes {
            let before = fs::read(&path).ok();
            if let Err(error) = files::replace(&path, text.as_bytes()) {
                written.into_iter().for_each(|(path, before)| put_back(path, before));
                return Err(error);
            }
            written.push((path, before));
        }
        (self.edits, self.locked) = Default::default();
        Ok(())
    }
}

fn put_back(path: PathBuf, before: Option<Vec<u8>>) {
    let outcome =
        before.map_or_else(|| fs::remove_file(&path).at("remove", &path), |bytes| files::replace(&path, &bytes));
    if let Err(error) = outcome {
        tracing::warn!("{error}. Restore it from version control");
    }
}

impl Locked {
    fn fail(&mut self, list: &str, error: Error, options: Options) -> Result<()> {
        if !options.keep_going {
            return Err(error);
        }
        self.outcomes.retain(|outcome| outcome.list != list);
        self.failures.push((list.to_owned(), error));
        Ok(())
    }
}
