//! What inspection found in a file.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Ecosystem;
use crate::digest::Digest;
use crate::text::{clip, printable};

/// The most bytes of an archive's own text that a finding repeats.
const TEXT_LIMIT: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    pub kind: FindingKind,
    /// Where in the archive, if it is one member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The digest of that member's code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// One of those that ecosystems declare. A lock or an answer with any other is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FindingKind(pub &'static FindingClass);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FindingClass {
    /// Findings are written in this order, and then by name. Only the first release's kinds need one.
    order: u8,
    name: &'static str,
    words: &'static str,
    /// What the code that a reviewer is shown does not tell.
    caveat: Option<&'static str>,
    blocks: bool,
    any_release: bool,
    if_unchanged: bool,
    generated: bool,
}

impl Finding {
    pub fn new(kind: FindingKind) -> Self {
        Self { kind, path: None, sha256: None, detail: None }
    }

    pub fn at(self, path: &str) -> Self {
        Self { path: Some(clip(path, TEXT_LIMIT).to_owned()), ..self }
    }

    /// As the parent of the process that inspects takes it, whose limits may have been passed over.
    pub fn clipped(self) -> Self {
        let short = |text: String| clip(&text, TEXT_LIMIT).to_owned();
        Self { path: self.path.map(short), detail: self.detail.map(short), ..self }
    }

    /// A member's path as a finding has it. A long one is kept only in part.
    pub fn path_for(member: &str) -> &str {
        clip(member, TEXT_LIMIT)
    }

    pub fn of_code(self, code: &[u8]) -> Self {
        Self { sha256: Some(Digest::of(code)), ..self }
    }

    pub fn because(self, detail: &str) -> Self {
        Self { detail: Some(clip(detail, TEXT_LIMIT).to_owned()), ..self }
    }
}

/// One inert line, such as `a build script (build.rs)`.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about: Vec<_> = self.path.iter().chain(&self.detail).map(|text| printable(text)).collect();
        if about.is_empty() { self.kind.fmt(f) } else { write!(f, "{} ({})", self.kind, about.join(": ")) }
    }
}

impl FindingClass {
    /// A kind that blocks its file until that very file is approved.
    pub const fn new(name: &'static str, words: &'static str) -> Self {
        Self {
            order: u8::MAX,
            name,
            words,
            caveat: None,
            blocks: true,
            any_release: false,
            if_unchanged: false,
            generated: false,
        }
    }

    pub const fn in_order(self, order: u8) -> Self {
        Self { order, ..self }
    }

    pub const fn with_caveat(self, caveat: &'static str) -> Self {
        Self { caveat: Some(caveat), ..self }
    }

    pub const fn harmless(self) -> Self {
        Self { blocks: false, ..self }
    }

    /// For a kind whose digest covers all the code that starts.
    pub const fn approvable_in_any_release(self) -> Self {
        Self { any_release: true, ..self }
    }

    /// For a kind whose code can be gathered whole, and so compared with an earlier release's.
    pub const fn approvable_if_unchanged(self) -> Self {
        Self { if_unchanged: true, ..self }
    }

    /// For code that has only the commands which packaging tools write. It still blocks.
    pub const fn generated(self) -> Self {
        Self { generated: true, ..self }
    }
}

impl FindingKind {
    /// Two parsers could read the archive differently, or it is past a limit of inspection.
    pub const AMBIGUOUS: Self = Self(
        &FindingClass::new("ambiguous-archive", "an archive that cannot be inspected with certainty")
            .in_order(7)
            .with_caveat("An installer may unpack other files than door saw."),
    );
    /// It installs other bytes where another package of the same list has a file. The detail is that package.
    pub const OVERWRITES: Self = Self(
        &FindingClass::new("overwrites", "a file that overwrites one of another package")
            .in_order(10)
            .with_caveat("If both are installed, the other package runs or reads this file as its own."),
    );

    /// Whether the file is refused until it is approved.
    pub fn blocks(self) -> bool {
        self.0.blocks
    }

    /// Whether `finding_sha256` can approve it.
    pub fn approvable_in_any_release(self) -> bool {
        self.0.any_release
    }

    /// Whether `door approve --unchanged` can.
    pub fn approvable_if_unchanged(self) -> bool {
        self.0.if_unchanged
    }

    /// Whether `door approve --generated` takes it.
    pub fn is_generated(self) -> bool {
        self.0.generated
    }

    pub fn caveat(self) -> Option<&'static str> {
        self.0.caveat
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.words)
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.name)
    }
}

impl<'de> Deserialize<'de> for FindingKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let declared = Ecosystem::all().flat_map(|ecosystem| ecosystem.info().findings).copied();
        let known = declared.chain([Self::AMBIGUOUS, Self::OVERWRITES]).find(|kind| kind.0.name == name);
        known.ok_or_else(|| {
            de::Error::custom(format!("{:?} is no kind of finding that this door knows", clip(&name, 80)))
        })
    }
}
