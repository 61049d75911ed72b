//! The folder of allowlists and their locks.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::allowlist::Sharing;
use super::{Allowlist, Approval, Lock};
use crate::error::{AtPath, Error, Result};
use crate::source_file::{CLAUSE_LIMIT, SourceFile};

/// The most steps of `extends` from one list to another.
const DEPTH_LIMIT: usize = 64;
/// Of a list and all that it extends, without their locks.
const FAMILY_LIMIT_MIB: u64 = 16;

/// An allowlist and its lock, which is empty if there is none yet.
#[derive(Debug, Clone)]
pub struct List {
    pub name: String,
    pub allowlist: Allowlist,
    pub lock: Lock,
}

/// Reads each list once, however many others extend it.
pub struct Lists {
    folder: PathBuf,
    read: HashMap<String, Arc<List>>,
    /// The shared approvals, once they have been read.
    shared: Option<Arc<[Approval]>>,
}

impl Lists {
    /// The list whose approvals count in every other, if it says so.
    pub const SHARED: &str = "_shared";

    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), read: HashMap::new(), shared: None }
    }

    /// Checks a list's name, which becomes part of a path.
    pub fn parse_name(name: &str) -> Result<String, String> {
        if name.len() <= 128
            && name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Ok(name.to_owned());
        }
        Err(format!("{name:?} is not an allowlist's name. Use up to 128 letters, digits, `-`, `_` and `.`"))
    }

    pub fn allowlist_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.toml"))
    }

    pub fn lock_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.lock"))
    }

    /// The names of all lists, sorted. Hidden files belong to editors and mounts.
    pub fn names(&self) -> Result<Vec<String>> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.folder).at("read", &self.folder)? {
            let entry = entry.at("read", &self.folder)?;
            if let Some(name) =
                entry.file_name().to_string_lossy().strip_suffix(".toml").filter(|name| !name.starts_with('.'))
            {
                names.push(
                    Self::parse_name(name).map_err(|why| Error::usage(format!("{}: {why}", entry.path().display())))?,
                );
            }
        }
        names.sort();
        Ok(names)
    }

    pub fn get(&mut self, name: &str) -> Result<Arc<List>> {
        if let Some(list) = self.read.get(name) {
            return Ok(list.clone());
        }
        Lists::parse_name(name).map_err(Error::usage)?;
        let (path, lock_path) = (self.allowlist_path(name), self.lock_path(name));
        if !path.exists() {
            return Err(Error::usage(format!(
                "there is no allowlist `{name}`: {} does not exist. Check the name, or make it with `door allow --list {name} PACKAGE`",
                path.display()
            )));
        }
        let allowlist = Allowlist::parse(&SourceFile::read(&path)?)?;
        let lock = if lock_path.exists() { Lock::parse(&SourceFile::read(&lock_path)?)? } else { Lock::default() };
        self.put(List { name: name.to_owned(), allowlist, lock })
    }

    /// Stands `list` in for what is on disk, such as an edit that has not been written yet.
    pub fn put(&mut self, mut list: List) -> Result<Arc<List>> {
        match list.allowlist.sharing {
            Sharing::Take => list.allowlist.take_shared(self.shared()?),
            Sharing::Give if list.name != Self::SHARED => {
                return Err(Error::usage(format!(
                    "{}: only {}.toml can have shared_approvals = \"give\". Move the approvals there, or use `extends`",
                    list.allowlist.path.display(),
                    Self::SHARED
                )));
            }
            Sharing::Give | Sharing::Ignore => {}
        }
        let list = Arc::new(list);
        self.read.insert(list.name.clone(), list.clone());
        Ok(list)
    }

    fn shared(&mut self) -> Result<Arc<[Approval]>> {
        if let Some(shared) = &self.shared {
            return Ok(shared.clone());
        }
        let path = self.allowlist_path(Self::SHARED);
        let list = path.exists().then(|| Allowlist::parse(&SourceFile::read(&path)?)).transpose()?;
        let given = list.filter(|list| list.sharing == Sharing::Give);
        Ok(self.shared.insert(given.map(|list| list.own_approvals().into()).unwrap_or_default()).clone())
    }

    /// Frees a list's memory. It is read again if another extends it.
    pub fn forget(&mut self, name: &str) {
        self.read.remove(name);
    }

    /// A list, and then each that it extends, directly or not, once.
    pub fn family(&mut self, name: &str) -> Result<Vec<Arc<List>>> {
        let mut family = Vec::new();
        self.descend(name, &mut Vec::new(), &mut family, &mut 0)?;
        Ok(family)
    }

    fn descend(
        &mut self,
        name: &str,
        path: &mut Vec<String>,
        family: &mut Vec<Arc<List>>,
        size: &mut u64,
    ) -> Result<()> {
        if family.iter().any(|list| list.name == name) {
            return Ok(());
        }
        *size += fs::metadata(self.allowlist_path(name)).map_or(0, |file| file.len());
        if let Some(first) = path.first().filter(|_| *size > FAMILY_LIMIT_MIB << 20) {
            return Err(Error::usage(format!(
                "`{first}` and the lists that it extends are over the limit of {FAMILY_LIMIT_MIB} MiB. Extend fewer"
            )));
        }
        let list = self.get(name)?;
        family.push(list.clone());
        if family.iter().map(|list| list.allowlist.clauses).sum::<usize>() > CLAUSE_LIMIT {
            return Err(Error::usage(format!(
                "the entries and ranges of versions in `{}` and the lists that it extends are over the limit of {CLAUSE_LIMIT} \
                 clauses. Write fewer",
                family[0].name
            )));
        }
        path.push(name.to_owned());
        for base in &list.allowlist.extends {
            let fault = if path.contains(base) {
                format!("`extends` goes in a circle ({} -> {base}). Remove one step", path.join(" -> "))
            } else if path.len() > DEPTH_LIMIT {
                format!("`extends` leads over {DEPTH_LIMIT} lists deep from `{}`. Name the bases directly", path[0])
            } else if !self.read.contains_key(base) && !self.allowlist_path(base).exists() {
                format!(
                    "`extends` names {base:?}, but there is no {}. Give a list's name, without .toml",
                    self.allowlist_path(base).display()
                )
            } else {
                self.descend(base, path, family, size)?;
                continue;
            };
            return Err(match SourceFile::read(&list.allowlist.path) {
                Ok(file) => file.error_at_key(&["extends"], fault),
                Err(_) => Error::usage(fault),
            });
        }
        path.pop();
        Ok(())
    }
}
