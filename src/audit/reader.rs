//! Streams a log in blocks of whole lines, in bounded memory and on several cores.

use std::collections::VecDeque;
use std::io::Read;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use serde::{Deserialize, Serialize};
use tlog_tiles::record_hash;

use super::excerpt::{CHUNK_RECORDS, Chunk, hashes_of};
use super::{Folder, Record, Stored};
use crate::error::{AtPath, Error, Result};

/// The longest record, with its newline.
pub const LINE_LIMIT: usize = 1 << 20;
const READ_SIZE: u64 = 256 << 10;
/// More than a read holds of records. Each line that is none costs its reader an error.
const BLOCK_LINES: usize = 4096;
/// More would wait for the one thread that reads.
const MOST_WORKERS: usize = 8;
const BLOCKS_PER_WORKER: usize = 3;
const WORKERS_LAST: &str = "a worker ends early only by a panic";

/// How many threads one reader should spread its work over.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The number in the segment's name.
    pub segment: u64,
    pub offset: u64,
}

pub struct Block {
    pub path: PathBuf,
    pub start: Position,
    /// Whole lines; or, at the end of a segment, what follows the last newline.
    pub bytes: Vec<u8>,
}

/// A line without its newline.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub start: Position,
    pub bytes: &'a [u8],
}

pub struct Blocks {
    folder: Folder,
    /// Where to start in each segment that is left; for the first, where `carried` starts.
    segments: VecDeque<Position>,
    file: Option<Stored>,
    carried: Vec<u8>,
    /// How many of the first segment's chunks have been read, where an excerpt names them.
    chunks_read: usize,
}

impl Block {
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let mut next = 0;
        memchr::memchr_iter(b'\n', &self.bytes).map(move |end| {
            let start = std::mem::replace(&mut next, end + 1);
            Line { start: self.position(start), bytes: &self.bytes[start..end] }
        })
    }

    /// Whether this is a line that was never finished, or is being written now.
    pub fn is_torn(&self) -> bool {
        !self.bytes.ends_with(b"\n")
    }

    /// Where the next whole line will start.
    pub fn end(&self) -> Position {
        self.position(if self.is_torn() { 0 } else { self.bytes.len() })
    }

    pub fn record(&self, line: Line<'_>) -> Result<Record> {
        Record::parse(line.bytes).map_err(|why| self.damaged(line, &why))
    }

    pub fn damaged(&self, line: Line<'_>, why: &str) -> Error {
        Error::failed(format!(
            "the line at byte {} of {} is not a record: {why}. Check the log with `door audit verify`",
            line.start.offset,
            self.path.display()
        ))
    }

    fn position(&self, at: usize) -> Position {
        Position { offset: self.start.offset + at as u64, ..self.start }
    }
}

impl Blocks {
    pub fn new(folder: &Folder, from: Position) -> Result<Self> {
        let later = folder.segments()?.into_iter().filter(|segment| *segment >= from.segment);
        let start = |segment| if segment == from.segment { from } else { Position { segment, offset: 0 } };
        let folder = if from == Position::default() { folder.clone() } else { Folder::at(&folder.path) };
        Ok(Self { folder, segments: later.map(start).collect(), file: None, carried: Vec::new(), chunks_read: 0 })
    }

    /// That one alone, and all of it.
    pub fn of_segment(folder: &Folder, segment: u64) -> Self {
        let segments = [Position { segment, offset: 0 }].into();
        Self { folder: Folder::at(&folder.path), segments, file: None, carried: Vec::new(), chunks_read: 0 }
    }

    /// Runs `work` on the blocks on `threads` threads, and gives each with its result in the log's order.
    pub fn spread<T, W>(mut self, threads: usize, work: W) -> impl Iterator<Item = Result<(Block, T)>>
    where
        T: Send + 'static,
        W: Fn(&Block) -> T + Send + Clone + 'static,
    {
        let start_worker = |_| {
            let ((give, given), (finish, finished), work) = (mpsc::channel::<Block>(), mpsc::channel(), work.clone());
            thread::spawn(move || given.iter().try_for_each(|block| finish.send((work(&block), block)).ok()));
            (give, finished)
        };
        let workers: Vec<_> = (0..threads.max(1)).map(start_worker).collect();
        let (mut given, mut taken, mut failure) = (0, 0, None);
        std::iter::from_fn(move || {
            while given - taken < workers.len() * BLOCKS_PER_WORKER {
                match self.next() {
                    Some(Ok(block)) => workers[given % workers.len()].0.send(block).expect(WORKERS_LAST),
                    Some(Err(error)) => {
                        failure = Some(Err(error));
                        break;
                    }
                    None => break,
                }
                given += 1;
            }
            if taken == given {
                return failure.take();
            }
            let (result, block) = workers[taken % workers.len()].1.recv().expect(WORKERS_LAST);
            taken += 1;
            Some(Ok((block, result)))
        })
    }

    fn read(&mut self) -> Result<Option<Block>> {
        while let Some(position) = self.segments.front_mut() {
            let start = *position;
            let chunks = self.folder.excerpt.as_ref().and_then(|excerpt| excerpt.chunks.get(&start.segment));
            if chunks.is_some_and(|chunks| chunks.len() == self.chunks_read) {
                self.segments.pop_front();
                (self.file, self.chunks_read) = (None, 0);
                continue;
            }
            let file = match &mut self.file {
                Some(file) => file,
                closed => {
                    let mut file = Stored::open(&self.folder, start.segment)?;
                    file.skip_to(start.offset)?;
                    closed.insert(file)
                }
            };
            if let Some(chunks) = chunks {
                self.chunks_read += 1;
                return read_chunk(file, start.segment, &chunks[self.chunks_read - 1]).map(Some);
            }
            let path = file.path.clone();
            self.carried.reserve(READ_SIZE as usize);
            let at_end = !self.carried.contains(&b'\n')
                && file.take(READ_SIZE).read_to_end(&mut self.carried).at("read", &path)? == 0;
            let length = match memchr::memchr_iter(b'\n', &self.carried).take(BLOCK_LINES).last() {
                Some(last) => last + 1,
                None if self.carried.len() >= LINE_LIMIT => {
                    let (offset, path) = (start.offset, path.display());
                    return Err(Error::failed(format!(
                        "the line at byte {offset} of {path} is over 1 MiB, as no record is"
                    )));
                }
                None if at_end => self.carried.len(),
                None => continue,
            };
            position.offset += length as u64;
            if at_end {
                self.segments.pop_front();
                self.file = None;
            }
            if length > 0 {
                let rest = self.carried.split_off(length);
                return Ok(Some(Block { path, start, bytes: std::mem::replace(&mut self.carried, rest) }));
            }
        }
        Ok(None)
    }
}

/// Each reading is checked, so that all of them get the bytes that were verified.
fn read_chunk(file: &mut Stored, segment: u64, chunk: &Chunk) -> Result<Block> {
    let mut block =
        Block { path: file.path.clone(), start: Position { segment, offset: chunk.offset }, bytes: Vec::new() };
    file.skip_to(chunk.offset)?;
    file.take(chunk.length.min(CHUNK_RECORDS * LINE_LIMIT as u64))
        .read_to_end(&mut block.bytes)
        .at("read", &block.path)?;
    if block.is_torn() || hashes_of(block.lines().map(|line| record_hash(line.bytes)).collect()) != chunk.hashes {
        return Err(Error::failed(format!(
            "{} is not what the index says. Check the log with `door audit verify`, and if it is whole, delete the index",
            block.path.display()
        )));
    }
    Ok(block)
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        self.read().inspect_err(|_| self.segments.clear()).transpose()
    }
}
