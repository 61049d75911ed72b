//! Puts logs in the order in which rotations made them, however their folders are named or given.

use std::collections::HashMap;
use std::path::PathBuf;

use super::reader::Blocks;
use super::{Event, Folder, Note};
use crate::error::Result;

impl Folder {
    /// Every log at `paths`, each right after the one that it continues, and otherwise as given.
    pub fn chains(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let given = paths.iter().map(|path| Self::chain(path)).collect::<Result<Vec<_>>>()?.concat();
        if given.len() == 1 {
            return Ok(given);
        }
        let ends = given.iter().enumerate().filter_map(|(place, log)| Some((log.origin()?, place)));
        let (mut ends, mut next) = (ends.rev().collect::<HashMap<_, _>>(), vec![None; given.len()]);
        let mut is_first = vec![true; given.len()];
        for (place, log) in given.iter().enumerate() {
            if let Some(before) = log.previous_origin().and_then(|origin| ends.remove(&origin)) {
                (next[before], is_first[place]) = (Some(place), false);
            }
        }
        // Logs that claim to continue each other in a circle have no first, and must still be read.
        let starts = (0..given.len()).filter(|place| is_first[*place]).chain(0..given.len());
        let (mut left, mut ordered) = (Vec::from_iter(given.iter().map(Some)), Vec::new());
        for start in starts {
            let places = std::iter::successors(Some(start), |place| next[*place]);
            ordered.extend(places.map_while(|place| left[place].take()).cloned());
        }
        Ok(ordered)
    }

    /// The first two of `logs` that are copies of one, by their own word.
    pub fn repeated(logs: &[Self]) -> Option<(&Self, &Self)> {
        let mut seen = HashMap::new();
        logs.iter().find_map(|log| Some((seen.insert(log.origin()?, log)?, log)))
    }

    /// By its own word, which only `verify` checks.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.previous_origin().is_some_and(|origin| Some(origin) == earlier.origin())
    }

    fn origin(&self) -> Option<String> {
        Some(self.checkpoint().ok()?.origin)
    }

    fn previous_origin(&self) -> Option<String> {
        let block = Blocks::of_segment(self, 0).next()?.ok()?;
        let Event::Continued { checkpoint, .. } = block.record(block.lines().next()?).ok()?.event else { return None };
        Some(Note::parse(&checkpoint)?.origin)
    }
}
