//! Dependencies on a path. An installer builds what is there, which the wheel itself may have put in place.

use std::io::Read;

use crate::archive::{Doubt, fold, read_member};
use crate::model::Finding;

/// The files that list one requirement on each line.
const LISTS: [&str; 2] = ["requires.txt", "depends.txt"];

/// Whether installers may read an installed project's dependencies from this file. In any folder, since a `.pth` file can
/// put that on the import path.
pub fn states_dependencies(path: &str) -> bool {
    let folded = fold(path);
    let mut parts = folded.rsplit('/');
    let (name, folder) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let is_info = |name: &str| name.ends_with(".dist-info") || name.ends_with("egg-info");
    is_info(name) || is_info(folder) && (["metadata", "pkg-info"].contains(&name) || LISTS.contains(&name))
}

pub fn dependency_on_a_path(path: &str, content: &mut dyn Read) -> Result<Option<Finding>, Doubt> {
    let why = "it depends on a project on the sandbox's disk, which installers would build";
    Ok(names_a_path(path, &read_member(path, content)?).then(|| Doubt::at(path, why).into()))
}

/// Every line counts, since parsers differ on where the headers end.
fn names_a_path(path: &str, content: &[u8]) -> bool {
    let is_list = LISTS.contains(&fold(path).rsplit('/').next().unwrap_or_default());
    let text = String::from_utf8_lossy(content).to_lowercase().replace("\r\n", "\n").replace('\r', "\n");
    let text = text.replace("\n ", " ").replace("\n\t", " ");
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    lines.any(|line| (is_list || line.starts_with("requires-dist")) && may_be_local(line))
}

/// Some parsers take a continued line for several requirements, and some decode words such as `=?utf-8?b?…?=`.
fn may_be_local(line: &str) -> bool {
    let mut rest = line;
    while let Some((_, after)) = rest.split_once('@') {
        let after = after.trim_start();
        let (url, later) = after.split_at(after.find(|c: char| !c.is_ascii_graphic()).unwrap_or(after.len()));
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.strip_prefix("git+").unwrap_or(scheme));
        if !matches!(scheme, Some("http" | "https" | "ssh" | "git")) {
            return true;
        }
        rest = later;
    }
    line.contains("=?")
}
