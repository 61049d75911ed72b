//! The door that a run uses: the running one, or one that is started for it and stays while any run needs it.
//!
//! Every run holds a shared lock on one file. A door that was started for runs closes once it gets that lock alone.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use super::program::{self, Transcript};
use crate::config::{Config, State};
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};
use crate::link::{self, Order, Outcome, Sent, Status};

/// Longer than a door takes to drain, or to start if it has nothing to fetch.
const DOOR_WAIT: Duration = Duration::from_secs(60);

pub struct RunDoor {
    pub status: Status,
    lock: File,
    started: Option<Child>,
}

impl RunDoor {
    pub fn find_or_start(config: &Config) -> Result<Self> {
        config.state.create()?;
        let lock = open_lock(&config.state)?;
        program::poll(DOOR_WAIT, || lock.try_lock_shared().ok()).ok_or_else(|| {
            Error::failed("the door of an earlier run has not closed in 60 s. See it with `door status`")
        })?;
        let (mut started, messages) = (None::<Child>, Transcript::new()?);
        let mut look = || -> Result<Option<Status>> {
            // In this order: a door that lost the race to start has ended only once the winner answers.
            let has_failed = started.as_mut().is_some_and(|door| !matches!(door.try_wait(), Ok(None)));
            match link::send(&config.state, &Order::Status)? {
                Sent::Answered(Outcome::Status(status)) => return Ok(status.ready.then_some(*status)),
                _ if has_failed => return Err(Error::failed(messages.end()).context("no door would start")),
                _ if started.is_some() => {}
                _ => started = Some(start(config, &messages)?),
            }
            Ok(None)
        };
        let limit = config.fill_wait.0.saturating_add(DOOR_WAIT);
        let status = program::poll(limit, || look().transpose()).unwrap_or_else(|| {
            Err(Error::failed(format!("the door has not opened in {} s. See it with `door status`", limit.as_secs())))
        })?;
        Ok(Self { status, lock, started })
    }

    /// A door that stays up for other runs is reloaded if `list` has changed, so that a run does not depend on those.
    /// Any other is its operator's to reload.
    pub fn catch_up(&mut self, config: &Config, list: &str, digest: impl FnOnce() -> Option<Digest>) -> Result<()> {
        let in_force = self.status.lists.iter().find(|own| own.name == list).map(|own| own.policy);
        if self.started.is_some() || self.status.replay.is_some() || digest().is_none_or(|it| Some(it) == in_force) {
            return Ok(());
        }
        let arguments = std::fs::read(format!("/proc/{}/cmdline", self.status.pid)).unwrap_or_default();
        if !arguments.split(|byte| *byte == 0).any(|argument| argument == b"--for-runs") {
            tracing::warn!("the list `{list}` has changed since the door read it. Run `door reload`");
        } else if let Sent::Answered(Outcome::Status(status)) = link::send(&config.state, &Order::Reload)? {
            self.status = *status;
        }
        Ok(())
    }

    /// Waits for a door that this run started and no other needs, so that the next command finds the state free.
    pub fn leave(self) {
        let Self { lock, started, .. } = self;
        let others_stay = lock.unlock().is_ok() && lock.try_lock().is_err() && lock.try_lock_shared().is_ok();
        drop(lock);
        if let Some(mut door) = started.filter(|_| !others_stay) {
            program::wait(&mut door, Duration::from_secs(5));
        }
    }
}

/// For `serve`: ends this process as a service manager would, once no run is left.
pub fn close_after_last_run(state: &State) -> Result<()> {
    let lock = open_lock(state)?;
    std::thread::spawn(move || {
        let _ = lock.lock();
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM);
        // New runs must wait until this door is gone.
        std::mem::forget(lock);
    });
    Ok(())
}

fn start(config: &Config, messages: &Transcript) -> Result<Child> {
    let mut command = program::door(&["serve", "--for-runs", "--listen=127.0.0.1:0", "--config"]);
    command.arg(&config.path).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(messages.sink()?);
    program::spawn(&mut command)
}

fn open_lock(state: &State) -> Result<File> {
    let path = state.root().join("runs.lock");
    File::options().create(true).append(true).open(&path).at("open", &path)
}
