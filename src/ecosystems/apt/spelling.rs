//! How names, versions and paths are written.

use std::cmp::Ordering;

use debversion::Version;

use crate::text::clip;

const TEXT_LIMIT: usize = 200;
const PATH_LIMIT: usize = 1024;

pub fn parse_name(name: &str) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"+-.".contains(&byte);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= TEXT_LIMIT && name.bytes().all(is_allowed) {
        return Ok(name.to_owned());
    }
    let advice = match name {
        _ if name.contains(':') => "The list's `platforms` and `bases` choose the architecture",
        _ if name.contains('/') => "Give the suite with --suite",
        _ => "Use lower-case letters, digits, `+`, `-` and `.`, and put `=` before a version",
    };
    Err(format!("{:?} is not a deb's name. {advice}", clip(name, TEXT_LIMIT)))
}

pub fn parse_version(text: &str) -> Result<Version, String> {
    let version = Some(text).filter(|text| text.len() <= TEXT_LIMIT).and_then(|text| text.parse().ok());
    version.ok_or_else(|| format!("{:?} is not a deb's version, such as 1:2.39.5-0+deb12u2", clip(text, TEXT_LIMIT)))
}

pub fn compare_versions(a: &str, b: &str) -> Option<Ordering> {
    Some(parse_version(a).ok()?.cmp(&parse_version(b).ok()?))
}

/// `path` without empty and `.` parts, if it stays below the repository's root and is plain text.
pub fn normal_path(path: &str) -> Option<String> {
    let parts = Vec::from_iter(path.split('/').filter(|part| !matches!(*part, "" | ".")));
    let is_plain = path.len() <= PATH_LIMIT && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    (is_plain && !parts.contains(&"..")).then(|| parts.join("/"))
}

/// Of two normal paths, either of which may be empty.
pub fn join(folder: &str, rest: &str) -> String {
    if folder.is_empty() || rest.is_empty() { format!("{folder}{rest}") } else { format!("{folder}/{rest}") }
}
