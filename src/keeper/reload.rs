//! Putting a configuration and its allowlists in force. All that can fail comes first, and leaves the old ones.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::block_in_place;

use super::channel::Outgoing;
use super::lists::Compilation;
use super::webhook::Hooks;
use super::{Keeper, PassKey, key_in_use};
use crate::config::{Config, Fill};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::link::{Settings, ToGate};
use crate::text::{count, printable_lines};
use crate::upstream::{Bucket, Supply};

pub struct Prepared {
    config: Arc<Config>,
    lists: Compilation,
    settings: Settings,
    hooks: Hooks,
    supply: Option<Supply>,
    bucket: Option<Bucket>,
    /// Keeps `store gc` from files that are about to be served.
    _hold: std::fs::File,
}

impl Keeper {
    /// For a cause that waits for no answer. The reload says for itself how it went.
    pub(super) fn start_reload(self: &Arc<Self>) {
        let keeper = self.clone();
        tokio::spawn(async move { keeper.reload().await });
    }

    pub(super) async fn reload(self: &Arc<Self>) -> Result<()> {
        self.queued.send_modify(|queued| *queued += 1);
        let _alone = self.reloading.lock().await;
        self.queued.send_modify(|queued| *queued -= 1);
        let reloaded = async {
            let before = self.config();
            let mut config = Config::load(&before.path)?;
            if before.listen_is_a_flag {
                (config.listen, config.listen_is_a_flag) = (before.listen, true);
            }
            if before.proxy_is_a_flag {
                (config.proxy, config.proxy_is_a_flag) = (config.proxy.or(before.proxy.clone()), true);
            }
            refuse_what_needs_a_restart(&before, &config)?;
            self.apply(block_in_place(|| self.prepare(config))?).await?;
            if let Some(replica) = &self.replica {
                replica.await_opening().await;
                self.gate.sync().await;
            }
            Result::<()>::Ok(())
        };
        let reloaded = reloaded.await.map_err(|error| error.context("the old policy stays in force"));
        self.metrics.count_reload(reloaded.is_ok());
        match &reloaded {
            Ok(()) => tracing::info!("reloaded"),
            Err(error) => tracing::error!("{}", printable_lines(&error.to_string())),
        }
        self.forget_pins_but(&self.pins_in_force());
        reloaded
    }

    pub(super) fn prepare(&self, config: Config) -> Result<Prepared> {
        let hold = self.filler.store().hold()?;
        let before = self.published.lock().lists.clone();
        let lists = self.compile(&config, &before)?;
        PassKey::of(&config)?;
        let bucket = Bucket::of(&config)?;
        let fetches = (config.fill != Fill::Never || bucket.is_some()) && self.replay.is_none();
        Ok(Prepared {
            settings: self.settings(&config, &lists)?,
            hooks: Hooks::new(&config)?,
            supply: fetches
                .then(|| Supply::new(&config, bucket.clone(), self.filler.store().clone(), self.writer.clone()))
                .transpose()?,
            bucket,
            _hold: hold,
            config: Arc::new(config),
            lists,
        })
    }

    pub(super) async fn apply(self: &Arc<Self>, prepared: Prepared) -> Result<()> {
        let Prepared { config, lists, settings, hooks, supply, bucket, _hold } = prepared;
        if let (Some(replica), Some(fleet), Some(bucket)) = (&self.replica, &config.fleet, bucket) {
            replica.configure(fleet, bucket);
        }
        let ahead = supply.is_some() && config.fill != Fill::OnDemand;
        self.filler.supply_from(supply.map(|supply| (supply, config.fill)));
        self.published.lock().hooks = hooks;
        block_in_place(|| self.check_store(false));
        let missing = if ahead { self.filler.missing() } else { Vec::new() };
        let served = self.pins_in_force();
        let brings_new = missing.iter().any(|digest| !served.contains(digest));
        let fetch = async {
            if missing.is_empty() {
                return;
            }
            tracing::info!("fetching {}", count(missing.len(), "pinned file"));
            let (is_open, mut queued) = (self.published.lock().open, self.queued.subscribe());
            let when = tokio::select! {
                _ = tokio::spawn(self.clone().fetch(missing)) => return,
                () = tokio::time::sleep(config.fill_wait.0) => "after `fill_wait`",
                // The next may bring a denial.
                _ = queued.wait_for(|queued| *queued > 0), if is_open => "at the next reload",
            };
            tracing::warn!("some files are still being fetched {when}. They answer 503 until they arrive");
        };
        let publish = async {
            block_in_place(|| self.read_pass_key(false).and_then(|()| self.publish(config.clone(), lists, settings)))?;
            self.gate.sync().await;
            Result::<()>::Ok(())
        };
        // A denial must not wait for an upstream that was already slow or failing.
        if brings_new {
            fetch.await;
            publish.await?;
        } else {
            publish.await?;
            fetch.await;
        }
        Ok(())
    }

    /// Replaces the snapshots whose approvals have ended, and the certificates if `renew`.
    pub(super) fn refresh(&self, renew: bool) -> Result<()> {
        let now = Timestamp::now();
        let is_due = |list: &Arc<super::lists::Compiled>| list.expires.is_some_and(|expires| expires <= now);
        if !renew && !self.published.lock().lists.values().any(is_due) {
            return Ok(());
        }
        // A reload may hold its lock for minutes, so this goes by the lock on what is published alone.
        let mut published = self.published.lock();
        let mut lists = published.lists.clone();
        for list in lists.values_mut().filter(|list| is_due(list)) {
            *list = Arc::new(self.expire(list, now)?);
        }
        let mut settings = if renew { self.settings(&published.config, &lists)? } else { published.settings.clone() };
        settings.lists = lists.iter().map(|(name, list)| (name.clone(), list.status.policy)).collect();
        self.replace_published(&mut published, lists, settings)
    }

    fn publish(&self, config: Arc<Config>, mut lists: Compilation, mut settings: Settings) -> Result<()> {
        self.inspect_arrivals(&lists)?;
        let mut published = self.published.lock();
        self.catch_up(&mut lists, &mut settings)?;
        let before = if published.open { self.warnings(&published.config, &published.lists) } else { Vec::new() };
        let warnings = self.warnings(&config, &lists);
        self.replace_published(&mut published, lists, settings)?;
        published.config = config;
        warnings
            .into_iter()
            .filter(|warning| !before.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }

    pub(super) fn replace_published(
        &self,
        published: &mut super::Published,
        lists: Compilation,
        settings: Settings,
    ) -> Result<()> {
        {
            let mut writer = self.writer.lock();
            let in_force = lists.iter().map(|(name, list)| (name.clone(), (list.status.policy, list.targets.clone())));
            writer.put_in_force(in_force.collect())?;
            writer.operators_words.extend(settings.networks.iter().map(|network| network.name.clone()));
        }
        self.tell_settings(&settings, &published.settings.lists.values().collect());
        (published.lists, published.settings) = (lists, settings);
        Ok(())
    }

    fn tell_settings(&self, settings: &Settings, known: &HashSet<&Digest>) {
        settings
            .lists
            .values()
            .filter(|policy| !known.contains(policy))
            .for_each(|policy| self.gate.send(Outgoing::Table(*policy)));
        self.gate.tell(ToGate::Settings(Box::new(settings.clone())));
    }

    /// Tells a new gate everything, and only then to open.
    pub(super) fn brief_gate(&self) {
        let published = self.published.lock();
        self.tell_settings(&published.settings, &HashSet::new());
        let writer = self.writer.lock();
        self.gate.tell(ToGate::Controls(writer.controls.clone()));
        drop(writer);
        self.tell_files(None);
        if published.open {
            self.gate.tell(ToGate::Open);
        }
    }

    /// Reads it under the lock, so that a reload cannot bring back a key that was rotated meanwhile.
    pub(super) fn read_pass_key(&self, was_rotated: bool) -> Result<()> {
        let config = self.config();
        let mut current = self.pass_key.lock();
        let key = PassKey::of(&config)?;
        if current.same_as(&key) {
            return Ok(());
        }
        *current = key;
        let mut writer = self.writer.lock();
        if let Some(replica) = &self.replica {
            replica.forget_reads();
            writer.controls.cut_off = true;
            self.gate.tell(ToGate::Controls(writer.controls.clone()));
        }
        self.gate.tell(ToGate::ForgetPasses);
        match was_rotated {
            true => writer.save_key().and_then(|()| key_in_use::note(&config.state, &current)),
            false => writer.take_key(&current, |message| self.gate.tell(message)).map(drop),
        }
    }

    pub(super) fn pins_in_force(&self) -> HashSet<Digest> {
        self.published.lock().lists.values().flat_map(|list| &list.files).map(|file| file.blob.sha256).collect()
    }
}

fn refuse_what_needs_a_restart(before: &Config, after: &Config) -> Result<()> {
    // The defaults would let anonymous clients in.
    if before.digest.is_some() && after.digest.is_none() {
        return Err(Error::usage(format!("{} is gone. Put it back", after.path.display())));
    }
    let metrics = |config: &Config| config.metrics.as_ref().map(|metrics| metrics.listen);
    let fleet = |config: &Config| config.fleet.clone().map(|fleet| (fleet.bucket, fleet.endpoint, fleet.replica));
    let proxy = |config: &Config| config.proxy.as_ref().map(|proxy| proxy.listen);
    let fixed = [
        ("`listen`", before.listen == after.listen),
        ("`state`", before.state == after.state),
        ("`event_loops`", before.event_loops == after.event_loops),
        ("`confine`", before.confine == after.confine),
        ("`waive_confinement`", before.waive_confinement == after.waive_confinement),
        ("[proxy]", proxy(before) == proxy(after)),
        ("[metrics]", metrics(before) == metrics(after)),
        ("[fleet]'s `bucket`, `endpoint` or `replica`", fleet(before) == fleet(after)),
    ];
    match fixed.into_iter().find(|(_, same)| !same) {
        Some((key, _)) => Err(Error::usage(format!(
            "{key} has changed in {}, which a reload cannot do. Restart the door, or change it back",
            after.path.display()
        ))),
        None => Ok(()),
    }
}
