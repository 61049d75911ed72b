//! What becomes of a log once it is sealed: it is compressed, and in the end deleted. A crash at any step leaves
//! it whole, or gone.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::{Folder, gzip};
use crate::config::State;
use crate::digest::Blob;
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::staged::Staged;

/// Compresses one more segment, and says whether there was one. Its plain file goes once the other has been read back.
pub fn compress_next(log: &Folder) -> Result<bool> {
    let Some(segment) = log.segments()?.into_iter().find(|segment| log.segment_path(*segment).exists()) else {
        return Ok(false);
    };
    let (plain, compressed) = (log.segment_path(segment), log.compressed_path(segment));
    let staged = Staged::new_in(&log.path).at("write", &compressed)?;
    let text = log.open_file(&plain)?;
    let write = |file: &File| {
        file.set_permissions(text.metadata()?.permissions())?;
        gzip::compress(&text, file)?;
        file.sync_all()?;
        Blob::read(gzip::Reader::new(file.try_clone()?)?)
    };
    if write(staged.file()).at("write", &compressed)? != Blob::read(log.open_file(&plain)?).at("read", &plain)? {
        return Err(Error::failed(format!("{} changed while it was being compressed, and stays", plain.display())));
    }
    staged.replace(&compressed).at("write", &compressed)?;
    files::sync_folder(&log.path)?;
    fs::remove_file(&plain).at("remove", &plain).map(|()| true)
}

/// It leaves the chain in one step, so that nobody finds half a log there.
pub fn delete(state: &State, log: &Folder) -> Result<()> {
    finish_deleting(state)?;
    fs::rename(&log.path, bin(state)).at("remove", &log.path)?;
    files::sync_folder(files::parent(&log.path))?;
    finish_deleting(state)
}

pub fn finish_deleting(state: &State) -> Result<()> {
    match fs::remove_dir_all(bin(state)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.at("remove", &bin(state)),
    }
}

fn bin(state: &State) -> PathBuf {
    state.root().join("audit.deleted")
}
