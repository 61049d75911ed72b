//! Whether the responses for one file add up to all of it. A client may resume a download, or ask for a single byte.

use super::describe::Extent;
use crate::audit::record::Request;

#[derive(Default)]
pub struct Sent {
    is_whole: bool,
    was_aborted: bool,
    /// Where each stretch starts and ends. An aborted one is as long as it can have been.
    stretches: Vec<(u64, u64)>,
    /// The file's, once some response for it was not aborted.
    size: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shortfall {
    Aborted,
    /// The client never asked for all of it.
    Partial,
}

impl Sent {
    /// `sent` is for a response that ended early.
    pub fn add(&mut self, request: &Request, sent: Option<u64>) {
        match (Extent::of(request), sent) {
            (Extent::Whole, None) => (self.is_whole, self.stretches) = (true, Vec::new()),
            (Extent::Nothing, _) => {}
            _ if self.is_whole => {}
            _ => {
                let start = request.range.map_or(0, |(first, _)| first);
                // Its end is in doubt, even where all of it may have left.
                let length = sent.map_or(request.body_bytes(), |sent| sent.min(request.body_bytes().saturating_sub(1)));
                self.stretches.push((start, start.saturating_add(length)));
                self.was_aborted |= sent.is_some();
                self.size = self.size.or(request.size.filter(|_| sent.is_none()));
            }
        }
    }

    pub fn has_bytes(&self) -> bool {
        self.is_whole || !self.stretches.is_empty()
    }

    pub fn shortfall(&self) -> Option<Shortfall> {
        let mut stretches = self.stretches.clone();
        stretches.sort_unstable();
        let reached =
            stretches.iter().fold(0, |reached, &(start, end)| if start > reached { reached } else { end.max(reached) });
        let is_whole = self.is_whole || self.size.is_some_and(|size| reached >= size);
        (!is_whole).then_some(if self.was_aborted { Shortfall::Aborted } else { Shortfall::Partial })
    }
}
