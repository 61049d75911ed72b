//! The socket on which relays reach the gate.

use std::fs::{self, Permissions};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use crate::config::State;
use crate::error::{AtPath, Result};
use crate::link::with_short_path;

/// Dropping it removes the socket. Its folder stays, since relays have that mounted and must find the next door.
pub struct RelaySocket {
    listener: UnixListener,
    path: PathBuf,
}

impl RelaySocket {
    /// The caller holds the state's lock, so a socket that is there is a dead door's.
    pub fn bind(state: &State) -> Result<Self> {
        let (folder, path) = (state.relay_folder(), state.relay_socket());
        // A relay may run as any user. The state folder keeps out all who were not given this one as a mount.
        if !folder.exists() {
            fs::create_dir(&folder).at("create", &folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o755)).at("create", &folder)?;
        }
        let _ = fs::remove_file(&path);
        let listener = with_short_path(&path, UnixListener::bind).at("listen on", &path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o666)).at("listen on", &path)?;
        listener.set_nonblocking(true).at("listen on", &path)?;
        Ok(Self { listener, path })
    }
}

impl AsFd for RelaySocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Drop for RelaySocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
