//! Compiles allowlists into snapshots: on every core, and only those whose files have changed.

mod inspection;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tracing_mutex::parkinglot::Mutex;

use super::Keeper;
use crate::audit::Folder;
use crate::audit::record::Targets;
use crate::config::Config;
use crate::curate::vet::Coverage;
use crate::error::Result;
use crate::link::ListStatus;
use crate::model::Package;
use crate::policy::{Lists, RecordedAnswer, Snapshot, Table, Wanted, compose};
use crate::store::Stamp;

/// Two writes within one tick of the file system's clock leave the same stamp.
const CLOCK_TICK: Duration = Duration::from_millis(50);

pub type Compilation = BTreeMap<String, Arc<Compiled>>;

/// What the keeper keeps of a list. The snapshot itself is in the log.
pub struct Compiled {
    pub status: ListStatus,
    pub files: Vec<Arc<Wanted>>,
    /// Where its plain files come from.
    pub hosts: Vec<String>,
    /// When an approval in it ends.
    pub expires: Option<Timestamp>,
    /// A replay has none.
    pub targets: Option<Targets>,
    /// Which of its files are still to be inspected.
    pub coverage: Mutex<Coverage>,
    /// The files that it was made from, or `None` if their stamps cannot vouch for them.
    sources: Option<Vec<(PathBuf, Option<Stamp>)>>,
}

impl Keeper {
    /// Blocks. Nothing takes effect yet, but the snapshots are saved and their files wanted.
    pub(super) fn compile(&self, config: &Config, before: &Compilation) -> Result<Compilation> {
        if let Some(replay) = &self.replay {
            let compiled = self.adopt((replay.recording)(config)?, None, None)?;
            return Ok([(compiled.status.name.clone(), Arc::new(compiled))].into());
        }
        let (mut compilation, mut changed, lists) = (Compilation::new(), Vec::new(), Lists::new(&config.allowlists));
        let log = Folder::at(config.state.audit());
        for name in lists.names()? {
            let is_saved = |compiled: &&Arc<Compiled>| log.policy_path(compiled.status.policy).exists();
            match before.get(&name).filter(is_saved).filter(|it| it.is_current(&lists.allowlist_path(&name))) {
                Some(compiled) => drop(compilation.insert(name, compiled.clone())),
                None => changed.push(name),
            }
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            let compile_all = |names: &[String]| {
                let (mut lists, started) = (Lists::new(&config.allowlists), SystemTime::now());
                names
                    .iter()
                    .map(|name| Ok((name.clone(), Arc::new(self.compile_one(&mut lists, name, started)?))))
                    .collect::<Result<Vec<_>>>()
            };
            let workers: Vec<_> = changed
                .chunks(changed.len().div_ceil(cores).max(1))
                .map(|names| scope.spawn(move || compile_all(names)))
                .collect();
            for worker in workers {
                compilation.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(compilation)
        })
    }

    /// The same list without the approvals that have ended. Its files are not read: an edit waits for its reload.
    pub(super) fn expire(&self, compiled: &Compiled, now: Timestamp) -> Result<Compiled> {
        let (name, saved) = (&compiled.status.name, self.writer.lock().log.policy(compiled.status.policy));
        let mut snapshot = saved.and_then(|json| Snapshot::from_json(&json)).unwrap_or_else(|error| {
            tracing::error!("an approval has expired, and the list {name} serves nothing until `door reload`: {error}");
            Snapshot::empty(name)
        });
        for ended in snapshot.approvals.extract_if(.., |approval| !approval.in_force(now)) {
            tracing::warn!("the approval of {} in the list {} has expired", ended.package, name);
        }
        self.adopt(snapshot, compiled.targets.clone(), None)
    }

    fn compile_one(&self, lists: &mut Lists, name: &str, started: SystemTime) -> Result<Compiled> {
        let family = lists.family(name)?;
        lists.forget(name);
        let paths = family.iter().flat_map(|list| [lists.allowlist_path(&list.name), lists.lock_path(&list.name)]);
        let paths = paths.chain([lists.allowlist_path(Lists::SHARED)]);
        let sources: Vec<_> = paths.map(|path| (path.clone(), stamp(&path))).collect();
        let settled =
            sources.iter().filter_map(|(_, stamp)| *stamp).all(|stamp| stamp.changed_before(started - CLOCK_TICK));
        self.adopt(compose(&family, Timestamp::now())?, Some(family[0].allowlist.targets()), settled.then_some(sources))
    }

    fn adopt(
        &self,
        mut snapshot: Snapshot,
        targets: Option<Targets>,
        sources: Option<Vec<(PathBuf, Option<Stamp>)>>,
    ) -> Result<Compiled> {
        let coverage = Mutex::new(Coverage::complete(&mut snapshot, self.filler.inspector())?);
        let json = snapshot.to_json();
        let policy = {
            let mut writer = self.writer.lock();
            writer.operators_words.extend(snapshot.tripwires.iter().map(ToString::to_string));
            writer.log.save_policy(&json)?
        };
        let table = Table::new(snapshot);
        let (snapshot, mut wanted) = (table.snapshot(), table.wanted());
        // A replay fetches nothing, so the source of its files does not matter.
        wanted.extend(snapshot.recorded.iter().filter_map(|recorded| match recorded.answer {
            RecordedAnswer::File(blob) => Some(Wanted::unpinned(recorded.package.clone()?, blob)),
            RecordedAnswer::Page { .. } | RecordedAnswer::Redirect(_) => None,
        }));
        let mut hosts: Vec<_> = wanted.iter().filter_map(|wanted| host_of(&wanted.package)).collect();
        hosts.dedup();
        self.filler.withheld.lock().insert(snapshot.list.clone(), table.withheld());
        let unlocked = snapshot.unlocked.iter().map(ToString::to_string).collect();
        let status =
            ListStatus { name: snapshot.list.clone(), policy, files: wanted.len(), blocked: table.blocked(), unlocked };
        Ok(Compiled {
            status,
            files: self.filler.want(wanted),
            hosts,
            expires: snapshot.expires(),
            targets,
            coverage,
            sources,
        })
    }
}

impl Compiled {
    fn is_current(&self, allowlist: &Path) -> bool {
        self.sources.as_ref().is_some_and(|sources| {
            sources[0].0 == *allowlist && sources.iter().all(|(path, then)| stamp(path) == *then)
        })
    }
}

pub fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|found| Stamp::from(&found))
}

/// The host that `package` comes from, if it is a plain file.
fn host_of(package: &Package) -> Option<String> {
    let url = package.ecosystem.names_are_urls().then(|| url::Url::parse(&package.name))?.ok()?;
    url.host_str().map(str::to_owned)
}
