//! A package's entry in `repodata.json`, and the page that is made of such entries.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::PACKED;
use super::spelling::{Location, parts};
use crate::digest::Digest;
use crate::model::{Artifact, Page, Route};

/// The key of an artifact's `meta`. A file that its channel no longer lists has none.
pub const KEY: &str = "record";

/// What solvers and installers read. Any other field could say where a file is.
const FIELDS: [&str; 15] = [
    "build",
    "build_number",
    "constrains",
    "depends",
    "extra_depends",
    "features",
    "flags",
    "license",
    "md5",
    "name",
    "noarch",
    "python_site_packages_path",
    "timestamp",
    "track_features",
    "version",
];
/// A timestamp below the end of the year 9999 is in seconds, and any other in milliseconds.
const LAST_SECOND: i64 = 253_402_300_799;

/// With its keys in order.
#[derive(Clone, Default)]
pub struct Record(BTreeMap<String, Value>);

impl Record {
    /// `None` unless it is the record of this file.
    pub fn parse(file: &str, text: &str) -> Option<Self> {
        let record = Self(serde_json::from_str(text).ok()?);
        let [name, version, _] = parts(file)?;
        (record.text("name")?.eq_ignore_ascii_case(name) && record.text("version")? == version).then_some(record)
    }

    pub fn pinned(artifact: &Artifact) -> Option<Self> {
        let place = Location::of(&artifact.name);
        let mut record = Self::parse(place.file, artifact.meta.get(KEY)?)?;
        record.0.retain(|key, _| FIELDS.contains(&key.as_str()));
        // Clients put every noarch package's files there, so it must be a place that inspection takes them to go to.
        let is_usual = |path: &str| {
            let version = path.strip_prefix("lib/py").and_then(|rest| rest.strip_suffix("/site-packages"));
            path == "Lib/site-packages"
                || version.is_some_and(|it| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '.'))
        };
        record.0.retain(|key, value| key != "python_site_packages_path" || value.as_str().is_some_and(is_usual));
        let own = [
            ("sha256", artifact.blob.sha256.to_string().into()),
            ("size", artifact.blob.size.into()),
            ("subdir", place.subdir.into()),
        ];
        record.0.extend(own.map(|(key, value): (&str, Value)| (key.to_owned(), value)));
        Some(record)
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.0.get(field)?.as_str()
    }

    pub fn sha256(&self) -> Option<Digest> {
        self.text("sha256")?.parse().ok()
    }

    pub fn size(&self) -> Option<u64> {
        self.0.get("size")?.as_u64()
    }

    /// When the channel took it, if it says, and else when it was built.
    pub fn uploaded(&self) -> Option<Timestamp> {
        let time = ["indexed_timestamp", "timestamp"]
            .iter()
            .find_map(|key| self.0.get(*key)?.as_i64())
            .filter(|it| *it > 0)?;
        Timestamp::from_millisecond(if time > LAST_SECOND { time } else { time * 1000 }).ok()
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(&self.0).expect("it has only text keys")
    }

    /// As a lock has it.
    pub fn to_pinned(&self) -> String {
        let own = self.0.iter().filter(|(key, _)| FIELDS.contains(&key.as_str()));
        Self(own.map(|(key, value)| (key.clone(), value.clone())).collect()).to_text()
    }
}

/// `records` are file names that have been checked, each with the JSON of its record.
pub fn repodata(route: &Route, records: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Page {
    let mut tables = [String::new(), String::new()];
    for (file, record) in records {
        let table = &mut tables[usize::from(file.as_ref().ends_with(".conda"))];
        table.extend([if table.is_empty() { "\"" } else { ",\"" }, file.as_ref(), "\":", record.as_ref()]);
    }
    let ([old, new], subdir, rest) = (tables, route.text("subdir"), r#""removed":[],"repodata_version":1"#);
    let text = format!(r#"{{"info":{{"subdir":"{subdir}"}},"packages":{{{old}}},"packages.conda":{{{new}}},{rest}}}"#);
    if route.is(&PACKED) {
        Page::new("application/zstd", framed(text.as_bytes()))
    } else {
        Page::new("application/json", text)
    }
}

const BLOCK: usize = 128 << 10;
/// The signature, no flags, and a window of one block.
const FRAME_START: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];

/// The text that [`framed`] was given.
pub fn unframed(frame: &[u8]) -> Vec<u8> {
    Vec::from_iter(frame[FRAME_START.len()..].chunks(3 + BLOCK).map(|block| &block[3..])).concat()
}

/// A zstd frame of raw blocks, as in RFC 8878. No library promises the same bytes in every release, which logs need.
fn framed(text: &[u8]) -> Vec<u8> {
    let mut frame = FRAME_START.to_vec();
    for (block, number) in text.chunks(BLOCK).zip(1..) {
        let is_last = number == text.len().div_ceil(BLOCK);
        frame.extend(&(block.len() << 3 | usize::from(is_last)).to_le_bytes()[..3]);
        frame.extend(block);
    }
    frame
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    #[test]
    fn a_frame_of_any_number_of_blocks_unpacks_to_its_text() {
        for length in [1, 128 << 10, (128 << 10) + 1, 300_000] {
            let (text, mut unpacked) = (vec![b'x'; length], Vec::new());
            ruzstd::decoding::StreamingDecoder::new(&super::framed(&text)[..])
                .unwrap()
                .read_to_end(&mut unpacked)
                .unwrap();
            assert!(unpacked == text && super::unframed(&super::framed(&text)) == text, "{length}");
        }
    }
}
