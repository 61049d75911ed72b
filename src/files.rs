//! Reading the files that people write, and replacing files so that a crash leaves the old or the new.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::error::{AtPath, Error, Result};
use crate::staged::Staged;

/// The largest configuration file, allowlist, lock or lockfile.
const TEXT_LIMIT: u64 = 256 << 20;

/// The text of a file saved as UTF-8, or as UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(TEXT_LIMIT + 1).read_to_end(&mut bytes))
        .at("read", path)
        .map_err(Error::into_usage)?;
    if bytes.len() as u64 > TEXT_LIMIT {
        return Err(Error::usage(format!("{} is over the limit of 256 MiB. Split it", path.display())));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let good = text.split(['\u{fffd}', '\0']).next().unwrap_or_default();
        let line = good.matches('\n').count() + 1;
        return Err(Error::usage(format!("{}:{line}: this is not UTF-8 text. Save the file as UTF-8", path.display())));
    }
    Ok(text.into_owned())
}

/// Writes `path` durably and atomically. A file that is already there keeps its mode, and a link its target.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mode = fs::metadata(path).map_or(0o644, |found| found.permissions().mode());
    staged(path, bytes, mode).and_then(|file| file.replace(path)).at("write", path)?;
    sync_folder(parent(path))
}

/// As [`replace`], for a file that only its owner may read.
pub fn replace_secret(path: &Path, bytes: &[u8]) -> Result<()> {
    staged(path, bytes, 0o600).and_then(|file| file.replace(path)).at("write", path)?;
    sync_folder(parent(path))
}

/// Reads a key, making it first if there is none. Of two processes that race, both get the winner's.
pub fn read_or_create_secret(path: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    if !path.try_exists().at("read", path)? {
        let file = staged(path, make()?.as_bytes(), 0o600).at("write", path)?;
        match file.create(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(Error::io("write", path, &error));
            }
            _ => sync_folder(parent(path))?,
        }
    }
    read_text(path)
}

/// Makes the creation, renaming or removal of a folder's entries durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).at("sync", folder)
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn staged(path: &Path, bytes: &[u8], mode: u32) -> io::Result<Staged> {
    let mut file = Staged::new_in(parent(path))?;
    file.file().set_permissions(Permissions::from_mode(mode))?;
    file.write_all(bytes)?;
    file.file().sync_all()?;
    Ok(file)
}
