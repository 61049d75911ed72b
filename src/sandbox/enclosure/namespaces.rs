//! Makes the namespaces, or says why this system will not.

use std::{fs, io};

use nix::sched::{CloneFlags, unshare};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::Occupant;
use crate::error::{Error, Result};

/// Settings that forbid user namespaces: the name, the value that does, and one that does not.
const SWITCHES: [(&str, &str, &str); 4] = [
    ("user.max_user_namespaces", "0", "10000"),
    ("user.max_net_namespaces", "0", "10000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
];

/// This process's next child is the first of the new PID namespace.
pub fn enter(occupant: Occupant) -> Result<()> {
    let flags =
        CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
    let entered = match occupant {
        Occupant::Command => enter_as_this_user(flags),
        Occupant::Builder => unshare(flags).map_err(io::Error::from),
    };
    entered.map_err(|error| refused("make namespaces for the sandbox", &error))
}

fn enter_as_this_user(flags: CloneFlags) -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(flags | CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // A user other than root would lose these when the next process starts, which needs them to set up.
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN | CapabilitySet::SETPCAP;
    let held = rustix::thread::capabilities(None)?;
    rustix::thread::set_capabilities(None, CapabilitySets { inheritable: needed, ..held })?;
    Ok(needed
        .iter()
        .try_for_each(|capability| rustix::thread::configure_capability_in_ambient_set(capability, true))?)
}

/// AppArmor allows the namespaces and refuses their use, so a later step may have the same causes.
pub fn refused(doing: &str, error: &io::Error) -> Error {
    let is_set = |(name, forbids, _): &&(&str, &str, &str)| {
        fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).is_ok_and(|value| value.trim() == *forbids)
    };
    let cause = match SWITCHES.iter().find(is_set) {
        Some((name, forbids, allows)) => format!("{name} is {forbids} here. As root, run `sysctl {name}={allows}`"),
        None => "A container's or a service's profile may forbid namespaces here. Run this on the host".into(),
    };
    Error::failed(format!("cannot {doing}: {error}, so nothing was run. {cause}"))
}
