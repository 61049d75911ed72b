//! Install-time code in wheels and sdists.

mod entry_points;
mod placement;
mod sdist;
mod startup;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek};

use self::placement::{Place, Placed};
pub use self::sdist::{sdist_code, sdist_files};
use super::{fold, package_of_file};
use crate::ecosystem::inspect::zip::{Member, Zip};
use crate::ecosystem::inspect::{Doubt, condense};
use crate::ecosystem::{Finding, FindingKind};
use crate::error::{Error, Result};
use crate::text::count;

/// What a wheel or an sdist holds.
#[derive(Debug, Default)]
pub struct Contents {
    pub findings: Vec<Finding>,
    /// A wheel's `METADATA`.
    pub metadata: Option<Vec<u8>>,
}

/// Inspects a file of `project`, a normalised name. Whatever is wrong with the file is a finding.
pub fn distribution(file: &File, project: &str, filename: &str) -> Contents {
    let mut contents = Contents::default();
    if !filename.ends_with(".whl") {
        contents.findings = sdist::findings(file, filename);
    } else if let Err(doubt) = wheel(file, project, &mut contents) {
        contents.findings.push(doubt.into());
    }
    Contents { findings: condense(contents.findings), ..contents }
}

/// A wheel's `METADATA`. Only the central directory and that member are read.
pub fn wheel_metadata(wheel: impl Read + Seek, filename: &str) -> Result<Vec<u8>> {
    let read = || {
        let package = package_of_file(filename).ok_or_else(|| Doubt::new("this is not a wheel's name"))?;
        let mut zip = Zip::open(wheel)?;
        let members = zip.members()?;
        zip.read(metadata_member(&members, &package.name)?)
    };
    read().map_err(|doubt| Error::failed(format!("cannot read the metadata of {filename}: {doubt}")))
}

fn wheel(file: &File, project: &str, contents: &mut Contents) -> Result<(), Doubt> {
    let mut zip = Zip::open(file)?;
    let members = zip.members()?;
    let findings = &mut contents.findings;
    match metadata_member(&members, project).and_then(|member| zip.read(member)) {
        Ok(metadata) => contents.metadata = Some(metadata),
        Err(doubt) => findings.push(doubt.into()),
    }
    let placed: Vec<_> = members.iter().map(Placed::new).collect();
    findings.extend(replaced_tools(&placed, project));
    findings.extend(data_files(&placed));
    let mut read = || {
        for file in placed.iter().filter(|file| file.is_entry_points()) {
            findings.extend(entry_points::findings(&file.member.path, &zip.read(file.member)?, project));
        }
        startup::find(&placed, &mut zip, findings)
    };
    if let Err(doubt) = read() {
        findings.push(doubt.into());
    }
    zip.verify()?;
    let folders: BTreeSet<_> = members.iter().filter_map(|member| dist_info(&member.path)).collect();
    if folders.len() > 1 {
        return Err(Doubt::new("the wheel has several .dist-info folders"));
    }
    Ok(())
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
fn replaced_tools(placed: &[Placed], project: &str) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let replaced = placed.iter().filter_map(|file| Some((file, file.replaces(project)?)));
    replaced
        .filter(|(_, tool)| seen.insert(*tool))
        .map(|(file, tool)| Finding::new(FindingKind::ReplacesTool).at(&file.member.path).because(tool))
        .collect()
}

fn data_files(placed: &[Placed]) -> Option<Finding> {
    let data: Vec<_> = placed.iter().filter(|file| file.place == Place::Root).collect();
    let detail = format!("{} outside site-packages", count(data.len(), "file"));
    Some(Finding::new(FindingKind::DataFile).at(&data.first()?.member.path).because(&detail))
}

#[cfg(test)]
mod tests;
