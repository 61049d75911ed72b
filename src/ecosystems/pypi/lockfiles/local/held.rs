//! A total on what one input's local projects declare. Each requirement repeats its source, so a small file can
//! stand for many.

use std::cell::Cell;
use std::rc::Rc;

use super::{Declared, Origin};
use crate::ecosystems::pypi::marker_growth::{BRANCH_LIMIT, held_branches};
use crate::error::Result;
use crate::resolve::lockfile::wrong;
use crate::source_file::SourceFile;

const LIMIT_MIB: usize = 128;
const FILES_LIMIT_MIB: usize = 256;

/// Clones share their count.
#[derive(Clone, Default)]
pub struct Held {
    declared: Rc<Cell<usize>>,
    files: Rc<Cell<usize>>,
}

impl Held {
    /// Before it is parsed.
    pub(super) fn add_file(&self, file: &SourceFile) -> Result<()> {
        self.files.update(|held| held + file.parsed_size());
        if self.files.get() <= FILES_LIMIT_MIB << 20 {
            return Ok(());
        }
        let why = format!("the projects' files up to here are over the limit of {FILES_LIMIT_MIB} MiB once parsed");
        Err(wrong(&file.path.display().to_string(), format!("{why}. Give a lockfile alone to `--from`")))
    }

    pub(super) fn add(&self, declared: Declared) -> Result<Declared> {
        let Declared { requirement, origin, place } = &declared;
        let source = match origin {
            Origin::Index { indexes, .. } => indexes.iter().map(|url| url.as_str().len()).sum(),
            Origin::Local { local, .. } => local.path.as_os_str().len() + local.label.len() + local.place.len(),
            Origin::Unserved(_, address) => address.len(),
        };
        if held_branches(requirement.marker()) > BRANCH_LIMIT {
            let why = format!("the marker for {} is over the limit of {BRANCH_LIMIT} branches", requirement.name);
            return Err(wrong(place, format!("{why}. Write fewer")));
        }
        self.add_bytes(size_of::<Declared>() + requirement.weight() + source + place.len(), place).map(|()| declared)
    }

    pub(super) fn add_names<'a>(&self, names: impl Iterator<Item = &'a String>, place: &str) -> Result<()> {
        self.add_bytes(names.map(|name| 64 + name.len()).sum(), place)
    }

    fn add_bytes(&self, bytes: usize, place: &str) -> Result<()> {
        self.declared.update(|held| held + bytes);
        if self.declared.get() <= LIMIT_MIB << 20 {
            return Ok(());
        }
        let excess =
            format!("the requirements up to here, each with its sources, are over the limit of {LIMIT_MIB} MiB");
        Err(wrong(place, format!("{excess}. Write fewer")))
    }
}
