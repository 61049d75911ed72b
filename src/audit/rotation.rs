//! Starts the log that follows a sealed one. Each step can be taken again after a crash, with the same result.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use tlog_tiles::record_hash;

use super::folder::{SEALED, SEALED_NAME};
use super::record::FORMAT_VERSION;
use super::tree::Tree;
use super::{Event, Folder, Signer, VerifierKey, leaves, line};
use crate::config::State;
use crate::error::{AtPath, Error, Result};
use crate::files;

/// Files of a rotation that are older than this were left by one that failed.
const LONGEST_ROTATION: Duration = Duration::from_secs(30);
const READ_ATTEMPTS: usize = 10;

pub struct Rotation {
    /// Where the ended log is now.
    pub sealed: PathBuf,
    /// The new log's verifier key.
    pub key: String,
}

/// Runs `read` until no rotation has moved any of `logs` under it, and no sealed log in them was deleted. Readers take
/// no lock, so that none can stall a door.
pub fn between_rotations<T>(logs: &[PathBuf], mut read: impl FnMut() -> Result<T>) -> Result<T> {
    let any_under_way = || logs.iter().any(|log| is_under_way(log));
    let ends =
        |log: &PathBuf| Some((Folder::chain(log).ok()?.swap_remove(0).path, Folder::at(log).checkpoint().ok()?.origin));
    let origins = || logs.iter().map(ends).collect::<Vec<_>>();
    for _ in 0..READ_ATTEMPTS {
        while any_under_way() {
            std::thread::sleep(Duration::from_millis(20));
        }
        let (before, outcome) = (origins(), read());
        if !any_under_way() && origins() == before {
            return outcome;
        }
    }
    Err(Error::failed(format!("the log was rotated {READ_ATTEMPTS} times while it was being read. Read a copy of it")))
}

/// `log` is the folder of a state's log, or one of the sealed logs in it.
fn is_under_way(log: &Path) -> bool {
    let is_recent = |path: &PathBuf| {
        let age = fs::metadata(path).and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        age.is_some_and(|age| age < LONGEST_ROTATION)
    };
    log.ancestors().take(3).filter(|folder| folder.ends_with("audit")).any(|folder| {
        let state = State(files::parent(folder).into());
        [next_key_path(&state), staging(&state).path].iter().any(is_recent)
    })
}

/// A sealed log takes no more records, so one that could not then be moved must not be sealed.
pub fn check_movable(state: &State) -> Result<()> {
    let (log, trial) = (state.audit(), state.root().join("audit.trial"));
    fs::write(&trial, "").at("write", &trial)?;
    let moved = log.join("trial");
    let same_mount = fs::rename(&trial, &moved).is_ok();
    fs::remove_file(if same_mount { &moved } else { &trial }).at("remove", &trial)?;
    if same_mount && !log.is_symlink() {
        return Ok(());
    }
    Err(Error::failed(format!(
        "rotating moves {}, so it must be a writable folder, and no link or mount point. Link or mount the whole \
         state folder instead",
        log.display()
    )))
}

pub fn next_signer(state: &State) -> Result<Signer> {
    Signer::read_or_create(&next_key_path(state))
}

/// The key that a `sealed` record names, which only a true rotation has made.
pub fn named_signer(state: &State, next_key: &str) -> Result<Signer> {
    let signer = next_key_path(state).exists().then(|| next_signer(state)).transpose()?;
    signer.filter(|signer| signer.key.to_string() == next_key).ok_or_else(|| {
        Error::failed(format!(
            "the log is sealed, and {} is not the key that it names. Move both {} and {} away to start a new log",
            next_key_path(state).display(),
            state.audit().display(),
            state.signing_key().display()
        ))
    })
}

/// Builds the next log beside the sealed one, moves every sealed log into it, and puts it in place.
pub fn start_next(
    state: &State,
    key: &VerifierKey,
    checkpoint: String,
    sealed: Timestamp,
    next_key: &str,
) -> Result<()> {
    let signer = named_signer(state, next_key)?;
    let next = staging(state);
    let first = Event::Continued { format: FORMAT_VERSION, previous_key: key.to_string(), checkpoint };
    // With the time of sealing, a second attempt signs the same bytes as the first.
    write_log(&next, &signer, sealed, first)?;

    let (older, archive) = (state.audit().join(SEALED), next.path.join(SEALED));
    if older.exists() {
        rename(&older, &archive)?;
    }
    fs::create_dir_all(&archive).at("create", &archive)?;
    files::sync_folder(&next.path)?;
    // Names give the order in which logs are restored from and deleted, so it must outlast a clock that is set back.
    let last = Folder::chain(&next.path)?.iter().filter_map(Folder::sealed_at).max();
    let name =
        last.and_then(|last| last.checked_add(Duration::from_micros(1)).ok()).map_or(sealed, |next| next.max(sealed));
    rename(&state.audit(), &archive.join(name.strftime(SEALED_NAME).to_string()))?;
    move_in(state)
}

/// The last steps, if a rotation has come as far as moving the old log away. They destroy the old key.
pub fn move_in(state: &State) -> Result<()> {
    let next = staging(state);
    if !next.path.exists() || state.audit().exists() {
        return Ok(());
    }
    if next_key_path(state).exists() {
        rename(&next_key_path(state), &state.signing_key())?;
    }
    rename(&next.path, &state.audit())
}

pub fn outcome(live: &Folder, key: String) -> Result<Rotation> {
    let previous = Folder::chain(&live.path)?.into_iter().nth_back(1);
    Ok(Rotation { sealed: previous.map_or_else(|| live.path.join(SEALED), |log| log.path), key })
}

fn write_log(folder: &Folder, signer: &Signer, time: Timestamp, first: Event) -> Result<()> {
    let policies = folder.path.join("policies");
    fs::create_dir_all(&policies).at("create", &policies)?;
    let mut line = Vec::new();
    line::write_lines(&mut line, 0, time, [first])?;
    files::replace(&folder.segment_path(0), &line)?;
    let leaf = record_hash(line.trim_ascii_end());
    let (mut tree, mut leaves) = (Tree::default(), leaves::Writer::open(folder, 0)?);
    tree.push(leaf);
    leaves.push(leaf);
    leaves.flush();
    files::replace(&folder.checkpoint_path(), signer.sign(&tree)?.as_bytes())
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).at("move", from)?;
    files::sync_folder(files::parent(to))?;
    files::sync_folder(files::parent(from))
}

fn staging(state: &State) -> Folder {
    Folder::at(state.root().join("audit.next"))
}

fn next_key_path(state: &State) -> PathBuf {
    state.root().join("signing.key.next")
}
