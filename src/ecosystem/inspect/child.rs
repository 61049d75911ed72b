//! One process for each file. An archive that takes over its parser gets no key, and no say about any other file.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use parking_lot::{Condvar, Mutex};

use super::{Contents, Doubt, Subject, confine};
use crate::error::{Error, Result};

/// The most bytes of one answer, which holds a wheel's metadata and a line for each of its files.
const ANSWER_LIMIT: u64 = 128 << 20;
const MOST_AT_ONCE: usize = 8;

/// How many more children may run now.
static FREE: LazyLock<Mutex<usize>> = LazyLock::new(|| Mutex::new(at_once()));
static FREED: Condvar = Condvar::new();

/// How many children run at once.
pub fn at_once() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| cores.get().min(MOST_AT_ONCE))
}

/// Blocks. A child that gives no answer, as when it crashes or passes a limit, is a doubt about the file.
pub fn inspect(subject: &Subject, file: File) -> Result<Result<Contents, Doubt>> {
    {
        let mut free = FREE.lock();
        FREED.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
    }
    let outcome = ask(subject, file);
    *FREE.lock() += 1;
    FREED.notify_one();
    outcome.map_err(|error| Error::failed(format!("cannot run the process that inspects files: {error}")))
}

/// A wheel's `METADATA`.
pub fn wheel_metadata(wheel: File, filename: &str) -> Result<Vec<u8>> {
    let answer = inspect(&Subject::Metadata { filename: filename.to_owned() }, wheel)?;
    let Contents { metadata, findings, .. } = answer.map_err(|doubt| Error::failed(format!("{filename}: {doubt}")))?;
    metadata.ok_or_else(|| Error::failed(findings.into_iter().filter_map(|found| found.detail).collect::<String>()))
}

fn ask(subject: &Subject, mut file: File) -> io::Result<Result<Contents, Doubt>> {
    file.rewind()?;
    // What this process inherited must not reach the child.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    // The same program as this one, even after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let mut child = Command::new(program)
        .arg0("door")
        .args(["inspect-file", &serde_json::to_string(subject)?])
        .env_clear()
        .current_dir("/")
        .stdin(file)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    // The pipe closes here, so a child that writes past the limit is not left waiting.
    let mut answer = Vec::new();
    let read = child.stdout.take().map(|pipe| pipe.take(ANSWER_LIMIT).read_to_end(&mut answer));
    let status = child.wait()?;
    read.transpose()?;
    let contents = serde_json::from_slice(&answer).ok().filter(|_| status.success());
    Ok(contents.ok_or_else(|| {
        Doubt::new(format!("inspecting it crashed, or passed the limit on memory or time, and ended with {status}"))
    }))
}

/// The child's side: the file is standard input, and the answer goes to standard output.
pub fn answer(subject: &str) -> io::Result<()> {
    let subject: Subject = serde_json::from_str(subject)?;
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::new(io::stdout().lock());
    confine::confine(file.metadata()?.len())?;
    serde_json::to_writer(&mut output, &subject.inspect(&file))?;
    output.flush()
}
