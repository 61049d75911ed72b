//! The finite table that requests select from. The gate and the auditor's replay decide with this same code.

mod lookup;
mod view;

use std::borrow::Cow;

use jiff::Timestamp;

use self::view::{Standing, View};
use super::{Denial, Snapshot, Wanted};
use crate::digest::Blob;
use crate::ecosystem::{Package, Page, Pattern, Route, cargo, file};
use crate::text::redact;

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
        // Stable sorts, so that versions stay in the snapshot's order.
        snapshot.pypi.sort_by(|a, b| a.name.cmp(&b.name));
        snapshot.cargo.sort_by_cached_key(|pin| cargo::fold(&pin.name));
        snapshot.oci.sort_by(|a, b| a.name.cmp(&b.name));
        snapshot.files.sort_by_cached_key(|pin| redact::url(file::location(&pin.url)).into_owned());
        snapshot.recorded.sort_by(|a, b| a.route.cmp(&b.route));
        Self(snapshot)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.0
    }

    /// Refuses whatever no row names.
    pub fn decide(&self, route: &Route, narrowing: &Narrowing) -> Result<Permit, Denial> {
        View { snapshot: &self.0, narrowing, route }.decide()
    }

    /// Every file that some request could get. Blocked and denied pins are not fetched.
    pub fn wanted(&self) -> Vec<Wanted> {
        let view = View { snapshot: &self.0, narrowing: &Narrowing::default(), route: &Route::OciPing };
        let mut wanted = Vec::new();
        for release in &self.0.pypi {
            for file in release.files.iter().filter(|file| view.of_distribution(release, file) == Standing::Served) {
                wanted.push(Wanted::distribution(release, file));
                wanted.extend(Wanted::metadata(release, file));
            }
        }
        wanted.extend(
            self.0.cargo.iter().filter(|pin| view.of_crate(pin) == Standing::Served).map(|pin| Wanted::of_crate(pin)),
        );
        wanted.extend(
            self.0
                .oci
                .iter()
                .filter(|image| view.of_image(image) == Standing::Served)
                .flat_map(|image| Wanted::of_image(image)),
        );
        wanted.extend(
            self.0.files.iter().filter(|pin| view.of_file(pin) == Standing::Served).map(|pin| Wanted::of_file(pin)),
        );
        wanted
    }

    /// How many pins wait for an approval.
    pub fn blocked(&self) -> usize {
        let view = View { snapshot: &self.0, narrowing: &Narrowing::default(), route: &Route::OciPing };
        let files =
            self.0.pypi.iter().flat_map(|release| release.files.iter().map(|file| view.of_distribution(release, file)));
        let rest = self
            .0
            .cargo
            .iter()
            .map(|pin| view.of_crate(pin))
            .chain(self.0.oci.iter().map(|image| view.of_image(image)))
            .chain(self.0.files.iter().map(|pin| view.of_file(pin)));
        files.chain(rest).filter(|standing| standing.is_listed() && *standing != Standing::Served).count()
    }

    /// Whether a plain file that the client may have comes from `host` and `port`.
    pub fn has_file_at(&self, host: &str, port: u16, narrowing: &Narrowing) -> bool {
        let recorded = self.0.recorded.iter().filter_map(|answer| answer.package.as_ref()).map(|package| &package.name);
        self.0.files.iter().map(|pin| &pin.url).chain(recorded).any(|name| {
            url::Url::parse(name)
                .is_ok_and(|url| url.host_str() == Some(host) && url.port_or_known_default() == Some(port))
                && self.decide(&Route::File { location: file::location(name).to_owned() }, narrowing).is_ok()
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
