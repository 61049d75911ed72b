//! An upstream's `Packages`. It stays text, and a package's fields are read when it is asked for.

use std::collections::HashMap;
use std::ops::Range;

use deb822_fast::borrowed::{BorrowedParagraph, iter_paragraphs_borrowed};

use super::deb::{self, FIELDS, Listing};
use super::spelling::{normal_path, parse_name, parse_version};
use crate::digest::Blob;
use crate::model::Artifact;
use crate::text::clip;

/// Of packages and of the names that they provide. Debian's largest index has an eighth of this.
const NAME_LIMIT: usize = 1_500_000;
const ENTRY_LIMIT: usize = 1 << 20;

pub struct Index {
    text: String,
    entries: HashMap<Box<str>, Vec<Range<usize>>>,
    /// By the name that they provide.
    providers: HashMap<Box<str>, Vec<Box<str>>>,
}

impl Index {
    pub fn parse(text: String) -> Result<Self, String> {
        let (mut entries, mut providers) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        let (mut start, mut names) = (0, 0);
        for end in memchr::memmem::find_iter(text.as_bytes(), "\n\n").chain([text.len()]) {
            let range = std::mem::replace(&mut start, end)..end;
            if range.len() > ENTRY_LIMIT {
                return Err("one of its entries is over the limit of 1 MiB".into());
            }
            for paragraph in iter_paragraphs_borrowed(&text[range.clone()]) {
                let paragraph = paragraph.map_err(|why| clip(&why.to_string(), 200).to_owned())?;
                let name = paragraph.get_single("Package").ok_or("one of its entries has no Package field")?.trim();
                entries.entry(name.into()).or_default().push(range.clone());
                let provided = paragraph.get("Provides").into_iter().flatten().flat_map(|line| line.split(','));
                for provided in provided.filter_map(|one| one.split([' ', '(']).find(|word| !word.is_empty())) {
                    providers.entry(provided.into()).or_default().push(name.into());
                    names += 1;
                }
                names += 1;
            }
            if names > NAME_LIMIT {
                return Err(format!("it is over the limit of {NAME_LIMIT} names"));
            }
        }
        Ok(Self { text, entries, providers })
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub fn providers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.providers.get(name).into_iter().flatten().map(|name| &**name)
    }

    /// Each version of a package that runs on `arch`, as it would be pinned from `listing` of `upstream`.
    pub fn debs(
        &self,
        name: &str,
        arch: &str,
        upstream: &str,
        listing: Listing<'_>,
    ) -> Result<Vec<(String, Artifact)>, String> {
        let ranges = self.entries.get(name).into_iter().flatten();
        let paragraphs = ranges.flat_map(|range| iter_paragraphs_borrowed(&self.text[range.clone()]).flatten());
        let has = |paragraph: &BorrowedParagraph<'_>, key, values: &[&str]| {
            paragraph.get_single(key).is_some_and(|value| values.contains(&value.trim()))
        };
        let own = paragraphs.filter(|it| has(it, "Package", &[name]) && has(it, "Architecture", &[arch, "all"]));
        own.map(|paragraph| parse_name(name).and_then(|_| read(&paragraph, upstream, listing))).collect()
    }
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
