//! Requirements that name a path or a URL in place of a release.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::ecosystems::pypi::fold;
use crate::resolve::lockfile::Unserved;

const ARCHIVES: [&str; 12] =
    [".whl", ".zip", ".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tlz", ".tar.lz", ".tar.lzma"];
/// How many folders above a requirements file pip may have been run in.
const LEVELS_ABOVE: usize = 2;

/// A local requirement, in any of its spellings: `./a[b]; MARKER`, `file:a#egg=a[b]` or `a[b] @ file:///a`.
pub struct Written<'a> {
    pub path: String,
    pub extras: BTreeSet<String>,
    pub marker: Option<&'a str>,
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (whole, marker) = text.split_once(';').map_or((text, None), |(whole, marker)| (whole, Some(marker)));
        let (name, target) = split_name(whole.trim());
        let (target, fragment) = target.split_once('#').filter(|_| target.starts_with("file:")).unwrap_or((target, ""));
        let given = |key| fragment.split('&').find_map(|pair| pair.strip_prefix(key));
        let [(_, named), (_, of_egg), (path, last)] =
            [name.unwrap_or_default(), given("egg=").unwrap_or_default(), target].map(split_extras);
        let extras = [named, of_egg, last].into_iter().flat_map(|list| list.split(',')).map(|extra| fold(extra.trim()));
        let below = given("subdirectory=").map(|below| format!("/{}", split_extras(below).0)).unwrap_or_default();
        Self { path: plain(path) + &below, extras: extras.filter(|extra| !extra.is_empty()).collect(), marker }
    }
}

/// Why a requirement is none that an index serves.
pub fn unserved(requirement: &str) -> Option<Unserved> {
    let (name, target) = split_name(requirement.split(';').next().unwrap_or_default().trim());
    let is_archive = ARCHIVES.iter().any(|ending| split_extras(target).0.to_lowercase().ends_with(ending));
    if ["git+", "git:", "git@", "hg+", "svn+", "bzr+"].iter().any(|scheme| target.starts_with(scheme)) {
        Some(Unserved::Git)
    } else if target.contains("://") && !target.starts_with("file:") {
        Some(Unserved::Url)
    } else if requirement.replace("${PROJECT_ROOT}", "").contains("${") {
        Some(Unserved::Variable)
    } else {
        let is_path = target.starts_with('.') || target.contains(['/', '\\']) && !target.contains(['=', '<', '>']);
        (name.is_some() || target.starts_with("file:") || is_path || is_archive).then_some(Unserved::Local)
    }
}

/// A path, from a path or a `file:` URL. uv and PDM write `${PROJECT_ROOT}` for the folder that they run in.
pub fn plain(written: &str) -> String {
    let path = match written.strip_prefix("file:") {
        Some(url) => {
            let url = url.strip_prefix("//localhost").or(url.strip_prefix("//")).unwrap_or(url);
            percent_decode_str(url).decode_utf8_lossy().into_owned()
        }
        None => written.replace('\\', "/"),
    };
    path.split_once("${PROJECT_ROOT}").map_or_else(|| path.clone(), |(_, below)| format!(".{below}"))
}

/// pip takes a path from the folder that it is run in. That is the file's own, or else the nearest above it in
/// the same repository from which the path leads to something installable.
pub fn locate(folder: &Path, path: &str) -> PathBuf {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let is_installable =
        |path: &PathBuf| [path.clone(), path.join("pyproject.toml"), path.join("setup.py")].iter().any(|p| p.is_file());
    let found = starts(&folder).map(|above| above.join(path)).find(is_installable);
    found.unwrap_or_else(|| folder.join(path))
}

/// The nearest of those folders that may hold settings of uv.
pub fn nearest_settings(folder: &Path) -> PathBuf {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let has_settings = |above: &&Path| ["uv.toml", "pyproject.toml"].iter().any(|name| above.join(name).is_file());
    starts(&folder).find(has_settings).unwrap_or(&folder).to_owned()
}

fn starts(folder: &Path) -> impl Iterator<Item = &Path> {
    let in_repository = folder.ancestors().position(|above| above.join(".git").exists()).unwrap_or(usize::MAX);
    // Anyone may have put a project into a folder such as /tmp.
    let is_shared = |above: &Path| above.metadata().is_ok_and(|found| found.permissions().mode() & 0o1002 == 0o1002);
    folder.ancestors().take(in_repository.min(LEVELS_ABOVE) + 1).take_while(move |above| !is_shared(above))
}

/// The two sides of `NAME @ TARGET`.
fn split_name(whole: &str) -> (Option<&str>, &str) {
    match whole.split_once('@').filter(|(name, _)| !name.contains([':', '/', '+']) && *name != "git") {
        Some((name, target)) => (Some(name.trim_end()), target.trim_start()),
        None => (None, whole),
    }
}

/// What stands before a final pair of brackets, and what stands in it.
pub fn split_extras(text: &str) -> (&str, &str) {
    text.strip_suffix(']').and_then(|text| text.rsplit_once('[')).unwrap_or((text, ""))
}
