//! Rotates, compresses and deletes logs as `[audit]` says, and indexes them. It goes a segment at a time, so that
//! neither a rotation nor a shutdown waits for long.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::task::block_in_place;

use super::Keeper;
use crate::audit::index::Index;
use crate::audit::{Folder, sealed};
use crate::config::Config;
use crate::config::units::Period;
use crate::error::Result;
use crate::link::Outcome;

const TICK: Duration = Duration::from_secs(1);
/// Each attempt saves the state while requests wait.
const ROTATE_AGAIN_AFTER: Duration = Duration::from_secs(30);
/// How long a log that needed nothing more, or that failed, is left alone.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// Above this many records a second, indexing waits. Whoever asks meanwhile builds what is missing.
const BUSY: u64 = 5000;

struct Upkeep {
    keeper: Arc<Keeper>,
    config: Arc<Config>,
    /// What is being left alone, and since when: sealed logs, and the current one by its last segment.
    settled: (HashSet<PathBuf>, Instant),
    failed_to_rotate: Option<Instant>,
    /// The current log's key, and the time of its first record.
    began: Option<(String, Timestamp)>,
    /// The size of what the last rotation here restated. If that counted, it could fill each log by itself.
    restated: u64,
    /// When the door's records were last counted, how many there were, and whether that made it busy.
    pace: (Instant, u64, bool),
    has_swept_index: bool,
}

pub async fn run(keeper: Arc<Keeper>) {
    let (config, settled) = (keeper.config(), (HashSet::new(), Instant::now()));
    let (mut upkeep, mut last_complaint) = (
        Upkeep {
            keeper,
            config,
            settled,
            failed_to_rotate: None,
            began: None,
            restated: 0,
            pace: (Instant::now(), 0, true),
            has_swept_index: false,
        },
        String::new(),
    );
    loop {
        let worked = upkeep.step().await;
        if let Err(error) = &worked
            && error.to_string() != std::mem::replace(&mut last_complaint, error.to_string())
        {
            tracing::error!("{error}");
        }
        tokio::time::sleep(if worked.unwrap_or(false) { Duration::from_millis(1) } else { TICK }).await;
    }
}

impl Keeper {
    pub(super) async fn rotate_log(&self) -> Result<Outcome> {
        // A reload, or an approval that has just ended, has snapshots in this log that no record names yet.
        let _alone = self.reloading.lock().await;
        block_in_place(|| {
            let _published = self.published.lock();
            self.writer.lock().rotate_log()
        })
    }
}

impl Upkeep {
    /// Says whether it did anything, and so may have more to do. One part that fails holds up no other.
    async fn step(&mut self) -> Result<bool> {
        let config = block_in_place(|| self.keeper.config());
        if !Arc::ptr_eq(&config, &self.config) || self.settled.1.elapsed() > LOOK_AGAIN_AFTER {
            (self.config, self.settled) = (config, (HashSet::new(), Instant::now()));
            self.has_swept_index = false;
        }
        let rotated = self.rotate().await.map_err(|error| error.context("the log was not rotated"));
        // A rotation by hand may have moved them for a moment, and the log's writer reports anything worse.
        let mut logs = block_in_place(|| Folder::chain(&self.config.state.audit())).unwrap_or_default();
        let live = logs.pop();
        let deleted = self.delete(logs.first()).await.map_err(|error| error.context("a sealed log was not deleted"));
        if matches!(deleted, Ok(true)) {
            self.has_swept_index = false;
            return rotated.and(deleted);
        }
        rotated.and(deleted).and(block_in_place(|| self.settle(&logs, live)))
    }

    async fn rotate(&mut self) -> Result<()> {
        if !block_in_place(|| self.is_rotation_due())? {
            return Ok(());
        }
        let rotated = self.keeper.rotate_log().await;
        self.failed_to_rotate = rotated.is_err().then(Instant::now);
        if let Outcome::LogRotated { sealed, key } = rotated? {
            tracing::info!("the log is sealed in {}, and goes on under the key {key}", sealed.display());
        }
        self.restated = Folder::at(self.config.state.audit()).size()?;
        Ok(())
    }

    fn is_rotation_due(&mut self) -> Result<bool> {
        let (audit, log) = (&self.config.audit, Folder::at(self.config.state.audit()));
        if audit.rotate_size.is_none() && audit.rotate_every.is_none() {
            return Ok(false);
        }
        // Held, so that no rotation by hand moves the folder meanwhile.
        let writer = self.keeper.writer.lock();
        if writer.log.is_sealed() {
            return Ok(true);
        }
        if writer.fault.is_some() || self.failed_to_rotate.is_some_and(|at| at.elapsed() < ROTATE_AGAIN_AFTER) {
            return Ok(false);
        }
        let key = writer.log.verifier_key();
        if self.began.as_ref().is_none_or(|(known, _)| *known != key) {
            self.began = log.records_since(0)?.next().transpose()?.map(|first| (key, first.time));
        }
        let is_old =
            audit.rotate_every.zip(self.began.as_ref()).is_some_and(|(every, (_, began))| is_past(*began, every));
        let size = log.size()?.saturating_sub(self.restated);
        Ok(is_old || audit.rotate_size.is_some_and(|limit| size >= limit.0))
    }

    /// Only the oldest, so that the chain has no gap; and only what neither a restart nor the bucket still needs.
    async fn delete(&self, oldest: Option<&Folder>) -> Result<bool> {
        let Some(after) = self.config.audit.delete_after else { return Ok(false) };
        block_in_place(|| sealed::finish_deleting(&self.config.state))?;
        let Some(log) = oldest.filter(|log| log.sealed_at().is_some_and(|at| is_past(at, after))) else {
            return Ok(false);
        };
        let checkpoint = log.checkpoint()?;
        if let Some(replica) = &self.keeper.replica
            && !replica.has_shipped(&checkpoint).await
        {
            return Ok(false);
        }
        block_in_place(|| {
            if self.keeper.writer.lock().unrestated.is_some() {
                return Ok(false);
            }
            sealed::delete(&self.config.state, log)?;
            tracing::info!("the sealed log {} is deleted, by `delete_after`", checkpoint.origin);
            Ok(true)
        })
    }

    fn settle(&mut self, sealed: &[Folder], live: Option<Folder>) -> Result<bool> {
        let (index, may_index) = (Index::of(&self.config.state), self.has_time_to_index());
        if !std::mem::replace(&mut self.has_swept_index, true) {
            self.sweep(&index)?;
        }
        let live = live.and_then(|log| Some((log.segment_path(log.segments().ok()?.pop()?), log, false)));
        let compresses = self.config.audit.compress;
        for (name, log, compresses) in sealed.iter().map(|log| (log.path.clone(), log.clone(), compresses)).chain(live)
        {
            if self.settled.0.contains(&name) {
                continue;
            }
            let worked = match if compresses { sealed::compress_next(&log) } else { Ok(false) } {
                Ok(false) if may_index => index.add_next(&log),
                Ok(false) => continue,
                worked => worked,
            };
            if matches!(worked, Ok(true)) {
                return worked;
            }
            self.settled.0.insert(name);
            worked?;
        }
        Ok(false)
    }

    fn has_time_to_index(&mut self) -> bool {
        let (writer, (counted_at, counted, _)) = (self.keeper.writer.lock(), self.pace);
        if counted_at.elapsed() >= TICK {
            let count = writer.number_for_gate(writer.log.next_seq());
            let is_busy = count.saturating_sub(counted) as f64 > BUSY as f64 * counted_at.elapsed().as_secs_f64();
            self.pace = (Instant::now(), count, is_busy);
        }
        !self.pace.2 && writer.fault.is_none()
    }

    /// Drops the index of logs that were deleted or archived.
    fn sweep(&self, index: &Index) -> Result<()> {
        let checkpoints: Vec<_> = {
            // So that no rotation hides a log.
            let _writer = self.keeper.writer.lock();
            Folder::chain(&self.config.state.audit())?.iter().filter_map(|log| log.checkpoint().ok()).collect()
        };
        index.keep_only(&checkpoints);
        Ok(())
    }
}

fn is_past(time: Timestamp, period: Period) -> bool {
    time <= Timestamp::now() - period.0
}
