//! One line of the log. These names are a public format: add to them, and change none.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

pub use crate::config::AlertKind;
use crate::digest::Digest;
use crate::model::{Resource, Route};
use crate::text::{CLIENT_TEXT_LIMIT, clip};

/// The version that `start` records carry.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: u64,
    #[serde(serialize_with = "microseconds")]
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    Request(Request),
    Start {
        format: u32,
        version: String,
        listen: SocketAddr,
        fill: String,
        /// The measures that confine the gate.
        confinement: Vec<String>,
        /// The measures that the operator lets it go without.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waived: Vec<String>,
        /// The sandbox whose run is being served again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<String>,
    },
    Stop,
    /// From here on, `list` is decided by the snapshot `policy`; with none, the list is gone.
    Policy {
        list: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        policy: Option<Digest>,
        #[serde(flatten)]
        targets: Option<Targets>,
    },
    Fetch(Fetch),
    /// The response to the record `request` ended after about `sent` bytes of its body.
    Aborted {
        request: u64,
        /// How many rotations the response outlasted.
        #[serde(default, skip_serializing_if = "is_zero")]
        logs_ago: usize,
        sandbox: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pass: Option<String>,
        sent: u64,
    },
    Sandbox(Sandbox),
    Lockdown {
        on: bool,
        /// When it was ordered, which in a fleet decides between two orders.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        set: Option<Timestamp>,
        /// As in [`Sandbox`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        why: Option<String>,
    },
    Alert(Alert),
    Heartbeat,
    /// The `count` records from `first` on were in the folder, unsigned, when this writer opened it.
    Adopted {
        first: u64,
        count: u64,
    },
    /// A crash left `bytes` after the last whole record, which were cut.
    Recovered {
        bytes: u64,
        sha256: Digest,
    },
    /// The last record of a rotated log.
    Sealed {
        next_key: String,
    },
    /// The first record of the log that follows a sealed one, with that log's final checkpoint.
    Continued {
        format: u32,
        previous_key: String,
        checkpoint: String,
    },
    /// What earlier logs had established, so that this one is enough to restore it.
    Carried {
        /// For each name, the time up to which its passes were issued.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        revoked: BTreeMap<String, Timestamp>,
        /// The passes that were revoked one by one, and have yet to expire.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        revoked_passes: Vec<OnePass>,
        /// Of those that have expired, and are left out.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lapsed: Option<Latest>,
        /// When the pass key was last replaced.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rotated: Option<Timestamp>,
        /// For each pass, its requests and its bytes.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        spent: BTreeMap<String, (u64, u64)>,
        /// Of the passes in `spent`, whose terms this log may lack.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        latest: Option<Latest>,
        /// Of the passes that have expired, whose budgets are left out.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ended: Option<Latest>,
        /// Whether it takes a further such record to say everything.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        more: bool,
        /// On the last of them: a door is running, whose `start` is in an earlier log.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        running: bool,
    },
    /// Any event that a later version added.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// A pass's name, a network's, `anonymous`, or `unauthenticated`.
    pub sandbox: String,
    /// The id under which a `sandbox` record holds the pass's terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
    pub peer: SocketAddr,
    pub method: String,
    /// The request's target, cut to 256 bytes.
    pub path: String,
    /// Whether `method` or `path` is less than the client sent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    /// The `User-Agent` of a request for an index page, cut to 512 bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    pub decision: Decision,
    pub reason: Reason,
    /// A [`Detail`], kept as text so that those of later versions can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub status: u16,
    /// Of the whole file or page, even where a range or no body was sent. Refusals have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// The first and last byte of a 206.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<(u64, u64)>,
    /// Missing where the client had no allowlist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Digest>,
    /// Missing where the request was no route. Once read, it also holds what the line has as `resource`.
    #[serde(default, skip_serializing_if = "Resource::replaces")]
    pub route: Option<Route>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Box<Resource>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Allow,
    Deny,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Pinned,
    /// The name has no rule.
    NotAllowed,
    /// Another file of an allowed name.
    NotPinned,
    Denied,
    InstallScript,
    Tripwire,
    Method,
    BadRequest,
    Unauthenticated,
    Revoked,
    Budget,
    Lockdown,
    HashMismatch,
    Upstream,
    /// Too many connections.
    Limit,
    /// A replica could not learn of revocations and lockdown.
    CutOff,
}

/// What a request's `reason` leaves unsaid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Detail {
    /// The pass had expired.
    Expired,
    /// The key that sealed the pass had been replaced.
    Rotated,
    /// It was not HTTP that could be read.
    Malformed,
    /// Its HTTP/2 stream was reset, and the status was never sent.
    Reset,
    /// It was refused for something else, and asked for a tripwire too.
    Tripwire,
    /// Clients ask for this file only to see if it is there.
    Absent,
}

/// What a list's files were chosen for. Snapshots do not say, since it decides no request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Targets {
    pub python: String,
    pub platforms: Vec<String>,
}

/// One download from an upstream, by whichever command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fetch {
    pub package: String,
    /// The upstream's key in `door.toml`.
    pub upstream: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Of what arrived.
    pub sha256: Digest,
    pub size: u64,
    /// The pin, where what arrived differs from it and was thrown away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    pub action: SandboxAction,
    /// Missing for `rotated`, which ends every pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// For `created` and `opened`.
    #[serde(flatten)]
    pub terms: Option<PassTerms>,
    /// For `revoked` and `rotated`: the passes that were issued up to this time have ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// For `revoked`, in place of `until`: this pass has ended, and no other of its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Box<OnePass>>,
    /// Who ordered that: `user NAME`, `alert KIND` or `fleet`, with what more is known after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// In the words of whoever did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxAction {
    Created,
    /// Every log has one before a pass's first request in it.
    Opened,
    Revoked,
    Rotated,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PassTerms {
    pub pass: String,
    pub list: String,
    pub deny: Vec<String>,
    pub as_of: Option<Timestamp>,
    pub max_requests: u64,
    pub max_bytes: Option<u64>,
    pub labels: BTreeMap<String, String>,
    pub issued: Timestamp,
    pub expires: Timestamp,
}

/// They sort by expiry.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OnePass {
    pub expires: Timestamp,
    pub issued: Timestamp,
    pub pass: String,
}

/// None of some passes was issued, or expires, later than this.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Latest {
    pub issued: Timestamp,
    pub expires: Timestamp,
}

/// A record's `seq`, and how many rotations ago its log was sealed.
pub struct RecordNumber(pub u64, pub usize);

impl std::fmt::Display for RecordNumber {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self(seq, 0) => write!(to, "{seq}"),
            Self(seq, 1) => write!(to, "{seq} of the log before"),
            Self(seq, logs_ago) => write!(to, "{seq} of {logs_ago} logs before"),
        }
    }
}

/// Holds no client text, since it is sent to a webhook.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub kind: AlertKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
    /// The tripwire, pin or limit concerned, in the operator's own words.
    pub rule: String,
    /// The `seq` of the request that raised it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<u64>,
    /// How many rotations came between that request and this record.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub logs_ago: usize,
    /// How many times it happened since the last such alert.
    pub count: u64,
}

impl Record {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        let line = str::from_utf8(line).map_err(|_| "it is not UTF-8")?;
        let mut record = match Self::parse_request(line) {
            Some(record) => record,
            None => serde_json::from_str(line).map_err(|why| clip(&why.to_string(), CLIENT_TEXT_LIMIT).to_owned())?,
        };
        if let Event::Request(Request { route, resource: Some(resource), .. }) = &mut record.event {
            *route = resource.route();
        }
        Ok(record)
    }

    /// Nearly every record is a request, and serde buffers a whole line to find its `event`. This reads a request
    /// as the door writes one in a single pass.
    fn parse_request(line: &str) -> Option<Self> {
        let (seq, rest) = line.strip_prefix(r#"{"seq":"#)?.split_once(',')?;
        let (time, rest) = rest.strip_prefix(r#""time":""#)?.split_once('"')?;
        let rest = rest.strip_prefix(r#","event":"request","#)?;
        // Other readers take the last of two keys, so a line that could repeat one goes the way that refuses it.
        let plain = !["\\", r#""seq""#, r#""time""#, r#""event""#].iter().any(|text| rest.contains(text));
        let request = plain.then(|| serde_json::from_str(line).ok())??;
        Some(Self { seq: seq.parse().ok()?, time: time.parse().ok()?, event: Event::Request(request) })
    }
}

impl Event {
    /// The sandbox that this is about.
    pub fn sandbox(&self) -> Option<&str> {
        match self {
            Self::Request(Request { sandbox, .. }) | Self::Aborted { sandbox, .. } => Some(sandbox),
            Self::Sandbox(Sandbox { sandbox, .. }) | Self::Alert(Alert { sandbox, .. }) => sandbox.as_deref(),
            _ => None,
        }
    }

    /// The snapshot that this names.
    pub fn policy(&self) -> Option<Digest> {
        match self {
            Self::Request(Request { policy, .. }) | Self::Policy { policy, .. } => *policy,
            _ => None,
        }
    }
}

impl Request {
    /// Whether it was refused only an optional file, which counts as no refusal.
    pub fn is_for_absent_file(&self) -> bool {
        matches!(self.reason, Reason::NotAllowed | Reason::NotPinned)
            && self.detail.as_ref().is_some_and(|it| *it == Detail::Absent.to_string())
    }

    /// Whether it has the method that downloads its route.
    pub fn asks_for_a_body(&self) -> bool {
        self.method == if self.route.as_ref().is_some_and(|route| route.kind().is_posted) { "POST" } else { "GET" }
    }

    /// The bytes of a file or page that the response was to carry, which budgets count.
    pub fn body_bytes(&self) -> u64 {
        match (self.asks_for_a_body(), self.status, self.range) {
            (true, 200 | 206, Some((first, last))) => last.saturating_sub(first).saturating_add(1),
            (true, 200, None) => self.size.unwrap_or(0),
            _ => 0,
        }
    }
}

impl Sandbox {
    /// A pass was `created` or `opened`.
    pub fn with_terms(action: SandboxAction, name: String, terms: PassTerms) -> Self {
        Self { action, sandbox: Some(name), terms: Some(terms), until: None, only: None, by: None, why: None }
    }
}

impl Reason {
    pub fn decision(self) -> Decision {
        match self {
            Self::Pinned => Decision::Allow,
            Self::HashMismatch | Self::Upstream | Self::CutOff => Decision::Error,
            _ => Decision::Deny,
        }
    }
}

/// Each code prints as the log spells it.
macro_rules! display_as_serialised {
    ($($code:ty),*) => {$(
        impl std::fmt::Display for $code {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialised!(Decision, Reason, Detail, SandboxAction, AlertKind);

fn is_zero(number: &usize) -> bool {
    *number == 0
}

fn microseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.6}"))
}
