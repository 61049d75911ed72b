//! What the keeper does by the clock, and never because of a request.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::task::block_in_place;

use super::Keeper;
use crate::audit::Event;
use crate::config::units::Period;
use crate::error::{AtPath, Result};
use crate::store::require_free_space;

const TICK: Duration = Duration::from_millis(250);
const SIGN_EVERY: Duration = Duration::from_millis(400);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// How late `revoke_after` may act, or a sixteenth of its time if that is less.
const END_OLD_PASSES_EVERY: Duration = Duration::from_secs(3600);
/// So that a log whose end was cut off shows it by its silence.
const HEARTBEAT_EVERY: Duration = Duration::from_secs(60);
const RENEW_EVERY: Duration = Duration::from_secs(24 * 3600);

struct Timer(Instant);

impl Timer {
    fn is_due(&mut self, every: Duration) -> bool {
        let due = self.0.elapsed() >= every;
        if due {
            self.0 = Instant::now();
        }
        due
    }
}

pub async fn run(keeper: Arc<Keeper>) {
    let [mut sign, mut retry, mut heartbeat, mut renew, mut witness] = [(); 5].map(|()| Timer(Instant::now()));
    let mut old_passes = None;
    let (mut last_seq, mut last_complaint) = (0, String::new());
    loop {
        tokio::time::sleep(TICK).await;
        let config = keeper.config();
        let done = block_in_place(|| {
            exit_if_state_was_replaced(&keeper);
            watch_free_space(&keeper);
            let watched = keeper.watch_store();
            keeper.report_damage();
            keeper.writer.lock().tend_switches();
            // A failure is noted as the log's fault.
            let _ = keeper.writer.lock().record_aborts();
            if retry.is_due(RETRY_EVERY) {
                keeper.retry_pins();
            }
            if heartbeat.is_due(HEARTBEAT_EVERY) {
                let mut writer = keeper.writer.lock();
                if writer.log.next_seq() == last_seq {
                    writer.append([Event::Heartbeat])?;
                }
                last_seq = writer.log.next_seq();
            }
            let signed = sign.is_due(SIGN_EVERY).then(|| sign_log(&keeper));
            let saved = Some(save_usage(&keeper));
            let ended = config.revoke_after.map(|after| end_old_passes(&keeper, after, &mut old_passes));
            let witnessed = witness.is_due(config.audit.webhook_every.0).then(|| send_checkpoint(&keeper));
            [Some(watched), Some(keeper.refresh(renew.is_due(RENEW_EVERY))), signed, saved, ended, witnessed]
                .into_iter()
                .flatten()
                .collect::<Result<()>>()
        });
        if let Err(error) = done
            && error.to_string() != std::mem::replace(&mut last_complaint, error.to_string())
        {
            tracing::error!("{error}");
        }
    }
}

/// It ends as a crash does, since closing in order would write over the new folder's files, and remove its sockets.
pub fn exit_if_state_was_replaced(keeper: &Keeper) {
    if let Err(error) = keeper.writer.lock().require_own_state() {
        tracing::error!("{error}");
        std::process::exit(1);
    }
}

pub fn watch_free_space(keeper: &Keeper) {
    let config = keeper.config();
    // First, since a rotation moves the folder away for a moment.
    let mut writer = keeper.writer.lock();
    let no_room = require_free_space(&config.state.audit(), config.limits.free_space.0).err();
    if std::mem::replace(&mut writer.no_room, no_room).is_some() != writer.no_room.is_some() {
        writer.note_fault(None);
    }
}

/// The writing is done outside the lock, so that requests go on.
fn sign_log(keeper: &Keeper) -> Result<()> {
    let checkpoint = keeper.writer.lock().log.checkpoint();
    let signed = checkpoint.and_then(|new| new.map_or(Ok(()), |checkpoint| checkpoint.publish().map(drop)));
    keeper.writer.lock().unsigned = signed.clone().err();
    signed
}

/// So is the syncing.
fn save_usage(keeper: &Keeper) -> Result<()> {
    let unsynced = {
        let writer = &mut *keeper.writer.lock();
        writer.usage.tend(&writer.log)?
    };
    unsynced.map_or(Ok(()), |file| file.sync_data().at("write", Path::new("passes.json")))
}

fn end_old_passes(keeper: &Keeper, after: Period, last: &mut Option<Instant>) -> Result<()> {
    if last.is_some_and(|last| last.elapsed() < (after.0 / 16).min(END_OLD_PASSES_EVERY)) {
        return Ok(());
    }
    *last = Some(Instant::now());
    keeper.writer.lock().end_old_passes(after, |message| keeper.gate.tell(message))
}

/// Gives the newest checkpoint to someone other than the operator.
pub fn send_checkpoint(keeper: &Keeper) -> Result<()> {
    let Some(hook) = keeper.published.lock().hooks.checkpoints.clone() else { return Ok(()) };
    let mut writer = keeper.writer.lock();
    let (checkpoint, size) = (writer.log.sign()?, writer.log.next_seq());
    hook.send(json!({"text": format!("door checkpoint at {size} records:\n```{checkpoint}```"), "checkpoint": checkpoint, "size": size}));
    Ok(())
}
