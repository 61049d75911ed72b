//! Keeps keys and state from being staged by `git add -A`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::error::{AtPath, Result};
use crate::files;

/// Adds those of `patterns` that the folder's `.gitignore` lacks, and keeps every byte that it has.
pub fn add(folder: &Path, patterns: &[&str]) -> Result<()> {
    let path = folder.join(".gitignore");
    let mut bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.at("read", &path)?,
    };
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lacking = patterns.iter().filter(|pattern| !text.lines().any(|line| line == **pattern));
    let added = String::from_iter(lacking.flat_map(|pattern| [*pattern, ending]));
    if added.is_empty() {
        return Ok(());
    }
    if !text.is_empty() && !text.ends_with('\n') {
        bytes.extend(ending.bytes());
    }
    bytes.extend(added.bytes());
    files::replace(&path, &bytes)
}
