//! Why something is in a lock.

use std::{fmt, str::FromStr};

use super::Package;
use crate::text::serde_as_text;

/// A pin is served while one of its reasons still leads back to the allowlist.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Via {
    /// A rule names it.
    Rule,
    /// An entry of `lockfiles`, spelt as the allowlist spells it.
    Lockfile(String),
    /// An entry of `projects`, likewise.
    Project(String),
    /// An entry of `bases`, which has an older version.
    Base(String),
    /// A rule for this other name, which it stands for.
    Provides(Package),
    /// This pin, with its version, depends on it.
    Dependency(Package),
    /// This pin's sdist needs it to build.
    Build(Package),
}

impl FromStr for Via {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.split_once(':') {
            None if text == "rule" => Self::Rule,
            Some(("lockfile", path)) => Self::Lockfile(path.to_owned()),
            Some(("project", path)) => Self::Project(path.to_owned()),
            Some(("base", path)) => Self::Base(path.to_owned()),
            Some(("provides", package)) => Self::Provides(package.parse()?),
            Some(("build", package)) => Self::Build(package.parse()?),
            _ => Self::Dependency(text.parse()?),
        })
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule => f.write_str("rule"),
            Self::Lockfile(path) => write!(f, "lockfile:{path}"),
            Self::Project(path) => write!(f, "project:{path}"),
            Self::Base(path) => write!(f, "base:{path}"),
            Self::Provides(package) => write!(f, "provides:{package}"),
            Self::Dependency(package) => package.fmt(f),
            Self::Build(package) => write!(f, "build:{package}"),
        }
    }
}

serde_as_text!(Via);
