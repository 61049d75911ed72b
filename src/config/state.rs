//! Where things are in the state folder.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::gitignore;
use crate::error::{AtPath, Result};

/// For a state folder that is also the project's own, where not everything can be ignored.
const SECRETS: [&str; 9] =
    ["/*.key", "/*.key.next", "/audit/", "/audit.*/", "/audit.ring*", "/store/", "/spool/", "/cache/", "/passes.json"];

#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
pub struct State(pub PathBuf);

impl State {
    pub const RELAY_SOCKET: &str = "gate.sock";

    /// Makes the folder, for its owner alone, and keeps it out of git.
    pub fn create(&self) -> Result<()> {
        self.create_folder()?;
        let is_shared = [".git", "door.toml"].iter().any(|name| self.0.join(name).exists());
        // A full or read-only disk must not stop a lockdown, and the next command tries again.
        if let Err(error) = gitignore::add(&self.0, if is_shared { &SECRETS } else { &["*"] }) {
            tracing::debug!("{error}");
        }
        Ok(())
    }

    pub fn create_folder(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).at("create", &self.0)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub fn audit(&self) -> PathBuf {
        self.0.join("audit")
    }

    pub fn signing_key(&self) -> PathBuf {
        self.0.join("signing.key")
    }

    pub fn pass_key(&self) -> PathBuf {
        self.shared_key("DOOR_PASS_KEY_FILE", "pass.key")
    }

    pub fn ca_certificate(&self) -> PathBuf {
        self.shared_key("DOOR_CA_CERT_FILE", "ca.pem")
    }

    pub fn ca_key(&self) -> PathBuf {
        self.shared_key("DOOR_CA_KEY_FILE", "ca.key")
    }

    /// All of the state that a relay is given.
    pub fn relay_folder(&self) -> PathBuf {
        self.0.join("relay")
    }

    pub fn relay_socket(&self) -> PathBuf {
        self.relay_folder().join(Self::RELAY_SOCKET)
    }

    /// What can be worked out again: deleting it costs only time.
    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// What replicas have in common may be mounted elsewhere, read-only.
    fn shared_key(&self, variable: &str, name: &str) -> PathBuf {
        std::env::var_os(variable).filter(|path| !path.is_empty()).map_or_else(|| self.0.join(name), PathBuf::from)
    }
}
