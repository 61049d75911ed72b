//! Project names, versions and file names.

use uv_pep440::Version;

use crate::ecosystems::PYPI;
use crate::model::Package;
use crate::text::clip;

const NAME_LIMIT: usize = 214;
/// No longer one fits in a file's name.
pub const VERSION_LIMIT: usize = 255;
const SDIST_ENDINGS: [&str; 11] =
    [".tar.gz", ".zip", ".tar", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tlz", ".tar.lz", ".tar.lzma"];

/// The normalised form of a valid name.
pub fn parse_name(name: &str) -> Result<String, String> {
    let edge = |c: char| c.is_ascii_alphanumeric();
    if name.len() <= NAME_LIMIT
        && name.starts_with(edge)
        && name.ends_with(edge)
        && name.chars().all(|c| edge(c) || "-_.".contains(c))
    {
        return Ok(fold(name));
    }
    Err(format!(
        "{:?} is not a PyPI name. Use up to {NAME_LIMIT} letters and digits, with `-`, `_` or `.` between them",
        clip(name, 80)
    ))
}

/// Normalises without validating, so that it serves for patterns too.
pub fn fold(name: &str) -> String {
    let mut folded = String::with_capacity(name.len());
    for c in name.chars() {
        if !"-_.".contains(c) {
            folded.push(c.to_ascii_lowercase());
        } else if !folded.ends_with('-') {
            folded.push('-');
        }
    }
    folded
}

pub fn parse_version(version: &str) -> Result<Version, String> {
    let shown = clip(version, 80);
    if version.len() > VERSION_LIMIT {
        return Err(format!("the version {shown:?} is over the limit of {VERSION_LIMIT} bytes. Shorten it"));
    }
    version.parse().map_err(|_| format!("{shown:?} is not a PEP 440 version. Write it like 2.32.3"))
}

/// Whether a file name is one that a lock may hold and a request may ask for.
pub fn is_file_name(filename: &str) -> bool {
    (1..=255).contains(&filename.len()) && filename.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+!".contains(c))
}

/// The project and version that a wheel's or an sdist's name claims.
pub fn package_of_file(filename: &str) -> Option<Package> {
    packages_of_file(filename).into_iter().next()
}

/// Every reading of that name, the likeliest first.
pub fn packages_of_file(filename: &str) -> Vec<Package> {
    let package = |name, version| {
        let version = parse_version(version).ok()?.to_string();
        Some(Package { ecosystem: PYPI, name: parse_name(name).ok()?, version: Some(version) })
    };
    if let Some(stem) = filename.strip_suffix(".whl") {
        let mut fields = stem.split('-');
        return Vec::from_iter(fields.next().zip(fields.next()).and_then(|(name, version)| package(name, version)));
    }
    // Old sdists have hyphens in the name, and a few in the version.
    let stem = SDIST_ENDINGS.iter().find_map(|ending| filename.strip_suffix(ending)).unwrap_or_default();
    stem.match_indices('-').filter_map(|(at, _)| package(&stem[..at], &stem[at + 1..])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_give_their_package() {
        for (filename, package) in [
            ("Foo.Bar-1.0-1-py3-none-any.whl", Some("pypi:foo-bar==1.0")),
            ("torch-2.5.1+cpu-cp311-cp311-linux_x86_64.whl", Some("pypi:torch==2.5.1+cpu")),
            ("python-dateutil-2.8.2.tar.gz", Some("pypi:python-dateutil==2.8.2")),
            ("a-1.0-2.zip", Some("pypi:a==1.0.post2")),
            ("old-2004d.tar.gz", None),
            ("a-1.0.egg", None),
            ("..", None),
        ] {
            assert_eq!(package_of_file(filename).map(|found| found.to_string()).as_deref(), package, "{filename}");
        }
    }
}
