//! The narrow form of tar in which every unpacker finds the same headers and the same names.
//!
//! The tar library hides the headers that extend a member, and unpackers differ on what lies outside this form. So
//! the bytes are checked on their way to the library against what is allowed, and not against known tricks.

use std::io::{self, Read};

use super::npm_tar;

const BLOCK: usize = 512;

/// Fails at the first header that is not plain. The caller bounds the size of headers.
pub struct PlainTar<R> {
    inner: R,
    state: State,
    /// The header or extension that is being read.
    held: Vec<u8>,
    /// The types of the extensions that wait for their member.
    extensions: Vec<u8>,
    /// Whether one of them names it.
    is_renamed: bool,
    /// Whether npm takes that name for no file's.
    names_no_file: bool,
    fragile_name: Option<FragileName>,
    /// Whether one of them has a size, which npm gives to whatever header is next.
    is_resized: bool,
}

/// A pax name that npm may drop for the header's own, since it is no ASCII.
struct FragileName {
    name: Vec<u8>,
    /// npm decodes each piece that it reads by itself, and a piece is at least a block.
    may_be_cut: bool,
}

enum State {
    Header,
    Extension { kind: u8, size: usize },
    Content { left: u64 },
    End,
}

impl<R> PlainTar<R> {
    pub fn new(inner: R) -> Self {
        Self {
            inner,
            state: State::Header,
            held: Vec::new(),
            extensions: Vec::new(),
            is_renamed: false,
            names_no_file: false,
            fragile_name: None,
            is_resized: false,
        }
    }

    fn check(&mut self, mut bytes: &[u8]) -> Result<(), &'static str> {
        while !bytes.is_empty() {
            let wanted = match &mut self.state {
                State::End => return Ok(()),
                State::Content { left } => {
                    let skipped = (*left).min(bytes.len() as u64);
                    (*left, bytes) = (*left - skipped, &bytes[skipped as usize..]);
                    if *left == 0 {
                        self.state = State::Header;
                    }
                    continue;
                }
                State::Header => BLOCK,
                State::Extension { size, .. } => size.next_multiple_of(BLOCK),
            };
            let (taken, rest) = bytes.split_at(bytes.len().min(wanted - self.held.len()));
            self.held.extend(taken);
            bytes = rest;
            if self.held.len() == wanted {
                let held = std::mem::take(&mut self.held);
                self.state = match self.state {
                    State::Extension { kind, size } => self.extension(kind, &held, size)?,
                    _ => self.header(&held)?,
                };
            }
        }
        Ok(())
    }

    fn header(&mut self, block: &[u8]) -> Result<State, &'static str> {
        if block.iter().all(|byte| *byte == 0) {
            return Ok(State::End);
        }
        let (kind, name, prefix) = (block[156], until_nul(&block[..100]), until_nul(&block[345..500]));
        let size = size(&block[124..136]).ok_or("a member's size is not a plain number")?;
        // GNU keeps times where ustar keeps the start of a name, and Python reads a name there in any format.
        if &block[257..265] != b"ustar\x0000" && !prefix.iter().all(|byte| b" 01234567".contains(byte)) {
            return Err("a member has a prefix, which only some unpackers put before its name");
        }
        block
            .first_chunk()
            .filter(|_| size > 0 || !self.extensions.is_empty())
            .and_then(npm_tar::fault)
            .map_or(Ok(()), Err)?;
        if b"xgLK".contains(&kind) {
            let follows_others = match kind {
                b'g' => !self.extensions.is_empty(),
                // pnpm gives a long name to whatever header is next.
                b'x' => self.extensions.iter().any(|other| b"xL".contains(other)),
                _ => self.extensions.contains(&kind),
            };
            if follows_others || self.is_resized {
                return Err("a member has several extended headers, and unpackers differ on which of them counts");
            }
            self.extensions.extend((kind != b'g').then_some(kind));
            return Ok(State::Extension { kind, size: u32::try_from(size).or(Err("a header is too large"))? as usize });
        }
        let is_file = matches!(kind, b'0' | b'7') || (kind == 0 && !name.ends_with(b"/"));
        if size > 0 && !is_file {
            return Err("a member that is no file has content, which some unpackers read as members");
        }
        // A long name's start, which is all that the header holds of it, may end anywhere.
        if size > 0 && if self.is_renamed { self.names_no_file } else { name.ends_with(b"/") } {
            return Err("a member that is named as no file has content, which npm reads as members");
        }
        let own = if prefix.is_empty() { name.to_vec() } else { [prefix, b"/", name].concat() };
        let matters = || npm_tar::is_obeyed(&own) || own.contains(&b':') || size > 0 && own.ends_with(b"/");
        if self.fragile_name.take().is_some_and(|other| other.name != own && (other.may_be_cut || matters())) {
            return Err("a member has two names, and npm may take either");
        }
        self.extensions.clear();
        (self.is_renamed, self.names_no_file, self.is_resized) = (false, false, false);
        Ok(State::Content { left: size.next_multiple_of(BLOCK as u64) })
    }

    fn extension(&mut self, kind: u8, padded: &[u8], size: usize) -> Result<State, &'static str> {
        let (content, padding) = padded.split_at(size);
        if padding.iter().any(|byte| *byte != 0) {
            return Err("an extended header goes on past its size, where some unpackers still read");
        }
        let names = match kind {
            b'L' => {
                self.names_no_file |= is_no_files_name(until_nul(content)) || npm_tar::goes_on(content);
                1
            }
            b'K' => 0,
            _ => {
                let records = pax_records(content).ok_or("a pax header is malformed")?;
                if records.iter().any(|(key, value)| is_read_differently(key, value)) {
                    return Err("a pax header has a line feed or a sparse member, which unpackers read differently");
                }
                self.names_no_file |= records.iter().any(|(key, value)| *key == b"path" && is_no_files_name(value));
                self.is_resized |= records.iter().any(|(key, _)| *key == b"size");
                let fragile = records.iter().find(|(key, value)| *key == b"path" && !value.is_ascii());
                self.fragile_name =
                    fragile.map(|(_, value)| FragileName { name: value.to_vec(), may_be_cut: size > BLOCK });
                records.iter().filter(|(key, _)| *key == b"path").count()
            }
        };
        if names + usize::from(self.is_renamed) > 1 {
            return Err("a member is renamed twice, and unpackers differ on which name counts");
        }
        self.is_renamed |= names == 1;
        Ok(State::Header)
    }
}

impl<R: Read> Read for PlainTar<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.check(&buffer[..length]).map_err(io::Error::other)?;
        Ok(length)
    }
}

/// npm makes a number of a name that has only digits, and then rejects it.
fn is_no_files_name(name: &[u8]) -> bool {
    name.iter().all(u8::is_ascii_digit) || name.ends_with(b"/")
}

fn until_nul(field: &[u8]) -> &[u8] {
    field.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// Octal digits, or GNU's binary form for a member of 8 GiB or more.
fn size(field: &[u8]) -> Option<u64> {
    if let [0x80, 0, 0, 0, 0, rest @ ..] = field {
        // pnpm takes that form for no size at all, and reads the content as members.
        return Some(rest.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))).filter(|size| *size >= 8 << 30);
    }
    let digits = until_nul(field).trim_ascii();
    digits.iter().try_fold(0, |sum, digit| matches!(digit, b'0'..=b'7').then(|| sum * 8 + u64::from(digit - b'0')))
}

/// Some parsers start a record after every line feed. That is harmless unless one could rename or resize the member.
fn is_read_differently(key: &[u8], value: &[u8]) -> bool {
    let holds = |text: &[u8]| memchr::memmem::find(value, text).is_some();
    let is_cut = key.contains(&b'\n')
        || value.contains(&b'\n') && (matches!(key, b"path" | b"size") || holds(b"path=") || holds(b"size="));
    is_cut || key.starts_with(b"GNU.sparse.")
}

/// The keys and values of records that are each exactly `LENGTH KEY=VALUE` and a line feed.
fn pax_records(mut content: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let mut records = Vec::new();
    while !content.is_empty() {
        // npm passes over a record whose length is not in its shortest form.
        matches!(content[0], b'1'..=b'9').then_some(())?;
        let digits = content.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (record, rest) = content.split_at_checked(str::from_utf8(&content[..digits]).ok()?.parse().ok()?)?;
        let pair = record.get(digits..)?.strip_prefix(b" ")?.strip_suffix(b"\n")?;
        let equals = pair.iter().position(|byte| *byte == b'=')?;
        records.push((&pair[..equals], &pair[equals + 1..]));
        content = rest;
    }
    Some(records)
}
