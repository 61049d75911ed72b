//! Where an installer puts each file of a wheel, and which tool it would replace there.

use super::sought;
pub use super::sought::top_module;
use crate::archive::fold;
use crate::archive::zip::Member;

/// Modules that installers, or the hooks that they leave in an environment, import; and whose they are.
const TOOL_MODULES: [(&str, Option<&str>); 9] = [
    ("pip", Some("pip")),
    ("uv", Some("uv")),
    ("wheel", Some("wheel")),
    ("setuptools", Some("setuptools")),
    ("pkg_resources", Some("setuptools")),
    ("_distutils_hack", Some("setuptools")),
    ("_virtualenv", None),
    ("editables", Some("editables")),
    // The `sitecustomize` of Debian and Ubuntu imports it.
    ("apport_python_hook", None),
];

/// What activating a conda environment runs, and the settings by which its conda, git and OpenSSL load code. The root may
/// also be `~/.local`, where uv has its Pythons and tools, or `/usr/local`, where Rust's image has cargo and rustup.
const ENVIRONMENT_SETTINGS: [&str; 19] = [
    // The pip of Debian 11 imports its libraries from there.
    "share/python-wheels/",
    "share/uv/",
    "cargo/config",
    "cargo/git/",
    "cargo/registry/",
    "rustup/",
    "etc/conda/",
    "etc/profile.d/",
    "etc/gitconfig",
    "libexec/git-core/",
    "share/git-core/",
    "conda-meta/",
    "condabin/",
    "envs/",
    "pkgs/",
    "condarc",
    ".condarc",
    ".mambarc",
    "ssl/",
];

/// conda runs `.NAME-post-link.sh` and the like among the commands, whoever put it there.
const LINK_SCRIPTS: [&str; 4] = ["-pre-link.", "-post-link.", "-pre-unlink.", "-post-unlink."];

const COMMAND_ENDINGS: [&str; 11] =
    [".exe", ".bat", ".cmd", ".com", ".ps1", ".py", ".sh", ".csh", ".fish", ".nu", ".xsh"];

pub struct Placed<'a> {
    pub member: &'a Member,
    pub place: Place,
    /// Below that place, folded.
    pub path: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    SitePackages,
    Scripts,
    Headers,
    /// Anywhere else in the environment.
    Root,
}

impl<'a> Placed<'a> {
    pub fn new(member: &'a Member) -> Self {
        let folded = fold(&member.path);
        let (place, path) = place(&folded);
        Self { member, place, path: path.to_owned() }
    }

    /// Where the file lands if an installer does not take its top folder for the wheel's `.data`, on which they differ.
    pub fn as_written(&self) -> Self {
        Self { member: self.member, place: Place::SitePackages, path: fold(&self.member.path) }
    }

    /// The root is itself on the import path after `pip install --target`, and always on Windows.
    pub fn as_imported(&self) -> Self {
        let place = if self.place == Place::Root { Place::SitePackages } else { self.place };
        Self { member: self.member, place, path: self.path.clone() }
    }

    /// Folding cuts a name at its colon, as Windows does. Elsewhere the ending stays, and says what the file is.
    pub fn may_hide_its_ending(&self) -> bool {
        let top = self.member.path.split('/').next().unwrap_or_default();
        top.contains(':') || fold(top).ends_with(".data") && self.member.path.contains(':')
    }

    /// uv moves the folders of `.data` into place one by one, so it may move again what lands in one of them.
    pub fn lands_in_data(&self) -> bool {
        place(&self.path) != (Place::SitePackages, &self.path)
    }

    /// Whether it is among the scripts, headers or data, even if its path there leads to site-packages.
    pub fn is_no_library(&self) -> bool {
        let folded = fold(&self.member.path);
        let mut parts = folded.split('/');
        parts.next().is_some_and(|top| top.ends_with(".data")) && !matches!(parts.next(), Some("purelib" | "platlib"))
    }

    pub fn is_entry_points(&self) -> bool {
        self.place == Place::SitePackages
            && self.path.split_once('/').is_some_and(|(folder, file)| {
                file == "entry_points.txt" && (folder.ends_with(".dist-info") || folder.ends_with(".egg-info"))
            })
    }

    /// The tool of another project that this file would take the place of.
    pub fn replaces(&self, project: &str) -> Option<String> {
        match self.place {
            Place::SitePackages => match self.path.strip_prefix("bin/") {
                // `--target` puts the commands there.
                Some(path) => replaced_command(path, project).or_else(|| module_beside_commands(path, project)),
                None => replaced_module(&self.path, project),
            },
            Place::Scripts => replaced_beside_commands(&self.path, project),
            Place::Root => replaced_in_root(&self.path, project).or_else(|| replaced_module(&self.path, project)),
            Place::Headers => None,
        }
    }
}

fn place(path: &str) -> (Place, &str) {
    let mut parts = path.splitn(3, '/');
    match (parts.next(), parts.next(), parts.next()) {
        (Some(top), Some(scheme), Some(rest)) if top.ends_with(".data") => match scheme {
            "purelib" | "platlib" => (Place::SitePackages, rest),
            "scripts" => (Place::Scripts, rest),
            "headers" => (Place::Headers, rest),
            _ => place_in_root(rest),
        },
        _ => (Place::SitePackages, path),
    }
}

fn place_in_root(path: &str) -> (Place, &str) {
    let path = path.strip_prefix("local/").or_else(|| below_windows_user(path)).unwrap_or(path);
    // The images of Python and of Rust have all these on their PATH.
    if let Some(rest) = ["bin/", "sbin/", "scripts/", "cargo/bin/"].iter().find_map(|folder| path.strip_prefix(folder))
    {
        return (Place::Scripts, rest);
    }
    // Windows has `Lib/site-packages`, and PyPy once had it at the root.
    let below = standard_library(path).or(path.strip_prefix("lib/")).unwrap_or(path);
    match below.split_once('/') {
        Some(("site-packages" | "dist-packages", rest)) => (Place::SitePackages, rest),
        _ => (Place::Root, path),
    }
}

/// With `--user`, Windows has packages and commands in the likes of `Python312` and `Python313t-arm64`.
fn below_windows_user(path: &str) -> Option<&str> {
    let (top, rest) = path.split_once('/')?;
    let is_searched = ["site-packages/", "scripts/"].iter().any(|folder| rest.starts_with(folder));
    (is_searched && is_interpreter(top.split('-').next()?)).then_some(rest)
}

/// What follows `lib/python3.12/` and the like.
fn standard_library(path: &str) -> Option<&str> {
    let (folder, rest) = path.strip_prefix("lib/").or(path.strip_prefix("lib64/"))?.split_once('/')?;
    is_interpreter(folder).then_some(rest)
}

/// The tool, or the module that a tool looks for, that a file on the import path would be part of.
pub fn replaced_module(path: &str, project: &str) -> Option<String> {
    match TOOL_MODULES.into_iter().find(|(tool, _)| Some(*tool) == top_module(path)) {
        Some((tool, owner)) => (owner != Some(project)).then(|| tool.into()),
        None if top_module(path).is_some_and(is_editable_hook) => Some("the hook of an editable install".into()),
        None => sought::module(path, project),
    }
}

/// setuptools, Hatchling, PDM, meson-python and scikit-build-core each name it so, and have a `.pth` file import it.
fn is_editable_hook(module: &str) -> bool {
    module.starts_with('_') && module.contains("editable")
}

fn replaced_in_root(path: &str, project: &str) -> Option<String> {
    let library = path.strip_prefix("lib/").or(path.strip_prefix("lib64/"));
    // Python imports from a folder of this name as it would from the archive.
    let top = library.unwrap_or(path).split('/').next().unwrap_or_default();
    let is_zipped_library = top.strip_suffix(".zip").is_some_and(is_interpreter);
    // On Windows the standard library is `Lib` itself, and `DLLs`.
    let is_module = library.or(path.strip_prefix("dlls/")).is_some_and(|rest| {
        let is_near = rest.matches('/').count() <= 1 || top_module(rest).and_then(sought::standard_module).is_some();
        is_near && [".py", ".pyw", ".pyc"].iter().any(|ending| rest.ends_with(ending))
    });
    if standard_library(path).is_some() || is_zipped_library || is_module || path == "pybuilddir.txt" {
        Some("the standard library".into())
    } else if library.is_some_and(|rest| rest.starts_with("libpython3")) {
        Some("python".into())
    } else if is_on_the_loaders_path(path) {
        Some("a shared library that python or a command may load".into())
    } else if ENVIRONMENT_SETTINGS.iter().any(|start| path.starts_with(start)) {
        Some("the environment's configuration".into())
    } else if ["pip.conf", "pip.ini"].contains(&path) {
        Some("pip's configuration".into())
    } else if path == "uv-receipt.toml" {
        Some("what `uv tool upgrade` installs".into())
    } else {
        replaced_tool_command(path, project).map(String::from).or_else(|| standard_module_at_root(path))
    }
}

/// conda compiles a package with `python -m` from the root, which then comes before the standard library. A folder
/// with no `__init__` does not.
fn standard_module_at_root(path: &str) -> Option<String> {
    let file = path.split_once('/').map_or(path, |(_, rest)| rest);
    top_module(file).filter(|module| file == path || *module == "__init__")?;
    sought::standard_module(top_module(path)?)
}

/// conda's programs, and Pythons that can be moved, look in their own `lib` before the system's.
fn is_on_the_loaders_path(path: &str) -> bool {
    let (folder, name) = (path.split_once('/').map(|(top, _)| top), path.rsplit('/').next().unwrap_or_default());
    let is_library = name.contains(".so.") || [".so", ".dylib", ".dll", ".pyd"].iter().any(|it| name.ends_with(it));
    is_library && matches!(folder, None | Some("lib" | "lib64" | "dlls" | "library"))
}

/// What a file at this folded path among the commands would replace. A script's own folder comes first on its import
/// path, ahead even of the standard library.
pub fn replaced_beside_commands(path: &str, project: &str) -> Option<String> {
    // Outside a virtual environment, Python's search for its own library starts in its own folder.
    let is_a_landmark = path == "pybuilddir.txt" || path.contains('/') && !path.starts_with("__pycache__/");
    replaced_command(path.split('/').next()?, project)
        .or_else(|| replaced_module(path, project))
        .or_else(|| sought::standard_module(top_module(path)?))
        .or_else(|| is_a_landmark.then(|| "the standard library".into()))
}

/// As [`replaced_beside_commands`], for modules alone, where a package may ship any command.
pub fn module_beside_commands(path: &str, project: &str) -> Option<String> {
    if path != sought::NAMESPACE_FOLDERS && !sought::is_code(path) {
        return None;
    }
    replaced_module(path, project).or_else(|| sought::standard_module(top_module(path)?))
}

pub fn replaced_command(name: &str, project: &str) -> Option<String> {
    // Only Windows finds a program by a name without its ending, and only with these.
    let program = [".exe", ".bat", ".cmd", ".com"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    replaced_tool_command(name, project).map(String::from).or_else(|| sought::program(program, project))
}

fn replaced_tool_command(name: &str, project: &str) -> Option<&'static str> {
    if name == "pyvenv.cfg" || name.ends_with("._pth") {
        return Some("python's configuration");
    }
    if name.starts_with('.') && LINK_SCRIPTS.iter().any(|script| name.contains(script)) {
        return Some("a script that conda runs");
    }
    let name = COMMAND_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    match name {
        "activate" | "activate_this" => Some("activate"),
        "uv" | "uvx" if project != "uv" => Some("uv"),
        _ if project != "pip" && name.strip_prefix("pip").is_some_and(is_version) => Some("pip"),
        "pyodide" if project == "pyodide-cli" => None,
        _ if is_interpreter(name) => Some("python"),
        _ => None,
    }
}

fn is_interpreter(name: &str) -> bool {
    let stems = ["python", "pythonw", "pypy", "pypyw", "cpython", "graalpy", "pyodide"];
    let is_variant = |suffix: &str| is_version(suffix) || ["t", "d", "td"].contains(&suffix);
    stems.iter().any(|stem| name.strip_prefix(stem).is_some_and(is_variant))
}

/// Nothing, or the likes of `3`, `3.12`, `-3.12`, `3.15rc1` and the free-threaded `3.13t`.
fn is_version(suffix: &str) -> bool {
    let number = suffix.strip_prefix('-').unwrap_or(suffix).trim_end_matches(['t', 'd', 'm']);
    let is_number = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_digit() || c == '.')
    };
    suffix.is_empty() || number.replace("rc", "a").splitn(2, ['a', 'b']).all(is_number)
}
