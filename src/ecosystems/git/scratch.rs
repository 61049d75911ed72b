//! A bare repository for one fetch. `git` is run in it with no configuration, hook, credential or network.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::error::{AtPath, Error, Result};
use crate::store::WorkFolder;
use crate::text::printable;

/// For any one command.
const TIME_LIMIT: Duration = Duration::from_secs(3600);
/// Of what a command prints. It is room for six million commits.
const OUTPUT_LIMIT: u64 = 256 << 20;
/// Any one command may have this much memory, and [`MEMORY_RATIO`] times the size of the pack more.
const MEMORY_FLOOR: u64 = 768 << 20;
const MEMORY_RATIO: u64 = 50;
const COMPLAINT_LIMIT: u64 = 2000;
const VARIABLES: [(&str, &str); 5] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("LC_ALL", "C"),
];

pub struct Scratch {
    folder: WorkFolder,
    pack_size: AtomicU64,
}

impl Scratch {
    pub async fn new(cache: &Path) -> Result<Self> {
        let scratch = Self { folder: WorkFolder::new(cache)?, pack_size: AtomicU64::new(0) };
        scratch.ask(&["init", "--quiet", "--bare", "--template="], "").await.map(|_| scratch)
    }

    pub fn start(&self, arguments: &[&str], output: Stdio) -> Result<Child> {
        let mut command = Command::new("git");
        command.env_clear().envs(VARIABLES).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_DIR", self.folder.path()).current_dir(self.folder.path()).args(["-c", "core.fsync=none"]);
        command.args(arguments).stdin(Stdio::piped()).stdout(output).stderr(Stdio::piped()).kill_on_drop(true);
        let child =
            command.spawn().map_err(|error| Error::failed(format!("cannot start git ({error}). Install it")))?;
        self.limit(&child, self.pack_size.load(Ordering::Relaxed)).map(|()| child)
    }

    /// Gives `child`, and every later command, the memory that a pack of this size may need.
    pub fn limit(&self, child: &Child, pack_size: u64) -> Result<()> {
        self.pack_size.store(pack_size, Ordering::Relaxed);
        limit_memory(child, MEMORY_FLOOR.saturating_add(pack_size.saturating_mul(MEMORY_RATIO)))
    }

    /// Its output, as text.
    pub async fn ask(&self, arguments: &[&str], input: &str) -> Result<String> {
        let output = finish(self.start(arguments, Stdio::piped())?, input).await?;
        Ok(String::from_utf8(output).unwrap_or_else(|odd| String::from_utf8_lossy(odd.as_bytes()).into_owned()))
    }

    /// A line for each of these that is here: its id, that of the object which it names, and its date in seconds.
    pub async fn describe_tags(&self, tags: impl Iterator<Item = &str>) -> Result<String> {
        let mut refs = Vec::from_iter(tags.map(|tag| format!("{tag} refs/tags/{tag}\n")));
        let kinds =
            self.ask(&["cat-file", "--batch-check=%(objecttype) %(objectname) %(rest)"], &refs.concat()).await?;
        refs = kinds.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("tag ")?))).collect();
        refs.sort();
        refs.dedup();
        let path = self.folder.path().join("packed-refs");
        fs::write(&path, refs.concat()).at("write", &path)?;
        let facts = self.ask(&["for-each-ref", "--format=%(objectname) %(object) %(taggerdate:unix)"], "").await?;
        // Refs change the order of a pack, which must be the same when it is made again.
        fs::remove_file(&path).at("remove", &path).map(|()| facts)
    }

    /// Its output, in a file that has no name.
    pub async fn save(&self, arguments: &[&str], input: &str) -> Result<File> {
        let mut file = tempfile::tempfile_in(self.folder.path()).at("write in", self.folder.path())?;
        finish(self.start(arguments, file.try_clone().at("write in", self.folder.path())?.into())?, input).await?;
        std::io::Seek::rewind(&mut file).at("read in", self.folder.path()).map(|()| file)
    }
}

/// Only the soft limit is set, so that it can rise while a pack arrives.
#[cfg(target_os = "linux")]
fn limit_memory(child: &Child, bytes: u64) -> Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let Some(process) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return Ok(()) };
    let own = getrlimit(Resource::Data);
    let current = Some(own.current.map_or(bytes, |own| own.min(bytes)));
    match prlimit(Some(process), Resource::Data, Rlimit { current, maximum: own.maximum }) {
        Ok(_) | Err(rustix::io::Errno::SRCH) => Ok(()),
        Err(error) => Err(Error::failed(format!("cannot limit the memory of git: {error}"))),
    }
}

/// No other system lets one process limit another.
#[cfg(not(target_os = "linux"))]
fn limit_memory(_: &Child, _: u64) -> Result<()> {
    Ok(())
}

/// Gives it the rest of its input, and waits for its output. Past a limit it is dropped, which kills it.
pub async fn finish(mut child: Child, input: &str) -> Result<Vec<u8>> {
    let (stdin, mut stdout, mut stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let write = async move {
        if let Some(mut stdin) = stdin {
            // One that has stopped reading says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let read = async {
        let output = start_of(stdout.as_mut(), OUTPUT_LIMIT).await;
        match (output.len() as u64) < OUTPUT_LIMIT {
            true => Ok(output),
            false => Err(Error::failed("its commits or files are over the limit of 256 MiB for their names")),
        }
    };
    let complain = async {
        let complaint = start_of(stderr.as_mut(), COMPLAINT_LIMIT).await;
        if let Some(rest) = &mut stderr {
            // Or else the program would stall.
            let _ = tokio::io::copy(rest, &mut tokio::io::sink()).await;
        }
        complaint
    };
    let rest = async { Ok::<_, Error>(tokio::join!(write, complain, child.wait())) };
    let Ok(outcome) = tokio::time::timeout(TIME_LIMIT, async { tokio::try_join!(read, rest) }).await else {
        return Err(Error::failed("git took over the limit of an hour. Pin an archive of the repository instead"));
    };
    let (output, ((), complaint, status)) = outcome?;
    if status.is_ok_and(|status| status.success()) {
        return Ok(output);
    }
    let complaint = String::from_utf8_lossy(&complaint);
    let advice = match complaint.contains(" memory") {
        true => ". It is over the limit on git's memory. Pin an archive of the repository instead",
        false => "",
    };
    Err(Error::failed(format!("git said: {}{advice}", printable(complaint.trim()))))
}

async fn start_of(stream: Option<impl AsyncRead + Unpin>, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        let _ = stream.take(limit).read_to_end(&mut bytes).await;
    }
    bytes
}
