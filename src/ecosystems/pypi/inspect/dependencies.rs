//! Dependencies on a path. An installer builds what is there, which the wheel itself may have put in place.

use std::io::Read;

use serde_json::Value;

use super::placement::Placed;
use crate::archive::{Doubt, fold, read_member};
use crate::model::Finding;

/// The files that list one requirement on each line.
const LISTS: [&str; 2] = ["requires.txt", "depends.txt"];
/// Where an installer notes what it installed from. `pip freeze` prints that as a requirement.
const ORIGIN: &str = "direct_url.json";

/// Whether installers may read an installed project's dependencies from this file. In any folder, since a `.pth` file can
/// put that on the import path.
pub fn states_dependencies(path: &str) -> bool {
    let is_info = |name: &str| name.ends_with(".dist-info") || name.ends_with("egg-info");
    let is_metadata = |folded: &String| {
        let mut parts = folded.rsplit('/');
        let (name, folder) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        is_info(name) || is_info(folder) && (["metadata", "pkg-info", ORIGIN].contains(&name) || LISTS.contains(&name))
    };
    readings(path).iter().any(is_metadata) || is_of_an_installed_egg(path)
}

/// Only Windows ends a name at its colon.
fn readings(path: &str) -> [String; 2] {
    [fold(path), fold(&path.replace(':', "_"))]
}

/// Older pips read the metadata inside such a ZIP or folder, or in the folder that such a link names.
pub fn is_egg(name: &str) -> bool {
    name.ends_with(".egg") || name.ends_with(".egg-link")
}

/// The folder of pip's own command is on its import path too.
fn is_of_an_installed_egg(path: &str) -> bool {
    let is_searched = |folder: &str| ["site-packages", "dist-packages", "bin", "python-scripts"].contains(&folder);
    let has_egg = |path: &String| {
        path.split('/').zip(path.split('/').skip(1)).any(|(folder, name)| is_searched(folder) && is_egg(name))
    };
    readings(path).iter().any(has_egg)
}

pub fn egg_finding(path: &str) -> Finding {
    Doubt::at(path, "older pips take this egg for an installed project, and its dependencies are not read").into()
}

pub fn dependency_on_a_path(path: &str, content: &mut dyn Read) -> Result<Option<Finding>, Doubt> {
    if is_of_an_installed_egg(path) {
        return Ok(Some(egg_finding(path)));
    }
    if fold(path).ends_with(ORIGIN) {
        let why = "it may mark a folder as an editable install, in which `pip freeze` starts git or hg";
        return Ok(may_be_editable(&read_member(path, content)?).then(|| Doubt::at(path, why).into()));
    }
    let content = read_member(path, content)?;
    let text = String::from_utf8_lossy(&content).to_lowercase().replace("\r\n", "\n").replace('\r', "\n");
    let why = match text.trim_start_matches('\u{feff}') {
        text if names_a_path(path, text) => {
            "it depends on a project on the sandbox's disk, which installers would build"
        }
        text if has_odd_release(text) => "`pip freeze` would print its name or version as another requirement",
        _ => return Ok(None),
    };
    Ok(Some(Doubt::at(path, why).into()))
}

/// Old projects have blanks in both, which lead nowhere.
fn has_odd_release(text: &str) -> bool {
    let headers = text.split("\n\n").next().unwrap_or_default().replace("\n ", "\0").replace("\n\t", "\0");
    let values = headers.lines().filter_map(|line| line.strip_prefix("name:").or(line.strip_prefix("version:")));
    let is_plain = |word: &str| {
        !word.starts_with(['-', '.']) && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!~:".contains(c))
    };
    !values.flat_map(|value| value.split([' ', '\t'])).all(is_plain)
}

/// Packages of conda and Debian often keep the note of their own build, which is not editable.
fn may_be_editable(origin: &[u8]) -> bool {
    let is_plain = |origin: Value| matches!(origin["dir_info"]["editable"], Value::Null | Value::Bool(false));
    !origin.trim_ascii().is_empty() && !crate::archive::json::parse("", origin).is_ok_and(is_plain)
}

/// A wheel has no reason to say where it came from. A project that it bundles counts if a `.pth` file may lead there.
pub(super) fn stated_origin(placed: &[Placed]) -> Option<Finding> {
    let adds_folders = placed.iter().any(|file| file.path.ends_with(".pth") && !file.path.contains('/'));
    let is_seen = |path: &str| adds_folders || path.matches('/').count() == 1;
    let file =
        placed.iter().find(|it| it.path.ends_with(ORIGIN) && states_dependencies(&it.path) && is_seen(&it.path))?;
    Some(Doubt::at(&file.member.path, "`pip freeze` would give what this names in place of the wheel").into())
}

/// Every line counts, since parsers differ on where the headers end.
fn names_a_path(path: &str, text: &str) -> bool {
    let is_list = LISTS.contains(&fold(path).rsplit('/').next().unwrap_or_default());
    let text = text.replace("\n ", " ").replace("\n\t", " ");
    text.lines().any(|line| (is_list || line.starts_with("requires-dist")) && may_be_local(line))
}

/// Some parsers take a continued line for several requirements, some decode words such as `=?utf-8?b?…?=`, and some join
/// lines at a backslash.
fn may_be_local(line: &str) -> bool {
    let mut rest = line;
    while let Some((_, after)) = rest.split_once('@') {
        let after = after.trim_start();
        let (url, later) = after.split_at(after.find([' ', '\t']).unwrap_or(after.len()));
        // Parsers differ on which other characters end a URL.
        if !url.bytes().all(|byte| byte.is_ascii_graphic()) {
            return true;
        }
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.strip_prefix("git+").unwrap_or(scheme));
        // pip joins a `subdirectory` to the folder that it unpacked, and so takes any path.
        if !matches!(scheme, Some("http" | "https" | "ssh" | "git")) || url.contains("..") || leaves_its_archive(url) {
            return true;
        }
        rest = later;
    }
    line.contains("=?") || line.contains('\\')
}

fn leaves_its_archive(url: &str) -> bool {
    let is_below = |path: &str| path.split('/').all(|part| !part.is_empty() && !part.contains(['%', '\\', ':', '$']));
    let mut paths = url.split("subdirectory=").skip(1).map(|rest| rest.split('&').next().unwrap_or_default());
    !paths.all(|path| is_below(path.strip_suffix('/').unwrap_or(path)))
}
