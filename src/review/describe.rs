//! A record in a few words. They hold client text as it came, so each output must still make them inert.

use crate::audit::Event;
use crate::audit::record::{Alert, Fetch, PassTerms, RecordNumber, Request, Sandbox};
use crate::config::units::Size;
use crate::model::Route;

/// The values of the `event` field.
pub const EVENTS: [&str; 15] = [
    "request",
    "start",
    "stop",
    "policy",
    "fetch",
    "aborted",
    "sandbox",
    "lockdown",
    "alert",
    "heartbeat",
    "recovered",
    "adopted",
    "sealed",
    "continued",
    "carried",
];

pub fn event_name(event: &Event) -> &'static str {
    match event {
        Event::Request(_) => "request",
        Event::Start { .. } => "start",
        Event::Stop => "stop",
        Event::Policy { .. } => "policy",
        Event::Fetch(_) => "fetch",
        Event::Aborted { .. } => "aborted",
        Event::Sandbox(_) => "sandbox",
        Event::Lockdown { .. } => "lockdown",
        Event::Alert(_) => "alert",
        Event::Heartbeat => "heartbeat",
        Event::Recovered { .. } => "recovered",
        Event::Adopted { .. } => "adopted",
        Event::Sealed { .. } => "sealed",
        Event::Continued { .. } => "continued",
        Event::Carried { .. } => "carried",
        Event::Unknown => "unknown",
    }
}

pub fn describe(event: &Event) -> String {
    match event {
        Event::Request(request) => subject(request),
        Event::Start { version, listen, fill, confinement, replay, .. } => {
            let confinement = if confinement.is_empty() { "nothing".into() } else { confinement.join(", ") };
            let replay = replay.as_ref().map(|sandbox| format!(", replaying {sandbox}")).unwrap_or_default();
            format!("door {version} on {listen}, fill {fill}, confined by {confinement}{replay}")
        }
        Event::Policy { list, policy: Some(policy), .. } => format!("{list} is now {policy:.12}"),
        Event::Policy { list, policy: None, .. } => format!("{list} is gone"),
        Event::Fetch(Fetch { package, sha256, expected: Some(pin), .. }) => {
            format!("{package} arrived as {sha256}, not {pin}, and was thrown away")
        }
        Event::Fetch(Fetch { package, upstream, size, .. }) => format!("{package} from {upstream}, {}", Size(*size)),
        Event::Aborted { request, logs_ago, sent, .. } => {
            format!("the answer to {} ended after {}", RecordNumber(*request, *logs_ago), Size(*sent))
        }
        Event::Sandbox(Sandbox { action, terms: Some(terms), .. }) => {
            format!("{action} with the list {} {}", terms.list, labels(terms)).trim_end().to_owned()
        }
        Event::Sandbox(Sandbox { action, only: Some(only), .. }) => format!("{action} only the pass {:.8}", only.pass),
        Event::Sandbox(Sandbox { action, .. }) => action.to_string(),
        Event::Lockdown { on, .. } => if *on { "on" } else { "off" }.into(),
        Event::Alert(Alert { kind, rule, count: 1, .. }) => format!("{kind}: {rule}"),
        Event::Alert(Alert { kind, rule, count, .. }) => format!("{kind}: {rule}, {count} times"),
        Event::Adopted { first, count } => {
            format!("found unsigned records: {count} from {first} on")
        }
        Event::Recovered { bytes, .. } => format!("cut {} of a record that a crash left unfinished", Size(*bytes)),
        Event::Sealed { next_key } => format!("goes on under the key {next_key}"),
        Event::Continued { previous_key, .. } => format!("follows the log of the key {previous_key}"),
        Event::Carried { revoked, revoked_passes, spent, .. } => {
            let revoked = revoked.len() + revoked_passes.len();
            format!("from earlier logs: {revoked} revoked, {} with a budget in use", spent.len())
        }
        Event::Stop | Event::Heartbeat | Event::Unknown => String::new(),
    }
}

pub fn labels(terms: &PassTerms) -> String {
    terms.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

/// Which file of its package a route asks for, where a package may have several.
pub fn file_name(route: &Route) -> Option<&str> {
    route.get("filename").or(route.get("path"))
}

/// What a request asked for.
fn subject(request: &Request) -> String {
    let Request { method, path, package, route, .. } = request;
    let Some(package) = package else {
        return format!("{method} {path}");
    };
    let part =
        route.as_ref().and_then(|route| route.kind().label).map(|label| format!(" ({label})")).unwrap_or_default();
    if request.asks_for_a_body() { format!("{package}{part}") } else { format!("{method} {package}{part}") }
}

/// Whether the client ended up with the bytes of a package, as opposed to reading about one.
pub fn delivered_package(request: &Request) -> bool {
    request.decision == crate::audit::Decision::Allow
        && request.asks_for_a_body()
        && matches!(request.status, 200 | 206 | 304)
        && request.route.as_ref().is_some_and(|route| route.kind().role.is_package())
}

/// How much of a package's file a response was to carry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Extent {
    Whole,
    Range,
    /// The client said that it had the file already.
    Nothing,
}

impl Extent {
    pub fn of(request: &Request) -> Self {
        match request.status {
            304 => Self::Nothing,
            206 if Some(request.body_bytes()) != request.size => Self::Range,
            _ => Self::Whole,
        }
    }
}
