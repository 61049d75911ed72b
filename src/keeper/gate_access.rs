//! A keeper that runs as root reads any file, and the gate, which has no capabilities, does not.

use std::path::Path;

use crate::error::Result;

/// Fails if a confined gate could not open the file `name` of the store's `folder`.
#[cfg(target_os = "linux")]
pub fn require(folder: &Path, name: &str) -> Result<()> {
    use rustix::fs::{Mode, OFlags, openat};
    use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

    use crate::error::AtPath;

    let Some(held) = capabilities(None).ok().filter(|held| !held.effective.is_empty()) else { return Ok(()) };
    let (path, folder) = (folder.join(name), std::fs::File::open(folder).at("open", folder)?);
    // Capabilities are each thread's own. Where they cannot be changed, the gate keeps its own too.
    if set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held }).is_err() {
        return Ok(());
    }
    let opened = openat(folder, name, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty());
    set_capabilities(None, held).and(opened).map(drop).at("let the gate read", &path)
}

#[cfg(not(target_os = "linux"))]
pub fn require(_folder: &Path, _name: &str) -> Result<()> {
    Ok(())
}
