//! Commands to suggest, which must run as they are printed.

use std::path::Path;
use std::sync::OnceLock;

use crate::audit::Reason;
use crate::model::{Package, Pins, Route, Spec};
use crate::policy::{Snapshot, list_flag};
use crate::text::{redact, shell_word};

/// The commands that act on the list `default` unless they are told another.
const FOR_A_LIST: [&str; 6] = ["allow", "approve", "explain", "lock", "remove", "scan"];

/// This process's own `--config`. It is the same for every message, however deep that is made.
static CONFIG_FLAG: OnceLock<String> = OnceLock::new();

pub fn set_config_flag(path: &Path) {
    CONFIG_FLAG.get_or_init(|| format!(" --config {}", shell_word(&path.to_string_lossy())));
}

/// With a space before it, or empty.
pub fn config_flag() -> &'static str {
    CONFIG_FLAG.get().map_or("", String::as_str)
}

/// A message about `list`, with the flags that each `door` command between its backticks lacks.
pub fn complete_commands(message: &str, list: &str) -> String {
    let complete = |(index, part): (usize, &str)| {
        let Some(rest) = part.strip_prefix("door ").filter(|_| index > 0) else { return part.to_owned() };
        let words: Vec<_> = rest.split(' ').collect();
        let needs_list =
            FOR_A_LIST.contains(&words[0]) && !words.contains(&"--list") && !rest.starts_with("lock --all");
        let list = if needs_list { list_flag(list) } else { String::new() };
        format!("{part}{list}{}", if words.contains(&"--config") { "" } else { config_flag() })
    };
    message.split('`').enumerate().map(complete).collect::<Vec<_>>().join("`")
}

/// `door WORDS...` for a list, ready to paste into a shell.
pub fn command(list: &str, words: &[&str]) -> String {
    let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    format!("door {}{}{}", words.join(" "), list_flag(list), config_flag())
}

/// There is none for what an operator has ruled out: a denial, or any version of a name that has a tripwire.
pub fn remedy(snapshot: &Snapshot, package: &Package, reason: Reason) -> Option<String> {
    if snapshot.tripwires.iter().any(|tripwire| tripwire.matches_name(package))
        || snapshot.deny.iter().any(|denial| denial.matches(package))
    {
        return None;
    }
    let rule = Spec::exactly(package).to_string();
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

/// For a route that is not pinned, where allowing its package would not do.
pub fn particular_remedy(snapshot: &Snapshot, route: &Route) -> Option<String> {
    let words = route.ecosystem().protocol().allowing(route, Pins::of(&snapshot.pins, route.ecosystem()))?;
    Some(command(&snapshot.list, &Vec::from_iter(["allow"].into_iter().chain(words.iter().map(String::as_str)))))
}
