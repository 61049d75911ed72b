//! Everything that decides the requests of one allowlist. The log keeps each under its digest.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::allowlist::Scripts;
use super::{Approval, Lock};
use crate::digest::Blob;
use crate::ecosystem::{Package, Pattern, Resource, Route, cargo, file, oci, pypi};
use crate::error::{Error, Result};
use crate::text::redact;

const FORMAT_VERSION: u32 = 1;

/// Pins are sorted as in a lock, and have no `via`, so that lists can share them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    version: u32,
    pub list: String,
    pub scripts: Scripts,
    pub deny: Vec<Pattern>,
    pub tripwires: Vec<Pattern>,
    /// Those in force when the snapshot was made.
    pub approvals: Vec<Approval>,
    /// The names that have a rule which the lock does not meet.
    pub unlocked: Vec<Package>,
    pub pypi: Vec<Arc<pypi::Release>>,
    pub cargo: Vec<Arc<cargo::Crate>>,
    pub oci: Vec<Arc<oci::Image>>,
    /// Only the process that read the lock has their whole URLs. The log and the gate get them redacted.
    #[serde(serialize_with = "redacted")]
    pub files: Vec<Arc<file::PlainFile>>,
    /// For `serve --replay`, which has no pins: the answers that a past run got.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recorded: Vec<Recorded>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Recorded {
    pub route: Route,
    pub package: Option<Package>,
    pub content_type: String,
    pub answer: RecordedAnswer,
}

/// A [`Recorded`] has `route` or `resource`, as a record has.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(skip_serializing_if = "Resource::replaces")]
    route: Option<Route>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<Resource>,
    package: Option<Package>,
    content_type: String,
    answer: RecordedAnswer,
}

impl From<Recorded> for Written {
    fn from(Recorded { route, package, content_type, answer }: Recorded) -> Self {
        Self { resource: Resource::of(&route), route: Some(route), package, content_type, answer }
    }
}

impl TryFrom<Written> for Recorded {
    type Error = &'static str;

    fn try_from(Written { route, resource, package, content_type, answer }: Written) -> Result<Self, Self::Error> {
        let route = route.or_else(|| resource?.route()).ok_or("it answers an unknown kind of request. Upgrade door")?;
        Ok(Self { route, package, content_type, answer })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RecordedAnswer {
    Page { body: String, more_after: Option<String> },
    File(Blob),
    Redirect(String),
}

impl Snapshot {
    /// A snapshot that refuses everything.
    pub fn empty(list: &str) -> Self {
        Self { version: FORMAT_VERSION, list: list.to_owned(), ..Self::default() }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a snapshot has only text keys")
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        match serde_json::from_slice::<Self>(json) {
            Ok(snapshot) if snapshot.version == FORMAT_VERSION => Ok(snapshot),
            Ok(later) => {
                Err(Error::failed(format!("this policy snapshot has version {}. Upgrade door", later.version)))
            }
            Err(why) => Err(Error::failed(format!("this is not a policy snapshot of version {FORMAT_VERSION}: {why}"))),
        }
    }

    /// Its pins, for what compares locks.
    pub fn pins(&self) -> Lock {
        fn owned<T: Clone>(pins: &[Arc<T>]) -> Vec<T> {
            pins.iter().map(|pin| T::clone(pin)).collect()
        }
        let mut lock = Lock::default();
        (lock.pypi, lock.cargo) = (owned(&self.pypi), owned(&self.cargo));
        (lock.oci, lock.file) = (owned(&self.oci), owned(&self.files));
        lock
    }

    /// When the next approval ends, and so this snapshot must be replaced.
    pub fn expires(&self) -> Option<Timestamp> {
        self.approvals.iter().filter_map(|approval| Some(approval.expires?.0)).min()
    }
}

fn redacted<S: Serializer>(pins: &[Arc<file::PlainFile>], serializer: S) -> Result<S::Ok, S::Error> {
    let redacted = |pin: &file::PlainFile| file::PlainFile { url: redact::url(&pin.url).into_owned(), ..pin.clone() };
    serializer.collect_seq(pins.iter().map(|pin| redacted(pin)))
}
