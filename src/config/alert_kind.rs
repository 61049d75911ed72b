//! The kinds of alert, as `[alerts] lockdown_on` and the log both spell them.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AlertKind {
    Tripwire,
    HashMismatch,
    WriteMethod,
    RefusalBurst,
    Budget,
    GateCrash,
}

impl AlertKind {
    /// Whether any sandbox can raise it at will.
    pub fn is_a_sandboxs_doing(self) -> bool {
        !matches!(self, Self::HashMismatch | Self::GateCrash)
    }
}
