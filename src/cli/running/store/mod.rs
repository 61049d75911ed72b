//! `door store`.

mod export;
mod gc;
mod import;
mod push;
mod verify;

use std::collections::HashMap;
use std::process::ExitCode;

use crate::cli::Context;
use crate::digest::Blob;
use crate::error::Result;
use crate::model::Package;
use crate::policy::{Lists, Wanted};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hash every file again, and remove those that have changed
    Verify,
    /// Remove the files that no lock pins and no log here has served
    Gc(gc::Arguments),
    /// Write the files that are served to one archive, to carry across an air gap
    Export(export::Arguments),
    /// Verify an archive against the locks, and add its files
    Import(import::Arguments),
    /// Give the fleet's bucket the files that are served
    Push(push::Arguments),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Verify => verify::run(context),
            Self::Gc(arguments) => arguments.run(context),
            Self::Export(arguments) => arguments.run(context),
            Self::Import(arguments) => arguments.run(context),
            Self::Push(arguments) => arguments.run(context),
        }
    }
}

/// Every file that any lock names, be it served, blocked or denied.
fn pinned_files(lists: &mut Lists) -> Result<HashMap<Blob, Package>> {
    let mut pinned = HashMap::new();
    for name in lists.names()? {
        let list = lists.get(&name)?;
        lists.forget(&name);
        pinned.extend(list.lock.rows().flat_map(Wanted::all).map(|wanted| (wanted.blob, wanted.package)));
    }
    Ok(pinned)
}
