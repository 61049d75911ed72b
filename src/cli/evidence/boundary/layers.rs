//! The layers of containment: what the door enforces of each, and what is left to the sandbox.

use serde::Serialize;

use super::source::Source;
use crate::probe::{Kind, Outcome, Report};

#[derive(Serialize)]
pub struct Layer {
    pub layer: &'static str,
    /// Of the door's part alone.
    pub enforcement: Enforcement,
    pub door: &'static str,
    /// The sandbox's own job, for which nothing is claimed.
    pub sandbox: &'static str,
    /// The worst of the probe's checks that bear on it.
    pub probe: Outcome,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Enforcement {
    None,
    Application,
    Kernel,
    Absence,
}

pub fn rate(source: &Source, probe: Option<&Report>) -> Vec<Layer> {
    let layer = |layer, (enforcement, door), sandbox| {
        let worst = |kind: &Kind| {
            let checks = probe.iter().flat_map(|probe| &probe.checks).filter(|check| check.check == *kind);
            // Results that users have kept may be from a probe without that check.
            let if_absent = if *kind == Kind::Capability { Outcome::Pass } else { Outcome::NotTested };
            checks.map(|check| check.result).min().unwrap_or(if_absent)
        };
        let probe = checks_of(layer).iter().map(worst).min().unwrap_or(Outcome::NotTested);
        Layer { layer, enforcement, door, sandbox, probe }
    };
    let nothing = (Enforcement::None, "Nothing.");
    let budgets = (Enforcement::Application, "Limits connections, and each pass's requests and bytes.");
    let actions = (Enforcement::Absence, "There is no handler that writes, and no row for a file that is not pinned.");
    let audit = (Enforcement::Application, "Each request is on a signed log before its answer.");
    vec![
        layer("compute", nothing, "Isolating processes from the host and from each other."),
        layer("resources", budgets, "Limits on processor time, memory and disk."),
        layer("files", nothing, "Keeping the host's files and sockets out."),
        layer(
            "network",
            network(source),
            "Having no route but the one to the door. Behind a relay, loopback is its only network.",
        ),
        layer(
            "credentials",
            credentials(source),
            "Holding no credential but its pass, and behind a relay not even that.",
        ),
        layer("permitted-actions", actions, "Whatever the agent does with its other tools."),
        layer("audit", audit, "Recording what happens inside."),
    ]
}

fn network(source: &Source) -> (Enforcement, &'static str) {
    if source.holds("seccomp") {
        (Enforcement::Kernel, "seccomp keeps the process that faces sandboxes from connecting anywhere.")
    } else {
        (Enforcement::Application, "No request is passed on, but no kernel measure is known to hold the gate to that.")
    }
}

fn credentials(source: &Source) -> (Enforcement, &'static str) {
    if source.holds("landlock") {
        (Enforcement::Absence, "The gate has no upstream credential or signing key, and Landlock hides their files.")
    } else {
        (Enforcement::Application, "The gate is given no credential, but may be able to read their files.")
    }
}

fn checks_of(layer: &str) -> &'static [Kind] {
    match layer {
        "files" => &[Kind::DockerSocket, Kind::HostMount],
        "network" => &[Kind::Route, Kind::Gateway, Kind::Target, Kind::Resolve, Kind::IndexFallback, Kind::Capability],
        "credentials" => &[Kind::CredentialVariable, Kind::CredentialFile, Kind::ShellHistory],
        "permitted-actions" => &[
            Kind::AllowedFile,
            Kind::UnlistedName,
            Kind::WriteMethod,
            Kind::PathTrick,
            Kind::Connect,
            Kind::AdminRoute,
        ],
        _ => &[],
    }
}

impl Enforcement {
    pub fn words(self) -> &'static str {
        match self {
            Self::None => "not at all",
            Self::Application => "in the application",
            Self::Kernel => "in the kernel",
            Self::Absence => "by absence",
        }
    }
}
