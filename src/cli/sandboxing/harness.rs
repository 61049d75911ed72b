//! `--for-harness`, on the commands that end by themselves.

use rustix::process::{Signal, getpgrp, getpid, kill_process, kill_process_group};

use super::hold::await_the_end;
use super::session::Work;

#[derive(Clone, Copy, clap::Args)]
pub struct Harness {
    /// Stop when standard input ends, and print the whole account as the last line of standard output
    #[arg(long)]
    for_harness: bool,
}

impl Harness {
    /// From here on, a harness that is killed takes this command with it.
    pub fn adopt(self, work: Work<'_>) -> Work<'_> {
        if !self.for_harness || work.is_for_harness {
            return work;
        }
        std::thread::spawn(|| {
            await_the_end();
            // A group that this process leads has only its helpers, and those would go on writing in its folder.
            let end = if getpgrp() == getpid() { kill_process_group } else { kill_process };
            let _ = end(getpid(), Signal::TERM);
        });
        Work { is_for_harness: true, ..work }
    }
}
