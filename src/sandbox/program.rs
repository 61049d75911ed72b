//! Finding and running other programs, and this one again.

use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// How much of a program's output is kept, from its end.
const OUTPUT_LIMIT: u64 = 8 << 10;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// This same program, even after an upgrade has replaced the file.
pub fn door(arguments: &[&str]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("door").args(arguments);
    command
}

/// For what another process is to start, to which `/proc/self` is its own.
pub fn path_of_door() -> Result<PathBuf> {
    std::env::current_exe().map_err(|error| Error::failed(format!("cannot find this program's own file: {error}")))
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).filter(|folder| folder.is_absolute()).map(|it| it.join(name)).find(is_program)
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| Error::failed(format!("cannot start {}: {error}", command.get_program().display())))
}

/// The end of its standard output, or that of its complaints as the error.
pub fn output(command: &mut Command, limit: Duration) -> Result<String> {
    let (stdout, stderr) = (Transcript::new()?, Transcript::new()?);
    let mut child = spawn(command.stdin(Stdio::null()).stdout(stdout.sink()?).stderr(stderr.sink()?))?;
    match wait(&mut child, limit) {
        Some(status) if status.success() => Ok(stdout.end()),
        Some(status) => {
            Err(Error::failed(Some(stderr.end()).filter(|it| !it.is_empty()).unwrap_or(status.to_string())))
        }
        None => {
            let _ = (child.kill(), child.wait());
            Err(Error::failed(format!("{} did not finish in {} s", command.get_program().display(), limit.as_secs())))
        }
    }
}

/// `None` if it still runs after `limit`.
pub fn wait(child: &mut Child, limit: Duration) -> Option<ExitStatus> {
    poll(limit, || child.try_wait().ok().flatten())
}

/// Asks until there is an answer, or `limit` has passed.
pub fn poll<T>(limit: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match ask() {
            None if started.elapsed() < limit => {}
            answer => return answer,
        }
        std::thread::sleep((started.elapsed() / 20).clamp(Duration::from_millis(1), LONGEST_PAUSE));
    }
}

/// A nameless file for a program's output. Unlike a pipe it never stalls the program, or ends with this process.
pub struct Transcript(std::fs::File);

impl Transcript {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().map(Self).map_err(|error| Error::io("write in", &std::env::temp_dir(), &error))
    }

    pub fn sink(&self) -> Result<Stdio> {
        self.0.try_clone().map(Stdio::from).map_err(|error| Error::failed(format!("cannot open a file: {error}")))
    }

    /// For a program that has ended.
    pub fn end(&self) -> String {
        let (mut file, mut bytes) = (&self.0, Vec::new());
        let start = file.metadata().map_or(0, |found| found.len().saturating_sub(OUTPUT_LIMIT));
        let _ =
            file.seek(std::io::SeekFrom::Start(start)).and_then(|_| file.take(OUTPUT_LIMIT).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }
}
