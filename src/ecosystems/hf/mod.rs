//! Models and data sets of a Hugging Face hub: <https://huggingface.co/docs/hub/api>.
//!
//! A pin is one commit, and each of its files is an artifact.

mod client;
mod inspect;
#[cfg(feature = "record")]
mod learner;
mod lock;
mod names;
mod pages;
mod protocol;
mod reviewer;
mod rule;
mod spelling;
mod upstream;

use super::HF;
use crate::model::{FindingClass, FindingKind, Role, RouteKind};

pub struct HuggingFace;

const PICKLE: FindingKind = FindingKind(
    &FindingClass::new("pickle", "a pickle or a Keras model, which runs code as it is loaded")
        .with_caveat("What it would run is not shown. Prefer safetensors."),
);
const MODEL_CODE: FindingKind = FindingKind(
    &FindingClass::new("model-code", "Python, or a setting that makes a loader import some").approvable_if_unchanged(),
);

/// `version` is a commit, or a name for one. A data set's `name` starts with `datasets/`.
static INFO: RouteKind = RouteKind::new(HF, "info", &["name", "version"], Role::Index).labelled("index");
static TREE: RouteKind =
    RouteKind::new(HF, "tree", &["name", "version", "path", "recursive"], Role::Page).labelled("tree");
static FILE: RouteKind = RouteKind::new(HF, "file", &["name", "version", "path"], Role::Package);
/// The command `hf` asks for the hub's list of AI agents at every start. The door's is empty.
static AGENTS: RouteKind = RouteKind::new(HF, "agents", &[], Role::Page).labelled("agents");
