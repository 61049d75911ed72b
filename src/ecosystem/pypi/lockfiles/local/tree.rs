//! A project's folder, and what its `pyproject.toml` declares.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use toml::{Table, Value};

use super::backend::Backend;
use super::{Declared, Local, Locals, Python, in_extra, whole};
use crate::config::source_file::SourceFile;
use crate::ecosystem::pypi::lockfiles::requirements;
use crate::ecosystem::pypi::solve::{PyProject, Requirement, Sdist, SdistFiles, stated};
use crate::ecosystem::pypi::{fold, parse_name, parse_version};
use crate::error::Result;

/// The most bytes of a `setup.py` or the like that is read.
const SOURCE_LIMIT: u64 = 16 << 20;

/// A TOML file of a project. One that is not there is empty.
pub struct Tree {
    pub folder: PathBuf,
    pub file: SourceFile,
    table: Table,
}

impl Locals<'_> {
    /// `None` if the folder holds no Python project.
    pub(super) fn tree(&mut self, folder: &Path) -> Result<Option<Rc<Tree>>> {
        let folder = whole(folder);
        if let Some(known) = self.trees.get(&folder) {
            return Ok(known.clone());
        }
        let is_project = ["pyproject.toml", "setup.py"].iter().any(|name| folder.join(name).is_file());
        let tree = is_project.then(|| self.open(&folder, "pyproject.toml")).transpose()?.map(Rc::new);
        self.trees.insert(folder, tree.clone());
        Ok(tree)
    }

    pub(super) fn open(&mut self, folder: &Path, name: &str) -> Result<Tree> {
        let path = folder.join(name);
        let file = if path.is_file() { self.lockfile.open(&path)? } else { SourceFile { path, text: String::new() } };
        Ok(Tree { folder: folder.to_owned(), table: file.parse()?, file })
    }

    pub(super) fn read_tree(&mut self, tree: &Tree) -> Result<Local> {
        let mut pyproject: PyProject = tree.file.parse()?;
        let listed = self.listed(tree, &pyproject.requirement_files)?;
        pyproject.supply(listed);
        let (mut requires, mut extras) = (pyproject.requires.clone(), Some(pyproject.extras.clone()));
        let extra_files = tree.entries(&["tool", "setuptools", "dynamic", "optional-dependencies"]);
        let has_dynamic_extras = tree.texts(&["project", "dynamic"]).contains(&"optional-dependencies");
        if pyproject.is_dynamic && !tree.has(&["project"]) || has_dynamic_extras && extra_files.is_empty() {
            extras = None;
        }
        let (setup_py, setup_cfg) = (tree.source("setup.py"), tree.source("setup.cfg"));
        let own = |key| match tree.has(&["project"]) {
            true => tree.texts(&["project", key]).pop(),
            false => tree.texts(&["tool", "poetry", key]).pop().or_else(|| stated(key, &setup_cfg, &setup_py)),
        };
        let name = pyproject.name.clone().or_else(|| parse_name(own("name")?).ok());
        let version = own("version").and_then(|version| parse_version(version).ok());
        let sdist = Sdist::new(&SdistFiles {
            pyproject: Some(tree.file.text.clone()),
            setup_py,
            setup_cfg,
            ..Default::default()
        });
        if pyproject.is_dynamic && !sdist.metadata.is_dynamic {
            requires.extend_from_slice(&sdist.metadata.requires);
            extras.get_or_insert_default().extend_from_slice(&sdist.metadata.extras);
        }
        for (extra, given) in extra_files.into_iter().filter(|_| has_dynamic_extras) {
            let Some(marker) = in_extra(extra) else { continue };
            requires.extend(self.listed(tree, &texts(given.get("file")))?.iter().map(|one| one.only_if(marker)));
            extras.iter_mut().for_each(|extras| extras.push(fold(extra)));
        }
        let mut local = Local {
            name,
            version,
            python: pyproject.requires_python.as_deref().and_then(Python::of_specifiers),
            requires: self.declare(tree, &requires, None)?,
            extras,
            is_dynamic: pyproject.is_dynamic && sdist.metadata.is_dynamic && tree.is_buildable(),
            backend: None,
            pyproject,
        };
        tree.add_poetrys_tables(&mut local)?;
        if tree.is_buildable() {
            local.backend = Some(self.backend(tree, &local, &sdist)?);
        }
        Ok(local)
    }

    fn backend(&mut self, tree: &Tree, local: &Local, sdist: &Sdist) -> Result<Backend> {
        let mut backend = Backend::of_tree(tree, local, sdist)?;
        let written: Vec<_> = backend.always.iter().map(|declared| declared.requirement.clone()).collect();
        backend.always = self.declare(tree, &written, None)?;
        Ok(backend)
    }

    /// The requirements in the files that setuptools is told to read.
    fn listed(&mut self, tree: &Tree, files: &[impl AsRef<Path>]) -> Result<Vec<Requirement>> {
        let mut listed = Vec::new();
        for file in files {
            listed.extend(
                requirements::listed(&tree.folder, file.as_ref(), self.lockfile)
                    .map_err(|error| error.context(tree.place()))?,
            );
        }
        Ok(listed)
    }
}

impl Tree {
    pub fn place(&self) -> String {
        if self.file.path.is_file() { self.file.path.display() } else { self.folder.display() }.to_string()
    }

    /// A file with only tools' settings and groups describes nothing to build.
    fn is_buildable(&self) -> bool {
        [&["project"][..], &["build-system"], &["tool", "poetry"]].iter().any(|keys| self.has(keys))
            || ["setup.py", "setup.cfg"].iter().any(|name| self.folder.join(name).is_file())
    }

    /// The text of another file in the folder, in any encoding that has ASCII in it.
    pub fn source(&self, name: &str) -> String {
        let path = self.folder.join(name);
        let is_readable = path.metadata().is_ok_and(|found| found.is_file() && found.len() <= SOURCE_LIMIT);
        let bytes = is_readable.then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.into_owned()
    }

    pub fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys[1..].iter().try_fold(self.table.get(keys[0])?, |value, key| value.get(key))
    }

    pub fn has(&self, keys: &[&str]) -> bool {
        self.get(keys).is_some()
    }

    pub fn flag(&self, keys: &[&str]) -> Option<bool> {
        self.get(keys)?.as_bool()
    }

    pub fn texts(&self, keys: &[&str]) -> Vec<&str> {
        texts(self.get(keys))
    }

    pub fn entries(&self, keys: &[&str]) -> Vec<(&String, &Value)> {
        self.get(keys).and_then(Value::as_table).into_iter().flatten().collect()
    }

    /// The requirements that the file lists under `keys`.
    pub fn requirements(&self, keys: &[&str]) -> Result<Vec<Requirement>> {
        items(self.get(keys)).iter().map(|item| self.requirement(keys, item)).collect()
    }

    pub fn requirement(&self, keys: &[&str], item: &Value) -> Result<Requirement> {
        let text = item.as_str().ok_or_else(|| "door reads only requirements here. Write each as a string".to_owned());
        text.and_then(str::parse).map_err(|why| self.file.error_at_key(keys, why))
    }

    pub fn plain(&self, requirement: Requirement) -> Declared {
        Declared::plain(requirement, &self.place())
    }
}

/// The items of a list, or the one value that stands in its place.
pub fn items(value: Option<&Value>) -> &[Value] {
    value.map_or(&[], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

pub fn texts(value: Option<&Value>) -> Vec<&str> {
    items(value).iter().filter_map(Value::as_str).collect()
}

pub fn text<'a>(table: &'a Value, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}
