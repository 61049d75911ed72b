//! Everything that decides the requests of one allowlist. The log keeps each under its digest.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::allowlist::Scripts;
use super::{Approval, Lock, unapproved};
use crate::digest::Blob;
use crate::error::{Error, Result};
use crate::model::{Finding, Package, Pattern, Pin, Resource, Route, Row, v1};
use crate::text::redact;

const FORMAT_VERSION: u32 = 1;

/// Pins are sorted as in a lock, and have no `via`, so that lists can share them.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub list: String,
    pub scripts: Scripts,
    pub deny: Vec<Pattern>,
    pub tripwires: Vec<Pattern>,
    /// Those in force when the snapshot was made.
    pub approvals: Vec<Approval>,
    /// The names that have a rule which the lock does not meet.
    pub unlocked: Vec<Package>,
    /// Only the process that read the lock has whole URLs. The log and the gate get them redacted.
    pub pins: Vec<Arc<Pin>>,
    /// For `serve --replay`, which has no pins: the answers that a past run got.
    pub recorded: Vec<Recorded>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u32,
    list: String,
    scripts: Scripts,
    deny: Vec<Pattern>,
    tripwires: Vec<Pattern>,
    approvals: Vec<Approval>,
    unlocked: Vec<Package>,
    pypi: Vec<v1::Release>,
    cargo: Vec<v1::Crate>,
    oci: Vec<v1::Image>,
    files: Vec<v1::PlainFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recorded: Vec<Recorded>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pin: Vec<Pin>,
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
        Self { list: list.to_owned(), ..Self::default() }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a snapshot has only text keys")
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        let unreadable =
            |why| Error::failed(format!("this is not a policy snapshot of version {FORMAT_VERSION}: {why}"));
        let Document {
            version,
            list,
            scripts,
            deny,
            tripwires,
            approvals,
            unlocked,
            pypi,
            cargo,
            oci,
            files,
            recorded,
            pin,
        } = serde_json::from_slice(json).map_err(|why| unreadable(why.to_string()))?;
        if version != FORMAT_VERSION {
            return Err(Error::failed(format!("this policy snapshot has version {version}. Upgrade door")));
        }
        let pins = v1::Arrays { pypi, cargo, oci, file: files, later: pin }.into_pins().map_err(unreadable)?;
        let pins = pins.into_iter().map(Arc::new).collect();
        Ok(Self { list, scripts, deny, tripwires, approvals, unlocked, pins, recorded })
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.pins.iter().flat_map(|pin| pin.rows())
    }

    /// Its pins, for what compares locks.
    pub fn as_lock(&self) -> Lock {
        Lock { pins: self.pins.iter().map(|pin| Pin::clone(pin)).collect(), ..Lock::default() }
    }

    /// The blocking findings of a row that nothing here lets through.
    pub fn blocking<'a>(&'a self, row: Row<'a>) -> impl Iterator<Item = &'a Finding> {
        let findings = if self.scripts == Scripts::Block { row.findings() } else { &[] };
        unapproved(&self.approvals, row.package(), row.sha256(), findings)
    }

    /// When the next approval ends, and so this snapshot must be replaced.
    pub fn expires(&self) -> Option<Timestamp> {
        self.approvals.iter().filter_map(|approval| Some(approval.expires?.0)).min()
    }
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { list, scripts, deny, tripwires, approvals, unlocked, pins, recorded } = self.clone();
        let v1::Arrays { pypi, cargo, oci, file: mut files, later: pin } = v1::Arrays::of(pins.iter().map(Arc::as_ref));
        files.iter_mut().for_each(|file| file.url = redact::url(&file.url).into_owned());
        let version = FORMAT_VERSION;
        Document {
            version,
            list,
            scripts,
            deny,
            tripwires,
            approvals,
            unlocked,
            pypi,
            cargo,
            oci,
            files,
            recorded,
            pin,
        }
        .serialize(serializer)
    }
}
