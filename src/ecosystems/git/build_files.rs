//! Which files of a repository make an installer run code.

use toml::{Table, Value};
use wildmatch::WildMatch;

use crate::ecosystems::cargo::inspect::{
    doubtful_setting, hides_a_table, leaves_its_repository, may_name_a_compiler, names_a_compiler,
};

/// As the ends of paths.
const FIRST: [&str; 6] = ["setup.py", "pyproject.toml", "build.rs", "Cargo.toml", "package.json", "binding.gyp"];
/// Mostly settings, which can name a program. `.cargo` is a file only as a link or a submodule.
const ADDED: [&str; 12] = [
    ".cargo",
    ".cargo/config",
    ".cargo/config.toml",
    ".gitattributes",
    ".npmrc",
    ".pnpmfile.cjs",
    ".yarnrc",
    ".yarnrc.yml",
    "package.json5",
    "package.yaml",
    "rust-toolchain",
    "rust-toolchain.toml",
];

/// As patterns. uv installs an archive of the repository by a URL with `#path=`, and Yarn 1 has manifests of its own.
const THIRD: [&str; 15] = [
    "*.tar",
    "*.tar.bz2",
    "*.tar.gz",
    "*.tar.lz",
    "*.tar.lzma",
    "*.tar.xz",
    "*.tar.zst",
    "*.tbz",
    "*.tgz",
    "*.tlz",
    "*.txz",
    "*.whl",
    "*.zip",
    ".yarn-metadata.json",
    "yarn.json",
];

/// cargo finds these as programs, and rustc takes such a name for a file of arguments.
const FOURTH: [&str; 2] = ["@*.rs", "@*/main.rs"];

/// Settings of pnpm and uv that can name a program, and what makes a folder an environment, whose Python uv starts.
const FIFTH: [&str; 3] = ["pnpm-workspace.yaml", "pyvenv.cfg", "uv.toml"];
const PYTHON_VERSIONS: [&str; 2] = [".python-version", ".python-versions"];

/// The rules by which a summary chooses its files. A lost summary is made again, so an edition never changes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Edition {
    First,
    Second,
    /// The second's summary, with one file of [`THIRD`] if nothing else makes it wait. So approvals keep their digests.
    Third,
    /// Likewise with [`FOURTH`], and with the settings that only [`runs_by_a_setting`] knows.
    Fourth,
    /// Likewise with [`FIFTH`], and with [`PYTHON_VERSIONS`] and the settings that only [`waits`] knows.
    Fifth,
}

impl Edition {
    pub const EARLIER: [Self; 4] = [Self::Fourth, Self::Third, Self::Second, Self::First];

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let all = [(Self::First, &FIRST[..]), (Self::Second, &ADDED), (Self::Fifth, &PYTHON_VERSIONS)];
        all.into_iter().filter(move |(since, _)| self >= *since).flat_map(|(_, names)| names).copied()
    }

    /// Of the files that are named, and not read, where no other runs code.
    /// Those of each edition are looked for only if the earlier ones' are not there.
    pub fn further_names(self) -> impl Iterator<Item = &'static [&'static str]> {
        let all = [(Self::Third, &THIRD[..]), (Self::Fourth, &FOURTH), (Self::Fifth, &FIFTH)];
        all.into_iter().filter(move |(since, _)| self >= *since).map(|(_, names)| names)
    }

    /// Whether a file that not every edition reads goes into the summary.
    pub fn keeps(self, path: &str, text: Option<&str>) -> bool {
        match self {
            Self::First | Self::Second | Self::Third => runs(path, text),
            Self::Fourth => runs_by_a_setting(path, text),
            Self::Fifth => waits(path, text),
        }
    }

    pub fn reads(self, path: &str) -> bool {
        self.names().any(|name| is_named(path, name))
    }

    /// Whether a file that it reads runs code whatever it holds.
    pub fn goes_by_name(self, path: &str) -> bool {
        check_of(path).is_none() && !(self == Self::First && is_named(path, "package.json"))
    }
}

/// What cannot be read counts as running. So does every `package.json`: beside its scripts, a dependency may be a
/// tarball of the repository that has scripts of its own.
pub fn runs(path: &str, text: Option<&str>) -> bool {
    // With the attribute `ident`, git rewrites what follows `$Id` at checkout, quotes included.
    let text = text.filter(|text| !text.contains("$Id")).map(|text| text.trim_start_matches('\u{feff}'));
    check_of(path).zip(text).is_none_or(|(check, text)| check(text))
}

/// By today's rules.
pub fn waits(path: &str, text: Option<&str>) -> bool {
    runs_by_a_setting(path, text) || text.is_some_and(|text| hides_a_table(text.trim_start_matches('\u{feff}')))
}

/// As [`runs`], with the rules that the first three editions must not follow. Every edition holds each `Cargo.toml`, so
/// only the rule for toolchain files bears on a digest.
fn runs_by_a_setting(path: &str, text: Option<&str>) -> bool {
    let plain = text.unwrap_or_default().trim_start_matches('\u{feff}');
    runs(path, text)
        || match path.rsplit('/').next() {
            Some("Cargo.toml") => plain.parse().is_ok_and(|manifest| {
                doubtful_setting(&manifest).is_some() || leaves_its_repository(&manifest, folder_of(path))
            }),
            Some("rust-toolchain" | "rust-toolchain.toml") => may_name_a_compiler(plain),
            _ => false,
        }
}

/// A summary puts an object's name before the paths of other commits than its first.
fn folder_of(path: &str) -> &str {
    let is_object = |name: &str| name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let named = path.strip_prefix("earlier/").unwrap_or(path).split_once('/').filter(|(first, _)| is_object(first));
    named.map_or(path, |(_, rest)| rest).rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// For a file that runs code only for what it holds.
fn check_of(path: &str) -> Option<fn(&str) -> bool> {
    match path.rsplit('/').next()? {
        "Cargo.toml" => Some(has_build_code),
        "rust-toolchain" | "rust-toolchain.toml" => Some(names_a_compiler),
        ".gitattributes" => Some(recodes_files),
        name if PYTHON_VERSIONS.contains(&name) => Some(may_name_a_program),
        _ => None,
    }
}

/// uv takes what is no version for the path of a Python, and starts it.
fn may_name_a_program(versions: &str) -> bool {
    let is_number = |part: &str| part.len() <= 2 && !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_version = |line: &str| line.starts_with(['2', '3']) && line.splitn(3, '.').all(is_number);
    !versions.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#') || is_version(line))
}

fn has_build_code(manifest: &str) -> bool {
    let Ok(manifest) = manifest.parse::<Table>() else { return true };
    let value = |table: &str, key: &str| manifest.get(table).and_then(|it| it.get(key));
    let kinds = ["crate-type", "crate_type"].into_iter().filter_map(|key| value("lib", key));
    [("package", "build"), ("project", "build"), ("lib", "proc-macro"), ("lib", "proc_macro")]
        .into_iter()
        .filter_map(|(table, key)| value(table, key))
        .any(|it| it.as_bool() != Some(false))
        || kinds.map(Value::to_string).any(|kinds| kinds.contains("proc-macro"))
}

/// A manifest is then checked out with other bytes than were read here.
fn recodes_files(attributes: &str) -> bool {
    attributes.contains("working-tree-encoding")
}

pub fn is_named(path: &str, name: &str) -> bool {
    if let Some(ending) = name.strip_prefix('*') {
        return path.ends_with(ending);
    }
    if name.contains('*') {
        let mut parts = path.rsplit('/');
        return name.rsplit('/').all(|pattern| parts.next().is_some_and(|part| WildMatch::new(pattern).matches(part)));
    }
    path.strip_suffix(name).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
}
