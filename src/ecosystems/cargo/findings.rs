//! The kinds of install-time code in crates. The digest of either says too little to approve it in every release.

use crate::model::{FindingClass, FindingKind};

pub const BUILD_SCRIPT: FindingKind =
    FindingKind(&FindingClass::new("build-script", "a build script").in_order(4).approvable_if_unchanged());
pub const PROC_MACRO: FindingKind = FindingKind(
    &FindingClass::new("proc-macro", "a proc macro")
        .in_order(5)
        .with_caveat("A macro runs inside the compiler, and so do its dependencies."),
);
