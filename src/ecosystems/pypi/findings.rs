//! The kinds of install-time code in Python's files.

use crate::model::{FindingClass, FindingKind};

const AT_EACH_START: &str = "Whatever this code imports runs too, each time Python starts.";

pub const SDIST: FindingKind = FindingKind(
    &FindingClass::new("sdist", "an sdist, whose build runs code")
        .in_order(0)
        .with_caveat("Building it runs its build backend, which can run any file of the sdist."),
);
pub const PTH: FindingKind = FindingKind(
    &FindingClass::new("pth", "a .pth file that executes")
        .in_order(1)
        .with_caveat(AT_EACH_START)
        .approvable_in_any_release(),
);
/// A `.start` file, `sitecustomize` or `usercustomize`.
pub const STARTUP: FindingKind = FindingKind(
    &FindingClass::new("startup", "code that runs when Python starts")
        .in_order(2)
        .with_caveat(AT_EACH_START)
        .approvable_in_any_release(),
);
/// It takes the place of a tool, or of a module or program that a tool looks for.
pub const REPLACES_TOOL: FindingKind =
    FindingKind(&FindingClass::new("replaces-tool", "a file that replaces a tool").in_order(3));
pub const PLUGIN: FindingKind =
    FindingKind(&FindingClass::new("plugin", "a plugin entry point").in_order(8).harmless());
pub const DATA_FILE: FindingKind = FindingKind(&FindingClass::new("data-file", "a data file").in_order(9).harmless());
