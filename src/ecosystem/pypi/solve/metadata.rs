//! What a release needs, from its core metadata:
//! <https://packaging.python.org/en/latest/specifications/core-metadata/>.

use uv_pep440::Version;
use uv_pypi_types::Metadata23;

use super::{PyProject, Requirement};
use crate::ecosystem::pypi::fold;
use crate::text::clip;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metadata {
    pub requires: Vec<Requirement>,
    pub requires_python: Option<String>,
    /// Normalised.
    pub extras: Vec<String>,
    /// Why it cannot be read. Installers pass over such a release.
    pub fault: Option<String>,
    /// Only a build would tell whether `requires` is whole.
    pub is_dynamic: bool,
}

impl Metadata {
    pub fn of_wheel(bytes: &[u8]) -> Self {
        match read(bytes) {
            Ok(core) => Self::of_core(core),
            Err(why) => Self { fault: Some(why), ..Self::default() },
        }
    }

    /// All that an sdist says without being built.
    pub fn of_sdist(pkg_info: Option<&[u8]>, pyproject: &PyProject) -> Self {
        let core = pkg_info.and_then(|bytes| read(bytes).ok());
        // Before 2.2 there is no promise that a build gives the same fields.
        let is_static = core.as_ref().is_some_and(|core| {
            core.metadata_version.parse::<Version>().is_ok_and(|version| version >= Version::new([2, 2]))
                && !core.dynamic.iter().any(|field| field.eq_ignore_ascii_case("requires-dist"))
        });
        let stated = core.map(Self::of_core).unwrap_or_default();
        match (is_static, pyproject.is_dynamic) {
            (true, _) => stated,
            (false, false) => {
                Self { requires: pyproject.requires.clone(), extras: pyproject.extras.clone(), fault: None, ..stated }
            }
            (false, true) => Self { is_dynamic: true, fault: None, ..stated },
        }
    }

    /// Whether the two would lead a solver the same way.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (&self.requires_python, &self.fault) == (&other.requires_python, &other.fault)
            && self.requires.iter().all(|requirement| other.requires.contains(requirement))
            && other.requires.iter().all(|requirement| self.requires.contains(requirement))
    }

    fn of_core(core: Metadata23) -> Self {
        let mut metadata =
            Self { requires_python: core.requires_python.filter(|text| !text.is_empty()), ..Self::default() };
        metadata.extras = core.provides_extra.iter().map(|extra| fold(extra)).collect();
        for line in &core.requires_dist {
            match line.parse() {
                Ok(requirement) => metadata.requires.push(requirement),
                Err(why) => metadata.fault = Some(why),
            }
        }
        metadata
    }
}

fn read(bytes: &[u8]) -> Result<Metadata23, String> {
    // Old descriptions are in any encoding, and only the headers matter here.
    Metadata23::parse(String::from_utf8_lossy(bytes).as_bytes()).map_err(|why| clip(&why.to_string(), 200).to_owned())
}
