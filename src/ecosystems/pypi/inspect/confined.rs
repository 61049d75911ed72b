//! What the parent asks the confined child about Python's files, and how the child answers.

use std::collections::BTreeSet;
use std::fs::File;

use super::sdist::egg_info;
use super::{
    distribution, findings_past_the_limit, sdist_code, static_files, unvouched_wheel, wheel_metadata as read_metadata,
};
use crate::archive::zip::Zip;
use crate::archive::{Container, Doubt, read_members};
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::package_of_file;
use crate::ecosystems::pypi::solve::SdistFiles;
use crate::error::Result;
use crate::inspect::{Code, Contents, Pieces, Subject, child};
use crate::model::{Finding, FindingKind, Row};

/// A wheel or an sdist of `project`, a normalised name.
pub fn distribution_subject(project: &str, filename: &str) -> Subject {
    Subject::new(PYPI, "distribution", [project, filename])
}

/// A wheel's `METADATA`, from a file that has only these blocks.
pub fn pieces_subject(filename: &str, blocks: &[u64]) -> Subject {
    Subject::new(PYPI, "pieces", [filename.to_owned()].into_iter().chain(blocks.iter().map(u64::to_string)))
}

pub fn code_subject(row: Row<'_>) -> Subject {
    match row.is_source() {
        true => Subject::new(PYPI, "sdist-code", [&row.artifact.name]),
        false => Subject::new(PYPI, "wheel-code", paths_of_code(row.findings())),
    }
}

pub fn wheel_metadata(wheel: File, filename: &str) -> Result<Vec<u8>> {
    let read = child::read(&Subject::new(PYPI, "metadata", [filename]), wheel);
    Ok(read
        .map_err(|error| error.context(format!("cannot read the metadata of {filename}")))?
        .metadata
        .unwrap_or_default())
}

/// Reads an sdist's metadata without running anything.
pub fn sdist_files(sdist: File, filename: &str) -> Result<SdistFiles> {
    let read = child::read(&Subject::new(PYPI, "static-files", [filename]), sdist);
    let mut files = read.map_err(|error| error.context(format!("cannot read {filename}")))?.code.files;
    let project = package_of_file(filename).map(|package| package.name).unwrap_or_default();
    let pkg_info = files.remove("PKG-INFO");
    let text = |path: &str| files.get(path).map(|bytes| encoding_rs::UTF_8.decode(bytes).0.into_owned());
    let nearest = files.keys().filter_map(|path| egg_info(path, &project)).min_by_key(|folder| folder.len());
    Ok(SdistFiles {
        pkg_info,
        pyproject: text("pyproject.toml"),
        setup_py: text("setup.py").unwrap_or_default(),
        setup_cfg: text("setup.cfg").unwrap_or_default(),
        requires_txt: nearest.map(|folder| text(&format!("{folder}/requires.txt")).unwrap_or_default()),
    })
}

/// The child's side.
pub fn answer(subject: &Subject, file: &File) -> Contents {
    let first = subject.field(0);
    let as_metadata = |bytes| Contents { metadata: Some(bytes), ..Contents::default() };
    match subject.kind.as_str() {
        "distribution" => distribution(file, first, subject.field(1)),
        "metadata" => read_metadata(file, first).map_or_else(Contents::from, as_metadata),
        "pieces" => {
            let blocks = subject.fields.iter().skip(1).filter_map(|block| block.parse().ok()).collect();
            let Ok(pieces) = Pieces::new(file, blocks) else { return Contents::default() };
            let read = read_metadata(&pieces, first).map_or_else(Contents::from, as_metadata);
            Contents { lacks_block: pieces.lacks(), ..read }
        }
        "static-files" => static_files(file, first).map(Code::from).into(),
        "sdist-code" => with_wheel(file, first).into(),
        "wheel-code" => with_project(file, &subject.fields).into(),
        _ => Contents::unknown(),
    }
}

/// An approval covers the same bytes under an sdist's name too, so what would build them then is part of a wheel's code.
fn with_project(wheel: &File, paths: &[String]) -> Result<Code, Doubt> {
    let mut code = wheel_code(wheel, paths)?;
    let is_built = |path: &str| ["setup.py", "pyproject.toml"].contains(&path);
    // Its `.dist-info` folder is at the top, so installers strip no other.
    let is_at_the_top = |path: &str| is_built(path.split_once(".dist-info/").map_or(path, |(_, rest)| rest));
    if !read_members(wheel, Container::Zip, is_at_the_top)?.is_empty() {
        code.add(sdist_code(wheel, ".zip")?);
    }
    Ok(code)
}

/// The same the other way round.
fn with_wheel(sdist: &File, filename: &str) -> Result<Code, Doubt> {
    let mut code = sdist_code(sdist, filename)?;
    let is_of_a_wheel = |path: &str| path.split_once('/').is_some_and(|(top, _)| top.ends_with(".dist-info"));
    if filename.ends_with(".zip") && Zip::open(sdist)?.members()?.iter().any(|member| is_of_a_wheel(&member.path)) {
        let found = unvouched_wheel(sdist, "").findings;
        code.add(wheel_code(sdist, &Vec::from_iter(paths_of_code(&found).into_iter().map(str::to_owned)))?);
    }
    Ok(code)
}

/// The members that blocking findings name, each once. An empty path stands for those of findings that name none.
pub fn paths_of_code(findings: &[Finding]) -> BTreeSet<&str> {
    let code = findings.iter().filter(|finding| finding.kind.blocks() && finding.kind != FindingKind::AMBIGUOUS);
    code.map(|finding| finding.path.as_deref().unwrap_or_default()).collect()
}

pub fn wheel_code(file: &File, paths: &[String]) -> Result<Code, Doubt> {
    let more = if paths.iter().any(String::is_empty) { findings_past_the_limit(file) } else { Vec::new() };
    let paths = BTreeSet::from_iter(paths.iter().map(String::as_str).chain(paths_of_code(&more)));
    Ok(read_members(file, Container::Zip, |member| paths.contains(Finding::path_for(member)))?.into())
}
