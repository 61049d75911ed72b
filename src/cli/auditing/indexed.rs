//! Whether a command that is about one sandbox reads through an index.

use std::path::PathBuf;

use super::Context;
use super::logs::Logs;
use crate::audit::index::{Index, Selection};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Indexed {
    /// With --sandbox, keep an index in this folder of your own, and read only what it points to [default: the door's
    /// own, if no DIR and no --key is given]
    #[arg(long, value_name = "FOLDER", requires = "sandbox", conflicts_with = "fleet")]
    index: Option<PathBuf>,
}

impl Indexed {
    /// Whoever names a copy or a key is an auditor, and must not come to rely on the operator's index unasked.
    pub fn selection(
        &self,
        context: &Context,
        logs: &Logs,
        sandboxes: &[String],
        with_door: bool,
    ) -> Result<Option<Selection>> {
        let index = match &self.index {
            _ if sandboxes.is_empty() => return Ok(None),
            Some(folder) => Index::at(folder)?,
            None if logs.are_the_doors_own() => Index::of(&context.config()?.state),
            None => return Ok(None),
        };
        Ok(Some(index.select(sandboxes, with_door)))
    }
}
