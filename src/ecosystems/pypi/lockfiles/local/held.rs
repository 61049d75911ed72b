//! A total on what one input's local projects declare. Each requirement repeats its source, so a small file can
//! stand for many.

use std::cell::Cell;
use std::rc::Rc;

use super::{Declared, Origin};
use crate::ecosystems::pypi::marker_growth::{BRANCH_LIMIT, held_branches};
use crate::error::Result;
use crate::resolve::lockfile::wrong;

const LIMIT_MIB: usize = 128;

/// Clones share their count.
#[derive(Clone, Default)]
pub struct Held(Rc<Cell<usize>>);

impl Held {
    pub(super) fn add(&self, declared: Declared) -> Result<Declared> {
        let Declared { requirement, origin, place } = &declared;
        let source = match origin {
            Origin::Index { indexes, .. } => indexes.iter().map(|url| url.as_str().len()).sum(),
            Origin::Local { local, .. } => local.path.as_os_str().len() + local.label.len() + local.place.len(),
            Origin::Unserved(_, address) => address.len(),
        };
        self.0.update(|held| held + size_of::<Declared>() + requirement.weight() + source + place.len());
        let excess = match () {
            () if held_branches(requirement.marker()) > BRANCH_LIMIT => {
                format!("the marker for {} is over the limit of {BRANCH_LIMIT} branches", requirement.name)
            }
            () if self.0.get() > LIMIT_MIB << 20 => {
                format!("the requirements up to here, each with its sources, are over the limit of {LIMIT_MIB} MiB")
            }
            () => return Ok(declared),
        };
        Err(wrong(place, format!("{excess}. Write fewer")))
    }
}
