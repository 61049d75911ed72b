//! A suite's `Release`: what it is called, when it was made, and the digests of its indexes.

use std::collections::BTreeMap;

use deb822_fast::borrowed::iter_paragraphs_borrowed;
use jiff::{SignedDuration, Timestamp};

use super::deb::{Listing, RELEASE_FIELDS};
use super::index::{OTHER_HASHES, one_line};
use crate::digest::Blob;
use crate::digest::stated::Checksum;
use crate::text::clip;

/// For clocks that disagree.
const LEEWAY: SignedDuration = SignedDuration::from_hours(24);

pub struct Release {
    /// As a [`Listing`] has them.
    pub fields: String,
    pub date: Option<Timestamp>,
    /// By path from its folder.
    pub files: BTreeMap<String, Blob>,
    /// The other hashes of its indexes, by path.
    pub checksums: BTreeMap<String, Vec<Checksum>>,
    /// Whether each file is also there under its digest, where no update replaces it.
    pub has_files_by_hash: bool,
    /// Whether packages for all architectures may be in `binary-all` alone.
    pub has_index_for_all: bool,
}

impl Release {
    /// Fails unless it is valid `at` that moment.
    pub fn parse(text: &str, at: Timestamp) -> Result<Self, String> {
        let paragraph = iter_paragraphs_borrowed(text).next().ok_or("it is empty")?;
        let paragraph = paragraph.map_err(|why| clip(&why.to_string(), 200).to_owned())?;
        let field = |key: &str| paragraph.get(key).map(one_line);
        let moment = |key: &str| field(key).map(|text| parse_date(key, &text)).transpose();
        let date = moment("Date")?;
        if let Some(end) = moment("Valid-Until")?.filter(|end| *end < at) {
            return Err(format!("it expired at {end}, so the mirror is stale or is replaying an old one"));
        }
        if let Some(date) = date.filter(|date| date.duration_since(at) > LEEWAY) {
            return Err(format!("it is dated {date}, which is after {at:.0}"));
        }
        let lines = paragraph.get("SHA256").ok_or("it has no SHA256 field, and other hashes are too weak")?;
        let file = |line: &&str| {
            let [sha256, size, path] = Vec::from_iter(line.split_whitespace().take(4))[..] else { return None };
            Some((path.to_owned(), Blob { sha256: sha256.parse().ok()?, size: size.parse().ok()? }))
        };
        let files: Option<BTreeMap<_, _>> = lines.iter().filter(|line| !line.trim().is_empty()).map(file).collect();
        let files = files.ok_or("a line of its SHA256 field is not a digest, a size and a path")?;
        let mut checksums = BTreeMap::<_, Vec<_>>::new();
        for (key, algorithm) in OTHER_HASHES {
            let lines = paragraph.get(key).unwrap_or_default().iter().map(|line| line.split_whitespace());
            let stated = lines.filter_map(|mut words| Some((words.next()?, words.nth(1)?)));
            let stated = stated.filter(|(_, path)| path.contains("Packages") && files.contains_key(*path));
            for (path, hex) in BTreeMap::from_iter(stated.map(|(hex, path)| (path, hex))) {
                checksums.entry(path.to_owned()).or_default().extend(Checksum::new(algorithm, hex));
            }
        }
        let named = RELEASE_FIELDS.iter().filter_map(|key| Some(format!("{key}: {}", clip(&field(key)?, 200))));
        Ok(Self {
            fields: Vec::from_iter(named.map(|field| field.replace('|', " "))).join(Listing::SEPARATOR),
            date,
            files,
            checksums,
            has_files_by_hash: field("Acquire-By-Hash").as_deref() == Some("yes"),
            has_index_for_all: field("No-Support-for-Architecture-all").is_none()
                && field("Architectures").is_none_or(|all| all.split(' ').any(|arch| arch == "all")),
        })
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        let files = self.files.keys().map(|path| 128 + path.len());
        files.chain(self.checksums.keys().map(|path| 512 + path.len())).sum()
    }

    /// Those that have an index for some architecture.
    pub fn components(&self) -> Vec<String> {
        let indexes =
            self.files.keys().filter(|path| path.contains("/Packages") && !path.contains("debian-installer/"));
        let mut components = Vec::from_iter(indexes.filter_map(|path| Some(path.split_once("/binary-")?.0.to_owned())));
        components.dedup();
        components
    }
}

/// RFC 2822, but repositories write `UTC`, and some an hour of one digit or the wrong day of the week.
fn parse_date(key: &str, text: &str) -> Result<Timestamp, String> {
    let rest = text.split_once(", ").map_or(text, |(_, rest)| rest);
    let with_offset = rest.replace("UTC", "+0000").replace("GMT", "+0000").replace(" Z", " +0000");
    Timestamp::strptime("%d %b %Y %H:%M:%S %z", with_offset)
        .map_err(|_| format!("its {key}, {:?}, is not a date", clip(text, 60)))
}
