//! What the gate asks to have recorded. The keeper checks each, and numbers, times and words the record itself.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::audit::Reason;
use crate::audit::record::Detail;
use crate::digest::{Blob, Digest};
use crate::model::Route;
use crate::text::CLIENT_TEXT_LIMIT;

/// The longest package that a lock can pin: a plain file's URL.
pub const PACKAGE_LIMIT: usize = 2100;
/// Room for the JSON in which pip and uv give their Python and platform.
pub const AGENT_LIMIT: usize = 512;

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is a request, and none is kept")]
pub enum Entry<'a> {
    Request(#[serde(borrow)] Report<'a>),
    Aborted { request: u64, who: Who<'a>, sent: u64 },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Who<'a> {
    Pass(u128),
    Network(&'a str),
    Anonymous,
    Unauthenticated,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report<'a> {
    pub who: Who<'a>,
    pub peer: SocketAddr,
    pub method: &'a str,
    pub path: &'a str,
    pub cut: bool,
    pub agent: Option<&'a str>,
    pub package: Option<&'a str>,
    pub reason: Reason,
    pub detail: Option<Detail>,
    pub status: u16,
    pub body: Option<Blob>,
    pub range: Option<(u64, u64)>,
    pub policy: Option<Digest>,
    pub route: Option<std::borrow::Cow<'a, Route>>,
    pub tripwire: Option<&'a str>,
    /// Whether the client is past its rate of refusals.
    pub throttled: bool,
    /// Microseconds from the request's arrival to this report.
    pub micros: u32,
}

/// The next `entries` entries are on disk from `first_seq` on or, with none, could not be written.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Receipt {
    pub entries: usize,
    pub first_seq: Option<u64>,
}

impl Report<'_> {
    /// Whether a working gate could have sent this.
    pub fn is_within_limits(&self) -> bool {
        self.method.len().max(self.path.len()) <= CLIENT_TEXT_LIMIT
            && self.package.is_none_or(|package| package.len() <= PACKAGE_LIMIT)
            && self.agent.is_none_or(|agent| agent.len() <= AGENT_LIMIT)
            && self.route.as_deref().is_none_or(Route::can_be_recorded)
            && (200..600).contains(&self.status)
    }
}
