//! A bare repository for one fetch. `git` is run in it with no configuration, hook, credential or network.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::error::{AtPath, Error, Result};
use crate::text::printable;

/// For any one command.
const TIME_LIMIT: Duration = Duration::from_secs(3600);
/// Of what a command prints. It is room for six million commits.
const OUTPUT_LIMIT: u64 = 256 << 20;
const COMPLAINT_LIMIT: u64 = 2000;
const VARIABLES: [(&str, &str); 5] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("LC_ALL", "C"),
];

pub struct Scratch {
    folder: TempDir,
    /// While it is held, no other command takes the folder for a killed one's.
    _held: File,
}

impl Scratch {
    pub async fn new(cache: &Path) -> Result<Self> {
        let parent = cache.join("git");
        fs::create_dir_all(&parent).at("create", &parent)?;
        let is_left = |path: &Path| {
            let is_old = path
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age.as_secs() > 10));
            is_old && File::open(path).is_ok_and(|folder| folder.try_lock().is_ok())
        };
        for entry in fs::read_dir(&parent).at("read", &parent)?.flatten().filter(|entry| is_left(&entry.path())) {
            let _ = fs::remove_dir_all(entry.path());
        }
        let folder = TempDir::new_in(std::path::absolute(&parent).at("find", &parent)?).at("write in", &parent)?;
        let held = File::open(&folder).and_then(|held| held.lock().map(|()| held)).at("lock", folder.path())?;
        let scratch = Self { folder, _held: held };
        scratch.ask(&["init", "--quiet", "--bare", "--template="], "").await.map(|_| scratch)
    }

    pub fn start(&self, arguments: &[&str], output: Stdio) -> Result<Child> {
        let mut command = Command::new("git");
        command.env_clear().envs(VARIABLES).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_DIR", self.folder.path()).current_dir(&self.folder).args(["-c", "core.fsync=none"]);
        command.args(arguments).stdin(Stdio::piped()).stdout(output).stderr(Stdio::piped()).kill_on_drop(true);
        command.spawn().map_err(|error| Error::failed(format!("cannot start git ({error}). Install it")))
    }

    /// Its output, as text.
    pub async fn ask(&self, arguments: &[&str], input: &str) -> Result<String> {
        let output = finish(self.start(arguments, Stdio::piped())?, input).await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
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
        let mut file = tempfile::tempfile_in(&self.folder).at("write in", self.folder.path())?;
        finish(self.start(arguments, file.try_clone().at("write in", self.folder.path())?.into())?, input).await?;
        std::io::Seek::rewind(&mut file).at("read in", self.folder.path()).map(|()| file)
    }
}

/// Gives it the rest of its input, and waits for its output.
pub async fn finish(mut child: Child, input: &str) -> Result<Vec<u8>> {
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let write = async move {
        // One that has stopped reading says why.
        let _ = futures_util::future::OptionFuture::from(
            stdin.map(|mut it| async move { it.write_all(input.as_bytes()).await }),
        )
        .await;
    };
    let all =
        async { tokio::join!(write, start_of(stdout, OUTPUT_LIMIT), start_of(stderr, COMPLAINT_LIMIT), child.wait()) };
    let Ok(((), output, complaint, status)) = tokio::time::timeout(TIME_LIMIT, all).await else {
        return Err(Error::failed("git took over the limit of an hour. Pin an archive of the repository instead"));
    };
    if !status.is_ok_and(|status| status.success()) {
        return Err(Error::failed(format!("git said: {}", printable(String::from_utf8_lossy(&complaint).trim()))));
    }
    match (output.len() as u64) < OUTPUT_LIMIT {
        true => Ok(output),
        false => Err(Error::failed("its commits or files are over the limit of 256 MiB for their names")),
    }
}

/// The rest is read and dropped, so that the program does not stall.
async fn start_of(stream: Option<impl AsyncRead + Unpin>, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        let _ = (&mut stream).take(limit).read_to_end(&mut bytes).await;
        let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    }
    bytes
}
