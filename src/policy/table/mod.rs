//! The finite table that requests select from. The gate and the auditor's replay decide with this same code.

mod lookup;
mod refusal;
mod view;

use std::borrow::Cow;

use jiff::Timestamp;

use self::view::{Standing, View};
use super::{Denial, Snapshot, Wanted};
use crate::digest::Blob;
use crate::digest::Digest;
use crate::model::{Ecosystem, Package, Page, Pattern, Pins, Route, Row, file_url};

/// A snapshot in the order that lookups need.
#[derive(Debug)]
pub struct Table(Snapshot);

/// What a pass takes away from its allowlist. The client sees a table that never had those rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Narrowing {
    pub deny: Vec<Pattern>,
    pub as_of: Option<Timestamp>,
}

/// Evidence that the table has a row for a request. Only [`Table::decide`] makes one.
#[derive(Debug, Clone)]
pub struct Permit {
    package: Option<Package>,
    content: Content,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Page(Page),
    File {
        blob: Blob,
        content_type: Cow<'static, str>,
    },
    /// To the page's proper spelling, relative to the request.
    Redirect(String),
}

impl Table {
    pub fn new(mut snapshot: Snapshot) -> Self {
        Pins::sort(&mut snapshot.pins);
        snapshot.recorded.sort_by(|a, b| a.route.cmp(&b.route));
        Self(snapshot)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.0
    }

    /// Refuses whatever no row names.
    pub fn decide(&self, route: &Route, narrowing: &Narrowing) -> Result<Permit, Denial> {
        lookup::decide(&View { snapshot: &self.0, narrowing }, route)
    }

    /// What the gate would answer to a request for a row, unless it would serve it.
    pub fn refusal(&self, row: Row<'_>) -> Option<Denial> {
        self.decide(&row.route(), &Narrowing::default()).err()
    }

    /// Whether a client asks for this only on its way to a pin of another name.
    pub fn is_a_search(&self, route: &Route, narrowing: &Narrowing) -> bool {
        let view = View { snapshot: &self.0, narrowing };
        let rows = route.ecosystem().protocol().searched_for(route, view.pins(route.ecosystem()));
        rows.into_iter().any(|row| !view.standing(row).is_hidden())
    }

    /// Every file that some request could get. Blocked and denied pins are not fetched.
    pub fn wanted(&self) -> Vec<Wanted> {
        let view = View { snapshot: &self.0, narrowing: &Narrowing::default() };
        self.0.rows().filter(|row| view.standing(*row) == Standing::Served).flat_map(Wanted::all).collect()
    }

    /// The artifacts that are blocked or denied, each with the digests of its files.
    pub fn withheld(&self) -> Vec<(Package, Vec<Digest>)> {
        let view = View { snapshot: &self.0, narrowing: &Narrowing::default() };
        let rows = self.0.rows().filter(|row| view.standing(*row) != Standing::Served);
        rows.map(|row| (row.package().clone(), row.files().map(|(blob, _)| blob.sha256).collect())).collect()
    }

    /// How many artifacts wait for an approval.
    pub fn blocked(&self) -> usize {
        let view = View { snapshot: &self.0, narrowing: &Narrowing::default() };
        self.0.rows().filter(|row| view.standing(*row).waits()).count()
    }

    /// Whether a plain file that the client may have comes from `host` and `port`.
    pub fn has_file_at(&self, host: &str, port: u16, narrowing: &Narrowing) -> bool {
        let pinned = Pins::of(&self.0.pins, Ecosystem::of_urls()).all().map(Row::package);
        let recorded = self.0.recorded.iter().filter_map(|answer| answer.package.as_ref());
        let is_there = |url: url::Url| url.host_str() == Some(host) && url.port_or_known_default() == Some(port);
        pinned.chain(recorded).any(|Package { name, .. }| {
            url::Url::parse(name).is_ok_and(is_there)
                && self.decide(&Route::of_url(file_url::location(name)), narrowing).is_ok()
        })
    }
}

impl Permit {
    pub fn package(&self) -> Option<&Package> {
        self.package.as_ref()
    }

    pub fn content(&self) -> &Content {
        &self.content
    }
}
