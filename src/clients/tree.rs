//! Where a client's settings are read from: this machine, or an image.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{AtPath, Result};

/// Paths are absolute, and links are followed.
pub trait Tree {
    /// `None` if there is no such file.
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>>;

    /// The paths of what a folder holds, in order.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Where the door itself can read this file later, if it can.
    fn lasting_path(&self, _path: &str) -> Option<PathBuf> {
        None
    }
}

pub struct ThisMachine;

impl Tree for ThisMachine {
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match fs::read(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::IsADirectory) => Ok(None),
            read => read.at("read", Path::new(path)).map(Some),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        if !Path::new(folder).is_dir() {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.at("read", Path::new(folder))?;
        let mut paths = Vec::from_iter(entries.iter().map(|entry| entry.path().to_string_lossy().into_owned()));
        paths.sort();
        Ok(paths)
    }

    fn lasting_path(&self, path: &str) -> Option<PathBuf> {
        Some(path.into())
    }
}
