//! A refusal: the reason for the log, and words for the developer who is blocked.

use crate::audit::Reason;
use crate::config::DEFAULT_LIST;
use crate::model::{FindingKind, Package, Route};
use crate::text::{CLIENT_TEXT_LIMIT, clip, redact, shell_word};

const ARCHIVE: &str = "this page reads as an archive, which an installer could run";

#[derive(Debug, Clone, PartialEq)]
pub struct Denial {
    /// For the log.
    pub reason: Reason,
    /// For the client, who must not learn of tripwires or of its pass's own denials.
    pub shown: Reason,
    pub status: u16,
    pub package: Option<Package>,
    pub message: String,
    /// The tripwire that the request touched.
    pub tripwire: Option<String>,
}

/// What the client is told.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cause {
    NoRule,
    NotLocked,
    NotPinned,
    Denied { rule: String },
    Blocked(FindingKind),
    PageIsArchive,
}

impl Denial {
    pub(super) fn new(list: &str, route: &Route, package: Option<Package>, cause: &Cause) -> Self {
        let shown = match cause {
            Cause::NoRule => Reason::NotAllowed,
            Cause::NotLocked | Cause::NotPinned => Reason::NotPinned,
            Cause::Denied { .. } | Cause::PageIsArchive => Reason::Denied,
            Cause::Blocked(_) => Reason::InstallScript,
        };
        let is_ruled_out = matches!(cause, Cause::Denied { .. } | Cause::Blocked(_));
        let status = match cause {
            // Clients take a missing index for an empty one.
            Cause::PageIsArchive => 403,
            _ => route.ecosystem().protocol().refusal_status(route, is_ruled_out),
        };
        let message = message(list, route, package.as_ref(), cause);
        Self { reason: shown, shown, status, package, message, tripwire: None }
    }
}

/// What a command needs to act on `list`: ` --list NAME`, or nothing.
pub fn list_flag(list: &str) -> String {
    if list == DEFAULT_LIST { String::new() } else { format!(" --list {}", shell_word(list)) }
}

fn message(list: &str, route: &Route, package: Option<&Package>, cause: &Cause) -> String {
    let Some(package) = package.map(Package::to_string) else {
        return match cause {
            Cause::PageIsArchive => format!("{ARCHIVE}. An operator must deny the package whose text it repeats"),
            _ => "this file is not on the allowlist".to_owned(),
        };
    };
    // A name that is cut short would be another package.
    if package.len() > CLIENT_TEXT_LIMIT && !matches!(cause, Cause::Denied { .. }) {
        let start = clip(&package, CLIENT_TEXT_LIMIT);
        return format!("{start}... is not served. An operator can see more with `door suggest`");
    }
    let (package, list) = (clip(&package, CLIENT_TEXT_LIMIT), list_flag(list));
    let argument = format!("{}{list}", shell_word(package));
    match cause {
        Cause::NoRule if redact::is_redacted(package) => {
            format!("{package} is not on the allowlist. An operator can give its whole URL to `door allow`")
        }
        Cause::NoRule => {
            format!("{package} is not on the allowlist. An operator can add it with `door allow {argument}`")
        }
        Cause::NotLocked => format!("{package} has a rule but no pin. An operator must run `door lock{list}`"),
        Cause::NotPinned => {
            let allow = format!("door allow {argument}");
            let particular = route.ecosystem().protocol().why_not_pinned(route, package, &allow);
            particular.unwrap_or_else(|| format!("{package} is not pinned. An operator can add it with `{allow}`"))
        }
        Cause::Denied { rule } => format!("{package} is denied by the allowlist's rule {rule}"),
        Cause::PageIsArchive => format!("{ARCHIVE}, in the entry of {package}. An operator must deny that package"),
        Cause::Blocked(kind) => {
            format!(
                "{package} has install-time code ({kind}) that is not approved. An operator can review it with `door approve {argument}`"
            )
        }
    }
}
