//! A bound on the markers that are joined along a lock's edges. They may grow with each step, and each entry keeps one.

use std::ops::Bound;

use uv_pep508::{MarkerTree, MarkerTreeKind};

use crate::error::Result;
use crate::resolve::lockfile::wrong;

const LIMIT_MIB: usize = 64;
/// Writing a marker out compares each of its clauses with every other.
const BRANCH_LIMIT: usize = 4096;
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
            let before = open.len();
            match marker.kind() {
                MarkerTreeKind::True | MarkerTreeKind::False => {}
                MarkerTreeKind::Version(node) => open.extend(node.edges().map(|(_, next)| next)),
                MarkerTreeKind::String(node) => {
                    for (values, next) in node.children() {
                        let length = |bound: Bound<usize>| match bound {
                            Bound::Included(length) | Bound::Excluded(length) => length,
                            Bound::Unbounded => 0,
                        };
                        self.total += values.iter().map(|(start, _)| length(start.map(|it| it.len()))).sum::<usize>();
                        open.push(next);
                    }
                }
                MarkerTreeKind::In(node) => {
                    self.total += self.longest;
                    open.extend(node.children().map(|(_, next)| next));
                }
                MarkerTreeKind::Contains(node) => {
                    self.total += self.longest;
                    open.extend(node.children().map(|(_, next)| next));
                }
                MarkerTreeKind::List(node) => open.extend(node.children().map(|(_, next)| next)),
                MarkerTreeKind::Extra(node) => open.extend(node.children().map(|(_, next)| next)),
            }
            self.total += BRANCH_SIZE * (open.len() - before);
            branches += open.len() - before;
            if self.total > LIMIT_MIB << 20 || branches > BRANCH_LIMIT {
                let limits = format!("{LIMIT_MIB} MiB in all, or {BRANCH_LIMIT} comparisons in one");
                let why = format!("the markers that lead to its packages are over the limit of {limits}");
                return Err(wrong(place, format!("{why}. Give what `uv export` writes in its place")));
            }
        }
        Ok(())
    }
}
