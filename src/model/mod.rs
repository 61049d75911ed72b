//! What all ecosystems share: packages, rules, pins, routes and findings, and the two pure traits that each implements.

pub mod archive_marks;
pub mod file_url;
mod finding;
mod info;
mod package;
mod pattern;
mod pin;
mod platform;
mod posted;
mod response;
mod route;
mod route_format;
mod rule;
mod site;
mod spec;
mod specifiers;
mod target;
pub mod v1;
mod via;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use http::HeaderName;
use http::header::ETAG;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::finding::{Finding, FindingClass, FindingKind};
pub use self::info::{Info, PageUse};
pub use self::package::{Package, Purl};
pub use self::pattern::{Pattern, Versions};
pub use self::pin::{Artifact, Meta, Part, Pin, Pins, Row};
pub use self::platform::Platform;
pub use self::posted::{Chooser, Posted};
pub use self::response::{Alias, FileRow, Listing, Page, Proxied, Refused, Reply, Rewritten, Selection};
pub use self::route::{Role, Route, RouteKind, Unrouted};
pub use self::route_format::Resource;
pub use self::rule::{Keep, Rule, RuleTable, Rules, Terms, Written};
pub use self::site::Site;
pub use self::spec::Spec;
pub use self::specifiers::{SPECIFIERS_LIMIT, Specifiers};
pub use self::target::Target;
pub use self::via::Via;
use crate::PROTOCOLS;
use crate::digest::Digest;
use crate::error::Result;
use crate::text::redact;

/// The upstream of a rule that names none.
pub const DEFAULT_UPSTREAM: &str = "default";

pub type Headers = Vec<(HeaderName, Cow<'static, str>)>;

/// A registered ecosystem. They sort in the order of their registration.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ecosystem(u8);

/// How an ecosystem's packages are spelt. Each `text` is what follows `NAME:`.
pub trait Names: Sync {
    fn info(&self) -> &'static Info;

    /// A normalised name, and perhaps one version.
    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String>;

    /// A folded name with wildcards, and perhaps some versions. One that could match nothing is an error.
    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String>;

    /// An argument of `door allow`.
    fn parse_spec(&self, text: &str) -> Result<Spec, String>;

    /// Its table of an allowlist.
    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>>;

    /// The form in which two spellings of one name are equal.
    fn fold(&self, name: &str) -> String {
        name.to_owned()
    }

    /// What goes between a name and this version or requirement.
    fn separator(&self, _version: &str) -> &'static str {
        "@"
    }

    /// The requirement that admits only this version.
    fn exactly(&self, version: &str) -> String {
        version.to_owned()
    }

    /// The form in which two spellings of one requirement are equal.
    fn fold_requirement(&self, requirement: &str) -> Option<String> {
        Some(requirement.to_owned())
    }

    /// `None` unless both are versions.
    fn compare_versions(&self, a: &str, b: &str) -> Option<Ordering>;

    /// Whether a version that a person wrote names this row.
    fn is_version_of(&self, row: Row<'_>, version: &str) -> bool {
        row.package().version.as_deref() == Some(version)
    }

    /// What tells a pin from every other of its lock.
    fn identity(&self, pin: &Pin) -> Package {
        pin.package.clone()
    }

    /// The further names by which a denial or a tripwire catches a row.
    fn other_names(&self, _row: Row<'_>) -> Vec<Package> {
        Vec::new()
    }

    /// `file` is the digest of one of its artifacts, and `row` that artifact where it is known.
    fn purl(&self, package: &Package, _file: Option<Digest>, _row: Option<Row<'_>>) -> Purl {
        let Package { ecosystem, name, version } = package.clone();
        Purl { kind: ecosystem.as_str(), namespace: None, name, version, qualifiers: Vec::new() }
    }
}

/// How an ecosystem's clients are answered. It runs in the gate, and sees no file, socket or clock.
///
/// `policy/` stands between [`select`](Self::select) and [`render`](Self::render), so no ecosystem can pass over a
/// denial, a tripwire, an approval or a date.
pub trait Protocol: Names {
    /// What the types cannot say of a pin that was read from a lock. A failure gives some text near the fault, and
    /// the fault.
    fn check(&self, _pin: &Pin) -> Result<(), (String, String)> {
        Ok(())
    }

    /// Whether a client builds this artifact, and so needs its build requirements.
    fn is_source(&self, _artifact: &Artifact) -> bool {
        false
    }

    /// Adds to `known` what another list's lock says of the same artifact, beyond parts and findings.
    fn join(&self, _known: &mut Artifact, _other: &Artifact) {}

    /// What is wrong with serving these pins together, which are all of its own in a list and those it extends.
    fn check_together(&self, _pins: &[&Pin]) -> Result<(), String> {
        Ok(())
    }

    /// What reads the body, for a route of a kind that is asked for by POST.
    fn chooser(&self, _route: &Route) -> Option<Box<dyn Chooser>> {
        None
    }

    /// How many bytes at the start of its file the answer to such a route leaves out.
    fn bytes_left_out(&self, _route: &Route) -> u64 {
        0
    }

    /// `segments` are decoded, and follow the ecosystem's prefix.
    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted>;

    /// Whether [`route`](Self::route) could have given this. The keeper asks, since it distrusts the gate.
    fn is_normal(&self, _route: &Route) -> bool {
        true
    }

    /// The request that a client makes for this artifact of `package`, or else for the package.
    fn route_to(&self, package: &Package, artifact: Option<&Artifact>) -> Route;

    /// The package that a route names, whether or not it is pinned.
    fn package(&self, route: &Route) -> Option<Package> {
        Some(Package::new(route.ecosystem(), route.get("name")?, route.get("version")))
    }

    /// The route to the file of the one version that a page is asked about, if its own package has no version.
    fn route_to_version(&self, _page: &Route) -> Option<Route> {
        None
    }

    /// Turns a request for the upstream's own URL into one of the door's routes.
    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten>;

    /// The rows that could answer a route.
    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a>;

    /// The page for those of a [`Selection::Page`] that the client may see. Logs hold its digest, so the same rows
    /// must give the same bytes in every release.
    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply;

    /// What a client gets by unpacking a page that is packed.
    fn unpacked(&self, _route: &Route, _page: &Page) -> Option<Vec<u8>> {
        None
    }

    /// Beside the type and the caching that every answer has. `body` is the digest of the page or the file.
    fn headers(&self, _route: &Route, body: Digest) -> Headers {
        vec![(ETAG, format!("\"{body}\"").into())]
    }

    /// Those that say which pin a file is of.
    fn headers_of_pin(&self, _package: &Package) -> Headers {
        Vec::new()
    }

    /// The headers that repeat a part of a request's query.
    fn echo(&self, _route: &Route, _target: &Target<'_>, _page: Option<&Page>) -> Headers {
        Vec::new()
    }

    /// A missing page sends a client on to say "no such package"; a refused file shows its reason. `is_ruled_out` is
    /// true of a pin that is denied or waits for approval.
    fn refusal_status(&self, route: &Route, _is_ruled_out: bool) -> u16 {
        if route.kind().role.is_file() { 403 } else { 404 }
    }

    /// Whether clients ask for this only to see if it is there, so that its refusal is no sign of anything.
    /// `has_pins` is whether its name has others.
    fn is_optional(&self, _route: &Route, _has_pins: bool) -> bool {
        false
    }

    /// The rows that a client may be looking for when it asks for this, and for other names at the same time. If it can
    /// see one, the refusal is no sign of anything either.
    fn searched_for<'a>(&self, _route: &Route, _pins: Pins<'a>) -> Vec<Row<'a>> {
        Vec::new()
    }

    /// Better words than "is not pinned", for a name that has other pins. `allow` is the command that would add it.
    fn why_not_pinned(&self, _route: &Route, _package: &str, _allow: &str) -> Option<String> {
        None
    }

    /// The arguments of `door allow` for a route that is not pinned, where its package would not do.
    fn allowing(&self, _route: &Route, _pins: Pins<'_>) -> Option<Vec<String>> {
        None
    }

    /// A refusal's body and further headers, in a form that its clients show.
    fn refusal(&self, _route: Option<&Route>, refused: &Refused<'_>) -> (Page, Headers) {
        (refused.as_text(), Vec::new())
    }
}

impl Ecosystem {
    /// Only for `register!`.
    pub const fn at(position: u8) -> Self {
        Self(position)
    }

    pub fn position(self) -> usize {
        self.0.into()
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..PROTOCOLS.len() as u8).map(Self)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|ecosystem| ecosystem.as_str() == name)
    }

    /// The one whose packages are plain URLs, which also takes whatever no other claims.
    pub fn of_urls() -> Self {
        Self::all().find(|ecosystem| ecosystem.names_are_urls()).expect("plain files are registered")
    }

    /// Splits `pypi:REST` and the like.
    pub fn split(text: &str) -> Result<(Self, &str), String> {
        let known = text.trim().split_once(':').and_then(|(prefix, rest)| Some((Self::named(prefix)?, rest)));
        known.ok_or_else(|| {
            let prefixes: Vec<_> = Self::all().map(|ecosystem| format!("{ecosystem}:")).collect();
            format!("{text:?} names no ecosystem. Start it with {}", crate::text::one_of(&prefixes))
        })
    }

    pub fn protocol(self) -> &'static dyn Protocol {
        PROTOCOLS[self.position()]
    }

    pub fn info(self) -> &'static Info {
        self.protocol().info()
    }

    pub fn as_str(self) -> &'static str {
        self.info().name
    }

    pub fn names_are_urls(self) -> bool {
        self.info().names_are_urls
    }

    pub fn fold(self, name: &str) -> String {
        self.protocol().fold(name)
    }

    /// A name without any secret in it.
    pub fn shown(self, name: &str) -> Cow<'_, str> {
        if self.names_are_urls() { redact::url(name) } else { name.into() }
    }

    /// What a request knows of a name. It does not say a URL's scheme.
    pub fn lookup_key(self, name: &str) -> String {
        self.fold(if self.names_are_urls() { file_url::location(name) } else { name })
    }
}

impl fmt::Display for Ecosystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Ecosystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Ecosystem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Ecosystem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| Ecosystem::all().map(Ecosystem::as_str).collect());
        let name = String::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| de::Error::unknown_field(&name, &NAMES))
    }
}
