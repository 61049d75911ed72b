//! A bound on the markers that are joined along a lock's edges. They may grow with each step, and each entry keeps one.

use std::ops::Bound;

use uv_pep508::{MarkerTree, MarkerTreeKind};

use crate::ecosystems::pypi::marker_growth::{BRANCH_LIMIT, children};
use crate::error::Result;
use crate::resolve::lockfile::wrong;

const LIMIT_MIB: usize = 64;
/// About what one comparison takes beside its value.
const BRANCH_SIZE: usize = 32;

/// About how long all those markers would be as text.
#[derive(Default)]
pub struct MarkerSize {
    total: usize,
    /// Of the markers as they are written. It stands for the value of an `in`, which the library does not tell.
    pub longest: usize,
}

impl MarkerSize {
    pub fn add(&mut self, marker: MarkerTree, place: &str) -> Result<()> {
        let (mut open, mut branches) = (vec![marker], 0);
        while let Some(marker) = open.pop() {
            self.total += match marker.kind() {
                MarkerTreeKind::String(node) => {
                    let length = |start: Bound<usize>| match start {
                        Bound::Included(length) | Bound::Excluded(length) => length,
                        Bound::Unbounded => 0,
                    };
                    let starts = node.children().flat_map(|(values, _)| values.iter());
                    starts.map(|(start, _)| length(start.map(|it| it.len()))).sum()
                }
                MarkerTreeKind::In(_) | MarkerTreeKind::Contains(_) => self.longest,
                _ => 0,
            };
            let next = children(marker);
            (self.total, branches) = (self.total + BRANCH_SIZE * next.len(), branches + next.len());
            open.extend(next);
            if self.total > LIMIT_MIB << 20 || branches > BRANCH_LIMIT {
                let limits = format!("{LIMIT_MIB} MiB in all, or {BRANCH_LIMIT} branches in one");
                let why = format!("the markers that lead to its packages are over the limit of {limits}");
                return Err(wrong(place, format!("{why}. Give what `uv export` writes in its place")));
            }
        }
        Ok(())
    }
}
