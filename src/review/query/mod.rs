//! Searches logs, several at once in the order of time, and can go on from where it stopped.

mod filter;
mod format;
mod summary;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::slice;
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
use crate::audit::{Event, Folder, Record, between_rotations};
use crate::error::{Error, Result};

pub struct Search {
    sources: Vec<Source>,
    /// For the first round.
    selection: Option<Selection>,
    /// Whether to look for each response's end before showing its request.
    looks_ahead: bool,
}

/// A log with the sealed logs in it, and how far they have been read.
struct Source {
    path: PathBuf,
    sifter: Arc<Sifter>,
    threads: usize,
    /// The origin of the log that `position` is in, which outlasts a rotation as its folder does not.
    origin: Option<String>,
    position: Position,
    labelled: Labelled,
    /// Logs still to be read in this round, last first.
    waiting: Vec<Waiting>,
    /// The log that `blocks` are from.
    folder: Folder,
    blocks: Box<dyn Iterator<Item = Result<(Block, Batch)>>>,
    hits: std::vec::IntoIter<Result<Hit>>,
    text: Vec<u8>,
    next: Option<Hit>,
}

struct Waiting {
    folder: Folder,
    /// What it was when the round began.
    origin: String,
    aborts: Aborts,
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
                sifter: Arc::new(Sifter { sieve: Sieve::of(&filter), filter: filter.clone(), format, name }),
                threads: reader::cores() / paths.len(),
                origin: None,
                position: Position::default(),
                labelled: Labelled::default(),
                waiting: Vec::new(),
                folder: Folder::at(path),
                blocks: Box::new(std::iter::empty()),
                hits: Vec::new().into_iter(),
                text: Vec::new(),
                next: None,
            }
        };
        // Stored records are shown as they are.
        Self {
            sources: paths.iter().map(source).collect(),
            selection: None,
            looks_ahead: format != Some(Format::Jsonl),
        }
    }

    /// `selection` must have all that the filter can match.
    pub fn through(self, selection: Option<Selection>) -> Self {
        Self { selection, ..self }
    }

    /// Gives `take` whatever has been written since the last call, until it returns false. It gets an error for each
    /// line that is no record.
    pub fn read_on(&mut self, mut take: impl FnMut(Result<Found<'_>>) -> bool) -> Result<()> {
        let paths = Vec::from_iter(self.sources.iter().map(|source| source.path.clone()));
        between_rotations(&paths, || self.plan_round(&paths).and_then(|()| self.read_round(&mut take)))?;
        // A request that is followed is shown before its response has ended.
        (self.selection, self.looks_ahead) = (None, false);
        Ok(())
    }

    /// After a rotation, it goes on from where each source had come to.
    fn plan_round(&mut self, paths: &[PathBuf]) -> Result<()> {
        self.sources.iter_mut().try_for_each(Source::look_again)?;
        let waiting = self.sources.iter_mut().flat_map(|source| &mut source.waiting);
        let mut waiting: HashMap<_, _> = waiting.map(|log| (log.folder.path.clone(), log)).collect();
        if let Some(selection) = &self.selection {
            waiting.values_mut().for_each(|log| log.folder = selection.narrow(slice::from_ref(&log.folder)).remove(0));
        }
        if self.looks_ahead {
            let logs = Vec::from_iter(Folder::chains(paths)?.iter().filter_map(|log| waiting.remove(&log.path)));
            let aborts = Aborts::of(&Vec::from_iter(logs.iter().map(|log| log.folder.clone())));
            logs.into_iter().zip(aborts).for_each(|(log, aborts)| log.aborts = aborts);
        }
        Ok(())
    }

    fn read_round(&mut self, take: &mut impl FnMut(Result<Found<'_>>) -> bool) -> Result<()> {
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
        // Before the listing, so that a rotation in between cannot hide the log that it seals.
        let live = origin_of(&Folder::at(&self.path));
        let waiting = Folder::chain(&self.path)?.into_iter().rev().map(|folder| {
            let origin = if folder.path == self.path { live.clone() } else { origin_of(&folder) };
            Waiting { folder, origin, aborts: Aborts::default() }
        });
        (self.waiting, self.blocks) = (waiting.collect(), Box::new(std::iter::empty()));
        if let Some(reached) = self.waiting.iter().position(|log| Some(&log.origin) == self.origin.as_ref()) {
            self.waiting.truncate(reached + 1);
        }
        Ok(())
    }

    fn next_hit(&mut self, damaged: &mut impl FnMut(Error)) -> Result<Option<Hit>> {
        loop {
            for hit in self.hits.by_ref() {
                let labels = &self.sifter.filter.labels;
                match hit {
                    Ok(hit) if labels.is_empty() || self.labelled.admits(&hit.record, labels) => {
                        return Ok(Some(hit));
                    }
                    Ok(_) => {}
                    Err(damage) => damaged(damage),
                }
            }
            if let Some((block, batch)) = self.blocks.next().transpose()? {
                self.require_same_log()?;
                (self.position, self.hits, self.text) = (block.end(), batch.hits.into_iter(), batch.text);
            } else if let Some(waiting) = self.waiting.pop() {
                self.open(waiting)?;
            } else {
                return Ok(None);
            }
        }
    }

    fn open(&mut self, Waiting { folder, origin, aborts }: Waiting) -> Result<()> {
        if self.origin.as_ref() != Some(&origin) {
            (self.origin, self.position) = (Some(origin), Position::default());
        }
        let (sifter, aborts) = (self.sifter.clone(), Arc::new(aborts));
        let blocks = Blocks::new(&folder, self.position)?;
        self.blocks = Box::new(blocks.spread(self.threads, move |block| sifter.sift(block, &aborts)));
        self.folder = folder;
        Ok(())
    }

    /// A rotation puts the next log in the same folder, whose records must not be taken for this one's.
    fn require_same_log(&self) -> Result<()> {
        if Some(origin_of(&self.folder)) == self.origin {
            return Ok(());
        }
        let path = self.folder.path.display();
        Err(Error::failed(format!("{path} was moved or replaced while it was being read. Read a copy of it")))
    }
}

/// A log without a readable checkpoint goes by its folder.
fn origin_of(folder: &Folder) -> String {
    folder.checkpoint().map_or_else(|_| folder.path.display().to_string(), |note| note.origin)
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
