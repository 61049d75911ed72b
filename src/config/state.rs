//! Where things are in the state folder.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::error::{AtPath, Result};

#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
pub struct State(pub PathBuf);

impl State {
    /// Makes the folder, for its owner alone.
    pub fn create(&self) -> Result<()> {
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

    /// What can be worked out again: deleting it costs only time.
    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// What replicas have in common may be mounted elsewhere, read-only.
    fn shared_key(&self, variable: &str, name: &str) -> PathBuf {
        std::env::var_os(variable).filter(|path| !path.is_empty()).map_or_else(|| self.0.join(name), PathBuf::from)
    }
}
