//! Who ordered a revocation, a new pass key or a change of lockdown, and why.

use serde::{Deserialize, Serialize};

use crate::audit::record::AlertKind;

/// What a command says of its order. Nothing vouches for it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Remarks {
    pub by: Option<String>,
    pub why: Option<String>,
}

impl Remarks {
    /// Together they fit a fleet's switch, however they are escaped.
    pub const BY_LIMIT: usize = 100;
    pub const WHY_LIMIT: usize = 500;
}

/// As a record holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub by: String,
    pub why: Option<String>,
}

impl Attribution {
    /// The account comes first, so that no remark can pass for another account, an alert or the fleet.
    pub fn user(uid: u32, remarks: Remarks) -> Self {
        let account = uzers::get_user_by_uid(uid).map_or(uid.to_string(), |user| user.name().display().to_string());
        let person = remarks.by.map(|by| format!(" for {by}")).unwrap_or_default();
        Self { by: format!("user {account}{person}"), why: remarks.why }
    }

    pub fn this_user(remarks: Remarks) -> Self {
        Self::user(uzers::get_effective_uid(), remarks)
    }

    pub fn alert(kind: AlertKind, rule: &str) -> Self {
        Self { by: format!("alert {kind}"), why: Some(crate::text::clip(rule, Remarks::WHY_LIMIT).to_owned()) }
    }

    pub fn is_fleet(&self) -> bool {
        self.by.starts_with("fleet")
    }

    /// `origin` is what the machine that posted the order said of it.
    pub fn fleet(origin: Option<&Self>) -> Self {
        match origin {
            Some(Self { by, why }) => Self { by: format!("fleet, from {by}"), why: why.clone() },
            None => Self { by: "fleet".into(), why: None },
        }
    }
}
