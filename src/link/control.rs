//! What the keeper tells the gate, and the little that the gate may ask.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::IpNet;
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

use crate::config::{Config, Limits, Measure};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::Alias;
use crate::policy::pass::{Controls, Pass, PassId, Spent};
use crate::store::Stamp;

/// The first frame. One byte goes before it, with descriptors: the relays' socket, the sandbox port, the proxy port
/// if there is one, and then a socket for the records of each event loop but the first.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub store: PathBuf,
    pub confine: bool,
    /// How many of the descriptors are listeners.
    pub listeners: usize,
}

impl Setup {
    pub const MOST_DESCRIPTORS: usize = 3 + Config::MOST_EVENT_LOOPS;
}

#[derive(Serialize, Deserialize)]
pub enum ToGate {
    /// A snapshot, which takes effect when `Settings` name it.
    Table {
        policy: Digest,
        json: String,
    },
    Settings(Box<Settings>),
    Controls(Controls),
    /// Adds to the controls, which may be too large to send again for each sandbox that ends.
    Revoke {
        name: String,
        until: jiff::Timestamp,
    },
    /// Only for a pass that the gate holds. Of any other it hears when that is opened.
    RevokePass(PassId),
    Files(Vec<(Digest, FileState)>),
    /// No list pins these any more.
    ForgetFiles(Vec<Digest>),
    /// The pass key has changed.
    ForgetPasses,
    /// The answer to the oldest `OpenToken`.
    Token(Option<Box<Opened>>),
    /// Asks for `Synced` once all that came before is in force.
    Sync,
    /// Start accepting.
    Open,
    /// Stop accepting, finish or `cut` what is under way, and exit.
    Drain {
        cut: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub pass: Pass,
    pub spent: Spent,
    /// By a revocation of its own, which the controls do not list.
    pub is_revoked: bool,
}

#[derive(Serialize, Deserialize)]
pub enum FromGate {
    /// Which measures confine it, in the order of [`FromGate::MEASURES`].
    Confined([bool; 5]),
    Synced,
    OpenToken(String),
    /// A pinned file is missing or its stamp has changed. `Files` answers.
    Need(Digest),
}

impl FromGate {
    pub const MEASURES: [&str; 5] = [
        Measure::NoNewPrivileges.name(),
        Measure::NoCapabilities.name(),
        Measure::ResourceLimits.name(),
        Measure::Landlock.name(),
        Measure::Seccomp.name(),
    ];
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    pub lists: BTreeMap<String, Digest>,
    pub anonymous: Option<String>,
    /// The narrowest first.
    pub networks: Vec<NetworkRule>,
    pub url: Option<String>,
    pub on_demand: bool,
    /// In a replay every client is anonymous, whatever token it still has.
    pub ignore_tokens: bool,
    pub limits: Limits,
    pub tls: Option<Certificates>,
    pub aliases: Vec<Alias>,
    /// For each host that the proxy port answers to.
    pub proxy_tls: BTreeMap<String, Certificates>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NetworkRule {
    pub cidr: IpNet,
    pub name: String,
    pub list: String,
}

/// A chain and its key, in DER. It is the gate's own key, and the only one that it ever holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Certificates {
    pub chain: Vec<Vec<u8>>,
    pub key: Vec<u8>,
}

impl Certificates {
    /// The keeper tries this first, so that a bad certificate fails a reload and not the gate.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>> {
        let chain = self.chain.iter().cloned().map(CertificateDer::from).collect();
        let key = PrivateKeyDer::try_from(self.key.clone()).map_err(Error::usage)?;
        let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| Error::usage(error.to_string()))?;
        // A cache of sessions would be state that one client can change for another.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(Arc::new(config))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileState {
    Ready(Stamp),
    /// Not fetched yet.
    Absent,
    /// The last attempt found other bytes.
    Mismatched,
    Failed,
}
