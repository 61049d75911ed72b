//! Files by digest. Only [`Verified`] bytes get in, and a file whose stamp has changed is hashed again before use.

mod archive;
mod damage;
mod spool;
mod stamps;
mod work_folder;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::archive::Archive;
pub use self::damage::{Damage, Place};
pub use self::spool::{Mismatch, Spool, Verified};
pub use self::stamps::Stamp;
use self::stamps::Stamps;
pub use self::work_folder::WorkFolder;
use crate::config::Config;
use crate::config::units::Size;
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Error, Result};
use crate::files;

/// A handle that is cheap to clone. Several processes may use one store at once. Every method blocks.
#[derive(Clone)]
pub struct Store(Arc<Folders>);

struct Folders {
    files: PathBuf,
    /// Downloads under way. It is beside the store, so that the store never holds a partial file.
    spool: PathBuf,
    cache: PathBuf,
    stamps: Stamps,
    floor: u64,
}

/// What the store has under a digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Good(Stamp),
    Missing,
    /// The file had these other bytes, and has been removed.
    Damaged(Blob),
}

/// Evidence that no reload is choosing files.
pub struct Alone {
    _folder: File,
}

impl Store {
    pub fn open(config: &Config) -> Result<Self> {
        let state = &config.state;
        state.create()?;
        let (files, spool) = (state.store().join("sha256"), state.root().join("spool"));
        let stamps = Stamps::new(state.cache().join("stamps-v1"));
        let floor = config.limits.free_space.0.saturating_mul(2);
        let store = Self(Arc::new(Folders { files, spool, cache: state.cache(), stamps, floor }));
        store.make_folders()?;
        work_folder::sweep(&store.0.cache);
        spool::sweep(&store.0.spool).map(|()| store)
    }

    /// Makes its folders again if they have been deleted, but not the state, whose lock would be lost with it.
    pub fn make_folders(&self) -> Result<()> {
        let Folders { files, spool, cache, .. } = &*self.0;
        for folder in [files::parent(files), files, spool, cache] {
            match fs::create_dir(folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && folder.is_dir() => {}
                made => made.at("create", folder)?,
            }
        }
        Ok(())
    }

    /// The folder whose entries are named by digest.
    pub fn folder(&self) -> &Path {
        &self.0.files
    }

    /// Where what is known of the files may be kept. It can be deleted at any time.
    pub fn cache(&self) -> &Path {
        &self.0.cache
    }

    /// Starts a file that is expected to take `size` bytes (0 if unknown).
    pub fn spool(&self, size: u64) -> Result<Spool> {
        self.make_folders()?;
        Spool::new(&self.0.spool, size, self.0.floor)
    }

    pub fn insert(&self, verified: Verified) -> Result<Blob> {
        let blob = verified.blob();
        // Replacing a good copy would cut the downloads that are reading it.
        if !matches!(self.check(blob.sha256)?, Presence::Good(_)) {
            let path = self.path(blob.sha256);
            if let Some(file) = verified.publish(&path).at("write", &path)? {
                files::sync_folder(self.folder())?;
                self.0.stamps.remember(blob.sha256, Stamp::of(&file).at("read", &path)?);
            }
        }
        Ok(blob)
    }

    /// Stores something small that is already in memory, under its own digest.
    pub fn insert_bytes(&self, bytes: &[u8]) -> Result<Blob> {
        let mut spool = self.spool(bytes.len() as u64)?;
        spool.append(bytes)?;
        self.insert(spool.pin_as_found())
    }

    /// Looks a file up, hashing it only if its stamp is not the one that was verified.
    pub fn check(&self, digest: Digest) -> Result<Presence> {
        match fs::symlink_metadata(self.path(digest)).map(|found| Stamp::from(&found)) {
            Ok(stamp) if self.0.stamps.knows(digest, stamp) => Ok(Presence::Good(stamp)),
            _ => self.rehash(digest),
        }
    }

    /// Hashes a file whatever its stamp says.
    pub fn rehash(&self, digest: Digest) -> Result<Presence> {
        let path = self.path(digest);
        let file = match open_without_waiting(&path) {
            // A link that leads nowhere would keep the name from a good copy.
            Err(error)
                if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ELOOP))
                    || error.kind() == io::ErrorKind::NotADirectory && path.is_symlink() =>
            {
                if path.is_symlink() {
                    tracing::warn!("the store's file for sha256 {digest} was a broken link, and is removed");
                    fs::remove_file(&path).at("remove the broken link", &path)?;
                }
                return Ok(Presence::Missing);
            }
            opened => opened.at("read", &path)?,
        };
        // Taken first, so that a write during hashing leaves a stamp that no longer matches.
        let stamp = Stamp::of(&file).at("read", &path)?;
        // A pipe or a device has no size, and may have no end.
        let found = Blob::read((&file).take(stamp.size)).at("read", &path)?;
        if found.sha256 != digest {
            tracing::warn!("the store's file for sha256 {digest} had other bytes, and is removed");
            self.note_damage(Damage { expected: digest, found, place: Place::Store });
            fs::remove_file(&path).at("remove the damaged file", &path)?;
            return Ok(Presence::Damaged(found));
        }
        let stamp = if path.is_symlink() { self.copy_over_link(&file, found)? } else { stamp };
        self.0.stamps.remember(digest, stamp);
        Ok(Presence::Good(stamp))
    }

    /// The gate can open nothing outside the store.
    fn copy_over_link(&self, target: &File, blob: Blob) -> Result<Stamp> {
        tracing::warn!("the store's file for sha256 {} is a link, and is replaced by a copy", blob.sha256);
        let (path, mut spool, mut piece) = (self.path(blob.sha256), self.spool(blob.size)?, vec![0; 256 << 10]);
        while spool.size() < blob.size {
            let length = piece.len().min((blob.size - spool.size()) as usize);
            target.read_exact_at(&mut piece[..length], spool.size()).at("read", &path)?;
            spool.append(&piece[..length])?;
        }
        let changed = |_| Error::failed(format!("{} changed while it was copied. Try again", path.display()));
        let copy = spool.verify(blob.sha256, None).map_err(changed)?.replace(&path).at("write", &path)?;
        Stamp::of(&copy).at("read", &path)
    }

    /// Opens a file if the store has a good copy.
    pub fn read(&self, digest: Digest) -> Result<Option<File>> {
        let Presence::Good(stamp) = self.check(digest)? else {
            return Ok(None);
        };
        let path = self.path(digest);
        let file = open_without_waiting(&path).at("read", &path)?;
        Ok((Stamp::of(&file).at("read", &path)? == stamp).then_some(file))
    }

    /// As [`Store::read`], for a file that was there a moment ago.
    pub fn require(&self, blob: Blob) -> Result<File> {
        let file = self.read(blob.sha256)?.filter(|file| file.metadata().is_ok_and(|found| found.len() == blob.size));
        file.ok_or_else(|| {
            Error::failed(format!("the store has no good copy of sha256 {}. Run `door fetch`", blob.sha256))
        })
    }

    /// No file is removed as unneeded while the result is held.
    pub fn hold(&self) -> Result<File> {
        self.make_folders()?;
        let folder = File::open(self.folder()).at("open", self.folder())?;
        folder.lock_shared().at("lock", self.folder()).map(|()| folder)
    }

    /// Waits until nobody has a [`Store::hold`].
    pub fn hold_alone(&self) -> Result<Alone> {
        let folder = File::open(self.folder()).at("open", self.folder())?;
        if folder.try_lock().is_err() {
            tracing::info!("waiting for the door to finish loading");
        }
        folder.lock().at("lock", self.folder()).map(|()| Alone { _folder: folder })
    }

    /// How many of its files are `needed`, and the others.
    pub fn sort_out(&self, needed: &HashSet<Digest>) -> Result<(usize, Vec<Blob>)> {
        let (kept, others): (Vec<_>, _) = self.digests()?.into_iter().partition(|digest| needed.contains(digest));
        let measure = |sha256| Some(Blob { sha256, size: fs::symlink_metadata(self.path(sha256)).ok()?.len() });
        Ok((kept.len(), others.into_iter().filter_map(measure).collect()))
    }

    /// Also drops the stamps of all files that are gone.
    pub fn remove(&self, _: &Alone, unneeded: &[Blob]) -> Result<()> {
        for path in unneeded.iter().map(|blob| self.path(blob.sha256)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed.at("remove", &path)?,
            }
        }
        self.0.stamps.compact(|digest| self.path(digest).exists());
        Ok(())
    }

    /// The digests that name a file, sorted.
    pub fn digests(&self) -> Result<Vec<Digest>> {
        let mut digests = Vec::new();
        for entry in fs::read_dir(self.folder()).at("read", self.folder())? {
            let name = entry.at("read", self.folder())?.file_name();
            digests.extend(name.to_str().and_then(|name| name.parse::<Digest>().ok()));
        }
        digests.sort();
        Ok(digests)
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.0.files.join(digest.to_string())
    }
}

/// In case someone has put a pipe in a file's place.
fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// The bytes that are free on the disk that holds `folder`.
pub fn free_space(folder: &Path) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).at("measure", folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Fails unless the disk that holds `folder` has `needed` bytes free.
pub fn require_free_space(folder: &Path, needed: u64) -> Result<()> {
    let free = free_space(folder)?;
    if free < needed {
        return Err(Error::failed(format!(
            "the disk that holds {} is too full: {} free, {} needed. Free some space, or lower `free_space` under [limits]",
            folder.display(),
            Size(free),
            Size(needed),
        )));
    }
    Ok(())
}
