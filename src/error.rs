//! The error that commands end with: words for the operator, and the exit code that goes with them.

use std::{fmt, io, path::Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message that names the cause and the next step.
#[derive(Debug, Clone, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Error {
    message: String,
    usage: bool,
}

impl Error {
    /// Bad usage or configuration: exit 2.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { message: message.into(), usage: true }
    }

    /// A failed check, a refusal or a fault outside the user's files: exit 1.
    pub fn failed(message: impl Into<String>) -> Self {
        Self { message: message.into(), usage: false }
    }

    /// A file operation that failed, such as `Error::io("write", path, &error)`.
    pub fn io(verb: &str, path: &Path, error: &io::Error) -> Self {
        let advice = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                ". The disk is full: free some space and try again"
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => ". Check its owner and permissions",
            io::ErrorKind::IsADirectory => ". A file belongs there: name one, or move the folder away",
            _ => "",
        };
        Self::failed(format!("cannot {verb} {}: {error}{advice}", path.display()))
    }

    /// Says what was being done, keeping the exit code.
    pub fn context(self, doing: impl fmt::Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// The same words, named on the user's input.
    pub fn into_usage(self) -> Self {
        Self { usage: true, ..self }
    }

    pub fn exit_code(&self) -> u8 {
        if self.usage { 2 } else { 1 }
    }
}

/// Names the file in an I/O error: `fs::read(path).at("read", path)?`.
pub trait AtPath<T> {
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> AtPath<T> for std::result::Result<T, E> {
    fn at(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(verb, path, &error.into()))
    }
}
