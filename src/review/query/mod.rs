//! Searches logs, several at once in the order of time, and can go on from where it stopped.

mod filter;
mod format;
mod summary;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::filter::Filter;
use self::filter::{Labelled, Sieve};
pub use self::format::{Format, inert_json};
pub use self::summary::Summary;
use super::aborts::Aborts;
pub use super::describe::EVENTS;
use crate::audit::index::Selection;
use crate::audit::reader::{self, Block, Blocks, Position};
use crate::audit::record::Sandbox;
use crate::audit::{Event, Folder, Record};
use crate::error::{Error, Result};

pub struct Search {
    sources: Vec<Source>,
}

/// One door's chain of logs, and how far it has been read.
struct Source {
    path: PathBuf,
    /// For the first round.
    selection: Option<Selection>,
    sifter: Arc<Sifter>,
    threads: usize,
    /// The origin of the log that `position` is in, which outlasts a rotation as its folder does not.
    origin: Option<String>,
    position: Position,
    labelled: Labelled,
    /// Logs still to be read in this round, last first.
    folders: Vec<(Folder, Aborts)>,
    blocks: Box<dyn Iterator<Item = Result<(Block, Batch)>>>,
    hits: std::vec::IntoIter<Result<Hit>>,
    text: Vec<u8>,
    next: Option<Hit>,
}

/// The work that is done on other threads.
struct Sifter {
    filter: Arc<Filter>,
    sieve: Sieve,
    format: Option<Format>,
    /// Shown beside each record where there are several sources.
    name: Option<String>,
}

#[derive(Default)]
struct Batch {
    hits: Vec<Result<Hit>>,
    text: Vec<u8>,
}

struct Hit {
    record: Record,
    /// Its line in the batch's text. Missing for a record that is passed on only for its labels.
    text: Option<Range<usize>>,
    sent: Option<u64>,
}

pub struct Found<'a> {
    pub record: &'a Record,
    /// Its line, in the format asked for.
    pub text: &'a [u8],
    /// For a request whose response ended early.
    pub sent: Option<u64>,
}

impl Search {
    pub fn new(paths: &[PathBuf], name_of: impl Fn(&Path) -> String, filter: Filter, format: Option<Format>) -> Self {
        let filter = Arc::new(filter);
        let source = |path: &PathBuf| {
            let name = (paths.len() > 1).then(|| name_of(path));
            Source {
                path: path.clone(),
                selection: None,
                sifter: Arc::new(Sifter { sieve: Sieve::of(&filter), filter: filter.clone(), format, name }),
                threads: reader::cores() / paths.len(),
                origin: None,
                position: Position::default(),
                labelled: Labelled::default(),
                folders: Vec::new(),
                blocks: Box::new(std::iter::empty()),
                hits: Vec::new().into_iter(),
                text: Vec::new(),
                next: None,
            }
        };
        Self { sources: paths.iter().map(source).collect() }
    }

    /// `selection` must have all that the filter can match.
    pub fn through(mut self, selection: Option<Selection>) -> Self {
        self.sources.iter_mut().for_each(|source| source.selection.clone_from(&selection));
        self
    }

    /// Gives `take` whatever has been written since the last call, until it returns false. It gets an error for each
    /// line that is no record.
    pub fn read_on(&mut self, mut take: impl FnMut(Result<Found<'_>>) -> bool) -> Result<()> {
        self.sources.iter_mut().try_for_each(Source::look_again)?;
        loop {
            for source in self.sources.iter_mut().filter(|source| source.next.is_none()) {
                source.next = source.next_hit(&mut |damage| _ = take(Err(damage)))?;
            }
            let waiting = self.sources.iter_mut().filter(|source| source.next.is_some());
            let Some(source) = waiting.min_by_key(|source| source.next.as_ref().map(|hit| hit.record.time)) else {
                return Ok(());
            };
            if let Some(Hit { record, text: Some(text), sent }) = source.next.take()
                && !take(Ok(Found { record: &record, text: &source.text[text], sent }))
            {
                return Ok(());
            }
        }
    }
}

impl Source {
    fn look_again(&mut self) -> Result<()> {
        let mut folders = Folder::chain(&self.path)?;
        let reached = |folder: &Folder| self.origin.is_some() && origin_of(folder) == self.origin;
        folders.drain(..folders.iter().rposition(reached).unwrap_or(0));
        if let Some(selection) = self.selection.take() {
            folders = selection.narrow(&folders);
        }
        // Stored records are shown as they are, and one that is followed is shown before its response has ended.
        let looks_ahead = self.origin.is_none() && self.sifter.format != Some(Format::Jsonl);
        let mut aborts = if looks_ahead { Aborts::of(&folders) } else { Vec::new() };
        self.folders = folders.into_iter().rev().map(|folder| (folder, aborts.pop().unwrap_or_default())).collect();
        Ok(())
    }

    fn next_hit(&mut self, damaged: &mut impl FnMut(Error)) -> Result<Option<Hit>> {
        loop {
            for hit in self.hits.by_ref() {
                let labels = &self.sifter.filter.labels;
                match hit {
                    Ok(hit) if labels.is_empty() || self.labelled.admits(&hit.record.event, labels) => {
                        return Ok(Some(hit));
                    }
                    Ok(_) => {}
                    Err(damage) => damaged(damage),
                }
            }
            if let Some((block, batch)) = self.blocks.next().transpose()? {
                (self.position, self.hits, self.text) = (block.end(), batch.hits.into_iter(), batch.text);
            } else if let Some((folder, aborts)) = self.folders.pop() {
                self.open(&folder, aborts.into())?;
            } else {
                return Ok(None);
            }
        }
    }

    fn open(&mut self, folder: &Folder, aborts: Arc<Aborts>) -> Result<()> {
        let origin = origin_of(folder);
        if origin != self.origin {
            (self.origin, self.position) = (origin, Position::default());
        }
        let sifter = self.sifter.clone();
        self.blocks = Box::new(
            Blocks::new(folder, self.position)?.spread(self.threads, move |block| sifter.sift(block, &aborts)),
        );
        Ok(())
    }
}

/// A log without a readable checkpoint goes by its folder.
fn origin_of(folder: &Folder) -> Option<String> {
    Some(folder.checkpoint().map_or_else(|_| folder.path.display().to_string(), |note| note.origin))
}

impl Sifter {
    fn sift(&self, block: &Block, aborts: &Aborts) -> Batch {
        let (mut batch, mut packages) = (Batch::default(), HashMap::new());
        for line in block.lines() {
            if !self.sieve.passes(line.bytes, |package| self.filter.wants_package(package, &mut packages)) {
                continue;
            }
            match block.record(line) {
                Ok(record) if self.filter.matches(&record, &mut packages) => {
                    let start = batch.text.len();
                    let sent = match &record.event {
                        Event::Request(request) => aborts.sent(record.seq, request),
                        _ => None,
                    };
                    if let Some(format) = self.format {
                        format.write(&mut batch.text, &record, line.bytes, sent, self.name.as_deref());
                    }
                    batch.hits.push(Ok(Hit { record, text: Some(start..batch.text.len()), sent }));
                }
                Ok(record @ Record { event: Event::Sandbox(Sandbox { terms: Some(_), .. }), .. }) => {
                    batch.hits.push(Ok(Hit { record, text: None, sent: None }));
                }
                Ok(_) => {}
                Err(damage) => batch.hits.push(Err(damage)),
            }
        }
        batch
    }
}
