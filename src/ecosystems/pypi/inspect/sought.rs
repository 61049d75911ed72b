//! The modules and programs that an installer looks for, and runs if some wheel has put them in the environment.
//!
//! `tests/real/test_sought.py` traces real installers, and fails on a name that is missing here. The names that it does
//! not meet belong to other systems, other versions, or options such as VCS URLs.

/// Parts of the standard library that some version, system or build lacks, and what it tries in their place.
const SOMETIMES_STANDARD: &str = "\
    __builtin__ __pypy__ _abcoll _bz2 _colorize _ctypes _curses _decimal _dummy_thread _hashlib _interpreters _lzma \
    _overlapped _posixshmem _posixsubprocess _scproxy _sqlite3 _ssl _suggestions _uuid _winapi _winreg _wmi _zstd \
    annotationlib compression cpickle dummy_thread dummy_threading fcntl grp java msvcrt nt org posix pwd readline \
    resource termios thread vms_lib winreg zlib";

/// What pip, uv or distutils imports if it is there, and the projects that it belongs to.
const OPTIONAL_MODULES: [(&str, &[&str]); 15] = [
    ("_distutils_system_mod", &[]),
    ("_manylinux", &[]),
    ("attr", &["attrs"]),
    ("brotli", &["brotli", "brotlipy"]),
    ("brotlicffi", &["brotlicffi"]),
    ("cgi", &["legacy-cgi", "standard-cgi"]),
    ("datrie", &["datrie"]),
    ("distutils", &["standard-distutils"]),
    ("jnius", &["pyjnius"]),
    ("keyring", &["keyring"]),
    ("openssl", &["pyopenssl"]),
    ("socks", &["pysocks"]),
    ("truststore", &["truststore"]),
    ("urllib3_secure_extra", &["urllib3-secure-extra"]),
    ("zstandard", &["zstandard"]),
];

/// What they import from the namespace `backports`. Each belongs to the project of its name.
const BACKPORTS: [&str; 2] = ["ssl_match_hostname", "zstd"];

/// `pkgutil.extend_path` adds the folders that this file lists to that namespace.
pub const NAMESPACE_FOLDERS: &str = "backports.pkg";

/// What they start by name, directly or through the scripts that they start or write.
const SYSTEM_PROGRAMS: &str = "\
    awk basename bash cargo cat cc cut dirname env envsubst file gcc getopt gettext gettext.sh git git-lfs grep ld \
    ldconfig ldd less lsb_release more nvidia-smi objdump oslevel readlink realpath rocm_agent_enumerator rustc rustup \
    sed sh ssh svn sw_vers tr uname";
const OPTIONAL_PROGRAMS: [(&str, &[&str]); 3] =
    [("bzr", &["breezy", "bzr"]), ("hg", &["mercurial"]), ("keyring", &["keyring"])];

/// The public modules of every Python from 3.8 on.
const STANDARD_LIBRARY: &str = include_str!("standard_library.txt");

/// What an installer would import from `path`, a folded path on the import path, unless that is `project`'s own.
pub fn module(path: &str, project: &str) -> Option<String> {
    if path == NAMESPACE_FOLDERS {
        return Some("installers import from the folders that it adds to `backports`".into());
    }
    let name = top_module(path)?;
    let is_sought = match path.strip_prefix("backports/").and_then(top_module) {
        Some(inner) if inner != "__init__" => {
            BACKPORTS.contains(&inner) && project != format!("backports-{}", inner.replace('_', "-"))
        }
        _ => name == "backports" || has(SOMETIMES_STANDARD, name) || is_anothers(&OPTIONAL_MODULES, name, project),
    };
    // A package's data gives nothing to run, and some projects keep type stubs under these names.
    (is_sought && is_code(path)).then(|| format!("installers import `{name}` if it is there"))
}

/// Whether Python could run this file as a module, or in the place of one.
pub fn is_code(path: &str) -> bool {
    path.ends_with(".pyc") || path.rsplit('/').next().and_then(top_module).is_some()
}

pub fn program(name: &str, project: &str) -> Option<String> {
    (has(SYSTEM_PROGRAMS, name) || is_anothers(&OPTIONAL_PROGRAMS, name, project))
        .then(|| format!("installers run `{name}`"))
}

/// For a module beside the environment's commands.
pub fn standard_module(name: &str) -> Option<String> {
    let is_private = name.starts_with('_') && name != "__init__";
    (is_private || has(STANDARD_LIBRARY, name)).then(|| format!("commands such as pip would import it as `{name}`"))
}

fn has(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|listed| listed == name)
}

fn is_anothers(table: &[(&str, &[&str])], name: &str, project: &str) -> bool {
    table.iter().any(|(listed, owners)| *listed == name && !owners.contains(&project))
}

/// The top-level module or package that a file on the import path is part of.
pub fn top_module(path: &str) -> Option<&str> {
    match path.split_once('/') {
        // A cached file is used in place of its source, without a look at the source if it says so.
        Some(("__pycache__", file)) => file.split('.').next().filter(|_| file.ends_with(".pyc")),
        Some((package, _)) => Some(package),
        None => {
            let (module, ending) = path.split_once('.')?;
            let is_extension = matches!(ending.rsplit('.').next(), Some("so" | "pyd"));
            (is_extension || matches!(ending, "py" | "pyw" | "pyc" | "pyo")).then_some(module)
        }
    }
}
