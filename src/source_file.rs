//! Text that people write, mostly TOML, with errors that name the file, the line and the nearest valid word.
//!
//! Errors never quote the line: a misspelt key may have a password beside it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::{Token, TokenKind};

use crate::error::{Error, Result};
use crate::files;

/// Room for a `uv.lock` of 100,000 files.
const PARSED_LIMIT: usize = 512 << 20;
const PLACE_LIMIT: usize = 256;
const TABLE_SIZE: usize = 1200;
/// More than one file of a lock takes once parsed.
const SIZE_PER_DIGEST: usize = 8 << 10;
/// A clause of a range of versions takes a few bytes to write, and some 300 once parsed.
pub const CLAUSE_LIMIT: usize = 1_000_000;
const USUAL_PARTS: usize = 8;

pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
}

impl SourceFile {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), text: files::read_text(path)? })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.check_size()?;
        self.parse_any_size()
    }

    /// For what the door itself wrote, which has to open however much it holds. That has a digest for every few tables.
    pub fn parse_own<T: DeserializeOwned>(&self) -> Result<T> {
        let allowance = || SIZE_PER_DIGEST * self.text.matches("sha256 = \"").count();
        // No text that is shorter can reach the limit.
        if self.text.len() > PARSED_LIMIT / TABLE_SIZE && self.parsed_size() > PARSED_LIMIT + allowance() {
            self.check_size()?;
        }
        self.parse_any_size()
    }

    pub fn is_too_large(&self) -> bool {
        self.parsed_size() > PARSED_LIMIT
    }

    /// Adds to `before` the further clauses of its ranges of versions, as `<2` is in `>1,<2` and in `3 || <2`.
    /// A comma between two values counts `per_item` times.
    pub fn count_clauses(&self, before: usize, per_item: usize) -> Result<usize> {
        let (bytes, is_around_a_value) = (self.text.as_bytes(), |byte: &u8| b"\"'[]{}\r\n".contains(byte));
        let weight = |at: usize| match &bytes[at..] {
            [b'|', next, ..] => usize::from(*next != b'|'),
            // Each part of a local version is kept by itself.
            [b'+', rest @ ..] => {
                let local = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
                local.filter(|byte| !byte.is_ascii_alphanumeric()).count().saturating_sub(USUAL_PARTS)
            }
            [_, rest @ ..] => {
                let sides = [bytes[..at].last(), rest.iter().find(|byte| **byte != b' ')];
                if sides.into_iter().flatten().any(is_around_a_value) { per_item } else { 1 }
            }
            [] => 0,
        };
        let count = before + memchr::memchr3_iter(b',', b'|', b'+', bytes).map(weight).sum::<usize>();
        if count <= CLAUSE_LIMIT {
            return Ok(count);
        }
        Err(Error::usage(format!(
            "{}: the entries and ranges of versions up to here are over the limit of {CLAUSE_LIMIT} clauses. Write fewer",
            self.path.display()
        )))
    }

    fn parse_any_size<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    /// For a document whose parts different readers take.
    pub fn parse_table(&self) -> Result<Spanned<DeTable<'_>>> {
        self.check_size()?;
        DeTable::parse(&self.text).map_err(|error| self.explain(&error))
    }

    pub fn explain(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map_or(0, |span| span.start);
        let message = error.message().trim_end();
        match suggestion(message) {
            Some(advice) => self.error_at(offset, advice),
            None if DeTable::parse(&self.text).is_err() => {
                self.error_at(offset, format!("{message}. {}", self.syntax_advice(offset)))
            }
            None => self.error_at(offset, message),
        }
    }

    pub fn unknown_key(&self, key: &Spanned<impl AsRef<str>>, valid: &[&str]) -> Error {
        self.error_at(key.span().start, nearest("key", key.get_ref().as_ref(), valid).unwrap_or_default())
    }

    /// `FILE:LINE`. Each entry of a lockfile keeps one, so a long path loses its start.
    pub fn place(&self, line: usize) -> String {
        let path = self.path.to_string_lossy();
        match path.ceil_char_boundary(path.len().saturating_sub(PLACE_LIMIT)) {
            0 => format!("{path}:{line}"),
            start => format!("…{}:{line}", &path[start..]),
        }
    }

    /// The line, counted from 1, of a byte offset.
    pub fn line(&self, offset: usize) -> usize {
        memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset.min(self.text.len())]).count() + 1
    }

    pub fn error_at(&self, offset: usize, message: impl Display) -> Error {
        // A message may quote what was written there, such as a signed URL.
        let message = crate::text::redact::message(&message.to_string());
        let shown = crate::text::clip(&message, 8 << 10);
        let cut = if shown.len() < message.len() { "..." } else { "" };
        Error::usage(format!("{}:{}: {shown}{cut}", self.path.display(), self.line(offset)))
    }

    /// An error at the deepest of the nested `keys` that the file has.
    pub fn error_at_key(&self, keys: &[&str], message: impl Display) -> Error {
        let document = self.parse_table().ok();
        let mut table = document.as_ref().map(Spanned::get_ref);
        let mut offset = 0;
        for wanted in keys {
            let Some((key, value)) = table.and_then(|table| table.iter().find(|(key, _)| key.get_ref() == wanted))
            else {
                break;
            };
            offset = key.span().start;
            table = if let DeValue::Table(inner) = value.get_ref() { Some(inner) } else { None };
        }
        self.error_at(offset, message)
    }

    fn check_size(&self) -> Result<()> {
        if !self.is_too_large() {
            return Ok(());
        }
        let (path, limit) = (self.path.display(), PARSED_LIMIT >> 20);
        Err(Error::usage(format!("{path} has so many entries that it would take over {limit} MiB. Split it")))
    }

    /// About how many bytes the parser will take. Six bytes of text can make a table, which takes a kilobyte.
    pub fn parsed_size(&self) -> usize {
        let size = |token: Token| match token.kind() {
            TokenKind::LeftCurlyBracket | TokenKind::Dot => TABLE_SIZE,
            TokenKind::LeftSquareBracket => 600,
            _ => 64,
        };
        toml_parser::Source::new(&self.text).lex().map(size).sum()
    }

    fn syntax_advice(&self, offset: usize) -> &'static str {
        let line = self.text.lines().nth(self.line(offset) - 1).unwrap_or_default();
        if line.contains(['“', '”', '‘', '’']) {
            "Replace the curly quotes with straight ones"
        } else if line.contains('\u{a0}') {
            "Replace the no-break space with a plain one"
        } else if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker)) {
            "Resolve this merge conflict"
        } else {
            "Correct the TOML on that line"
        }
    }
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn suggestion(message: &str) -> Option<String> {
    let kind = match message.split('`').next()? {
        "unknown field " => "key",
        "unknown variant " => "value",
        _ => return None,
    };
    let mut words = message.split('`').skip(1).step_by(2);
    nearest(kind, words.next()?, &Vec::from_iter(words))
}

fn nearest(kind: &str, unknown: &str, valid: &[&str]) -> Option<String> {
    let unknown = crate::text::clip(unknown, 200);
    let likeness = |word: &str| strsim::jaro_winkler(unknown, word);
    let nearest = valid.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    Some(format!("unknown {kind} `{unknown}`. Did you mean `{nearest}`? Valid here: {}", valid.join(", ")))
}
