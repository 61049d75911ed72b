//! What `door status` and `door sandbox list` report. Their JSON is public.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Fill;
use crate::digest::Digest;

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub running: bool,
    /// Whether the port is open. It is not while the first files are being fetched.
    pub ready: bool,
    /// Why `/readyz` answers 503, if it does.
    #[serde(default)]
    pub not_ready: Option<String>,
    pub version: String,
    pub pid: u32,
    /// The digest of the text of the `door.toml` that is in force.
    pub config: Option<Digest>,
    pub url: String,
    pub listen: SocketAddr,
    pub proxy: Option<SocketAddr>,
    pub metrics: Option<SocketAddr>,
    pub fill: Fill,
    pub lockdown: bool,
    pub replay: Option<String>,
    pub gate: GateStatus,
    pub lists: Vec<ListStatus>,
    pub store: StoreStatus,
    pub log: LogStatus,
    pub fleet: Option<FleetStatus>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct GateStatus {
    pub pid: Option<u32>,
    pub restarts: u64,
    #[serde(default)]
    pub event_loops: usize,
    pub confinement: Vec<String>,
    /// The measures that the operator lets it go without.
    #[serde(default)]
    pub waived: Vec<String>,
}

impl GateStatus {
    /// The measures that neither hold nor are waived.
    pub fn lacks(&self) -> Vec<&'static str> {
        let is_settled = |measure: &&str| self.confinement.iter().chain(&self.waived).any(|named| named == measure);
        super::FromGate::MEASURES.into_iter().filter(|measure| !is_settled(measure)).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListStatus {
    pub name: String,
    pub policy: Digest,
    pub files: usize,
    /// Pins that wait for an approval.
    pub blocked: usize,
    /// Names that have a rule but no pin.
    pub unlocked: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StoreStatus {
    pub ready: usize,
    pub bytes: u64,
    pub absent: usize,
    pub failed: Vec<FailedPin>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FailedPin {
    pub package: String,
    pub sha256: Digest,
    pub error: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LogStatus {
    pub records: u64,
    pub key: String,
    /// Why records cannot be written, and so requests get 503.
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FleetStatus {
    pub bucket: String,
    pub replica: String,
    /// Whether requests get 503 because the bucket has gone unread.
    pub cut_off: bool,
    /// Missing until the first read.
    pub seconds_since_read: Option<f64>,
    /// Records of the current log that the bucket is not known to have.
    pub unshipped: u64,
    pub error: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SandboxStatus {
    pub name: String,
    pub state: SandboxState,
    /// This and what follows are missing for a revoked name whose passes the door never saw.
    pub pass: Option<String>,
    pub list: Option<String>,
    pub requests: u64,
    pub bytes: u64,
    pub max_requests: Option<u64>,
    pub max_bytes: Option<u64>,
    pub labels: BTreeMap<String, String>,
    pub issued: Option<Timestamp>,
    pub expires: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxState {
    Active,
    Spent,
    Expired,
    #[default]
    Revoked,
}
