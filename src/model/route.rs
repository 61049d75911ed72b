//! What a request asks for, once parsed. A route is all that a decision knows of a request.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::{Ecosystem, Package};

/// Records hold it whole, so the names of its kind and its fields are part of the log's format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    kind: &'static RouteKind,
    /// One for each field of the kind.
    values: Vec<Option<String>>,
}

/// Each is one `static`, which its ecosystem's `Info` lists.
#[derive(Debug)]
pub struct RouteKind {
    pub ecosystem: Ecosystem,
    pub name: &'static str,
    pub fields: &'static [&'static str],
    pub role: Role,
    /// What a line of the log says after the package, unless this is the package itself.
    pub label: Option<&'static str>,
    /// Whether the path can never name other bytes, so that a client may keep them.
    pub is_immutable: bool,
    /// Whether it is asked for by POST, and by nothing else.
    pub is_posted: bool,
    /// Whether ordinary installs POST to it, and do without its answer. That is refused unread, and is no attempt to write.
    pub is_posted_in_vain: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// A page that lists packages or versions. An install starts with one.
    Index,
    /// Any other page.
    Page,
    /// A file about a package.
    Metadata,
    Package,
    /// A file that is only a piece of a package, which a report calls this.
    Piece(&'static str),
}

/// A request that is no route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unrouted {
    pub status: u16,
    /// For the clients that take an error's code. These are the OCI API's.
    pub code: &'static str,
    pub why: &'static str,
}

impl Route {
    /// `None` unless there is one value for each field.
    pub fn new(kind: &'static RouteKind, values: Vec<Option<String>>) -> Option<Self> {
        (values.len() == kind.fields.len()).then_some(Self { kind, values })
    }

    /// The request for a plain file. `location` is its URL without the scheme.
    pub fn of_url(location: &str) -> Self {
        Ecosystem::of_urls().info().routes[0].with([location])
    }

    pub fn kind(&self) -> &'static RouteKind {
        self.kind
    }

    pub fn is(&self, kind: &RouteKind) -> bool {
        self.kind == kind
    }

    pub fn ecosystem(&self) -> Ecosystem {
        self.kind.ecosystem
    }

    pub fn values(&self) -> &[Option<String>] {
        &self.values
    }

    /// `None` if the field has no value, or the kind has no such field.
    pub fn get(&self, field: &str) -> Option<&str> {
        self.values[self.kind.fields.iter().position(|known| *known == field)?].as_deref()
    }

    /// A field that always has a value.
    pub fn text(&self, field: &str) -> &str {
        self.get(field).unwrap_or_default()
    }

    /// The package that the route itself names, whether or not it is pinned.
    pub fn package(&self) -> Option<Package> {
        self.ecosystem().protocol().package(self)
    }
}

impl RouteKind {
    pub const fn new(ecosystem: Ecosystem, name: &'static str, fields: &'static [&'static str], role: Role) -> Self {
        Self {
            ecosystem,
            name,
            fields,
            role,
            label: None,
            is_immutable: false,
            is_posted: false,
            is_posted_in_vain: false,
        }
    }

    pub const fn labelled(self, label: &'static str) -> Self {
        Self { label: Some(label), ..self }
    }

    pub const fn immutable(self) -> Self {
        Self { is_immutable: true, ..self }
    }

    pub const fn posted(self) -> Self {
        Self { is_posted: true, ..self }
    }

    pub const fn posted_in_vain(self) -> Self {
        Self { is_posted_in_vain: true, ..self }
    }

    pub fn with<const N: usize>(&'static self, values: [impl Into<String>; N]) -> Route {
        self.with_optional(values.map(|value| Some(value.into())))
    }

    pub fn with_optional<const N: usize>(&'static self, values: [Option<String>; N]) -> Route {
        Route::new(self, values.into()).expect("a kind's own ecosystem gives each of its fields")
    }
}

impl PartialEq for RouteKind {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for RouteKind {}

impl Hash for RouteKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl Ord for RouteKind {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.ecosystem, self.name).cmp(&(other.ecosystem, other.name))
    }
}

impl PartialOrd for RouteKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Role {
    /// Whether its answer comes from the store.
    pub fn is_file(self) -> bool {
        self == Self::Metadata || self.is_package()
    }

    /// Whether its answer is the bytes of a package, as opposed to words about one.
    pub fn is_package(self) -> bool {
        matches!(self, Self::Package | Self::Piece(_))
    }
}

impl Unrouted {
    pub const NO_SUCH_ROUTE: Self = Self::new(404, "NAME_UNKNOWN", "the door has no such route");
    pub const MALFORMED: Self =
        Self::new(400, "NAME_INVALID", "the path has a dot segment, or an escape that is not plain text");

    pub const fn new(status: u16, code: &'static str, why: &'static str) -> Self {
        Self { status, code, why }
    }
}
