//! The records of a log, one after another, for readers that need no speed.

use std::ops::Range;

use memchr::memmem::Finder;

use super::Folder;
use super::reader::{Blocks, Position};
use super::tree::Tree;
use super::{Event, Note, Record};
use crate::config::State;
use crate::error::Result;

/// Every record that the state still holds, oldest first and unverified; none where there is no log yet.
pub fn records(state: &State) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
    let logs = if Folder::at(state.audit()).holds_log() { Folder::chain(&state.audit())? } else { Vec::new() };
    let each = logs.iter().map(|log| log.records_since(0)).collect::<Result<Vec<_>>>()?;
    Ok(each.into_iter().flatten())
}

/// As [`records`], from record `seq` of the log that has the verifier key `key`, or from the first if that log is gone.
pub fn records_from(state: &State, key: &str, seq: u64) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
    let logs = Folder::chain(&state.audit())?;
    let has_key = |log: &Folder| log.checkpoint().is_ok_and(|note| key.starts_with(&format!("{}+", note.origin)));
    let (first, mut seq) = logs.iter().rposition(has_key).map_or((0, 0), |first| (first, seq));
    let each =
        logs[first..].iter().map(|log| log.records_since(std::mem::take(&mut seq))).collect::<Result<Vec<_>>>()?;
    Ok(each.into_iter().flatten())
}

/// Records that anyone who can write the folder may have written.
pub struct Adopted(Vec<Range<u64>>);

impl Adopted {
    pub fn covers(&self, seq: u64) -> bool {
        self.0.iter().any(|run| run.contains(&seq))
    }
}

impl Folder {
    /// Whether this log starts with the records that `earlier` signed. It reads all of those.
    pub fn extends(&self, earlier: &Note) -> Result<bool> {
        let (mut tree, mut blocks) = (Tree::default(), Blocks::new(self, Position::default())?);
        while tree.size() < earlier.size {
            let Some(block) = blocks.next().transpose()? else { return Ok(false) };
            let wanted = usize::try_from(earlier.size - tree.size()).unwrap_or(usize::MAX);
            block.lines().take(wanted).for_each(|line| tree.push(tlog_tiles::record_hash(line.bytes)));
        }
        Ok(tree.root() == earlier.root)
    }

    /// The runs of records that were adopted after `seq`, unverified.
    pub fn adopted_since(&self, seq: u64) -> Result<Adopted> {
        let segment = self.segments()?.into_iter().rfind(|first| *first <= seq).unwrap_or(0);
        let (mark, mut runs) = (Finder::new(r#""adopted""#), Vec::new());
        for block in Blocks::new(self, Position { segment, offset: 0 })? {
            let block = block?;
            let lines = mark.find(&block.bytes).into_iter().flat_map(|_| block.lines());
            for line in lines.filter(|line| mark.find(line.bytes).is_some()) {
                if let Ok(Record { seq, event: Event::Adopted { first, count }, .. }) = block.record(line) {
                    runs.push((seq, first..first.saturating_add(count)));
                }
            }
        }
        // From the last back, since a line that is unsigned or adopted may itself claim an adoption.
        let mut believed_below = self.checkpoint()?.size;
        let believe =
            |(seq, run): (u64, Range<u64>)| (seq < believed_below).then(|| believed_below = run.start).map(|()| run);
        Ok(Adopted(runs.into_iter().rev().filter_map(believe).collect()))
    }

    /// Streams the records from `seq` on, unverified. A last line that is still being written is left out.
    pub fn records_since(&self, seq: u64) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
        let segment = self.segments()?.into_iter().rfind(|first| *first <= seq).unwrap_or(0);
        let mut skip = seq - segment;
        Ok(Blocks::new(self, Position { segment, offset: 0 })?.flat_map(move |block| match block {
            Err(error) => vec![Err(error)],
            Ok(block) => {
                let skipped = |_: &_| skip.checked_sub(1).map(|left| skip = left).is_some();
                block.lines().skip_while(skipped).map(|line| block.record(line)).collect()
            }
        }))
    }
}
