//! git repositories that end at a commit: <https://git-scm.com/docs/gitprotocol-http>.
//!
//! A pin has two files. Its own is a summary of the code that installers would run, and its part is the one pack that
//! every client gets.

mod build_files;
mod client;
mod fetch;
#[cfg(feature = "record")]
mod learner;
mod lock;
mod names;
mod negotiation;
mod pinned;
mod protocol;
mod repository;
mod reviewer;
mod rule;
mod scratch;
mod spelling;
mod summary;

use super::GIT;
use crate::model::{FindingClass, FindingKind, Role, RouteKind};

pub struct Git;

const BUILD_FILE: FindingKind =
    FindingKind(&FindingClass::new("build-file", "a file that pip, cargo or npm builds from").with_caveat(
        "A build may run the repository's other files, and those of earlier commits, which are not shown.",
    ));

static REFS: RouteKind = RouteKind::new(GIT, "refs", &["name"], Role::Index).labelled("refs");
/// A round before the pack. `answer` is `nothing`, `shallow`, `nak` or `shallow-nak`.
static ROUND: RouteKind = RouteKind::new(GIT, "round", &["name", "answer"], Role::Page).labelled("round").posted();
/// `answer` is `nak` or `shallow-nak`, and goes before the pack.
static PACK: RouteKind = RouteKind::new(GIT, "pack", &["name", "answer"], Role::Package).posted();
