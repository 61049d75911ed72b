//! Debian and Ubuntu packages: <https://wiki.debian.org/DebianRepository/Format>.
//!
//! Locking checks the upstream's signature. Sandboxes get an unsigned index of the pins, and apt checks each deb
//! against that.

mod base;
mod boilerplate;
mod catalog;
mod choice;
mod client;
mod closure;
mod deb;
mod discover;
mod index;
pub mod inspect;
#[cfg(feature = "record")]
mod learner;
mod lock;
mod names;
mod pages;
mod plan;
mod protocol;
mod relation;
mod release;
mod reviewer;
mod rule;
mod signature;
mod sources;
mod spelling;
mod upstream;

use super::APT;
use crate::model::{FindingClass, FindingKind, Role, RouteKind};

pub struct Apt;

const RUNS_OTHER_FILES: &str = "A script runs as root, and may run the package's other files, which are not shown.";

const SCRIPT: FindingKind = FindingKind(
    &FindingClass::new("maintainer-script", "a hand-written maintainer script")
        .with_caveat(RUNS_OTHER_FILES)
        .approvable_in_any_release()
        .approvable_if_unchanged(),
);
const GENERATED_SCRIPT: FindingKind = FindingKind(
    &FindingClass::new("generated-script", "a maintainer script of generated boilerplate")
        .with_caveat("Boilerplate may still start the package's services, or put its programs in place of others.")
        .approvable_in_any_release()
        .approvable_if_unchanged()
        .generated(),
);
const HOOK: FindingKind = FindingKind(
    &FindingClass::new("system-hook", "a file that the system runs or obeys unasked")
        .approvable_in_any_release()
        .approvable_if_unchanged(),
);

/// `folder` is the path's own from the repository's root, which is empty for the root itself.
static RELEASE: RouteKind = RouteKind::new(APT, "release", &["upstream", "folder"], Role::Index).labelled("index");
static PACKAGES: RouteKind = RouteKind::new(APT, "packages", &["upstream", "folder"], Role::Page).labelled("index");
static DEB: RouteKind = RouteKind::new(APT, "deb", &["upstream", "path"], Role::Package);
/// Signatures, translations and other indexes, of which the door has none.
static OPTIONAL: RouteKind = RouteKind::new(APT, "optional", &["upstream", "path"], Role::Page).labelled("optional");
