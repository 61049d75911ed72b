//! Works out what a project on disk needs, from whichever of its files say so.

use std::path::Path;
use std::rc::Rc;

use super::backend::Backend;
use super::tree::{Tree, texts};
use super::{Declared, Local, Locals, Python, in_extra, whole};
use crate::ecosystems::pypi::lockfiles::requirements;
use crate::ecosystems::pypi::solve::{PyProject, Requirement, Sdist, SdistFiles, stated};
use crate::ecosystems::pypi::spelling::VERSION_LIMIT;
use crate::ecosystems::pypi::{fold, parse_name, parse_version};
use crate::error::{Error, Result};
use crate::source_file::SourceFile;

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
        let file =
            if path.is_file() { self.lockfile.reading.open(&path)? } else { SourceFile { path, text: String::new() } };
        Tree::new(folder, file, self.held.clone())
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
        let version = match own("version").map(|text| (parse_version(text), text.len())) {
            Some((Err(why), length)) if length > VERSION_LIMIT => return Err(Error::usage(why).context(tree.place())),
            // Other text may be a directive, such as `attr:`, that only a build can follow.
            found => found.and_then(|(version, _)| version.ok()),
        };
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
        let (mut listed, place) = (Vec::new(), tree.place());
        for file in files {
            let read = requirements::listed(&tree.folder, file.as_ref(), self.lockfile);
            for requirement in read.map_err(|error| error.context(tree.place()))? {
                listed.push(self.held.add(Declared::plain(requirement, &place))?.requirement);
            }
        }
        Ok(listed)
    }
}
