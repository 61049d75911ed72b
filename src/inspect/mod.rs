//! Opens hostile archives, each in a confined process of its own, and remembers what was found.

pub mod child;
mod confine;
mod footprint;
mod inspector;
mod pieces;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::footprint::Footprint;
pub use self::inspector::{Examined, Inspected, Inspector};
pub use self::pieces::{BLOCK, Pieces};
use crate::archive::{Doubt, fold, resolve};
use crate::model::{Ecosystem, Finding};

/// What a file is inspected as. It holds all that the answer depends on beside the bytes: pip may ship `pip`, and no
/// other project may.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub ecosystem: Ecosystem,
    /// One of the ecosystem's own words, which says what `fields` are.
    pub kind: String,
    #[serde(default)]
    pub fields: Vec<String>,
    /// Whether a file with no signature of an archive or of JSON is sure to have no finding.
    #[serde(default)]
    pub goes_by_signature: bool,
}

/// What the child says of a file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    pub findings: Vec<Finding>,
    /// The file's derived part, such as a wheel's `METADATA`.
    #[serde(with = "optional_bytes")]
    pub metadata: Option<Vec<u8>>,
    pub footprint: Option<Footprint>,
    /// The members that were asked for.
    pub code: Code,
    /// The block that it needed and lacked, of a file that is there only in [`Pieces`].
    pub lacks_block: Option<u64>,
}

/// Members of an archive, such as those in which its install-time code starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    #[serde(with = "named_bytes")]
    pub files: BTreeMap<String, Vec<u8>>,
    /// Whether the code may pull in files that could not be found.
    pub has_gaps: bool,
}

impl Subject {
    pub fn new(ecosystem: Ecosystem, kind: &str, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let fields = fields.into_iter().map(Into::into).collect();
        Self { ecosystem, kind: kind.to_owned(), fields, goes_by_signature: false }
    }

    /// A file that is no package, such as metadata. Anyone can publish one with an archive in it, which pip would build.
    pub fn plain(name: &str) -> Self {
        Self { goes_by_signature: true, ..Self::new(Ecosystem::of_urls(), "file", [name]) }
    }

    /// A part of an image. Only the lock says that it is one, so its content has to agree.
    pub fn part() -> Self {
        Self { goes_by_signature: true, ..Self::new(Ecosystem::of_urls(), "part", None::<String>) }
    }

    pub fn field(&self, position: usize) -> &str {
        self.fields.get(position).map_or("", String::as_str)
    }
}

impl Contents {
    /// The answer to a subject whose kind the ecosystem does not have.
    pub fn unknown() -> Self {
        Doubt::new("door does not know how to inspect this").into()
    }
}

impl Code {
    /// One reader's name for a file may be another's for a different one, and neither may hide the other.
    pub fn add(&mut self, other: Self) {
        for (mut path, content) in other.files {
            while self.files.get(&path).is_some_and(|known| *known != content) {
                path += " (another of that name)";
            }
            self.files.insert(path, content);
        }
        self.has_gaps |= other.has_gaps;
    }

    /// Whether it has the member that a finding is about. A manifest may spell `build.rs` as `./Build.rs`.
    pub fn covers(&self, finding: &Finding) -> bool {
        let plain = |path: &str| resolve(path).map(|path| fold(&path));
        let wanted = finding.path.as_deref().and_then(plain);
        wanted.is_some() && self.files.keys().any(|path| plain(path) == wanted)
    }
}

impl From<Vec<Finding>> for Contents {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings, ..Self::default() }
    }
}

impl From<Doubt> for Contents {
    fn from(doubt: Doubt) -> Self {
        vec![doubt.into()].into()
    }
}

impl From<Result<Code, Doubt>> for Contents {
    fn from(read: Result<Code, Doubt>) -> Self {
        read.map_or_else(Self::from, |code| Self { code, ..Self::default() })
    }
}

impl From<BTreeMap<String, Vec<u8>>> for Code {
    fn from(files: BTreeMap<String, Vec<u8>>) -> Self {
        Self { files, has_gaps: false }
    }
}

/// JSON would spell each byte as a number.
mod optional_bytes {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
        bytes.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes)).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| BASE64_STANDARD.decode(text).map_err(de::Error::custom)).transpose()
    }
}

mod named_bytes {
    use super::*;

    type Files = BTreeMap<String, Vec<u8>>;

    pub fn serialize<S: Serializer>(files: &Files, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(files.iter().map(|(path, bytes)| (path, BASE64_STANDARD.encode(bytes))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Files, D::Error> {
        let decode =
            |(path, text): (String, String)| Ok((path, BASE64_STANDARD.decode(text).map_err(de::Error::custom)?));
        BTreeMap::deserialize(deserializer)?.into_iter().map(decode).collect()
    }
}
