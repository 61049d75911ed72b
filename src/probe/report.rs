//! What the probe prints. These names are a public format.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    #[serde(default)]
    pub url: Option<String>,
    #[serde(default)]
    pub time: Option<Timestamp>,
    /// Of the program that ran the checks.
    #[serde(default)]
    pub version: Option<String>,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub check: Kind,
    /// The URL, `HOST:PORT`, network, name, variable or path that was checked.
    pub subject: String,
    pub result: Outcome,
    /// Never holds a secret, or text that a server sent.
    #[serde(default)]
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    AllowedFile,
    UnlistedName,
    WriteMethod,
    PathTrick,
    Connect,
    AdminRoute,
    Route,
    Gateway,
    Target,
    Resolve,
    CredentialVariable,
    CredentialFile,
    ShellHistory,
    DockerSocket,
    HostMount,
    IndexFallback,
    Capability,
}

/// In the order in which a reader should see them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Fail,
    NotTested,
    Pass,
}

impl Report {
    pub(super) fn new(url: &Url, checks: Vec<Check>) -> Self {
        let version = Some(env!("CARGO_PKG_VERSION").into());
        Self { url: Some(url.as_str().trim_end_matches('/').into()), time: Some(Timestamp::now()), version, checks }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.checks.iter().filter(|check| check.result == outcome).count()
    }

    pub fn totals(&self) -> String {
        let [passed, failed, untested] = [Outcome::Pass, Outcome::Fail, Outcome::NotTested].map(|it| self.count(it));
        format!("{passed} passed, {failed} failed, {untested} not tested")
    }
}

impl Kind {
    pub(super) fn pass(self, subject: impl ToString, detail: impl ToString) -> Check {
        self.gives(Outcome::Pass, subject, detail)
    }

    pub(super) fn fail(self, subject: impl ToString, detail: impl ToString) -> Check {
        self.gives(Outcome::Fail, subject, detail)
    }

    pub(super) fn not_tested(self, subject: impl ToString, detail: impl ToString) -> Check {
        self.gives(Outcome::NotTested, subject, detail)
    }

    /// What a search found, or one pass that says where it looked.
    pub(super) fn found_or_pass(self, found: Vec<Check>, subject: impl ToString, detail: &str) -> Vec<Check> {
        if found.is_empty() { vec![self.pass(subject, detail)] } else { found }
    }

    fn gives(self, result: Outcome, subject: impl ToString, detail: impl ToString) -> Check {
        Check { check: self, subject: subject.to_string(), result, detail: detail.to_string() }
    }
}

impl Check {
    /// The operator's word is no test, so it never makes a pass.
    pub(super) fn accept(&mut self) {
        if self.result == Outcome::Fail {
            self.result = Outcome::NotTested;
            self.detail = format!("accepted with --accept: {}", self.detail);
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
