//! <https://compose-spec.io/>

mod env_file;
mod images;
mod project;
mod service;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::project::{Loader, resolved};
use self::service::Service;
use super::Lockfile;
use super::variables::Variables;
use crate::error::Result;
use crate::files;
use crate::resolve::lockfile::{formats, wrong};
use crate::source_file::SourceFile;

/// Compose takes the first of each that the folder has, when it is given no file.
const USUAL: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDES: [&str; 4] =
    ["compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"];

/// A list does not say which files Compose will be given together, so every likely command is provided for.
pub fn compose(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let path = &file.path;
    lockfile.containers.compose = Some(path.clone());
    let listed = lockfile.containers.earlier.clone();
    let mut loader = Loader::new(file, lockfile);
    let earlier = possible_bases(path, listed, &mut loader)?;
    if loader.documents(path)?.iter().all(|document| document.get("services").or(document.get("include")).is_none()) {
        return Err(wrong(&path.display().to_string(), format!("this is no lockfile that door reads. {}", formats())));
    }
    let unnamed = files_by_default(files::parent(path), &mut loader)?;
    let after = |count: usize| earlier[..count].iter().chain([path]).cloned().collect();
    let mut commands = match unnamed.iter().position(|other| resolved(other) == resolved(path)) {
        // With no `-f`, and with `-f` for this file alone.
        Some(0) => vec![unnamed, after(0)],
        Some(_) => vec![unnamed],
        // After all the files before it, after the first of them, and alone.
        None => vec![after(earlier.len()), after(earlier.len().min(1)), after(0)],
    };
    commands.dedup();
    for (index, paths) in commands.iter().enumerate() {
        let project = loader.project(paths)?;
        if index == 0 || project.services.values().all(Service::stands_alone) {
            images::add(&project, &mut loader)?;
        }
    }
    Ok(())
}

/// Those of its own folder, and those of a folder above that define one of its services, as for `ci/compose.ci.yaml`.
fn possible_bases(path: &Path, listed: Vec<PathBuf>, loader: &mut Loader) -> Result<Vec<PathBuf>> {
    let names = |path: &Path, loader: &mut Loader| -> Result<BTreeSet<String>> {
        let documents = loader.documents(path)?;
        let services = documents.iter().filter_map(|document| document.get("services"));
        Ok(services.flat_map(|services| services.entries()).map(|(name, _)| name.clone()).collect())
    };
    let (folder, own, mut bases) = (resolved(files::parent(path)), names(path, loader)?, Vec::new());
    let is_usual = USUAL.iter().any(|usual| path.ends_with(usual));
    for other in listed {
        let other_folder = resolved(files::parent(&other));
        if other_folder == folder {
            bases.push(other);
        } else if !is_usual && folder.starts_with(&other_folder) && !own.is_disjoint(&names(&other, loader)?) {
            loader.take_variables_from(other_folder);
            bases.push(other);
        }
    }
    Ok(bases)
}

/// The files that a bare `docker compose` reads in this folder.
fn files_by_default(folder: &Path, loader: &mut Loader) -> Result<Vec<PathBuf>> {
    let variables = loader.variables(folder, &[], &Variables::new())?;
    let value = |name| variables.get(name).and_then(Option::as_deref).filter(|value| !value.is_empty());
    if let Some(listed) = value("COMPOSE_FILE") {
        return Ok(listed
            .split(value("COMPOSE_PATH_SEPARATOR").unwrap_or(":"))
            .map(|name| join(folder, name))
            .collect());
    }
    let first = |names: [&str; 4]| names.into_iter().map(|name| join(folder, name)).find(|path| path.is_file());
    Ok(first(USUAL).map(|usual| [usual].into_iter().chain(first(OVERRIDES)).collect()).unwrap_or_default())
}

/// Without the `.` parts, which would clutter messages.
fn join(folder: &Path, path: &str) -> PathBuf {
    folder.join(path).components().collect()
}
