//! Why a request failed, and whether asking again could help.

use std::time::Duration;

use http::StatusCode;

use crate::error::Error;
use crate::store::Mismatch;

/// Its words hold a host at most: paths and queries can be signed.
#[derive(Debug, Clone)]
pub struct Fault {
    pub error: Error,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// Asking again would change nothing.
    Lasting,
    /// The upstream answered with this 4xx status.
    Refused(StatusCode),
    /// Worth this many tries in all.
    Passing {
        tries: u32,
    },
    /// The upstream asked for this long a pause.
    Busy(StatusCode, Duration),
    Mismatch(Mismatch),
}

impl Fault {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        // A parser quotes the text that it found in a structure's place, which may be a refusal that repeats a login.
        if let Some((start, end)) =
            message.find(": string \"").zip(message.rfind("\", expected ")).filter(|(a, b)| a < b)
        {
            message.replace_range(start..=end, ": string");
        }
        Self { error: Error::failed(message), kind }
    }

    pub fn lasting(message: impl Into<String>) -> Self {
        Self::new(Kind::Lasting, message)
    }

    /// An answer that is not what the protocol describes; `why` comes from the parser.
    pub fn unreadable(what: &str, why: &str) -> Self {
        let why = crate::text::printable(why);
        Self::lasting(format!("cannot use {what}: {why}. Check the upstream's `url` in door.toml"))
    }

    /// The upstream says that there is no such thing.
    pub fn is_absence(&self) -> bool {
        matches!(self.kind, Kind::Refused(status) if matches!(status.as_u16(), 404 | 410 | 451))
    }

    /// A bucket that may not be listed says this of a file that it lacks, too.
    pub fn is_forbidden(&self) -> bool {
        self.kind == Kind::Refused(StatusCode::FORBIDDEN)
    }
}

/// Turns "there is no such thing" into `None`.
pub fn if_present<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(fault) if fault.is_absence() => Ok(None),
        other => other.map(Some),
    }
}

/// The innermost cause of a client's error. The outer ones quote the URL.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    crate::text::printable(crate::text::clip(&cause.to_string(), 300)).into_owned()
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, kind: Kind::Lasting }
    }
}

impl From<Mismatch> for Fault {
    fn from(mismatch: Mismatch) -> Self {
        let advice =
            "The download was thrown away. Find out why the upstream has other bytes before you trust it again";
        Self::new(Kind::Mismatch(mismatch), format!("{mismatch}. {advice}"))
    }
}

impl From<tokio::task::JoinError> for Fault {
    fn from(stopped: tokio::task::JoinError) -> Self {
        Self::lasting(format!("the work was interrupted ({stopped}). Try again"))
    }
}
