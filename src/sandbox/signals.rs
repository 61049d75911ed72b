//! Stands in for a child: its signals are passed on, and its exit status is given back.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, wait, waitpid};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::flag::register_conditional_default;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::FAILED;
use crate::error::{Error, Result};

/// The signals that ask a process to end.
const ENDINGS: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Whether one of those came while a child ran. The child's own status need not show it.
pub static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// A handler stays once it is set, so this has it do what no handler would.
static IS_FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub struct Signals(SignalsInfo<WithRawSiginfo>);

impl Signals {
    /// Until this is dropped they wait for the child, and no longer end this process.
    pub fn catch() -> Result<Self> {
        IS_FATAL.store(false, Ordering::Relaxed);
        let endings = Vec::from_iter(ENDINGS.into_iter().filter(|signal| *signal != SIGHUP || !ignores_hangups()));
        let catch = || {
            endings.iter().try_for_each(|signal| register_conditional_default(*signal, IS_FATAL.clone()).map(drop))?;
            SignalsInfo::new(endings.iter().chain(&[SIGCHLD, SIGUSR1, SIGUSR2]))
        };
        catch().map(Self).map_err(|error| Error::failed(format!("cannot handle signals: {error}")))
    }

    /// Gives the exit status as a shell would.
    pub fn stand_in_for(self, child: Child) -> u8 {
        self.stand_in(child, true)
    }

    /// For a child that may be in a process group of its own.
    pub fn stand_in(mut self, child: Child, is_in_this_group: bool) -> u8 {
        let child = Pid::from_child(&child);
        loop {
            match reap(child) {
                Ok(Some(status)) => {
                    self.0.pending().for_each(|caught| take_note(caught.si_signo));
                    return as_in_a_shell(status);
                }
                Ok(None) => {}
                Err(_) => return FAILED,
            }
            for caught in self.0.wait() {
                take_note(caught.si_signo);
                // A terminal sends these to the whole group, and a second Ctrl-C often means "at once".
                let has_it = matches!(caught.si_signo, SIGINT | SIGQUIT)
                    && caught.si_code == libc::SI_KERNEL
                    && is_in_this_group;
                if let Some(signal) =
                    Signal::from_named_raw(caught.si_signo).filter(|it| *it != Signal::CHILD && !has_it)
                {
                    let _ = kill_process(child, signal);
                }
            }
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        IS_FATAL.store(true, Ordering::Relaxed);
    }
}

/// As it does under `nohup`.
pub fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}

fn take_note(signal: i32) {
    WAS_INTERRUPTED.fetch_or(ENDINGS.contains(&signal), Ordering::Relaxed);
}

/// The first process of a namespace also inherits every orphan in it.
fn reap(child: Pid) -> rustix::io::Result<Option<WaitStatus>> {
    if !rustix::process::getpid().is_init() {
        return Ok(waitpid(Some(child), WaitOptions::NOHANG)?.map(|(_, status)| status));
    }
    loop {
        match wait(WaitOptions::NOHANG)? {
            Some((ended, _)) if ended != child => {}
            ended => return Ok(ended.map(|(_, status)| status)),
        }
    }
}

fn as_in_a_shell(status: WaitStatus) -> u8 {
    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(FAILED)
}
