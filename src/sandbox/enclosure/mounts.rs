//! What an enclosure sees of the host's files: all but the door's own, and none of the host's processes.

use std::path::Path;

use nix::mount::{MsFlags, mount};

use super::{Occupant, Plan, namespaces};
use crate::error::{AtPath, Result};

const NOTHING: Option<&str> = None;
const INERT: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

pub fn arrange(plan: &Plan) -> Result<()> {
    let here = std::env::current_dir().at("find", Path::new("."))?;
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING)
        // The host's /proc leads to its processes' variables, and through their roots to what is hidden here.
        .and_then(|()| mount(Some("proc"), "/proc", Some("proc"), INERT, NOTHING))
        .map_err(|error| namespaces::refused("mount the sandbox's /proc", &error.into()))?;
    for path in &plan.read_only {
        bind_read_only(path, path)?;
    }
    for path in &plan.hidden {
        match path.is_dir() {
            true => cover(path, INERT | MsFlags::MS_RDONLY)?,
            false => bind_read_only(&plan.blank, path)?,
        }
    }
    if plan.occupant == Occupant::Builder {
        // A builder needs sockets of its own, so it cannot be kept from all. A Dockerfile can name the engine's.
        cover(Path::new("/run"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV)?;
    }
    // The working directory may be one of those, and would stay the one beneath.
    std::env::set_current_dir(&here).at("enter", &here)
}

fn cover(folder: &Path, flags: MsFlags) -> Result<()> {
    mount(Some("door"), folder, Some("tmpfs"), flags, Some("mode=755")).at("hide", folder)
}

fn bind_read_only(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, NOTHING, MsFlags::MS_BIND, NOTHING).at("mount", target)?;
    // A user namespace may clear none of the flags that the host's mount has, so it sets them all.
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | INERT;
    mount(NOTHING, target, NOTHING, flags, NOTHING).at("mount", target)
}
