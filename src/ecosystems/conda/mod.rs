//! conda's channels: <https://conda.org/learn/ceps/cep-0036>.
//!
//! A pin is one version, and each of its builds is an artifact named `CHANNEL/SUBDIR/FILE`. Channels mend dependencies
//! after an upload, so the repodata record is pinned beside the file.

mod channels;
mod client;
mod index;
pub mod inspect;
#[cfg(feature = "record")]
mod learner;
mod listing;
mod lock;
mod lockfiles;
mod names;
mod plan;
mod protocol;
mod record;
mod reviewer;
mod rule;
mod solve;
mod spelling;
mod targets;

use super::CONDA;
use crate::model::{FindingClass, FindingKind, Role, RouteKind};

pub struct Conda;

const RUNS_OTHER_FILES: &str = "A script may run the environment's other files, which are not shown.";

const LINK_SCRIPT: FindingKind = FindingKind(
    &FindingClass::new("link-script", "a script that runs when it is installed or removed")
        .with_caveat(RUNS_OTHER_FILES)
        .approvable_in_any_release()
        .approvable_if_unchanged(),
);
const ACTIVATION: FindingKind = FindingKind(
    &FindingClass::new("activation", "a file that activating an environment runs, or that conda obeys")
        .with_caveat(RUNS_OTHER_FILES)
        .approvable_in_any_release()
        .approvable_if_unchanged(),
);

static REPODATA: RouteKind = RouteKind::new(CONDA, "repodata", &["channel", "subdir"], Role::Index).labelled("index");
/// mamba takes it for granted that conda-forge has this, and does not fall back.
static PACKED: RouteKind = RouteKind::new(CONDA, "repodata-zst", &["channel", "subdir"], Role::Index).labelled("index");
static PACKAGE: RouteKind = RouteKind::new(CONDA, "package", &["channel", "subdir", "file"], Role::Package).immutable();
/// Other forms of the index, notices and the like, of which the door has none.
static OPTIONAL: RouteKind = RouteKind::new(CONDA, "optional", &["channel", "path"], Role::Page).labelled("optional");
