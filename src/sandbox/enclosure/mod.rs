//! Runs a program of this host in namespaces of its own, with loopback as its only network.
//!
//! Three processes take part. This one stays outside, holds the pass and is the relay. Its child makes the
//! namespaces. That one's child is the first process in them: it opens the relay's ports, hands them out over a
//! socket, gives up its privileges, and starts the program. It ends when that socket closes, and the kernel then
//! ends all that is inside.

mod confine;
pub mod inside;
mod mounts;
mod namespaces;
mod ports;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::clients::Settings;
use super::signals::Signals;
use super::{FAILED, Site, program, volumes};
use crate::config::State;
use crate::error::{AtPath, Error, Result};
use crate::link::with_short_path;
use crate::relay::{Door, Inlet, Relay, Token};

const START_WAIT: Duration = Duration::from_secs(60);

/// What a command keeps of this process's variables, with those that start with `LC_`. Any other may be a credential.
const KEPT: [&str; 19] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Occupant {
    /// It gets a user namespace, and no privilege.
    Command,
    /// It is root already, and stays so, to make a container for each step.
    Builder,
}

/// What the two inner processes are told.
#[derive(Serialize, Deserialize)]
struct Plan {
    occupant: Occupant,
    /// Where the ports are handed out.
    socket: PathBuf,
    hidden: Vec<PathBuf>,
    /// An empty file to cover others with.
    blank: PathBuf,
    read_only: Vec<PathBuf>,
}

pub struct Enclosure {
    pub occupant: Occupant,
    /// A program that starts the rest, with its arguments.
    pub launcher: Vec<OsString>,
    pub variables: BTreeMap<OsString, OsString>,
    pub command: Vec<OsString>,
}

impl Enclosure {
    /// `variables` are `NAME=VALUE`, or the `NAME` of one of this process's.
    pub fn for_command(command: Vec<OsString>, variables: &[String]) -> Self {
        let is_kept = |name: &str| KEPT.contains(&name) || name.starts_with("LC_");
        let kept = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_kept));
        let given = variables.iter().filter_map(|variable| match variable.split_once('=') {
            Some((name, value)) => Some((name.into(), value.into())),
            None => Some((variable.into(), std::env::var_os(variable)?)),
        });
        Self { occupant: Occupant::Command, launcher: Vec::new(), variables: kept.chain(given).collect(), command }
    }

    /// Gives the program's exit status.
    pub fn run(&self, site: &Site) -> Result<u8> {
        let settings = Settings::for_this_host(site)?;
        let plan = Plan {
            occupant: self.occupant,
            socket: site.folder.join("ports.sock"),
            hidden: volumes::outermost(&site.private_paths()?),
            blank: site.write("blank", "")?,
            read_only: settings.mounts.iter().map(|mount| mount.source.clone()).collect(),
        };
        let listener = with_short_path(&plan.socket, UnixListener::bind).at("listen on", &plan.socket)?;
        // The command can rename the folders above the gate's socket, and put a link to another in its place.
        let sockets = File::open(site.gate.relay_folder()).at("open", &site.gate.relay_folder())?;
        let gate = Door::Socket(format!("/proc/self/fd/{}/{}", sockets.as_raw_fd(), State::RELAY_SOCKET).into());
        let signals = Signals::catch()?;
        // What this process inherited may be a socket, or a file that is hidden.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let child = program::spawn(&mut self.outer_command(&plan, &settings)?)?;
        let Some(lifeline) = await_start(listener, &child)? else { return Ok(FAILED) };
        let _ = std::fs::remove_file(&plan.socket);

        let cannot_relay = |error| Error::failed(format!("cannot start the relay: {error}"));
        let inlet = Inlet::Ports(ports::receive(&lifeline).map_err(cannot_relay)?, Token::Given(site.token.into()));
        let _relay = Relay::new(inlet, gate).start().map_err(cannot_relay)?;
        Ok(signals.stand_in_for(child))
    }

    fn outer_command(&self, plan: &Plan, settings: &Settings) -> Result<Command> {
        let plan =
            serde_json::to_string(plan).map_err(|error| Error::usage(format!("a path of the door's: {error}")))?;
        let mut command = program::door(&[]);
        if let Some((launcher, arguments)) = self.launcher.split_first() {
            command = Command::new(launcher);
            command.args(arguments).arg(program::path_of_door()?);
        }
        command.args(["enclose", &plan, "--"]).args(&self.command);
        command.env_clear().envs(&settings.variables).envs(&self.variables);
        Ok(command)
    }
}

/// `None` if the child ended first, in which case it has said why.
fn await_start(listener: UnixListener, child: &Child) -> Result<Option<UnixStream>> {
    let cannot = |why: String| Error::failed(format!("the sandbox did not start: {why}"));
    listener.set_nonblocking(true).map_err(|error| cannot(error.to_string()))?;
    // In this order, since a quick command may have connected and ended since the last look.
    let look = || {
        let has_ended = has_ended(child);
        listener.accept().ok().map(|(socket, _)| Some(socket)).or(has_ended.then_some(None))
    };
    program::poll(START_WAIT, look).ok_or_else(|| cannot(format!("it took over {} s", START_WAIT.as_secs())))
}

/// Leaves its status to be collected.
fn has_ended(child: &Child) -> bool {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}
