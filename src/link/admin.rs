//! How a command reaches the state: through the running door's admin socket, or by becoming its one writer.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Remarks, SandboxStatus, Status};
use crate::audit::Event;
use crate::config::State;
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};
use crate::policy::pass::{Pass, PassId};

/// The most bytes of one order.
pub const ADMIN_LINE_LIMIT: u64 = 64 << 20;
/// A door's answer to an order that is newer than it is.
pub const UNKNOWN_ORDER: &str =
    "the running door does not know this command. Restart it, so that both are of one version";
/// What becomes of an order that a door took on its way out.
pub const JUST_CLOSED: &str =
    "the door closed before it had answered. See its messages and `door status`, and try again";
/// A restart costs an order one attempt, or two.
const ATTEMPTS: u32 = 5;
/// Longer than a door takes to drain.
const LOCK_WAIT: Duration = Duration::from_secs(60);
const ANSWER_WAIT: Duration = Duration::from_secs(120);
/// A `lockdown off` that waits on a hung door would undo whatever is ordered meanwhile.
const OPENING_WAIT: Duration = Duration::from_secs(10);
/// What a socket's address can hold on every platform.
const SOCKET_PATH_LIMIT: usize = 100;

/// One line of JSON on the admin socket, answered by a `Result<Outcome>`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Record(Vec<Event>),
    Status,
    Reload,
    /// A pass has been minted, so that `sandbox list` has it before its first request.
    Announce(Box<Pass>),
    ListSandboxes,
    /// Those of one name or, so that a million never have to be in the door's memory, a page from the cursor `from`.
    FindSandboxes {
        name: Option<String>,
        from: u32,
    },
    Revoke(String),
    /// Where the door cannot end that pass alone, it revokes the name.
    RevokePass {
        name: String,
        pass: PassId,
    },
    RotatePassKey,
    Lockdown(bool),
    RotateLog,
    /// Another process has changed the store.
    Recheck,
    /// The files that the lists in force serve.
    ListFiles,
    /// An order, with what its record is to say of it.
    Remarked(Box<Order>, Remarks),
}

impl Order {
    fn answer_wait(&self) -> Option<Duration> {
        match self {
            // A reload waits for files, for as long as `fill_wait` allows.
            Self::Reload => None,
            Self::Lockdown(false) => Some(OPENING_WAIT),
            Self::Remarked(order, _) => order.answer_wait(),
            _ => Some(ANSWER_WAIT),
        }
    }

    /// One pass or, with none, all of the name.
    pub fn revoke(name: String, pass: Option<PassId>) -> Self {
        match pass {
            Some(pass) => Self::RevokePass { name, pass },
            None => Self::Revoke(name),
        }
    }

    pub fn with(self, remarks: Remarks) -> Self {
        if remarks == Remarks::default() { self } else { Self::Remarked(Box::new(self), remarks) }
    }

    /// For whatever knows passes only by name. It ends no less.
    pub fn by_name(self) -> Self {
        match self {
            Self::RevokePass { name, .. } => Self::Revoke(name),
            Self::Remarked(order, remarks) => order.by_name().with(remarks),
            order => order,
        }
    }

    fn is_for_one_pass(&self) -> bool {
        if let Self::Remarked(order, _) = self {
            order.is_for_one_pass()
        } else {
            matches!(self, Self::RevokePass { .. })
        }
    }

    pub fn into_parts(self) -> (Self, Remarks) {
        match self {
            Self::Remarked(order, remarks) => (*order, remarks),
            order => (order, Remarks::default()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    Status(Box<Status>),
    Sandboxes(Vec<SandboxStatus>),
    /// In no order. `next` is the cursor of the next page.
    SomeSandboxes {
        found: Vec<SandboxStatus>,
        next: Option<u32>,
    },
    Files(Vec<Digest>),
    /// How many passes of the name the door knows.
    Revoked(usize),
    RevokedPass,
    LogRotated {
        sealed: PathBuf,
        key: String,
    },
}

pub enum Access {
    Door(Admin),
    Direct(StateLock),
}

/// A connection to a running door.
pub struct Admin(UnixStream);

/// Evidence of being the state's one writer.
#[derive(Clone)]
pub struct StateLock {
    folder: Arc<File>,
}

impl StateLock {
    /// Fails once another folder has the state's name. That one has its own writers, whose switches this one would undo.
    pub fn require_held(&self, state: &State) -> Result<()> {
        match (self.folder.metadata(), state.root().metadata()) {
            (Ok(held), Ok(named)) if (held.dev(), held.ino()) != (named.dev(), named.ino()) => {
                Err(Error::failed(format!(
                    "{} was replaced while it was in use, so nothing more is written to it. Start again",
                    state.root().display()
                )))
            }
            _ => Ok(()),
        }
    }
}

pub enum Sent {
    Answered(Outcome),
    NoDoor(StateLock),
}

/// Gives `order` to the running door, or to the next if that one is just closing.
pub fn send(state: &State, order: &Order) -> Result<Sent> {
    // A door may close after it has obeyed, and only this does harm when it is done twice.
    let mut attempts = if matches!(order, Order::RotateLog) { 1 } else { ATTEMPTS };
    loop {
        let answer = match access(state)? {
            Access::Door(door) => door.send(order),
            Access::Direct(lock) => return Ok(Sent::NoDoor(lock)),
        };
        attempts -= 1;
        match (answer, order) {
            (Err(error), _) if error.to_string() == JUST_CLOSED && attempts > 0 => {
                std::thread::sleep(Duration::from_millis(20))
            }
            // An older door, which has yet to be restarted, must still obey.
            (Err(error), _) if error.to_string() == UNKNOWN_ORDER && order.is_for_one_pass() => {
                return send(state, &order.clone().by_name());
            }
            (Err(error), Order::Remarked(order, _)) if error.to_string() == UNKNOWN_ORDER => {
                tracing::warn!("the running door is too old to record who ordered this, or why");
                return send(state, order);
            }
            (answer, _) => return answer.map(Sent::Answered),
        }
    }
}

/// Waits until there is a door to ask, or no other writer.
pub fn access(state: &State) -> Result<Access> {
    state.create()?;
    let folder = File::open(state.root()).at("open", state.root())?;
    let started = Instant::now();
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(Access::Direct(StateLock { folder: folder.into() })),
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", state.root(), &error)),
            Err(TryLockError::WouldBlock) => {}
        }
        match admin_socket(state, UnixStream::connect) {
            Ok(socket) => return Ok(Access::Door(Admin(socket))),
            Err(error) if started.elapsed() > LOCK_WAIT || error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(Error::failed(format!(
                    "another process holds {} and does not answer on admin.sock ({error}). Run this as the door's user, or stop that process",
                    state.root().display()
                )));
            }
            Err(_) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// Gives `use_path` a name for `admin.sock` that fits in a socket's address however deep the state is.
pub fn admin_socket<T>(state: &State, use_path: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    with_short_path(&state.root().join("admin.sock"), use_path)
}

/// The same for any socket.
pub fn with_short_path<T>(path: &Path, use_path: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let Some(name) = path.file_name().filter(|_| path.as_os_str().len() > SOCKET_PATH_LIMIT) else {
        return use_path(path.to_owned());
    };
    let folder = File::open(crate::files::parent(path))?;
    use_path(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
}

impl Admin {
    pub fn send(self, order: &Order) -> Result<Outcome> {
        let exchange = || -> io::Result<Result<Outcome>> {
            self.0.set_read_timeout(order.answer_wait())?;
            let mut line = serde_json::to_string(order)? + "\n";
            (&self.0).write_all(line.as_bytes())?;
            line.clear();
            BufReader::new(&self.0).read_line(&mut line)?;
            Ok(serde_json::from_str(&line)?)
        };
        exchange().unwrap_or_else(|error| {
            use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
            if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) {
                return Err(Error::failed(JUST_CLOSED));
            }
            Err(Error::failed(format!(
                "the running door gave no answer ({error}), and may or may not have obeyed. See its messages and `door status`, and try again"
            )))
        })
    }
}
