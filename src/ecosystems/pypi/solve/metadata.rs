//! What a release needs, from its core metadata:
//! <https://packaging.python.org/en/latest/specifications/core-metadata/>.

use std::collections::HashSet;

use uv_pep440::Version;
use uv_pypi_types::Metadata23;

use super::Requirement;
use crate::ecosystems::pypi::{SPECIFIERS_LIMIT, fold};
use crate::text::clip;

/// The fields that are parsed. The others can be of any size, and in any encoding.
const FIELDS: [&str; 7] =
    ["Metadata-Version", "Name", "Version", "Dynamic", "Requires-Dist", "Requires-Python", "Provides-Extra"];
/// The most bytes of those fields together.
const FIELDS_LIMIT: usize = 2 << 20;
const REQUIREMENT_LIMIT: usize = 20_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metadata {
    /// What a wheel says that its version is.
    pub version: Option<Version>,
    pub requires: Vec<Requirement>,
    pub requires_python: Option<String>,
    /// Normalised.
    pub extras: Vec<String>,
    /// Why it cannot be read. Installers pass over such a release.
    pub fault: Option<String>,
    /// Only a build would tell whether `requires` is whole.
    pub is_dynamic: bool,
    /// What it asks of a local project whose version is another, with that version.
    pub unmet: Vec<(Requirement, Version)>,
}

impl Metadata {
    pub fn of_wheel(bytes: &[u8]) -> Self {
        read(bytes)
            .map_or_else(Self::unreadable, |core| Self { version: core.version.parse().ok(), ..Self::of_core(core) })
    }

    /// An sdist's `PKG-INFO`, and whether a build must give the same dependencies. Before 2.2 it does not say.
    pub(super) fn of_pkg_info(bytes: &[u8]) -> (Self, Option<bool>) {
        let core = match read(bytes) {
            Ok(core) => core,
            Err(why) => return (Self::unreadable(why), None),
        };
        let says = core.metadata_version.parse::<Version>().is_ok_and(|version| version >= Version::new([2, 2]));
        let is_static = !core.dynamic.iter().any(|field| field.eq_ignore_ascii_case("requires-dist"));
        (Self::of_core(core), says.then_some(is_static))
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        let extras = self.extras.iter().map(|extra| 64 + extra.len());
        self.requires.iter().map(Requirement::weight).chain(extras).sum()
    }

    /// Whether the two would lead a solver the same way.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (&self.version, &self.requires_python, &self.fault) == (&other.version, &other.requires_python, &other.fault)
            && HashSet::<_>::from_iter(&self.requires) == HashSet::<_>::from_iter(&other.requires)
    }

    /// Adds a requirement, under `extra` unless that is empty. One that cannot be read is a fault.
    pub(super) fn add(&mut self, text: &str, extra: &str) {
        if self.requires.len() == REQUIREMENT_LIMIT {
            self.fault.get_or_insert_with(|| format!("it is over the limit of {REQUIREMENT_LIMIT} requirements"));
            return;
        }
        let parsed = text.parse::<Requirement>();
        match if extra.is_empty() { parsed } else { parsed.and_then(|parsed| parsed.under_extra(extra)) } {
            Ok(requirement) => self.requires.push(requirement),
            Err(why) => self.fault = Some(why),
        }
    }

    fn of_core(core: Metadata23) -> Self {
        if core.requires_python.as_ref().is_some_and(|python| python.len() > SPECIFIERS_LIMIT) {
            return Self::unreadable(format!("its Requires-Python is over the limit of {SPECIFIERS_LIMIT} bytes"));
        }
        let mut metadata =
            Self { requires_python: core.requires_python.filter(|text| !text.is_empty()), ..Self::default() };
        metadata.extras = core.provides_extra.iter().map(|extra| fold(extra)).collect();
        core.requires_dist.iter().for_each(|line| metadata.add(line, ""));
        metadata
    }

    fn unreadable(why: String) -> Self {
        Self { fault: Some(why), ..Self::default() }
    }
}

fn read(bytes: &[u8]) -> Result<Metadata23, String> {
    let (mut fields, mut is_kept) = (Vec::new(), false);
    for line in bytes.split_inclusive(|byte| *byte == b'\n').take_while(|line| !matches!(*line, b"\n" | b"\r\n")) {
        if !matches!(line[0], b' ' | b'\t') {
            let name = line.split(|byte| *byte == b':').next().unwrap_or_default();
            is_kept = FIELDS.iter().any(|field| field.as_bytes().eq_ignore_ascii_case(name));
        }
        if is_kept {
            fields.extend_from_slice(line);
        }
        if fields.len() > FIELDS_LIMIT {
            return Err("its requirements are over the limit of 2 MiB".into());
        }
    }
    Metadata23::parse(String::from_utf8_lossy(&fields).as_bytes()).map_err(|why| clip(&why.to_string(), 200).to_owned())
}
