//! Puts a command, a container or a build where loopback is the only network, with a relay on it.

pub mod builder;
pub mod clients;
pub mod container;
pub mod enclosure;
pub mod engine;
mod families;
pub mod janitor;
pub mod label;
pub mod network;
mod program;
pub mod run_door;
pub mod sidecar;
pub mod signals;
pub mod step;
pub mod unstarted;
mod volumes;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{Config, State};
use crate::error::{AtPath, Result};

/// The exit status of the door's own failures, which is also Docker's.
pub const FAILED: u8 = 125;

/// What every kind of sandbox is made from.
pub struct Site<'a> {
    pub config: &'a Config,
    /// Where its relay finds the gate's socket.
    pub gate: &'a State,
    /// The authority that its clients are to trust.
    pub ca_pem: &'a str,
    /// Of its pass.
    pub name: &'a str,
    pub token: &'a str,
    /// This run's own, which only its owner can enter.
    pub folder: &'a Path,
}

/// A file or folder of the host, at a path of the sandbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

/// The door's own files and folders, whether or not they exist, as absolute paths.
pub fn private_paths(config: &Config) -> Result<Vec<PathBuf>> {
    let folders = [config.state.root().to_owned(), config.allowlists.clone()];
    let lists = fs::read_dir(&config.allowlists).into_iter().flatten().flatten();
    folders
        .into_iter()
        .chain(lists.map(|entry| entry.path()).filter(|path| path.is_symlink()))
        .chain(config.files())
        .map(|path| std::path::absolute(&path).at("find", &path))
        .collect()
}

impl Site<'_> {
    fn private_paths(&self) -> Result<Vec<PathBuf>> {
        private_paths(self.config)
    }

    /// Writes a file below this run's folder, which any user of a sandbox can read once it is mounted.
    fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder.join(&name);
        self.make_folder(name.as_ref().parent().unwrap_or(Path::new("")))?;
        fs::write(&path, bytes).at("write", &path)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).at("write", &path)?;
        Ok(path)
    }

    fn make_folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let mut path = self.folder.to_owned();
        for part in name.as_ref() {
            path.push(part);
            fs::create_dir_all(&path).at("create", &path)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).at("create", &path)?;
        }
        Ok(path)
    }
}
