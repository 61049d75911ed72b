//! What an ecosystem implements so that `door record` can learn its rules.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use toml_edit::InlineTable;

use super::{Claims, Request};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{DEFAULT_UPSTREAM, Ecosystem, Headers, Package, Pins, Platform, Reply, Route, Row};
use crate::policy::Snapshot;
use crate::store::Store;
use crate::upstream::{Remote, UpstreamRequest, Upstreams};

pub trait Learner: Sync {
    /// What a client gets while the script runs. A page leaves out what the list denies or dates out.
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>>;

    /// The rules for this ecosystem's requests, which are in the order of their first answers.
    fn conclude<'a>(&self, _rehearsal: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        async { Ok(Lessons { rules: downloads(seen).cloned().collect(), ..Lessons::default() }) }.boxed()
    }
}

/// The list as it was before the script ran.
pub struct Rehearsal {
    pub upstreams: Upstreams,
    pub request: Request,
    pub claims: Claims,
    /// Its pins, with those of the lists that it extends.
    pub snapshot: Snapshot,
    /// The door's own, which has those that the upstream may have dropped. It is only read.
    pub store: Store,
    /// The sandbox's.
    pub platform: Platform,
}

#[derive(Clone)]
pub struct Visit {
    pub route: Route,
    /// The key of the upstream that the client named.
    pub upstream: String,
    /// The whole URL that the client asked for.
    pub url: String,
    pub agent: String,
}

pub enum Answer {
    Page(Reply, Option<Learnt>),
    /// The headers are those that its client needs beside the upstream's.
    Forward(Arc<Remote>, Box<UpstreamRequest>, Option<Learnt>, Headers),
    /// From where it stands, with its type.
    File(std::fs::File, &'static str, Learnt),
    /// The upstream does not list it. A package's URL is then tried as a plain file's.
    Missing,
    /// The package has no such file, which its client expects of many.
    Absent,
    /// In words that follow its name.
    Refused(String),
}

/// An exact rule.
#[derive(Clone)]
pub struct Learnt {
    pub package: Package,
    /// Of the file, as its index states it.
    pub sha256: Option<Digest>,
    /// Its name, where that is all that tells it from the package's others.
    pub file: Option<String>,
    /// Beside `version`.
    pub keys: InlineTable,
    /// Whether the list's `platforms` decide which file the rule pins.
    pub needs_platform: bool,
}

/// A request that was answered.
#[derive(Clone)]
pub struct Seen {
    pub visit: Visit,
    pub learnt: Option<Learnt>,
    pub taken: Taken,
    /// Whether the answer was JSON that its server says must not be stored.
    pub is_api: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Taken {
    /// No byte of the file: its headers, or words about it.
    Nothing,
    Part,
    Whole(Digest),
}

#[derive(Default)]
pub struct Lessons {
    pub rules: Vec<Learnt>,
    pub unpinned: Vec<Remark>,
    pub cautions: Vec<Remark>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Remark {
    pub subject: String,
    pub why: String,
}

impl Rehearsal {
    pub fn pins(&self, ecosystem: Ecosystem) -> Pins<'_> {
        Pins::of(&self.snapshot.pins, ecosystem)
    }

    /// The list's rules come first, as they do in a door: a client cannot take a private name from a public index.
    pub fn upstream_of<'a>(&'a self, name: &str, visit: &'a Visit) -> &'a str {
        self.claims.of(visit.route.ecosystem(), name).unwrap_or(&visit.upstream)
    }
}

impl Answer {
    pub fn forward(remote: &Arc<Remote>, request: impl Into<UpstreamRequest>, learnt: Option<Learnt>) -> Self {
        Self::Forward(remote.clone(), Box::new(request.into()), learnt, Headers::new())
    }

    /// What a door with no pins would answer.
    pub fn empty_page(route: &Route) -> Self {
        Self::Page(route.ecosystem().protocol().render(route, &[]), None)
    }
}

impl Learnt {
    pub fn new(package: Package, sha256: Option<Digest>) -> Self {
        Self { package, sha256, file: None, keys: InlineTable::new(), needs_platform: false }
    }

    pub fn with(mut self, key: &str, value: impl Into<toml_edit::Value>) -> Self {
        self.keys.insert(key, value.into());
        self
    }

    pub fn for_the_platform(self) -> Self {
        Self { needs_platform: true, ..self }
    }

    pub fn at_upstream(self, key: &str) -> Self {
        if key == DEFAULT_UPSTREAM { self } else { self.with("upstream", key) }
    }

    /// Whether these pins have its file, served or waiting for approval.
    pub fn is_in(&self, snapshot: &Snapshot) -> bool {
        let has_file = |row: Row<'_>| self.sha256.is_none_or(|own| row.files().any(|(it, _)| it.sha256 == own));
        let mut rows = Pins::of(&snapshot.pins, self.package.ecosystem).named(&self.package.name);
        rows.any(|row| {
            has_file(row)
                && self.file.as_ref().is_none_or(|own| *own == row.artifact.name)
                && (self.package.version.is_none() || row.is(&self.package))
        })
    }
}

impl Remark {
    pub fn new(subject: impl ToString, why: impl ToString) -> Self {
        Self { subject: subject.to_string(), why: why.to_string() }
    }
}

/// The rules of the files of which the client took anything.
pub fn downloads(seen: &[Seen]) -> impl Iterator<Item = &Learnt> {
    seen.iter().filter(|seen| seen.taken != Taken::Nothing).filter_map(|seen| seen.learnt.as_ref())
}

/// As [`downloads`], each with the digest of what went through, for indexes that give none.
pub fn downloads_by_digest(seen: &[Seen]) -> impl Iterator<Item = Learnt> {
    seen.iter().filter_map(|seen| match seen.taken {
        Taken::Nothing => None,
        Taken::Part => seen.learnt.clone(),
        Taken::Whole(sha256) => Some(Learnt { sha256: Some(sha256), ..seen.learnt.clone()? }),
    })
}
