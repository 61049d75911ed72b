//! A process that outlives a run, however that ends, and removes what it left.
//!
//! It reads its chores from a pipe, and starts on them when that closes, which even `kill -9` brings about.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::program;
use crate::config::{Config, State};
use crate::error::{Error, Result};
use crate::keeper;
use crate::link::{Order, Remarks};
use crate::policy::pass::PassId;

const COMMAND_WAIT: Duration = Duration::from_secs(300);
/// A process that is still dying may write in a folder as it is removed.
const FOLDER_WAIT: Duration = Duration::from_secs(10);
/// Only the end of a listing is kept, and its first line may be cut. So many of its last are whole.
const NAMES_AT_ONCE: usize = 25;
/// A removal fails while another of the same thing is under way. It is tried again each second.
const REMOVAL_TRIES: usize = 30;

/// They are done in the order of their kinds, and then in that in which they were given.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Chore {
    Revoke {
        state: PathBuf,
        name: String,
        /// With none, every pass of the name.
        pass: Option<PassId>,
    },
    /// A program and its arguments.
    Run(Vec<String>),
    /// Two such: the second is given what the first prints, one name on each line, until that is nothing.
    RemoveListed {
        list: Vec<String>,
        remove: Vec<String>,
    },
    RemoveFolder(PathBuf),
}

#[derive(Serialize, Deserialize)]
enum Message {
    Add(Chore),
    Done(Chore),
}

/// Dropping it sets it to work.
pub struct Janitor(Child);

impl Janitor {
    pub fn start() -> Result<Self> {
        // Out of the terminal's group, and holding none of the pipes on which a harness waits.
        let mut command = program::door(&["janitor"]);
        command.process_group(0).current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        program::spawn(&mut command).map(Self)
    }

    /// Call it before making what the chore removes.
    pub fn add(&self, chore: Chore) -> Result<()> {
        self.tell(&Message::Add(chore))
    }

    /// Does a chore here and now, so that a failure can be reported. If it fails, the janitor tries again.
    pub fn do_now(&self, chore: Chore) -> Result<()> {
        chore.carry_out()?;
        let _ = self.tell(&Message::Done(chore));
        Ok(())
    }

    fn tell(&self, message: &Message) -> Result<()> {
        let tell = || {
            let mut pipe = self.0.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
            pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())
        };
        tell().map_err(|error: io::Error| Error::failed(format!("cannot arrange for this run's cleaning up: {error}")))
    }
}

/// The janitor's own process. One chore that fails keeps it from no other.
pub fn run() {
    let mut chores = Vec::new();
    for line in io::stdin().lock().lines().map_while(io::Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Message::Add(chore)) => chores.push(chore),
            Ok(Message::Done(chore)) => chores.retain(|other| *other != chore),
            Err(_) => {}
        }
    }
    chores.sort_by_key(|chore| match chore {
        Chore::Revoke { .. } => 0,
        Chore::Run(_) | Chore::RemoveListed { .. } => 1,
        Chore::RemoveFolder(_) => 2,
    });
    chores.iter().for_each(|chore| drop(chore.carry_out()));
}

impl Chore {
    fn carry_out(&self) -> Result<()> {
        match self {
            // Revoking in a state that has been removed would make it anew.
            Self::Revoke { state, .. } if !state.exists() => Ok(()),
            Self::Revoke { state, name, pass } => {
                let config = Config { state: State(state.clone()), ..Config::default() };
                let remarks = Remarks { by: None, why: Some("its run ended".into()) };
                keeper::carry_out(&config, Order::revoke(name.clone(), *pass).with(remarks)).map(drop)
            }
            Self::Run(words) => output_of(words).map(drop),
            Self::RemoveListed { list, remove } => remove_listed(list, remove),
            Self::RemoveFolder(path) => {
                let remove = || (std::fs::remove_dir_all(path).is_ok() || !path.exists()).then_some(());
                program::poll(FOLDER_WAIT, remove)
                    .ok_or_else(|| Error::failed(format!("cannot remove {}", path.display())))
            }
        }
    }
}

fn remove_listed(list: &[String], remove: &[String]) -> Result<()> {
    let (mut earlier, mut tries, mut removed) = (String::new(), 0, Ok(()));
    loop {
        let listed = output_of(list)?;
        if listed.is_empty() {
            return Ok(());
        }
        if listed == earlier {
            tries += 1;
            if tries == REMOVAL_TRIES {
                return removed.and_then(|()| Err(Error::failed(format!("{} leaves {listed}", remove.join(" ")))));
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        let names = listed.lines().rev().take(NAMES_AT_ONCE).map(String::from);
        removed = output_of(&Vec::from_iter(remove.iter().cloned().chain(names))).map(drop);
        earlier = listed;
    }
}

fn output_of(words: &[String]) -> Result<String> {
    let Some((name, arguments)) = words.split_first() else { return Ok(String::new()) };
    program::output(Command::new(name).args(arguments), COMMAND_WAIT)
}
