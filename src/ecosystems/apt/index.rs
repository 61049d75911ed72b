//! An upstream's `Packages`. It stays text, in a file unless it is small, and a package is read when it is asked for.

use std::borrow::Cow;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use deb822_fast::borrowed::{BorrowedParagraph, iter_paragraphs_borrowed};
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use super::deb::{self, FIELDS, Listing};
use super::spelling::{normal_path, parse_name, parse_version};
use crate::digest::Blob;
use crate::digest::stated::Checksum;
use crate::model::Artifact;
use crate::resolve::Budget;
use crate::text::clip;

/// Packed or not. Ubuntu's largest index is a third of this.
pub const SIZE_LIMIT: u64 = 256 << 20;
/// Of packages and of the names that they provide. Debian's largest index has an eighth of this.
const NAME_LIMIT: usize = 1_500_000;
const ENTRY_LIMIT: usize = 1 << 20;
/// Of all the entries of one name.
const PACKAGE_LIMIT: usize = 16 << 20;
/// Most indexes are smaller, and a process may have few files open.
const SMALL: usize = 256 << 10;
/// Of all the indexes that one command reads.
const TABLES_LIMIT_MIB: usize = 384;
const FILES_LIMIT: usize = 16 << 30;
/// The fields that state a file's other hashes, each with its algorithm.
pub const OTHER_HASHES: [(&str, &str); 3] = [("MD5sum", "md5"), ("SHA1", "sha1"), ("SHA512", "sha512")];

pub struct Index {
    text: Mutex<SpooledTempFile>,
    /// Every name, end to end.
    names: String,
    /// A package's name, with the place of its entry in the text.
    entries: Table,
    /// A name that is provided, with that of the package.
    providers: Table,
}

/// Sorted by the name at the first place.
type Table = Vec<(Range<u32>, Range<u32>)>;

/// What all of one command's indexes may take.
pub struct Room {
    pub memory: Budget,
    disk: Budget,
}

impl Default for Room {
    fn default() -> Self {
        let advice = "Name fewer `suites` or `components`, or lock one list at a time";
        Self {
            memory: Budget::of_memory(TABLES_LIMIT_MIB, "the suites' indexes", advice),
            disk: Budget::new(FILES_LIMIT, format!("the suites' indexes are over the limit of 16 GiB. {advice}")),
        }
    }
}

impl Index {
    /// Its file is made in `folder`.
    pub fn parse(unpacked: impl Read, folder: &Path, room: &Room) -> Result<Self, String> {
        let mut text = tempfile::spooled_tempfile_in(SMALL, folder);
        let size = io::copy(&mut unpacked.take(SIZE_LIMIT + 1), &mut text).map_err(|why| why.to_string())?;
        if size > SIZE_LIMIT {
            return Err("it unpacks to over the limit of 256 MiB".into());
        }
        let (budget, cost) = (if text.is_rolled() { &room.disk } else { &room.memory }, size as usize);
        budget.spend(cost).map_err(|why| why.to_string())?;
        let mut index = Self { text: text.into(), names: String::new(), entries: Vec::new(), providers: Vec::new() };
        let (size, mut start) = (size as u32, 0);
        while start < size {
            let weight = index.weight();
            start = index.add_from(start, size)?;
            room.memory.spend(index.weight() - weight).map_err(|why| why.to_string())?;
            if index.entries.len() + index.providers.len() > NAME_LIMIT {
                return Err(format!("it is over the limit of {NAME_LIMIT} names"));
            }
        }
        let Self { names, entries, providers, .. } = &mut index;
        for table in [entries, providers] {
            table.sort_by_key(|(name, _)| &names.as_bytes()[wide(name)]);
            table.shrink_to_fit();
        }
        names.shrink_to_fit();
        Ok(index)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.find(&self.entries, name).is_empty()
    }

    pub fn providers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.find(&self.providers, name).iter().map(|(_, package)| &self.names[wide(package)])
    }

    /// Each version of a package that runs on `arch`, as it would be pinned from `listing` of `upstream`.
    pub fn debs(
        &self,
        name: &str,
        arch: &str,
        upstream: &str,
        listing: Listing<'_>,
    ) -> Result<Vec<(String, Artifact)>, String> {
        let text = self.entries_of(name)?;
        let own = iter_paragraphs_borrowed(&text).flatten();
        let own = own.filter(|it| has(it, "Package", &[name]) && has(it, "Architecture", &[arch, "all"]));
        own.map(|paragraph| parse_name(name).and_then(|_| read(&paragraph, upstream, listing))).collect()
    }

    /// The other hashes that it states for a deb. No lock holds them.
    pub fn checksums(&self, name: &str, deb: Blob) -> Result<Vec<Checksum>, String> {
        let (text, sha256) = (self.entries_of(name)?, deb.sha256.to_string());
        let is_own = |it: &BorrowedParagraph<'_>| {
            it.get_single("SHA256").is_some_and(|hex| hex.trim().eq_ignore_ascii_case(&sha256))
        };
        let Some(own) = iter_paragraphs_borrowed(&text).flatten().find(is_own) else { return Ok(Vec::new()) };
        let stated = OTHER_HASHES.iter().filter_map(|(key, algorithm)| Some((*algorithm, own.get_single(key)?.trim())));
        Ok(Checksum::beside_sha256(stated))
    }

    /// Adds the entries that fit in the limit of one, and gives the place of the next.
    fn add_from(&mut self, start: u32, size: u32) -> Result<u32, String> {
        let end = size.min(start + ENTRY_LIMIT as u32 + 2);
        let (piece, mut from) = (self.bytes(start..end)?, 0);
        let ends_entry = |at: &usize| matches!(piece[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]);
        for to in memchr::memchr_iter(b'\n', &piece).filter(ends_entry).chain((end == size).then_some(piece.len())) {
            let (place, entry) = (start + from as u32..start + to as u32, text_of(&piece[from..to]));
            for paragraph in iter_paragraphs_borrowed(&entry) {
                self.add(&paragraph.map_err(|why| malformed(&entry, why))?, place.clone())?;
            }
            from = to;
        }
        if from == 0 { Err("one of its entries is over the limit of 1 MiB".into()) } else { Ok(start + from as u32) }
    }

    fn add(&mut self, paragraph: &BorrowedParagraph<'_>, place: Range<u32>) -> Result<(), String> {
        let mut keep = |name: &str| {
            self.names.push_str(name);
            (self.names.len() - name.len()) as u32..self.names.len() as u32
        };
        let name = keep(paragraph.get_single("Package").ok_or("one of its entries has no Package field")?.trim());
        let provided = paragraph.get("Provides").into_iter().flatten().flat_map(|line| line.split(','));
        let provided = provided.filter_map(|one| one.split([' ', '(']).find(|word| !word.is_empty()));
        self.providers.extend(provided.map(|provided| (keep(provided), name.clone())));
        self.entries.push((name, place));
        Ok(())
    }

    fn weight(&self) -> usize {
        self.names.len() + size_of_val(&self.entries[..]) + size_of_val(&self.providers[..])
    }

    fn find<'a>(&self, table: &'a Table, name: &str) -> &'a [(Range<u32>, Range<u32>)] {
        let rest = &table[table.partition_point(|(own, _)| self.names[wide(own)] < *name)..];
        &rest[..rest.partition_point(|(own, _)| self.names[wide(own)] == *name)]
    }

    fn entries_of(&self, name: &str) -> Result<String, String> {
        let places = self.find(&self.entries, name).iter().map(|(_, place)| place.clone());
        if places.clone().map(|place| place.len()).sum::<usize>() > PACKAGE_LIMIT {
            return Err("its versions are over the limit of 16 MiB".into());
        }
        places.map(|place| Ok(text_of(&self.bytes(place)?).into_owned() + "\n\n")).collect()
    }

    fn bytes(&self, place: Range<u32>) -> Result<Vec<u8>, String> {
        let (mut text, mut bytes) = (self.text.lock(), vec![0; place.len()]);
        let read = text.seek(SeekFrom::Start(place.start.into())).and_then(|_| text.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(|why| format!("its copy cannot be read ({why})"))
    }
}

/// apt reads an index that was saved on Windows.
fn text_of(entry: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(entry);
    if text.contains('\r') { text.trim_end_matches('\r').replace("\r\n", "\n").into() } else { text }
}

fn malformed(entry: &str, why: impl ToString) -> String {
    let (start, why) = (entry.trim_start().lines().next().unwrap_or_default(), why.to_string());
    format!("its entry {:?} is malformed ({}). Its publisher must mend it", clip(start, 100), clip(&why, 200))
}

fn wide(place: &Range<u32>) -> Range<usize> {
    place.start as usize..place.end as usize
}

fn has(paragraph: &BorrowedParagraph<'_>, key: &str, values: &[&str]) -> bool {
    paragraph.get_single(key).is_some_and(|value| values.contains(&value.trim()))
}

fn read(paragraph: &BorrowedParagraph<'_>, upstream: &str, listing: Listing<'_>) -> Result<(String, Artifact), String> {
    let need = |key| paragraph.get(key).map(one_line).ok_or_else(|| format!("it has no {key} field"));
    let version = need("Version")?;
    parse_version(&version)?;
    let path = normal_path(&need("Filename")?).ok_or("its Filename is not a plain path in the repository")?;
    let sha256 = need("SHA256")?.parse().map_err(|_| "its SHA256 is not a digest")?;
    let size = need("Size")?.parse().ok().filter(|size| *size < 1 << 40).ok_or("its Size is not a number of bytes")?;
    let fields = FIELDS.iter().filter_map(|key| {
        let lines = paragraph.get(key)?;
        let value = one_line(if *key == "Description" { &lines[..lines.len().min(1)] } else { lines });
        (!value.is_empty()).then(|| ((*key).to_owned(), value))
    });
    let meta = fields.chain([listing.entry()]).collect();
    let artifact = Artifact { meta, ..Artifact::new(format!("{upstream}/{path}"), Blob { sha256, size }) };
    deb::check(&artifact).map(|()| (version, artifact))
}

/// A field's lines, with one space in place of each run of blanks and control characters.
pub fn one_line(lines: &[&str]) -> String {
    let words = lines.iter().flat_map(|line| line.split(|c: char| c == ' ' || c.is_control()));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}
