//! Reading archives from a hostile author: nothing is unpacked, and every size has a limit.

pub mod compression;
pub mod conda_parts;
pub mod folders;
pub mod json;
pub mod layers;
pub mod lenient;
mod npm_tar;
pub mod old_lzma;
mod plain_tar;
#[cfg(test)]
pub mod samples;
mod signature;
pub mod tar;
pub mod zip;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};

pub use self::signature::{Signature, is_old_zstd};
use self::zip::Zip;
use crate::model::{Finding, FindingKind};

/// The most members of an archive.
const MEMBER_COUNT_LIMIT: usize = 500_000;
/// The longest name of a member, which is Linux's own limit.
const NAME_LIMIT: usize = 4096;
/// The largest member that is held in memory, such as a manifest or a script.
pub const MEMBER_LIMIT: u64 = 16 << 20;
/// The largest TOML member. Parsed, one takes up to two hundred times its size.
const TOML_LIMIT: u64 = 2 << 20;
/// The most bytes that [`read_members`] holds.
pub const HELD_LIMIT: usize = 64 << 20;
/// The most findings of one kind that a file gets. One more stands for the rest.
const FINDINGS_PER_KIND: usize = 8;

/// Why an archive cannot be inspected with certainty.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{why}", path.as_ref().map(|path| format!("{path:?}: ")).unwrap_or_default())]
pub struct Doubt {
    path: Option<String>,
    why: String,
}

/// The kinds of archive that can be opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Zip,
    Tar,
    GzippedTar,
}

impl Container {
    pub fn ending(self) -> &'static str {
        match self {
            Self::Zip => ".zip",
            Self::Tar => ".tar",
            Self::GzippedTar => ".tar.gz",
        }
    }
}

impl Doubt {
    pub fn new(why: impl ToString) -> Self {
        Self { path: None, why: why.to_string() }
    }

    pub fn at(path: &str, why: impl ToString) -> Self {
        Self { path: Some(path.to_owned()), why: why.to_string() }
    }
}

impl From<io::Error> for Doubt {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}

impl From<Doubt> for Finding {
    fn from(doubt: Doubt) -> Self {
        let finding = Finding::new(FindingKind::AMBIGUOUS).because(&doubt.why);
        match doubt.path {
            Some(path) => finding.at(&path),
            None => finding,
        }
    }
}

/// The files of an archive whose normalised path is `wanted`.
pub fn read_members(
    mut file: &File,
    container: Container,
    wanted: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, Vec<u8>>, Doubt> {
    file.rewind()?;
    let (mut members, mut held) = (BTreeMap::new(), 0);
    let mut keep = |path: &str, bytes: Vec<u8>| {
        held += path.len() + bytes.len();
        members.insert(path.to_owned(), bytes);
        if held > HELD_LIMIT { Err(Doubt::new("the files to read are over the limit of 64 MiB")) } else { Ok(()) }
    };
    if container == Container::Zip {
        let mut zip = Zip::open(file)?;
        for member in zip.members()?.iter().filter(|member| wanted(&member.path)) {
            keep(&member.path, zip.read(member)?)?;
        }
    } else {
        tar::walk(file, container, |path, content| match wanted(path) {
            true => keep(path, read_member(path, content)?),
            false => Ok(()),
        })?;
    }
    Ok(members)
}

pub fn read_member(path: &str, content: impl Read) -> Result<Vec<u8>, Doubt> {
    let mut bytes = Vec::new();
    let limit = if fold(path).ends_with(".toml") { TOML_LIMIT } else { MEMBER_LIMIT };
    content.take(limit + 1).read_to_end(&mut bytes).map_err(|error| Doubt::at(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(Doubt::at(path, format!("this member is over the limit of {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

/// Sorts findings and keeps them few enough for a lock. The one that stands for the rest has no digest, so
/// only an approval of the whole file covers it.
pub fn condense(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort();
    findings.dedup();
    let mut kept = Vec::new();
    for alike in findings.chunk_by(|a, b| a.kind == b.kind) {
        kept.extend(alike.iter().take(FINDINGS_PER_KIND).cloned());
        if alike.len() > FINDINGS_PER_KIND {
            kept.push(Finding::new(alike[0].kind).because(&format!("and {} more", alike.len() - FINDINGS_PER_KIND)));
        }
    }
    kept
}

/// Where a path leads from the archive's root, or `None` if it leaves it, or goes back by steps that only Windows takes.
pub fn resolve(path: &str) -> Option<String> {
    let depends_on_system = path.contains('\\') && path.split(['/', '\\']).any(|part| part == "..");
    if depends_on_system || path.starts_with(['/', '\\']) || path.as_bytes().get(1) == Some(&b':') {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// The form in which two paths are one file on macOS or Windows, which ignores final dots and stream names.
pub fn fold(path: &str) -> String {
    let part = |part: &str| {
        let name = part.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
        // Going through upper case also folds letters such as the long s.
        name.to_uppercase().to_lowercase()
    };
    path.split('/').map(part).collect::<Vec<_>>().join("/")
}

/// A member's name as a normalised path, and what is wrong with it if unpackers may disagree about it.
fn member_path(name: &[u8]) -> (String, Option<Doubt>) {
    let text = String::from_utf8_lossy(&name[..name.len().min(NAME_LIMIT)]);
    let resolved = resolve(&text);
    let fault = if name.len() > NAME_LIMIT {
        Some("this name is over the limit of 4096 bytes")
    } else if str::from_utf8(name).is_err() {
        Some("this name is not UTF-8")
    } else if text.contains(char::is_control) {
        Some("this name has a control character")
    } else if resolved.is_none() || text.split('/').any(|part| part == "..") {
        Some("this name is absolute or goes through `..`")
    } else if text.contains('\\') {
        Some("this name has a backslash, which only Windows reads as a separator")
    } else {
        None
    };
    let doubt = fault.map(|why| Doubt::at(&text, why));
    (resolved.unwrap_or_else(|| text.into_owned()), doubt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_normalised_or_doubted() {
        for (name, path, doubted) in [
            (&b"a/b.py"[..], "a/b.py", false),
            (b"./a//b.py", "a/b.py", false),
            ("a/é.py".as_bytes(), "a/é.py", false),
            (b"a/../b.pth", "b.pth", true),
            (b"../b", "../b", true),
            (b"/etc/b", "/etc/b", true),
            (b"C:b", "C:b", true),
            (b"a\\b", "a/b", true),
            (b"a.pth\0.txt", "a.pth\0.txt", true),
            (b"\xff", "\u{fffd}", true),
        ] {
            let (found, doubt) = member_path(name);
            assert_eq!((found.as_str(), doubt.is_some()), (path, doubted));
        }
    }

    #[test]
    fn findings_past_the_limit_become_one_that_no_finding_digest_approves() {
        let many = (0..100).map(|n| Finding::new(FindingKind::OVERWRITES).at(&format!("{n}.pth")).of_code(b"import a"));
        let kept = condense(many.collect());
        assert_eq!(kept.len(), FINDINGS_PER_KIND + 1);
        assert_eq!(kept.last().unwrap(), &Finding::new(FindingKind::OVERWRITES).because("and 92 more"));
    }
}
