//! Go modules: <https://go.dev/ref/mod#goproxy-protocol>.
//!
//! A pin is one version, with its `go.mod` and, unless only that is needed, its ZIP.

mod client;
mod files;
mod go_mod;
mod go_sum;
mod graph;
mod inspect;
#[cfg(feature = "record")]
mod learner;
mod lock;
mod names;
mod protocol;
mod query;
mod reviewer;
mod rule;
mod spelling;
mod sumdb;
mod upstream;

use super::GO;
use crate::model::{FindingClass, FindingKind, Role, RouteKind};

pub struct Go;

const TOOLCHAIN: FindingKind = FindingKind(
    &FindingClass::new("toolchain", "a Go toolchain, which the go command runs in place of itself")
        .with_caveat("Its programs are not shown."),
);

/// The keys of an artifact's `meta`.
mod key {
    /// Its hash as `go.sum` has it.
    pub const H1: &str = "h1";
    /// The branches, tags and commits by which rules came to this version.
    pub const REVISIONS: &str = "revisions";
}

static LIST: RouteKind = RouteKind::new(GO, "list", &["name"], Role::Index).labelled("index");
static LATEST: RouteKind = RouteKind::new(GO, "latest", &["name"], Role::Page).labelled("latest");
/// Here `version` may be a revision too.
static INFO: RouteKind = RouteKind::new(GO, "info", &["name", "version"], Role::Page).labelled("info");
static MOD: RouteKind = RouteKind::new(GO, "mod", &["name", "version"], Role::Metadata).labelled("go.mod").immutable();
static ZIP: RouteKind = RouteKind::new(GO, "zip", &["name", "version"], Role::Package).immutable();
/// The go command asks whether a proxy has the checksum database. The door does not.
static SUMDB: RouteKind = RouteKind::new(GO, "sumdb", &[], Role::Page).labelled("optional");
