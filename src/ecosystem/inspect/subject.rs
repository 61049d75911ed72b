//! What a file is inspected as, and what inspection says of it.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use crate::ecosystem::pypi::inspect::Footprint;
use crate::ecosystem::{Finding, cargo, file, oci, pypi};

/// All that findings depend on beside the bytes: pip may ship `pip`, and no other project may.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// A wheel or an sdist of `project`, a normalised name.
    Distribution {
        project: String,
        filename: String,
    },
    /// A wheel of which only `METADATA` is wanted.
    Metadata {
        filename: String,
    },
    /// With its name and version spelt as the index spells them.
    Crate {
        name: String,
        version: String,
    },
    ImageConfig,
    PlainFile {
        filename: String,
    },
    /// A blob of an image, or a wheel's metadata. Only the lock says that it is one, so its content has to agree.
    Part,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    pub findings: Vec<Finding>,
    /// A wheel's `METADATA`.
    pub metadata: Option<Vec<u8>>,
    /// What a wheel installs.
    pub footprint: Option<Footprint>,
}

impl Subject {
    /// Parses the file in this process. Whatever is wrong with it is a finding.
    pub(super) fn inspect(&self, file: &File) -> Contents {
        match self {
            Self::Distribution { project, filename } => pypi::inspect::distribution(file, project, filename),
            Self::Metadata { filename } => match pypi::inspect::wheel_metadata(file, filename) {
                Ok(metadata) => Contents { metadata: Some(metadata), ..Contents::default() },
                Err(error) => vec![super::Doubt::new(error).into()].into(),
            },
            Self::Crate { name, version } => cargo::inspect::findings(file, name, version).into(),
            Self::ImageConfig => oci::inspect::findings(file).into(),
            Self::PlainFile { filename } => file::inspect::plain_file(file, filename),
            Self::Part => file::inspect::part(file),
        }
    }

    /// Whether the file's signature alone shows that there is nothing to find. It parses nothing.
    pub fn is_inert(&self, file: &File) -> io::Result<bool> {
        Ok(match self {
            Self::PlainFile { filename } => {
                !filename.ends_with(".whl") && file::inspect::Signature::of(file)?.is_none()
            }
            Self::Part => file::inspect::Signature::of(file)?.is_none(),
            _ => false,
        })
    }
}

impl From<Vec<Finding>> for Contents {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings, ..Self::default() }
    }
}
