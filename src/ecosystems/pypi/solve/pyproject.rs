//! What a source tree needs to build and run: <https://packaging.python.org/en/latest/specifications/pyproject-toml/>.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Requirement;
use crate::ecosystems::pypi::fold;

const NAME_LIMIT: usize = 255;
/// What pip installs for a tree that names no build system.
const LEGACY_BUILD: [&str; 2] = ["setuptools>=40.8.0", "wheel"];

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Document")]
pub struct PyProject {
    pub name: Option<String>,
    pub requires_python: Option<String>,
    /// With its extras' requirements under their markers.
    pub requires: Vec<Requirement>,
    /// Only a build would tell whether `requires` is whole.
    pub is_dynamic: bool,
    /// The files from which setuptools reads dynamic dependencies.
    pub requirement_files: Vec<String>,
    pub extras: Vec<String>,
    pub build_requires: Vec<Requirement>,
    pub backend: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Document {
    build_system: BuildSystem,
    project: Option<Project>,
    tool: toml::Table,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Option<Vec<Written>>,
    build_backend: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Project {
    name: Option<String>,
    requires_python: Option<String>,
    dependencies: Vec<Written>,
    optional_dependencies: BTreeMap<String, Vec<Written>>,
    dynamic: Vec<String>,
}

/// Parsed where it stands, so that an error has its line.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Written(Requirement);

impl PyProject {
    /// Adds what its `requirement_files` hold.
    pub fn supply(&mut self, listed: Vec<Requirement>) {
        self.requires.extend(listed);
        self.is_dynamic &= self.requirement_files.is_empty();
    }

    /// What an editable install needs to build. Backends ask for some of it only once they run.
    pub fn editable_requires(&self) -> Vec<Requirement> {
        let asked =
            matches!(self.backend.as_str(), "hatchling.build" | "hatchling.ouroboros").then_some("editables~=0.3");
        self.build_requires.iter().cloned().chain(asked.map(known)).collect()
    }
}

/// A tree with no `pyproject.toml`.
impl Default for PyProject {
    fn default() -> Self {
        Document::default().try_into().expect("an empty document names no extra")
    }
}

impl TryFrom<Document> for PyProject {
    type Error = String;

    fn try_from(document: Document) -> Result<Self, String> {
        let plain = |written: Vec<Written>| written.into_iter().map(|written| written.0);
        let is_declared = document.project.is_some();
        let project = document.project.unwrap_or_default();
        if project.name.iter().chain([&document.build_system.build_backend]).any(|name| name.len() > NAME_LIMIT) {
            return Err(format!("the name of a project or of its backend is over the limit of {NAME_LIMIT} bytes"));
        }
        let is_dynamic = project.dynamic.iter().any(|field| field == "dependencies");
        let requirement_files = if is_dynamic { requirement_files(&document.tool) } else { Vec::new() };
        let extras = project.optional_dependencies.keys().map(|extra| fold(extra)).collect();
        let mut requires: Vec<_> = plain(project.dependencies).collect();
        for (extra, written) in project.optional_dependencies {
            for requirement in plain(written) {
                requires.push(requirement.under_extra(&extra)?);
            }
        }
        let BuildSystem { requires: build, build_backend: backend } = document.build_system;
        Ok(Self {
            name: project.name.as_deref().map(fold),
            requires_python: project.requires_python,
            requires,
            is_dynamic: is_dynamic || !is_declared,
            requirement_files,
            extras,
            build_requires: build.map_or_else(|| LEGACY_BUILD.map(known).into(), |build| plain(build).collect()),
            backend,
        })
    }
}

fn requirement_files(tool: &toml::Table) -> Vec<String> {
    let named = || tool.get("setuptools")?.get("dynamic")?.get("dependencies")?.get("file");
    let files = named().map_or(&[][..], |named| named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice));
    files.iter().filter_map(|file| Some(file.as_str()?.to_owned())).collect()
}

impl TryFrom<String> for Written {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Hatchling fills this in with the project's own `file:` URL.
        text.replace("{root:uri}", "file:///root").parse().map(Self)
    }
}

fn known(requirement: &str) -> Requirement {
    requirement.parse().expect("our own requirements are valid")
}
