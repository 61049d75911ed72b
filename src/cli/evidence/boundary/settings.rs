//! What the settings mean for the boundary: who is let in, what leaves, and which promises are weakened.

use std::collections::BTreeSet;

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use url::Url;

use super::source::Source;
use crate::config::{Config, Fill};
use crate::error::Result;
use crate::model::{Ecosystem, Pins};
use crate::policy::allowlist::Scripts;

/// Something that leaves the door.
#[derive(Serialize)]
pub struct Flow {
    /// Without a path, which may be a secret.
    pub to: String,
    pub what: &'static str,
    pub when: &'static str,
    /// Whether a sandbox can make it happen.
    pub sandbox_can_cause: bool,
}

#[derive(Serialize)]
pub struct Weakness {
    pub setting: String,
    /// Its number among the seven.
    pub promise: u8,
    pub effect: String,
}

pub fn clients(source: &Source) -> Vec<String> {
    if source.is_replaying() {
        return vec!["any client that reaches the door, with or without a pass".into()];
    }
    let (config, list) = (&source.config, &source.table.snapshot().list);
    let networks = config.network.iter().filter(|network| network.list == *list);
    let anonymous = config.anonymous.iter().filter(|name| *name == list);
    (["sandboxes with a pass for this list, which may narrow it".into()].into_iter())
        .chain(["those whose relay holds such a pass, as in `door run`".into()])
        .chain(networks.map(|network| format!("clients in {}", network.cidr)))
        .chain(anonymous.map(|_| "any other client that reaches the door".into()))
        .collect()
}

pub fn flows(source: &Source) -> Vec<Flow> {
    let (config, fill) = (&source.config, source.fill());
    let on_demand = fill == Fill::OnDemand;
    let when = if on_demand { "at a file's first request" } else { "at start and reload, ahead of use" };
    let registries = config.upstream.registries().flat_map(|(_, _, upstream)| {
        upstream.repository().archives.into_iter().chain([upstream.url.clone()]).map(|url| origin(url.as_str()))
    });
    let sites =
        Pins::of(&source.table.snapshot().pins, Ecosystem::of_urls()).all().map(|row| origin(&row.package().name));
    let upstreams = BTreeSet::from_iter(registries.chain(sites).filter(|_| fill != Fill::Never));
    let what = "requests for pinned files, built from the lock; its links may lead to other public HTTPS hosts";
    let mut flows =
        Vec::from_iter(upstreams.into_iter().map(|to| Flow { to, what, when, sandbox_can_cause: on_demand }));
    let mut add = |to: Option<String>, what, when, sandbox_can_cause| {
        flows.extend(to.map(|to| Flow { to, what, when, sandbox_can_cause }));
    };
    add(hook(config.alerts.webhook()), "a sandbox's name, a rule and a record's number", "at each alert", true);
    add(hook(config.audit.webhook()), "the log's signed checkpoint", "on a timer", false);
    let bucket = config.fleet.as_ref().map(|fleet| match &fleet.endpoint {
        Some(endpoint) => format!("{} at {}", fleet.bucket, origin(endpoint.as_str())),
        None => fleet.bucket.to_string(),
    });
    add(
        bucket,
        "pinned files, revocations, and the log with its methods, paths and user agents",
        "as they arise",
        true,
    );
    flows
}

fn hook(url: Result<Option<SecretString>>) -> Option<String> {
    match url {
        Ok(url) => url.map(|url| origin(url.expose_secret())),
        Err(_) => Some("a webhook whose variable is not set for this command".into()),
    }
}

fn origin(url: &str) -> String {
    Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

pub fn weaknesses(source: &Source) -> Vec<Weakness> {
    let (config, snapshot) = (&source.config, source.table.snapshot());
    let mut found = Vec::new();
    let mut add = |promise, setting: &str, effect: &str| {
        found.push(Weakness { setting: setting.into(), promise, effect: effect.into() });
    };
    for (setting, effect) in loose_upstreams(config) {
        add(1, &setting, &effect);
    }
    if source.fill() == Fill::OnDemand {
        let effect =
            "A sandbox can signal which pinned file it wants, and when, to the registry and to other sandboxes.";
        add(3, "fill = \"on-demand\"", effect);
    }
    if source.is_replaying() {
        add(4, "serve --replay", "Every client is served without a pass: no name, budget or revocation.");
        add(5, "serve --replay", "Install-time code that the run got is served again, whatever is approved today.");
    } else if let Some(list) = &config.anonymous {
        let from = if source.is_local() { "on this machine" } else { "from any address" };
        let effect = format!("A client {from} can use that list without a pass: no name, budget or revocation.");
        add(4, &format!("anonymous = {list:?}"), &effect);
    }
    for network in config.network.iter().filter(|_| !source.is_replaying()) {
        let effect = format!("Its clients use the list {} under one name, with no budget or revocation.", network.list);
        add(4, &format!("[[network]] cidr = \"{}\"", network.cidr), &effect);
    }
    if config.tls.is_none() && !source.is_local() {
        add(4, "no [tls]", "Tokens and pages cross the network in the clear, so sandboxes must not share one.");
    }
    if let Some(listen) = source.open_metrics() {
        let effect = "Sandboxes that reach this port can signal to each other through its counters.";
        add(4, &format!("[metrics] listen = \"{listen}\""), effect);
    }
    if config.limits.connections_per_identity >= config.limits.connections {
        add(
            4,
            "connections_per_identity >= connections",
            "One sandbox can take every connection, and so shut the others out.",
        );
    }
    if config.fleet.is_some() {
        let effect = "The log holds the sandboxes' methods, paths and user agents, so one can write to whoever reads the bucket.";
        add(3, "[fleet]", effect);
    }
    if config.fleet.iter().flat_map(|fleet| &fleet.endpoint).any(|endpoint| endpoint.scheme() == "http") {
        add(
            3,
            "[fleet] endpoint over plain http",
            "The log, with the sandboxes' paths, crosses the network in the clear.",
        );
    }
    if snapshot.scripts == Scripts::Allow {
        add(5, "scripts = \"allow\"", "Install-time code is served without approval.");
    }
    if !config.confine {
        add(7, "confine = false", "The gate may run unconfined, and then a flaw in it could lead out.");
    }
    for measure in &config.waive_confinement {
        add(7, &format!("waive_confinement = [{:?}]", measure.name()), measure.risk());
    }
    for kind in config.alerts.lockdown_on.iter().filter(|kind| kind.is_a_sandboxs_doing()) {
        add(4, &format!("lockdown_on = [\"{kind}\"]"), "One sandbox can shut the door on all the others.");
    }
    if let lacks @ [_, ..] = &source.lacks()[..] {
        add(7, &format!("the gate runs without {}", lacks.join(", ")), "A flaw in the gate could lead out.");
    }
    found
}

/// Settings that let more parties decide what `door lock` pins.
fn loose_upstreams(config: &Config) -> Vec<(String, String)> {
    let trusted = |table: &str, hosts: &[String]| {
        let effect = "Links may lead there, although that need not be public HTTPS.";
        (!hosts.is_empty()).then(|| (format!("[upstream.{table}] trusted_hosts = {hosts:?}"), effect.into()))
    };
    let registries = config.upstream.registries().flat_map(|(ecosystem, key, upstream)| {
        let table = format!("{ecosystem}.{key}");
        let is_unsigned = upstream.repository().unsigned;
        let unsigned = is_unsigned.then(|| {
            (format!("[upstream.{table}] unsigned = true"), "Its mirror alone chooses what gets pinned.".into())
        });
        let is_signed = ecosystem.info().has_suites && !is_unsigned;
        let plain = (upstream.url.scheme() == "http" && !is_signed).then(|| {
            let effect =
                "Whoever is on the path can choose what gets pinned, and read its credentials. Pins still hold.";
            (format!("[upstream.{table}] over plain http"), effect.into())
        });
        let unchecked = (upstream.checksum_db.as_deref() == Some("off")).then(|| {
            (
                format!("[upstream.{table}] checksum_db = \"off\""),
                "Without a go.sum, its proxy alone chooses what gets pinned.".into(),
            )
        });
        [plain, unsigned, unchecked, trusted(&table, &upstream.trusted_hosts)]
    });
    registries.chain([trusted("file", &config.upstream.file.trusted_hosts)]).flatten().collect()
}
