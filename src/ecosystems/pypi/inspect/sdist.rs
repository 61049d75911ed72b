//! Source distributions. Building one runs its code, so each is a finding whatever it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use crate::archive::zip::Zip;
use crate::archive::{Container, Doubt, read_members, resolve, tar};
use crate::ecosystems::pypi::findings::SDIST;
use crate::ecosystems::pypi::{fold, package_of_file};
use crate::error::Result;
use crate::inspect::Code;
use crate::model::Finding;

/// What common build backends run or obey, beside `pyproject.toml`.
const BUILD_FILES: [&str; 7] =
    ["setup.py", "setup.cfg", "hatch_build.py", "pdm_build.py", "build.py", "build.rs", "meson.build"];

/// The files at the top of an sdist that say what it needs.
const STATIC_FILES: [&str; 4] = ["PKG-INFO", "pyproject.toml", "setup.py", "setup.cfg"];

/// The files that say what an sdist needs. One in a format that cannot be opened has none.
pub fn static_files(file: &File, filename: &str) -> Result<BTreeMap<String, Vec<u8>>, Doubt> {
    let Some(container) = container(filename) else { return Ok(BTreeMap::new()) };
    let project = package_of_file(filename).map(|package| package.name).unwrap_or_default();
    top_files(file, container, |path| STATIC_FILES.contains(&path) || egg_info(path, &project).is_some())
}

/// The folder of `path`, if that is the list of requirements or of sources in the project's own egg-info.
pub fn egg_info<'a>(path: &'a str, project: &str) -> Option<&'a str> {
    let folder = path.strip_suffix("/requires.txt").or_else(|| path.strip_suffix("/SOURCES.txt"))?;
    let name = folder.rsplit('/').next()?.strip_suffix(".egg-info")?;
    (fold(name) == project).then_some(folder)
}

/// The files in which an sdist's build starts, by their path below its top folder.
pub fn sdist_code(file: &File, filename: &str) -> Result<Code, Doubt> {
    let container = container(filename).ok_or_else(|| Doubt::new("door opens only .tar.gz, .tar and .zip sdists"))?;
    let is_build_file = |path: &str| path == "pyproject.toml" || BUILD_FILES.contains(&path);
    let mut code = top_files(file, container, is_build_file)?;
    // With such a file at the root, installers strip no folder.
    let is_flat = !read_members(file, container, is_build_file)?.is_empty();
    let backend = code.get("pyproject.toml").map_or(Some(Default::default()), |pyproject| own_backend(pyproject));
    let has_gaps = backend.is_none();
    if let Some((module, folders)) = backend.filter(|(_, folders)| !folders.is_empty()) {
        let stems = folders.iter().filter_map(|folder| resolve(&format!("{folder}/{module}")));
        let stems = Vec::from_iter(stems.map(|stem| stem.replace("__pycache__/", "")));
        // A folder that is reached from outside the sdist may be any of its own.
        let may_be_anywhere = stems.len() < folders.len();
        let is_module = |path: &str| [".py", ".pyc", ".so", ".pyd"].iter().any(|ending| path.ends_with(ending));
        // Python takes a ZIP for a folder.
        let holds = |path: &str, stem: &str| stem.strip_prefix(path).is_some_and(|rest| rest.starts_with('/'));
        let in_backend = |path: &str| {
            // Python may run what is cached there, and never look at the source.
            let path = &path.replace("__pycache__/", "");
            stems.iter().any(|stem| is_module(path) && path.starts_with(stem) || holds(path, stem))
                || may_be_anywhere && is_module(path) && path.split(['/', '.']).any(|part| part == module)
        };
        code.extend(if is_flat {
            read_members(file, container, in_backend)?
        } else {
            top_files(file, container, in_backend)?
        });
    }
    Ok(Code { files: code, has_gaps })
}

pub(super) fn findings(file: &File, filename: &str) -> Vec<Finding> {
    let doubts = match container(filename) {
        Some(Container::Zip) => Zip::open(file).and_then(Zip::verify).map(|()| Vec::new()),
        Some(container) => tar::walk(file, container, |_, _| Ok(())),
        None => Ok(Vec::new()),
    };
    // The file is blocked anyway: one doubt warns its reader as well as many.
    let doubt = doubts.map_or_else(Some, |doubts| doubts.into_iter().next());
    [Finding::new(SDIST)].into_iter().chain(doubt.map(Finding::from)).collect()
}

fn container(filename: &str) -> Option<Container> {
    let endings = [
        (".tar.gz", Container::GzippedTar),
        (".tgz", Container::GzippedTar),
        (".tar", Container::Tar),
        (".zip", Container::Zip),
    ];
    endings.into_iter().find(|(ending, _)| filename.ends_with(ending)).map(|(_, container)| container)
}

/// Installers strip the top folder only if everything is in it, so a file at the root counts as well, and wins.
fn top_files(
    file: &File,
    container: Container,
    wanted: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, Vec<u8>>, Doubt> {
    fn below_top(path: &str) -> &str {
        path.split_once('/').map_or(path, |(_, rest)| rest)
    }
    let mut files = BTreeMap::new();
    for (path, bytes) in read_members(file, container, |path| wanted(below_top(path)))? {
        if !path.contains('/') || !files.contains_key(below_top(&path)) {
            files.insert(below_top(&path).to_owned(), bytes);
        }
    }
    Ok(files)
}

/// The top module of the backend, and the sdist's own folders in which installers look for it first. `None` for any but
/// the plain form, since installers take others, each in its own way.
fn own_backend(pyproject: &[u8]) -> Option<(String, Vec<String>)> {
    let pyproject: toml::Table = toml::from_slice(pyproject).ok()?;
    let Some(system) = pyproject.get("build-system") else { return Some(Default::default()) };
    let folders = match system.as_table()?.get("backend-path") {
        None => return Some(Default::default()),
        // uv takes it whole, and pip each of its letters.
        Some(toml::Value::String(text)) => {
            BTreeSet::from_iter(text.chars()).into_iter().map(String::from).chain([text.clone()]).collect()
        }
        Some(other) => other.as_array()?.iter().map(|it| it.as_str().map(str::to_owned)).collect::<Option<_>>()?,
    };
    let backend = system.get("build-backend").map_or(Some("setuptools"), toml::Value::as_str)?;
    // uv writes the name into Python source.
    let is_plain = backend.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:".contains(&byte));
    let module = backend.split(['.', ':']).next().filter(|module| is_plain && !module.is_empty())?;
    Some((module.to_owned(), folders))
}
