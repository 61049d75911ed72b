//! A project's folder, and what its `pyproject.toml` declares.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{Declared, Held};
use crate::ecosystems::pypi::solve::Requirement;
use crate::error::Result;
use crate::resolve::lockfile::wrong;
use crate::source_file::SourceFile;

/// The most bytes of a `setup.py` or the like that is read.
const SOURCE_LIMIT: u64 = 16 << 20;
/// Its requirements are all parsed at once, and take up to a hundred times their text.
const TOML_LIMIT: usize = 1 << 20;

/// A TOML file of a project. One that is not there is empty.
pub struct Tree {
    pub folder: PathBuf,
    pub file: SourceFile,
    pub held: Held,
    table: Table,
}

impl Tree {
    pub fn new(folder: &Path, file: SourceFile, held: Held) -> Result<Self> {
        if file.text.len() > TOML_LIMIT {
            let why = "it is over the limit of 1 MiB for a project's file. Give its lockfile alone to `--from`";
            return Err(wrong(&file.path.display().to_string(), why));
        }
        held.add_file(&file)?;
        Ok(Self { folder: folder.to_owned(), table: file.parse()?, file, held })
    }

    pub fn place(&self) -> String {
        if self.file.path.is_file() { self.file.path.display() } else { self.folder.display() }.to_string()
    }

    /// A file with only tools' settings and groups describes nothing to build.
    pub fn is_buildable(&self) -> bool {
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
