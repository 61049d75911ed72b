//! Install-time code in wheels and sdists.

pub mod confined;
mod dependencies;
mod entry_points;
mod footprint;
mod namespaces;
mod placement;
mod sdist;
mod sought;
mod startup;

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{Cursor, Read, Seek};

pub use self::dependencies::{dependency_on_a_path, states_dependencies};
use self::footprint::{imports_pkg_resources, only_declares_namespace};
pub use self::namespaces::{declares_namespaces, extended_module};
use self::placement::{Place, Placed};
pub use self::placement::{module_beside_commands, replaced_command, replaced_module};
pub use self::sdist::{sdist_code, static_files};
#[cfg(feature = "conda")]
pub use self::startup::{adds_folders, executes};
use super::findings::{DATA_FILE, REPLACES_TOOL};
use super::{fold, package_of_file};
use crate::archive::conda_parts::CondaParts;
use crate::archive::zip::{Member, Zip};
use crate::archive::{Doubt, condense, layers};
use crate::digest::Digest;
use crate::error::Result;
use crate::inspect::{Contents, Footprint};
use crate::model::Finding;
use crate::text::count;

/// The most top-level modules, commands and data folders of one wheel.
const AREA_LIMIT: usize = 10_000;
/// The largest `__init__.py` that is read to see whether it only declares a namespace.
const NAMESPACE_FILE_LIMIT: u64 = 4096;

/// Inspects a file of `project`, a normalised name. Whatever is wrong with the file is a finding.
pub fn distribution(file: &File, project: &str, filename: &str) -> Contents {
    if filename.ends_with(".whl") {
        wheel(file, project, project)
    } else {
        condense(sdist::findings(file, filename)).into()
    }
}

/// Inspects a wheel that says it is of `project`. No index vouches for that, so it may ship no tool as its own.
pub fn unvouched_wheel(file: &File, project: &str) -> Contents {
    let mut contents = wheel(file, project, "");
    // Wheels of one project may overwrite each other, so it must be the one that pip takes it for.
    let metadata = String::from_utf8_lossy(contents.metadata.as_deref().unwrap_or_default()).to_lowercase();
    let mut names = metadata
        .lines()
        .take_while(|line| !line.is_empty())
        .flat_map(|line| line.split('\r'))
        .filter_map(|line| line.strip_prefix("name:"));
    if contents.metadata.is_some() && names.next().is_none_or(|name| super::fold(name.trim()) != project) {
        contents.findings.push(Doubt::new("the wheel's METADATA names another project than its folder does").into());
    }
    contents
}

/// A wheel's `METADATA`. Only the central directory and that member are read.
pub fn wheel_metadata(wheel: impl Read + Seek, filename: &str) -> Result<Vec<u8>, Doubt> {
    let package = package_of_file(filename).ok_or_else(|| Doubt::new("this is not a wheel's name"))?;
    let mut zip = Zip::open(wheel)?;
    let members = zip.members()?;
    zip.read(metadata_member(&members, &package.name)?)
}

/// `owner` is the project whose tools and modules the wheel may hold.
fn wheel(file: &File, project: &str, owner: &str) -> Contents {
    let mut contents = Contents::default();
    if let Err(doubt) = read_wheel(file, project, owner, &mut contents) {
        contents.findings.push(doubt.into());
    }
    Contents { findings: condense(contents.findings), ..contents }
}

/// Those that a lock only counts.
fn findings_past_the_limit(wheel: &File) -> Vec<Finding> {
    let mut contents = Contents::default();
    // Its doubt is in the lock already.
    let _ = read_wheel(wheel, "", "", &mut contents);
    let kept = condense(contents.findings.clone());
    let is_counted = |finding: &Finding| kept.iter().any(|last| last.kind == finding.kind && last.path.is_none());
    contents.findings.into_iter().filter(is_counted).collect()
}

fn read_wheel(file: &File, project: &str, owner: &str, contents: &mut Contents) -> Result<(), Doubt> {
    let mut zip = Zip::open(file)?;
    let members = zip.members()?;
    let findings = &mut contents.findings;
    match metadata_member(&members, project).and_then(|member| zip.read(member)) {
        Ok(metadata) => contents.metadata = Some(metadata),
        Err(doubt) => findings.push(doubt.into()),
    }
    let mut parts = CondaParts::default();
    if let Some(member) = members.iter().find(|member| parts.add(&member.path)) {
        findings.push(Doubt::at(&member.path, "with this, conda would unpack the wheel as its own package").into());
    }
    let placed: Vec<_> = members.iter().map(Placed::new).collect();
    let namespaces = namespace_files(&placed, &mut zip);
    findings
        .extend(replaced_tools(placed.iter().filter(|file| !is_shared_namespace(file, &namespaces, &mut zip)), owner));
    findings.extend(data_files(&placed));
    findings.extend(dependencies::stated_origin(&placed));
    if let Some(file) = placed.iter().find(|file| file.may_hide_its_ending()) {
        findings.push(Doubt::at(&file.member.path, "this name has a colon, at which only Windows ends it").into());
    }
    if let Some(file) = placed.iter().find(|file| file.lands_in_data()) {
        findings
            .push(Doubt::at(&file.member.path, "this lands in a .data folder, from which uv may move it on").into());
    }
    let mut footprint = Footprint::new(project);
    let mut read = || {
        for file in placed.iter().filter(|file| file.is_entry_points()) {
            findings.extend(entry_points::findings(&file.member.path, &zip.read(file.member)?, owner, &mut footprint));
        }
        for member in members.iter().filter(|member| declares_namespaces(&member.path)) {
            let extended = extended_module(&member.path, &mut &*zip.read(member)?, owner)?;
            findings.extend(extended.map(|why| Finding::new(REPLACES_TOOL).at(&member.path).because(&why)));
        }
        for member in members.iter().filter(|member| states_dependencies(&member.path)) {
            findings.extend(dependency_on_a_path(&member.path, &mut &*zip.read(member)?)?);
        }
        startup::find(&placed, owner, &mut zip, findings)
    };
    if let Err(doubt) = read() {
        findings.push(doubt.into());
    }
    // A doubted wheel can be approved, and must then be kept from being overwritten too.
    let digests = zip.verified_digests();
    for file in &placed {
        let content = match &digests {
            _ if namespaces.contains(&file.member.index) => Digest::of(""),
            Ok(digests) => digests[file.member.index],
            Err(_) => Digest::of(format!("unread, of {project}")),
        };
        footprint::add_file(&mut footprint, file, content);
    }
    if footprint.areas().len() > AREA_LIMIT {
        return Err(Doubt::new(format!("the wheel is over the limit of {AREA_LIMIT} top-level modules and commands")));
    }
    contents.footprint = Some(footprint);
    digests?;
    layers::require_no_later_tar(file)?;
    layers::require_no_later_tar(Cursor::new(contents.metadata.as_deref().unwrap_or_default()))?;
    let folders: BTreeSet<_> = members.iter().filter_map(|member| dist_info(&member.path)).collect();
    if folders.len() > 1 {
        return Err(Doubt::new("the wheel has several .dist-info folders"));
    }
    Ok(())
}

/// The indexes of the `__init__.py` files that only declare a namespace. One that cannot be read is not among them.
fn namespace_files(placed: &[Placed], zip: &mut Zip<&File>) -> HashSet<usize> {
    let small = placed.iter().filter(|file| {
        file.path.ends_with("/__init__.py")
            && file.path.matches('/').count() <= 4
            && file.member.size <= NAMESPACE_FILE_LIMIT
    });
    let declaring = small.filter(|file| zip.read(file.member).is_ok_and(|code| only_declares_namespace(&code)));
    declaring.map(|file| file.member.index).collect()
}

/// Many projects ship this file, and with no code of its own it gives an installer nothing to run. But `pkg_resources`
/// imports its own dependencies from the environment, where any wheel can put them.
fn is_shared_namespace(file: &Placed, namespaces: &HashSet<usize>, zip: &mut Zip<&File>) -> bool {
    file.path == "backports/__init__.py"
        && namespaces.contains(&file.member.index)
        && zip.read(file.member).is_ok_and(|code| !imports_pkg_resources(&code))
}

fn metadata_member<'a>(members: &'a [Member], project: &str) -> Result<&'a Member, Doubt> {
    let prefix = format!("{project}-");
    let mut found = members.iter().filter(|member| {
        dist_info(&member.path)
            .is_some_and(|folder| &member.path[folder.len()..] == "/METADATA" && fold(folder).starts_with(&prefix))
    });
    match (found.next(), found.next()) {
        (Some(member), None) => Ok(member),
        (None, _) => Err(Doubt::new(format!("the wheel has no .dist-info/METADATA for {project}"))),
        _ => Err(Doubt::new("the wheel has several .dist-info/METADATA files")),
    }
}

fn dist_info(path: &str) -> Option<&str> {
    path.split_once('/').map(|(folder, _)| folder).filter(|folder| folder.ends_with(".dist-info"))
}

/// One finding for each tool, at the first file that replaces it.
fn replaced_tools<'a>(placed: impl Iterator<Item = &'a Placed<'a>>, project: &str) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let replaced = placed.filter_map(|file| Some((file, file.replaces(project)?)));
    replaced
        .filter(|(_, tool)| seen.insert(tool.clone()))
        .map(|(file, tool)| Finding::new(REPLACES_TOOL).at(&file.member.path).because(&tool))
        .collect()
}

fn data_files(placed: &[Placed]) -> Option<Finding> {
    let data: Vec<_> = placed.iter().filter(|file| file.place == Place::Root).collect();
    let detail = format!("{} outside site-packages", count(data.len(), "file"));
    Some(Finding::new(DATA_FILE).at(&data.first()?.member.path).because(&detail))
}

#[cfg(test)]
mod tests;
