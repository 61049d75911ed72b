//! All that an sdist says of its needs without being built.

use super::{Metadata, PyProject, Requirement, setuptools};
use crate::text::clip;

/// Build tools that ask for programs or crates only once they run.
const ASKING_TOOLS: [&str; 4] = ["maturin", "meson-python", "scikit-build-core", "setuptools-rust"];
/// Backends that write every dependency into `PKG-INFO`, whatever its version.
const DECLARING_TOOLS: [&str; 4] = ["flit", "flit-core", "poetry", "poetry-core"];
/// What `setup.py` files often import, in the hope that it is installed.
const ASSUMED_MODULES: [&str; 5] = ["cython", "numpy", "pip", "pybind11", "torch"];

/// The static files of an sdist.
#[derive(Debug, Default)]
pub struct SdistFiles {
    pub pkg_info: Option<Vec<u8>>,
    pub pyproject: Option<String>,
    pub setup_py: String,
    pub setup_cfg: String,
    /// Of its own egg-info, if it has one. Setuptools leaves the file out where it would be empty.
    pub requires_txt: Option<String>,
}

#[derive(Default)]
pub struct Sdist {
    pub metadata: Metadata,
    /// Whether its dependencies differ between machines, so that a wheel for another says no more than it does.
    pub varies: bool,
    pub build_requires: Vec<Requirement>,
    /// Why it may need more than `build_requires` to build.
    pub build_doubt: Option<String>,
}

impl Sdist {
    pub fn new(files: &SdistFiles) -> Self {
        let (pyproject, fault) = match files.pyproject.as_deref().map(toml::from_str::<PyProject>).transpose() {
            Ok(pyproject) => (pyproject.unwrap_or_default(), None),
            Err(error) => (
                PyProject::default(),
                Some(format!("its pyproject.toml cannot be read: {}", clip(error.message(), 200))),
            ),
        };
        let mut asked = setuptools::setup_requires(&files.setup_cfg, &files.setup_py);
        let imports = |module: &&str| setuptools::always_imports(&files.setup_py, module);
        let is_provided = |module: &str| pyproject.build_requires.iter().any(|tool| tool.name.ends_with(module));
        let mut assumed =
            ASSUMED_MODULES.into_iter().filter(imports).find(|module| !is_provided(module)).map(|module| {
                format!("its setup.py imports {module}, which an isolated build lacks (see `--no-build-isolation`)")
            });
        if imports(&"pkg_resources") {
            asked.add("setuptools<82", "");
            assumed.get_or_insert("its setup.py imports pkg_resources, and so fails if setuptools 82 is served".into());
        }
        let asking = tool_among(&pyproject, &ASKING_TOOLS)
            .map(|tool| format!("{tool} asks for programs or crates only once it runs"));
        let varies = setuptools::varies_by_machine(&files.setup_py);
        Self {
            metadata: metadata(files, &pyproject, varies),
            varies,
            build_requires: pyproject.build_requires.iter().cloned().chain(asked.requires).collect(),
            build_doubt: fault.or(assumed).or(asked.fault).or(asking).or_else(|| may_download(files)),
        }
    }

    /// One of which nothing is known, for this reason.
    pub fn unread(why: String) -> Self {
        Self { build_doubt: Some(why), ..Self::new(&SdistFiles::default()) }
    }
}

/// What is promised comes first, and then what the author's own build recorded.
fn metadata(files: &SdistFiles, pyproject: &PyProject, varies: bool) -> Metadata {
    let (stated, promise) = files.pkg_info.as_deref().map(Metadata::of_pkg_info).unwrap_or_default();
    if promise == Some(true) {
        return stated;
    }
    let is_listed = !stated.requires.is_empty() || tool_among(pyproject, &DECLARING_TOOLS).is_some();
    let recorded = files.requires_txt.as_deref().map(setuptools::recorded);
    let recorded = recorded
        .or_else(|| (files.pkg_info.is_some() && promise.is_none() && is_listed).then(|| stated.clone()))
        .or_else(|| setuptools::declared(&files.setup_cfg, &files.setup_py));
    let has_more_extras = |recorded: &Metadata| recorded.extras.iter().any(|extra| !pyproject.extras.contains(extra));
    let known = Metadata { requires_python: stated.requires_python.clone(), ..Metadata::default() };
    match recorded.filter(|recorded| pyproject.is_dynamic || has_more_extras(recorded)) {
        Some(Metadata { requires, extras, fault, .. }) => {
            Metadata { requires, extras, is_dynamic: varies || fault.is_some(), ..known }
        }
        None if pyproject.is_dynamic => {
            Metadata { requires: stated.requires, extras: stated.extras, is_dynamic: true, ..known }
        }
        None => Metadata { requires: pyproject.requires.clone(), extras: pyproject.extras.clone(), ..known },
    }
}

fn tool_among(pyproject: &PyProject, tools: &[&'static str]) -> Option<&'static str> {
    tools.iter().copied().find(|tool| pyproject.build_requires.iter().any(|requirement| requirement.name == *tool))
}

/// Some sdists are only stubs that fetch the real wheel from elsewhere, which no sandbox can reach.
fn may_download(files: &SdistFiles) -> Option<String> {
    let pyproject: Option<toml::Table> = files.pyproject.as_deref().and_then(|text| text.parse().ok());
    if pyproject.is_some_and(|pyproject| {
        pyproject.get("build-system").is_some_and(|system| system.get("backend-path").is_some())
    }) {
        return Some("it has a build backend of its own, which may ask for or download anything".into());
    }
    let downloads = ["urlopen(", "urlretrieve(", "requests.get("].iter().any(|call| files.setup_py.contains(call));
    downloads.then(|| "its setup.py may download files".into())
}
