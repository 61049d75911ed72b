//! Tar archives, read once from front to back.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;

use flate2::bufread::{GzDecoder, MultiGzDecoder};
use tar::EntryType;

use super::plain_tar::PlainTar;
use super::{Container, Doubt, MEMBER_COUNT_LIMIT, NAME_LIMIT, fold, layers, lenient, member_path};
use crate::digest::Digest;
use crate::model::archive_marks::is_node_header;

/// Cargo's own limit on unpacking: this much, or this many times the archive if that is more.
const UNPACKED_FLOOR: u64 = 512 << 20;
const UNPACKED_RATIO: u64 = 20;
/// The most bytes that may describe one member, which the tar library holds in memory.
const HEADER_LIMIT: u64 = 1 << 20;
/// A file is blocked by its first doubt, so later ones only help its reader.
const DOUBT_LIMIT: usize = 8;
/// The endings of the files that say how to build, which must not depend on whether a file system ignores case.
const BUILD_FILE_ENDINGS: [&str; 5] = [".toml", ".rs", ".py", ".cfg", "pkg-info"];

/// Shows `visit` each regular file. Gives the doubts that did not stop the walk.
pub fn walk(
    file: &File,
    container: Container,
    visit: impl FnMut(&str, &mut dyn Read) -> Result<(), Doubt>,
) -> Result<Vec<Doubt>, Doubt> {
    layers::require_no_hidden_tar(file)?;
    let (mut packed, limit) = open(file)?;
    let mut doubts = match container {
        Container::GzippedTar => walk_entries(GzDecoder::new(&mut packed), limit, visit)?,
        _ => walk_entries(&mut packed, limit, visit)?,
    };
    if !packed.fill_buf()?.is_empty() {
        doubts.push(Doubt::new("data follows the gzip stream, and only some unpackers read it"));
    }
    Ok(doubts)
}

/// Shows `visit` every member that any unpacker could find, links and folders too, in a file that may be no tar
/// archive at all. It doubts only headers that could hide a name, since an archive of data may well have
/// links or names that repeat.
pub fn skim(
    file: &File,
    container: Container,
    visit: impl FnMut(&Member, &mut dyn Read) -> Result<ControlFlow<()>, Doubt>,
) -> Result<(), Doubt> {
    let (mut packed, limit) = open(file)?;
    if container == Container::GzippedTar && lenient::is_tar_header(packed.fill_buf()?) {
        return Err(Doubt::new("it starts as gzip does, and is a plain tar archive too"));
    }
    let is_deflated = packed.fill_buf()?.starts_with(b"\x1f\x8b\x08");
    let mut inner: Box<dyn Read> = match container {
        Container::GzippedTar => Box::new(MultiGzDecoder::new(packed)),
        _ => Box::new(packed),
    };
    let mut first = Vec::new();
    match inner.by_ref().take(512).read_to_end(&mut first) {
        // Python passes over faults of a gzip header that stop this library.
        Err(error) if is_deflated => return Err(error.into()),
        _ if !lenient::is_tar_header(&first) => return Ok(()),
        _ => {}
    }
    skim_stream(io::Cursor::new(first).chain(inner), limit, visit)
}

/// What a header says of a member.
pub struct Member {
    /// As it is written.
    pub name: String,
    /// Normalised.
    pub path: String,
    /// Why unpackers may put it elsewhere.
    pub doubt: Option<Doubt>,
    pub kind: Kind,
    pub is_executable: bool,
}

#[derive(PartialEq)]
pub enum Kind {
    File,
    Folder,
    /// To this path, as it is written.
    Symlink(String),
    /// To the member of this name.
    HardLink(String),
    Special,
}

impl Member {
    fn of(entry: &tar::Entry<'_, impl Read>) -> Self {
        let ((path, doubt), header) = (member_path(&entry.path_bytes()), entry.header());
        let target = entry.link_name_bytes().unwrap_or_default();
        let kind = match header.entry_type() {
            EntryType::Regular | EntryType::Continuous => Kind::File,
            EntryType::Directory => Kind::Folder,
            EntryType::Symlink => Kind::Symlink(String::from_utf8_lossy(&target).into_owned()),
            EntryType::Link => Kind::HardLink(member_path(&target).0),
            _ => Kind::Special,
        };
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        Self { name, path, doubt, kind, is_executable: header.mode().is_ok_and(|mode| mode & 0o111 != 0) }
    }
}

/// As [`skim`], for what is known to be a tar archive, of at most `limit` bytes.
pub fn skim_stream(
    unpacked: impl Read,
    limit: u64,
    mut visit: impl FnMut(&Member, &mut dyn Read) -> Result<ControlFlow<()>, Doubt>,
) -> Result<(), Doubt> {
    let inner = PlainTar::new(unpacked);
    let header_bytes_left = Cell::new(HEADER_LIMIT);
    let mut archive = tar::Archive::new(Rationed { inner, left: limit, step_left: &header_bytes_left });
    for entry in archive.entries()? {
        let mut entry = entry?;
        header_bytes_left.set(u64::MAX);
        let (member, kind) = (Member::of(&entry), entry.header().entry_type());
        if kind != EntryType::XGlobalHeader && visit(&member, &mut entry)?.is_break() {
            return Ok(());
        }
        let Member { path, doubt: bad_name, .. } = member;
        if let Some(long) = bad_name.filter(|_| entry.path_bytes().len() > NAME_LIMIT) {
            return Err(long);
        }
        // Its holes would be read without counting against the limit.
        if kind == EntryType::GNUSparse {
            return Err(Doubt::at(&path, "this member is sparse"));
        }
        if kind == EntryType::XGlobalHeader {
            header_bytes_left.set(HEADER_LIMIT);
        }
        if let Some(fault) = header_fault(&mut entry, true)? {
            return Err(Doubt::at(&path, fault));
        }
        io::copy(&mut entry, &mut io::sink())?;
        header_bytes_left.set(HEADER_LIMIT);
    }
    // npm reads on past the end. What is no tar there, such as a signature, hides nothing.
    header_bytes_left.set(u64::MAX);
    let (mut rest, mut block) = (archive.into_inner(), [0; 512]);
    while rest.read_exact(&mut block).is_ok() {
        if block != [0; 512] && (lenient::is_tar_header(&block) || is_node_header(&block)) {
            return Err(Doubt::new("a member follows the end of the tar archive, and only some unpackers read it"));
        }
    }
    match rest.left < block.len() as u64 {
        true => Err(Doubt::new("the archive unpacks to over 512 MiB and over 20 times its size")),
        false => Ok(()),
    }
}

/// The file from its start, and how much it may unpack to.
pub fn open(mut file: &File) -> io::Result<(BufReader<&File>, u64)> {
    let limit = UNPACKED_FLOOR.max(file.seek(SeekFrom::End(0))?.saturating_mul(UNPACKED_RATIO));
    file.rewind()?;
    Ok((BufReader::with_capacity(64 << 10, file), limit))
}

fn walk_entries(
    unpacked: impl Read,
    limit: u64,
    mut visit: impl FnMut(&str, &mut dyn Read) -> Result<(), Doubt>,
) -> Result<Vec<Doubt>, Doubt> {
    let header_bytes_left = Cell::new(HEADER_LIMIT);
    let mut archive =
        tar::Archive::new(Rationed { inner: PlainTar::new(unpacked), left: limit, step_left: &header_bytes_left });
    let (mut doubts, mut seen) = (Vec::new(), HashSet::new());
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        if count == MEMBER_COUNT_LIMIT {
            return Err(Doubt::new(format!("the archive is over the limit of {MEMBER_COUNT_LIMIT} members")));
        }
        let (path, bad_name) = member_path(&entry.path_bytes());
        let kind = entry.header().entry_type();
        if kind == EntryType::GNUSparse {
            return Err(Doubt::at(&path, "this member is sparse"));
        }
        let mut fault = header_fault(&mut entry, false)?;
        header_bytes_left.set(u64::MAX);
        let folded = Some(fold(&path)).filter(|folded| BUILD_FILE_ENDINGS.iter().any(|end| folded.ends_with(end)));
        let name = Digest::of(folded.as_ref().unwrap_or(&path));
        if !matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) && !seen.insert(name) {
            fault = Some("another member has this name, or differs from it only in case");
        }
        // Yarn 1 builds a package that has anything of this name.
        if fold(&path).split('/').rev().skip(usize::from(kind != EntryType::Directory)).any(|it| it == "binding.gyp") {
            fault = Some("a folder is named binding.gyp");
        }
        if matches!(kind, EntryType::Regular | EntryType::Continuous) {
            visit(&path, &mut entry)?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        doubts.extend(bad_name.or(fault.map(|why| Doubt::at(&path, why))).filter(|_| doubts.len() < DOUBT_LIMIT));
        header_bytes_left.set(HEADER_LIMIT);
    }
    header_bytes_left.set(u64::MAX);
    if !only_zeros(archive.into_inner())? {
        doubts.push(Doubt::new("data follows the end of the tar archive, and only some unpackers read it"));
    }
    Ok(doubts)
}

fn header_fault(entry: &mut tar::Entry<'_, impl Read>, is_data: bool) -> io::Result<Option<&'static str>> {
    let (kind, name) = (entry.header().entry_type(), entry.path_bytes().into_owned());
    let size = entry.header().entry_size()?;
    if name.contains(&0) {
        return Ok(Some("its name has a NUL, at which some unpackers end it"));
    }
    match kind {
        EntryType::Regular | EntryType::Continuous | EntryType::XGlobalHeader => {}
        EntryType::Directory if size == 0 => {}
        EntryType::Link | EntryType::Symlink | EntryType::Char | EntryType::Block | EntryType::Fifo
            if is_data && size == 0 => {}
        EntryType::Directory => return Ok(Some("this folder has content, which some unpackers read as members")),
        EntryType::Link | EntryType::Symlink => return Ok(Some("this member is a link")),
        _ => return Ok(Some("this member is neither a file nor a folder")),
    }
    for extension in entry.pax_extensions()?.into_iter().flatten() {
        let extension = match extension {
            Ok(extension) => extension,
            // The library cuts a value at its line feeds, as in an ACL. `PlainTar` has read the records whole.
            Err(_) if is_data => continue,
            Err(_) => return Ok(Some("its pax header is malformed")),
        };
        let agrees = match extension.key_bytes() {
            b"size" => kind != EntryType::XGlobalHeader && extension.value_bytes() == size.to_string().as_bytes(),
            b"path" => kind != EntryType::XGlobalHeader && extension.value_bytes() == name,
            key => !key.starts_with(b"GNU.sparse."),
        };
        if !agrees {
            return Ok(Some("its pax header and its tar header disagree about its name or size"));
        }
    }
    Ok(None)
}

fn only_zeros(rest: impl Read) -> io::Result<bool> {
    let mut rest = BufReader::new(rest);
    loop {
        let bytes = rest.fill_buf()?;
        if bytes.is_empty() || bytes.iter().any(|byte| *byte != 0) {
            return Ok(bytes.is_empty());
        }
        let length = bytes.len();
        rest.consume(length);
    }
}

/// Fails, where `Read::take` would end quietly, once the whole or the current step is over its limit.
struct Rationed<'a, R> {
    inner: R,
    left: u64,
    step_left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let spend = |left: u64, why| left.checked_sub(length as u64).ok_or_else(|| io::Error::other::<&str>(why));
        self.left = spend(self.left, "the archive unpacks to over 512 MiB and over 20 times its size")?;
        self.step_left.set(spend(self.step_left.get(), "a member's headers are over the limit of 1 MiB")?);
        Ok(length)
    }
}
