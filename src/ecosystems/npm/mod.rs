//! JavaScript packages: <https://github.com/npm/registry/blob/main/docs/responses/package-metadata.md>.
//!
//! A registry's page and a tarball's `package.json` are uploaded apart, and may disagree. The door's pages are built
//! from the tarballs, so that what was inspected is what clients act on.

mod bounded;
mod client;
pub mod inspect;
#[cfg(feature = "record")]
mod learner;
mod lock;
mod lockfiles;
mod manifest;
mod names;
mod pages;
mod pick;
mod protocol;
mod reviewer;
mod rule;
mod spelling;
mod upstream;

pub use self::manifest::replaces_tool;
use super::NPM;
use crate::model::{FindingClass, FindingKind, Role, RouteKind};

pub struct Npm;

const SCRIPT: FindingKind =
    FindingKind(&FindingClass::new("lifecycle-script", "a script that runs when it is installed").with_caveat(
        "A script can run any file of the package or of its dependencies. Only those that it names are shown.",
    ));
const GYP: FindingKind = FindingKind(
    &FindingClass::new("gyp", "a gyp file, which is built when it is installed")
        .with_caveat("A build can run any file of the package or of its dependencies."),
);
const LOCAL: FindingKind = FindingKind(
    &FindingClass::new("local-dependency", "a dependency on a path, whose scripts run")
        .with_caveat("What is at that path is not shown."),
);

/// The keys of an artifact's `meta`.
mod key {
    /// What clients need of the tarball's `package.json`.
    pub const MANIFEST: &str = "manifest";
    pub const SHA512: &str = "sha512";
    pub const SHA1: &str = "sha1";
    /// The upstream's tags for it when it was pinned.
    pub const TAGS: &str = "tags";
    /// The optional dependencies that have no pin.
    pub const LEFT_OUT: &str = "left_out";
}

/// `base` is the URL of the registry as the client knows it.
static PACKUMENT: RouteKind = RouteKind::new(NPM, "packument", &["name", "base"], Role::Index).labelled("index");
/// `asked` is a version or a tag.
static RELEASE: RouteKind = RouteKind::new(NPM, "release", &["name", "asked", "base"], Role::Page).labelled("index");
static TARBALL: RouteKind = RouteKind::new(NPM, "tarball", &["name", "version"], Role::Package).immutable();
/// An install sends its whole tree here unasked, and goes on when that is refused.
static AUDIT: RouteKind = RouteKind::new(NPM, "audit", &[], Role::Page).labelled("audit").posted_in_vain();
