//! What inspection found in a file.

use std::fmt;

use serde::{Deserialize, Serialize};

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Sdist,
    /// A `.pth` file that executes.
    Pth,
    /// A `.start` file, `sitecustomize` or `usercustomize`.
    Startup,
    /// It takes the place of a tool, or of a module or program that a tool looks for.
    ReplacesTool,
    BuildScript,
    ProcMacro,
    Onbuild,
    /// Two parsers could read the archive differently, or it is past a limit of inspection.
    AmbiguousArchive,
    Plugin,
    DataFile,
    /// A wheel installs other bytes where another project of the same list has a file. The detail is that project.
    Overwrites,
}

impl Finding {
    pub fn new(kind: FindingKind) -> Self {
        Self { kind, path: None, sha256: None, detail: None }
    }

    pub fn at(self, path: &str) -> Self {
        Self { path: Some(clip(path, TEXT_LIMIT).to_owned()), ..self }
    }

    /// Whether it may be about this member. A long path is kept only in part.
    pub fn is_at(&self, path: &str) -> bool {
        self.path.as_deref() == Some(clip(path, TEXT_LIMIT))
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

impl FindingKind {
    /// Whether the file is refused until it is approved.
    pub fn blocks(self) -> bool {
        !matches!(self, Self::Plugin | Self::DataFile)
    }

    /// Whether `finding_sha256` can approve it. The digest of a build script, a macro or an sdist's
    /// `setup.py` says too little about what will run.
    pub fn approvable_in_any_release(self) -> bool {
        matches!(self, Self::Pth | Self::Startup | Self::Onbuild)
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sdist => "an sdist, whose build runs code",
            Self::Pth => "a .pth file that executes",
            Self::Startup => "code that runs when Python starts",
            Self::ReplacesTool => "a file that replaces a tool",
            Self::BuildScript => "a build script",
            Self::ProcMacro => "a proc macro",
            Self::Onbuild => "ONBUILD instructions",
            Self::AmbiguousArchive => "an archive that cannot be inspected with certainty",
            Self::Plugin => "a plugin entry point",
            Self::DataFile => "a data file",
            Self::Overwrites => "a file that overwrites one of another package",
        })
    }
}
