//! The measures that confine the gate.

use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    NoNewPrivileges,
    NoCapabilities,
    ResourceLimits,
    Landlock,
    Seccomp,
}

impl Measure {
    pub const fn name(self) -> &'static str {
        match self {
            Self::NoNewPrivileges => "no-new-privileges",
            Self::NoCapabilities => "no-capabilities",
            Self::ResourceLimits => "resource-limits",
            Self::Landlock => "landlock",
            Self::Seccomp => "seccomp",
        }
    }

    /// What a taken-over gate can do without it.
    pub fn risk(self) -> &'static str {
        match self {
            Self::NoNewPrivileges | Self::NoCapabilities => {
                "A taken-over gate may keep or gain the privileges of root."
            }
            Self::ResourceLimits => "A taken-over gate can use up the machine's memory.",
            Self::Landlock => {
                "A taken-over gate can read the door's keys, credential files and log, and pass them to a sandbox."
            }
            Self::Seccomp => "A taken-over gate may be able to connect out, and to start programs.",
        }
    }
}
