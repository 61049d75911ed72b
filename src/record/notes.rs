//! What a rehearsal has asked for so far.

use std::collections::{BTreeSet, HashMap};

use crate::model::Route;
use crate::resolve::learn::{Remark, Seen, Taken};
use crate::text::{clip, redact};

/// Of different requests. Later ones are refused.
const REQUEST_LIMIT: usize = 200_000;
/// Of each kind of remark.
const REMARK_LIMIT: usize = 1000;
const REMARK_BYTES: usize = 2200;

#[derive(Default)]
pub struct Notes {
    pub seen: Vec<Seen>,
    /// Where each route of each upstream is in `seen`.
    positions: HashMap<(Route, String), usize>,
    pub unpinned: Remarks,
    pub cautions: Remarks,
    /// Those that answered, and that door.toml does not name.
    pub hosts: BTreeSet<String>,
}

#[derive(Default)]
pub struct Remarks(pub BTreeSet<Remark>);

impl Notes {
    /// Gives its place, for [`Self::complete`]. The error follows the request's name.
    pub fn add(&mut self, seen: Seen) -> Result<usize, String> {
        let key = (seen.visit.route.clone(), seen.visit.upstream.clone());
        if let Some(&position) = self.positions.get(&key) {
            let known = &mut self.seen[position];
            known.taken = known.taken.max(seen.taken);
            return Ok(position);
        }
        if self.seen.len() == REQUEST_LIMIT {
            return Err(format!("is past the limit of {REQUEST_LIMIT} different requests. Record the script in parts"));
        }
        self.positions.insert(key, self.seen.len());
        self.seen.push(seen);
        Ok(self.seen.len() - 1)
    }

    /// A file has been passed on whole.
    pub fn complete(&mut self, position: usize, sha256: crate::digest::Digest) {
        let seen = &mut self.seen[position];
        let earlier = std::mem::replace(&mut seen.taken, Taken::Whole(sha256));
        let Some(learnt) = seen.learnt.as_mut().filter(|_| seen.visit.route.kind().role.is_package()) else { return };
        // Where no index gives a digest, the lock must still have these bytes.
        let why = match (*learnt.sha256.get_or_insert(sha256), earlier) {
            (_, Taken::Whole(first)) if first != sha256 => "has other bytes on a second fetch",
            (stated, _) if stated != sha256 => "did not have the SHA-256 that its index gives. Find out why",
            _ => return,
        };
        self.unpinned.add(&learnt.package, why);
        seen.learnt = None;
    }
}

impl Remarks {
    pub fn add(&mut self, subject: impl ToString, why: impl ToString) {
        let short = |text: String| clip(&redact::message(&text), REMARK_BYTES).to_owned();
        self.0.insert(match self.0.len() < REMARK_LIMIT {
            true => Remark { subject: short(subject.to_string()), why: short(why.to_string()) },
            false => Remark::new("more requests", format!("are left out here, after the first {REMARK_LIMIT}")),
        });
    }
}

impl Extend<Remark> for Remarks {
    fn extend<T: IntoIterator<Item = Remark>>(&mut self, remarks: T) {
        remarks.into_iter().for_each(|Remark { subject, why }| self.add(subject, why));
    }
}
