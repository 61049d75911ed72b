//! A file that has no name until it is whole, so that a killed writer leaves nothing behind.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

/// Dropping it removes the file.
pub struct Staged {
    file: File,
    folder: PathBuf,
    /// Only where the file system has no nameless files, as NFS has none.
    name: Option<TempPath>,
}

impl Staged {
    /// It starts with mode 0600, and can be moved anywhere on `folder`'s file system.
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        let (file, name) = match nameless::open(folder) {
            Some(file) => (file, None),
            None => {
                NamedTempFile::new_in(folder).map(NamedTempFile::into_parts).map(|(file, name)| (file, Some(name)))?
            }
        };
        Ok(Self { file, folder: folder.to_owned(), name })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Takes the place of whatever is at `path`.
    pub fn replace(self, path: &Path) -> io::Result<File> {
        if self.name.is_none() && nameless::link(&self.file, path).is_ok() {
            return Ok(self.file);
        }
        // A link replaces nothing, so the file has another name for a moment.
        let link = || tempfile::Builder::new().make_in(&self.folder, |name| nameless::link(&self.file, name));
        let name = self.name.map_or_else(|| link().map(NamedTempFile::into_temp_path), Ok)?;
        name.persist(path)?;
        Ok(self.file)
    }

    /// Fails with `AlreadyExists` if something is at `path`.
    pub fn create(self, path: &Path) -> io::Result<File> {
        match self.name {
            Some(name) => name.persist_noclobber(path)?,
            None => nameless::link(&self.file, path)?,
        }
        Ok(self.file)
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::*;

    pub fn open(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// Linking by the descriptor itself takes a capability.
    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::*;

    pub fn open(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
