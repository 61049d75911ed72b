//! One process for each file. An archive that takes over its parser gets no key, and no say about any other file.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Once};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use super::{Contents, Subject, confine};
use crate::archive::{Doubt, MEMBER_LIMIT};
use crate::error::{Error, Result};
use crate::model::Finding;
use crate::text::{clip, printable};

/// The most bytes of one answer, which holds a wheel's metadata and a line for each of its files.
const ANSWER_LIMIT: u64 = 128 << 20;
const FINDING_LIMIT: usize = 256;
const MOST_AT_ONCE: usize = 8;

/// How many more children may run now.
static FREE: LazyLock<Mutex<usize>> = LazyLock::new(|| Mutex::new(at_once()));
static FREED: Condvar = Condvar::new();
static WARNED: Once = Once::new();

#[derive(Serialize, Deserialize)]
struct Answer {
    contents: Contents,
    /// Why its system calls could not be filtered.
    unconfined: Option<String>,
}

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

/// For a subject that asks for members and not for findings, so that a finding is why there are none.
pub fn read(subject: &Subject, file: File) -> Result<Contents> {
    let contents = inspect(subject, file)?.map_err(|doubt| Error::failed(doubt.to_string()))?;
    let Some(Finding { path, detail, .. }) = contents.findings.first() else { return Ok(contents) };
    let why = printable(detail.as_deref().unwrap_or_default());
    Err(Error::failed(path.as_ref().map_or(why.to_string(), |path| format!("{path:?}: {why}"))))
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
    let Some(Answer { contents, unconfined }) = serde_json::from_slice(&answer).ok().filter(|_| status.success())
    else {
        let why = format!("inspecting it crashed, or passed the limit on memory or time, and ended with {status}");
        return Ok(Err(Doubt::new(why)));
    };
    if let Some(why) = unconfined {
        let why = printable(clip(&why, 200));
        WARNED.call_once(|| tracing::warn!("archives are inspected without seccomp ({why}). Lock them where it works"));
    }
    Ok(within_limits(contents))
}

/// The archive may have taken the child over, so what it says is held to the limits again.
fn within_limits(contents: Contents) -> Result<Contents, Doubt> {
    if contents.metadata.as_ref().is_some_and(|metadata| metadata.len() as u64 > MEMBER_LIMIT) {
        return Err(Doubt::new("its metadata is over the limit of 16 MiB"));
    }
    if contents.findings.len() > FINDING_LIMIT {
        return Err(Doubt::new(format!("it is over the limit of {FINDING_LIMIT} findings")));
    }
    Ok(Contents { findings: contents.findings.into_iter().map(Finding::clipped).collect(), ..contents })
}

/// The child's side: the file is standard input, and the answer goes to standard output.
pub fn answer(subject: &str, inspect: impl FnOnce(&Subject, &File) -> Contents) -> io::Result<()> {
    let subject: Subject = serde_json::from_str(subject)?;
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::new(io::stdout().lock());
    let unconfined = confine::confine(file.metadata()?.len())?;
    serde_json::to_writer(&mut output, &Answer { contents: inspect(&subject, &file), unconfined })?;
    output.flush()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FindingKind;

    #[test]
    fn an_answer_past_the_limits_is_cut_or_doubted() {
        let long = Finding { detail: Some("x".repeat(9000)), ..Finding::new(FindingKind::AMBIGUOUS) };
        let kept = within_limits(vec![long.clone()].into()).unwrap();
        assert_eq!(kept.findings[0].detail.as_ref().map(String::len), Some(200));
        assert!(within_limits(vec![long; FINDING_LIMIT + 1].into()).is_err());
        assert!(within_limits(Contents { metadata: Some(vec![0; 17 << 20]), ..Contents::default() }).is_err());
        assert!(serde_json::from_str::<Finding>(r#"{"kind":"made-up"}"#).is_err());
    }
}
