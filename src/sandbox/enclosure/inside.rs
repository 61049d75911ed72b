//! The two inner processes of an enclosure. Any step that fails ends them before the program starts.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::process::Command;

use super::{Occupant, Plan, confine, mounts, namespaces, ports};
use crate::error::{AtPath, Error, Result};
use crate::link::with_short_path;
use crate::sandbox::signals::Signals;
use crate::sandbox::{FAILED, program};

/// A shell's, for a program that is not there and one that cannot be run.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

/// The process must have one thread. It gives the program's exit status.
pub fn run(plan_text: &str, is_first: bool, command: &[OsString]) -> Result<u8> {
    let plan: Plan = serde_json::from_str(plan_text).map_err(|error| Error::usage(error.to_string()))?;
    let signals = Signals::catch()?;
    if !is_first {
        namespaces::enter(plan.occupant)?;
        let first = program::spawn(program::door(&["enclose", "--first", plan_text, "--"]).args(command))?;
        return Ok(signals.stand_in_for(first));
    }
    prepare(&plan)?;
    let (name, arguments) = command.split_first().ok_or_else(|| Error::usage("there is no command to run"))?;
    match Command::new(name).args(arguments).spawn() {
        Ok(child) => Ok(signals.stand_in_for(child)),
        Err(error) => {
            tracing::error!("cannot run {}: {error}", crate::text::printable(&name.to_string_lossy()));
            Ok(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE })
        }
    }
}

fn prepare(plan: &Plan) -> Result<()> {
    if !rustix::process::getpid().is_init() {
        return Err(Error::usage("this is a part of `door run`, and no command of its own"));
    }
    let listeners = ports::open().map_err(|error| namespaces::refused("open the sandbox's loopback", &error))?;
    let mut lifeline = with_short_path(&plan.socket, UnixStream::connect).at("connect to", &plan.socket)?;
    ports::send(&lifeline, &listeners).at("write to", &plan.socket)?;
    mounts::arrange(plan)?;
    if plan.occupant == Occupant::Command {
        confine::confine()?;
    }
    std::thread::spawn(move || {
        let _ = lifeline.read_to_end(&mut Vec::new());
        std::process::exit(FAILED.into());
    });
    Ok(())
}
