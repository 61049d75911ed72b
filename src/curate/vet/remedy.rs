//! The command that would end a refusal.

use crate::audit::Reason;
use crate::config::DEFAULT_LIST;
use crate::ecosystem::{Ecosystem, Package};
use crate::policy::Snapshot;
use crate::text::{redact, shell_word};

/// `door WORDS...` for a list, ready to paste into a shell.
pub fn command(list: &str, words: &[&str]) -> String {
    let for_list = if list == DEFAULT_LIST { &[][..] } else { &["--list", list] };
    let words: Vec<_> = ["door"].iter().chain(words).chain(for_list).map(|word| shell_word(word)).collect();
    words.join(" ")
}

/// There is none for what an operator has ruled out: a denial, or any version of a name that has a tripwire.
pub fn remedy(snapshot: &Snapshot, package: &Package, reason: Reason) -> Option<String> {
    if snapshot.tripwires.iter().any(|tripwire| tripwire.matches_name(package))
        || snapshot.deny.iter().any(|denial| denial.matches(package))
    {
        return None;
    }
    // To cargo a bare version is a range, whose newest match may be another.
    let rule = match (package.ecosystem, &package.version) {
        (Ecosystem::Cargo, Some(version)) => format!("cargo:{}@={version}", package.name),
        _ => package.to_string(),
    };
    let list = &snapshot.list;
    match reason {
        Reason::InstallScript => Some(command(list, &["approve", &package.to_string()])),
        Reason::NotAllowed | Reason::NotPinned if snapshot.unlocked.iter().any(|name| name.same_name(package)) => {
            Some(command(list, &["lock"]))
        }
        // Only the client has the whole URL.
        _ if redact::is_redacted(&package.name) => None,
        Reason::NotAllowed | Reason::NotPinned => Some(command(list, &["allow", &rule])),
        _ => None,
    }
}
