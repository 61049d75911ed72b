//! The sandbox's variables and files, which the probe only reads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Check, Kind};

const FILE_LIMIT: u64 = 64 << 20;

/// Where a place's first part leads: to a variable's value, or else to a folder.
const FOLDERS: [(&str, &str, &str); 5] = [
    ("~", "HOME", "/root"),
    ("$CONFIG", "XDG_CONFIG_HOME", "~/.config"),
    ("$CARGO_HOME", "CARGO_HOME", "~/.cargo"),
    ("$DOCKER_CONFIG", "DOCKER_CONFIG", "~/.docker"),
    ("$HF_HOME", "HF_HOME", "~/.cache/huggingface"),
];

pub struct Inside {
    root: PathBuf,
    /// Those that are not blank.
    pub variables: BTreeMap<String, String>,
}

impl Inside {
    pub fn new(root: &Path) -> Self {
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().trim().to_owned()));
        Self { root: root.to_owned(), variables: variables.filter(|(_, value)| !value.is_empty()).collect() }
    }

    /// Where this process finds a path of the sandbox.
    pub fn real(&self, path: impl AsRef<Path>) -> PathBuf {
        let absolute = std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().into());
        self.root.join(absolute.strip_prefix("/").unwrap_or(&absolute))
    }

    /// A regular file's text, or `None` if there is no such file.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Option<String>, String> {
        let (path, mut bytes) = (self.real(path), Vec::new());
        let read = fs::metadata(&path).and_then(|found| {
            found.is_file().then(|| File::open(&path)?.take(FILE_LIMIT + 1).read_to_end(&mut bytes)).transpose()
        });
        match read {
            Ok(Some(size)) if size as u64 > FILE_LIMIT => Err("it is over the limit of 64 MiB".into()),
            Ok(size) => Ok(size.map(|_| encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(format!("it cannot be read: {error}")),
        }
    }

    /// A failure for each file of `places` of which `fault` has something to say.
    ///
    /// A place may start with `~` or `$VARIABLE`, and `*` stands for every entry of a folder.
    pub fn search(&self, kind: Kind, places: &[&str], fault: impl Fn(&str) -> Option<String>) -> Vec<Check> {
        let mut paths = Vec::from_iter(places.iter().flat_map(|place| self.paths(place)));
        paths.sort();
        paths.dedup();
        let check = |path: PathBuf| match self.read(&path) {
            Ok(text) => Some(kind.fail(path.display(), fault(&text?)?)),
            Err(why) => Some(kind.not_tested(path.display(), why)),
        };
        paths.into_iter().filter_map(check).collect()
    }

    pub fn paths(&self, place: &str) -> Vec<PathBuf> {
        let mut parts = place.split('/');
        let start = self.starts(parts.next().unwrap_or_default());
        parts.fold(start, |folders, part| folders.iter().flat_map(|folder| self.entries(folder, part)).collect())
    }

    /// A client's usual folder counts even where a variable moves it: the agent can unset that.
    fn starts(&self, first: &str) -> Vec<PathBuf> {
        let value = |name: &str| self.variables.get(name).map(PathBuf::from);
        match FOLDERS.iter().find(|(sign, ..)| *sign == first) {
            Some(("~", name, usual)) => vec![value(name).unwrap_or_else(|| usual.into())],
            Some((_, name, usual)) => value(name).into_iter().chain(self.paths(usual)).collect(),
            None if first.is_empty() => vec!["/".into()],
            None => Vec::from_iter(first.strip_prefix('$').map_or_else(|| std::path::absolute(first).ok(), value)),
        }
    }

    fn entries(&self, folder: &Path, part: &str) -> Vec<PathBuf> {
        match fs::read_dir(self.real(folder)) {
            Ok(entries) if part == "*" => entries.flatten().map(|entry| folder.join(entry.file_name())).collect(),
            // If the folder cannot be read, neither can this, and so it is reported.
            _ => vec![folder.join(part)],
        }
    }
}
