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

/// For a key that is about to be made, which a variable may have put outside the state folder.
pub fn add_new_key(path: &Path) {
    let (folder, name) = (files::parent(path), path.file_name().unwrap_or_default().to_string_lossy());
    let is_covered = fs::read_to_string(folder.join(".gitignore"))
        .is_ok_and(|text| text.lines().any(|line| line == "*" || line == "/*.key" && name.ends_with(".key")));
    let literal = name.replace('\\', "\\\\").replace('[', "\\[");
    if !is_covered
        && !path.exists()
        && let Err(error) = add(folder, &[&format!("/{literal}")])
    {
        tracing::debug!("{error}");
    }
}
