//! A wheel or an sdist on disk.

use std::fs::File;
use std::path::Path;

use super::backend::Backend;
use super::{Declared, Held, Local, Python};
use crate::ecosystems::pypi::inspect::confined;
use crate::ecosystems::pypi::solve::{Metadata, Sdist};
use crate::ecosystems::pypi::{package_of_file, parse_version};
use crate::error::{AtPath, Error, Result};

pub fn read(path: &Path, held: &Held) -> Result<Local> {
    let (file, place) = (File::open(path).at("read", path)?, path.display().to_string());
    let filename = path.file_name().unwrap_or_default().to_string_lossy();
    let (metadata, backend) = if filename.ends_with(".whl") {
        (Metadata::of_wheel(&confined::wheel_metadata(file, &filename)?), None)
    } else {
        let sdist = Sdist::new(&confined::sdist_files(file, &filename)?);
        (sdist.metadata.clone(), Some(Backend::of_sdist(&sdist, &place)))
    };
    if let Some(fault) = metadata.fault {
        return Err(Error::usage(format!("the metadata of {filename} cannot be read: {fault}. Build it again")));
    }
    for declared in backend.iter().flat_map(|backend| &backend.always) {
        held.add(declared.clone())?;
    }
    let requires = metadata.requires.into_iter().map(|requirement| held.add(Declared::plain(requirement, &place)));
    let package = package_of_file(&filename);
    Ok(Local {
        version: package.as_ref().and_then(|package| parse_version(package.version.as_ref()?).ok()),
        name: package.map(|package| package.name),
        python: metadata.requires_python.as_deref().and_then(Python::of_specifiers),
        requires: requires.collect::<Result<_>>()?,
        extras: (!metadata.is_dynamic).then_some(metadata.extras),
        is_dynamic: metadata.is_dynamic,
        backend,
        ..Local::default()
    })
}
