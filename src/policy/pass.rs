//! Passes, their budgets, and the controls that end them.

use std::collections::BTreeMap;
use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Narrowing;
use crate::audit::Reason;
use crate::audit::record::{OnePass, PassTerms};
use crate::model::Pattern;
use crate::text::serde_as_text;

/// How every token starts. The digit is the version of its format.
pub const TOKEN_PREFIX: &str = "door1_";
/// The most bytes of a token, which leaves room in any client's headers.
pub const TOKEN_LIMIT: usize = 6000;
/// What records call a client with no identity, and one whose token did not open.
pub const ANONYMOUS: &str = "anonymous";
pub const UNAUTHENTICATED: &str = "unauthenticated";

/// What a token holds, sealed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    pub id: PassId,
    pub name: String,
    pub list: String,
    pub deny: Vec<Pattern>,
    pub as_of: Option<Timestamp>,
    pub max_requests: u64,
    pub max_bytes: Option<u64>,
    pub labels: BTreeMap<String, String>,
    pub issued: Timestamp,
    pub expires: Timestamp,
}

/// Random. Budgets follow it, so two passes of one name share nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PassId(pub u128);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub requests: u64,
    pub bytes: u64,
}

/// The kill switches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    pub lockdown: bool,
    /// When `lockdown` was last set. In a fleet the latest setting holds, in whatever order they arrive.
    #[serde(default)]
    pub lockdown_set: Option<Timestamp>,
    /// A replica cannot read its fleet's bucket, so there may be a switch that it has not heard of.
    #[serde(default)]
    pub cut_off: bool,
    /// For each name, the time up to which its passes were issued.
    pub revoked: BTreeMap<String, Timestamp>,
    /// Every pass that was issued up to then has ended: its key was replaced, or `revoke_after` ran out.
    pub key_rotated: Option<Timestamp>,
}

impl Pass {
    pub fn parse_name(name: &str) -> Result<String, String> {
        if [ANONYMOUS, UNAUTHENTICATED].contains(&name) {
            return Err(format!("`{name}` is what records call clients with no pass. Choose another name"));
        }
        if name.len() <= 128
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@".contains(c))
        {
            return Ok(name.to_owned());
        }
        Err("a sandbox's name is up to 128 letters, digits and `-_.:/@`, and starts with a letter or a digit".into())
    }

    pub fn narrowing(&self) -> Narrowing {
        Narrowing { deny: self.deny.clone(), as_of: self.as_of }
    }

    /// Whether one more request, with a body of `bytes`, is within the budgets.
    pub fn affords(&self, spent: Spent, bytes: u64) -> bool {
        spent.requests < self.max_requests
            && self.max_bytes.is_none_or(|max| spent.bytes < max && spent.bytes.saturating_add(bytes) <= max)
    }

    /// As a `sandbox` record holds it.
    pub fn terms(&self) -> PassTerms {
        PassTerms {
            pass: self.id.to_string(),
            list: self.list.clone(),
            deny: self.deny.iter().map(Pattern::to_string).collect(),
            as_of: self.as_of,
            max_requests: self.max_requests,
            max_bytes: self.max_bytes,
            labels: self.labels.clone(),
            issued: self.issued,
            expires: self.expires,
        }
    }

    /// As the record of its own revocation holds it.
    pub fn in_short(&self) -> OnePass {
        OnePass { expires: self.expires, issued: self.issued, pass: self.id.to_string() }
    }

    pub fn from_terms(name: String, terms: PassTerms) -> Result<Self, String> {
        Ok(Self {
            id: terms.pass.parse()?,
            name,
            list: terms.list,
            deny: terms.deny.iter().map(|pattern| pattern.parse()).collect::<Result<_, _>>()?,
            as_of: terms.as_of,
            max_requests: terms.max_requests,
            max_bytes: terms.max_bytes,
            labels: terms.labels,
            issued: terms.issued,
            expires: terms.expires,
        })
    }
}

impl Spent {
    /// Counts a request, refused or not. The gate and the keeper both count, so they must count alike.
    pub fn charge(&mut self, reason: Reason, bytes: u64) {
        if !matches!(reason, Reason::Revoked | Reason::Lockdown | Reason::Unauthenticated) {
            self.requests = self.requests.saturating_add(1);
            self.bytes = self.bytes.saturating_add(bytes);
        }
    }
}

impl Controls {
    /// Ends the passes of `name` that were issued up to `until`.
    pub fn revoke(&mut self, name: &str, until: Timestamp) {
        let known = self.revoked.entry(name.to_owned()).or_insert(until);
        *known = until.max(*known);
    }

    /// Whether revoking `name` up to `until` would end a pass that has not ended already.
    pub fn lacks(&self, name: &str, until: Timestamp) -> bool {
        self.revoked.get(name).copied().max(self.key_rotated) < Some(until)
    }

    /// Ends every pass that was issued up to `until`, and drops the revocations that cover no other. Nothing else
    /// ever drops one, since a pass that the door has not seen may have any lifetime.
    pub fn end_all(&mut self, until: Option<Timestamp>) {
        self.key_rotated = self.key_rotated.max(until);
        self.revoked.retain(|_, revoked| Some(*revoked) > self.key_rotated);
    }

    /// Whether this setting is later than the last. In a tie, lockdown holds.
    pub fn is_later(&self, on: bool, set: Timestamp) -> bool {
        (self.lockdown_set, self.lockdown) < (Some(set), on)
    }

    /// A replaced key counts too, since it can come back from a backup.
    pub fn revokes(&self, pass: &Pass) -> bool {
        Some(pass.issued) <= self.revoked.get(&pass.name).copied().max(self.key_rotated)
    }
}

impl fmt::Display for PassId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for PassId {
    type Err = String;

    fn from_str(hex: &str) -> Result<Self, String> {
        u128::from_str_radix(hex, 16).map(Self).map_err(|_| "a pass's id is 32 hex digits".into())
    }
}

serde_as_text!(PassId);
