//! Commands that review what is pinned.

mod approve;
pub(super) mod diff;
mod explain;
mod scan;
mod suggest;

use std::process::ExitCode;

use super::Context;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read install-time code, and approve it by digest
    Approve(approve::Arguments),
    /// Say whether a package is served, through which rule, or what would allow it
    Explain(explain::Arguments),
    /// Sum up a change to a lock, for its reviewer
    Diff(diff::Arguments),
    /// Check the pins against advisories, and for releases that were yanked or have vanished
    Scan(scan::Arguments),
    /// List what sandboxes were refused, with the command that would allow each
    Suggest(suggest::Arguments),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Approve(arguments) => approve::run(context, &arguments),
            Self::Explain(arguments) => explain::run(context, &arguments),
            Self::Diff(arguments) => diff::run(context, &arguments),
            Self::Scan(arguments) => scan::run(context, &arguments),
            Self::Suggest(arguments) => suggest::run(context, arguments),
        }
    }
}

/// Items with commas between them.
fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
