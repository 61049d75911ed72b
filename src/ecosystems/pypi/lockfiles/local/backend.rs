//! What a build needs: what the project states, and what its backend asks for once it runs.

use std::collections::BTreeSet;

use uv_pep508::MarkerTree;

use super::tree::{Tree, items, texts};
use super::{Declared, Local};
use crate::ecosystems::pypi::fold;
use crate::ecosystems::pypi::solve::Sdist;
use crate::error::Result;

pub struct Backend {
    pub always: Vec<Declared>,
    if_editable: Vec<Declared>,
    pub doubt: Option<Doubt>,
}

/// What may be missing, in words that follow the project's name, and the names whose rules settle it.
type Doubt = (String, Vec<String>);

impl Backend {
    pub fn of_sdist(sdist: &Sdist, place: &str) -> Self {
        Self {
            always: sdist.build_requires.iter().map(|one| Declared::plain(one.clone(), place)).collect(),
            if_editable: Vec::new(),
            doubt: sdist.build_doubt.as_deref().map(unknown),
        }
    }

    /// `sdist` is what the tree's files would say in an sdist.
    pub(super) fn of_tree(tree: &Tree, local: &Local, sdist: &Sdist) -> Result<Self> {
        let (mut backend, pyproject) = (Self::of_sdist(sdist, &tree.place()), &local.pyproject);
        let if_editable = pyproject.editable_requires().into_iter().filter(|one| !sdist.build_requires.contains(one));
        backend.if_editable = if_editable.map(|one| tree.plain(one)).collect();
        match pyproject.backend.split(['.', ':']).next().unwrap_or_default() {
            "" | "setuptools" | "flit_core" | "poetry" | "uv_build" => {}
            "hatchling" => {
                backend.always.extend(hatch_requires(tree, local)?);
                if tree.source("hatch_build.py").contains("def dependencies") {
                    backend.doubt = Some(unknown("its build hook has dependencies"));
                }
            }
            "pdm" => {
                let runs_setuptools = tree.flag(&["tool", "pdm", "build", "run-setuptools"]) == Some(true);
                let setuptools = "setuptools>=40.8.0".parse().ok().filter(|_| runs_setuptools);
                backend.always.extend(setuptools.map(|setuptools| tree.plain(setuptools)));
            }
            "scikit_build_core" => backend.doubt = Some(programs(&["cmake", "ninja"])),
            "mesonpy" => backend.doubt = Some(programs(&["ninja", "patchelf"])),
            module => drop(backend.doubt.get_or_insert_with(|| unknown(&format!("door does not know {module}")))),
        }
        Ok(backend)
    }

    pub(super) fn requires(&self, editable: bool) -> Vec<Declared> {
        self.always.iter().chain(self.if_editable.iter().filter(|_| editable)).cloned().collect()
    }
}

fn unknown(why: &str) -> Doubt {
    (format!("may need more to build than is pinned, since {why}. Allow the rest by name"), Vec::new())
}

fn programs(names: &[&str]) -> Doubt {
    let text = format!(
        "has a backend that asks an index for the programs that it does not find. Unless the sandbox has them, \
         allow pypi:{}",
        names.join(" pypi:")
    );
    (text, names.iter().map(|name| (*name).to_owned()).collect())
}

/// <https://hatch.pypa.io/latest/config/build/#dependencies>
fn hatch_requires(tree: &Tree, local: &Local) -> Result<Vec<Declared>> {
    let mut requires = Vec::new();
    for keys in [&["tool", "hatch", "build"][..], &["tool", "hatch", "build", "targets", "wheel"]] {
        let hooks = tree.entries(&[keys, &["hooks"]].concat());
        for table in tree.get(keys).into_iter().chain(hooks.into_iter().map(|(_, hook)| hook)) {
            for item in items(table.get("dependencies")) {
                requires.push(tree.plain(tree.requirement(keys, item)?));
            }
            let extras: BTreeSet<_> = texts(table.get("require-runtime-features")).into_iter().map(fold).collect();
            let needs_runtime = table.get("require-runtime-dependencies").and_then(toml::Value::as_bool) == Some(true);
            if needs_runtime || !extras.is_empty() {
                for one in local.requires.iter().filter_map(|one| one.with_extras(&extras, MarkerTree::TRUE)) {
                    requires.push(tree.held.add(one)?);
                }
            }
        }
    }
    Ok(requires)
}
