//! The part of the configuration that the gate gets. It has no credential, and no upstream's address.

use std::collections::BTreeSet;

use super::Keeper;
use super::authority::{Authority, read_certificates};
use super::lists::Compilation;
use crate::config::{Config, Fill, Tls};
use crate::error::Result;
use crate::link::{NetworkRule, Settings};

impl Keeper {
    /// Reads or signs the certificates, so it blocks.
    pub(super) fn settings(&self, config: &Config, lists: &Compilation) -> Result<Settings> {
        let replaying = self.replay.is_some();
        let mut networks: Vec<_> = config
            .network
            .iter()
            .filter(|_| !replaying)
            .map(|network| NetworkRule { cidr: network.cidr, name: network.name(), list: network.list.clone() })
            .collect();
        networks.sort_by_key(|network| std::cmp::Reverse(network.cidr.prefix_len()));
        let mut settings = Settings {
            lists: lists.iter().map(|(name, list)| (name.clone(), list.status.policy)).collect(),
            anonymous: if replaying { lists.keys().next().cloned() } else { config.anonymous.clone() },
            networks,
            url: config.url.as_ref().map(|_| config.client_url()),
            on_demand: config.fill == Fill::OnDemand && !replaying,
            ignore_tokens: replaying,
            limits: config.limits,
            ..Settings::default()
        };
        settings.tls = match &config.tls {
            Some(Tls { cert: Some(cert), key: Some(key) }) => Some(read_certificates(cert, key)?),
            Some(_) => {
                let (listen, host) =
                    (self.listen.ip().to_string(), rustix::system::uname().nodename().to_string_lossy().into_owned());
                let own = ["localhost", "127.0.0.1", "::1", &listen, &host];
                let names: BTreeSet<_> = config
                    .url
                    .iter()
                    .filter_map(|url| url.host_str())
                    .chain(own)
                    .filter(|name| name.is_ascii() && !name.is_empty())
                    .collect();
                Some(Authority::open(&config.state)?.certify(&names.into_iter().collect::<Vec<_>>())?)
            }
            None => None,
        };
        // Even with no proxy port, since relays offer one.
        settings.aliases = config.upstream.aliases();
        let authority = match Authority::open(&config.state) {
            Err(error) if self.proxy.is_none() => {
                tracing::warn!("relays will get no HTTPS on their proxy port: {error}");
                return Ok(settings);
            }
            authority => authority?,
        };
        let hosts: BTreeSet<_> = settings
            .aliases
            .iter()
            .map(|alias| &alias.host)
            .chain(lists.values().flat_map(|list| &list.hosts))
            .collect();
        settings.proxy_tls =
            hosts.into_iter().map(|host| Ok((host.clone(), authority.certify(&[host])?))).collect::<Result<_>>()?;
        Ok(settings)
    }

    pub(super) fn is_local(&self) -> bool {
        [self.listen].iter().chain(&self.proxy).all(|address| address.ip().to_canonical().is_loopback())
    }

    /// What weakens a promise, or will surprise a client.
    pub(super) fn warnings(&self, config: &Config, lists: &Compilation) -> Vec<String> {
        let mut warnings = Vec::new();
        if config.fill == Fill::OnDemand {
            warnings.push("fill = \"on-demand\": a sandbox can signal which pinned file it wants, and when, to the registry and to other sandboxes".into());
        }
        if config.anonymous.is_some() && !self.is_local() {
            warnings.push("anonymous clients are allowed beyond loopback, and have no budget. Set `anonymous = false` and give each sandbox a pass".into());
        }
        let gate = self.gate_status.lock().clone();
        if gate.pid.is_some() && gate.confinement.len() < crate::link::FromGate::MEASURES.len() {
            let why = match config.confine {
                false => "confine = false".into(),
                true if gate.lacks().is_empty() => {
                    format!("waive_confinement = {:?}", config.waived())
                }
                true => "this system lacks what that needs".into(),
            };
            warnings
                .push(format!("the gate is not fully confined ({why}), so a flaw in it could lead out of the sandbox"));
        }
        let log = crate::audit::Folder::at(config.state.audit());
        if let Some(list) = lists.values().find(|list| !log.policy_path(list.status.policy).exists()) {
            warnings.push(format!(
                "the log lacks the snapshot of the list {}, and so fails `door audit verify`. Run `door reload` before \
                 you change that list",
                list.status.name
            ));
        }
        if self.store_watch.is_unusable() {
            warnings.push(
                "a folder of the store is gone, and cannot be made again. Remove the file or the broken link in its \
                 place, which the door's own output names"
                    .into(),
            );
        }
        let named: BTreeSet<_> =
            config.anonymous.iter().chain(config.network.iter().map(|network| &network.list)).collect();
        for name in named.into_iter().filter(|name| self.replay.is_none() && !lists.contains_key(*name)) {
            warnings.push(format!(
                "there is no allowlist `{name}` in {}, so its clients are refused everything",
                config.allowlists.display()
            ));
        }
        for list in lists.values().map(|list| &list.status).filter(|list| !list.unlocked.is_empty()) {
            let more =
                if list.unlocked.len() > 1 { format!(" and {} more", list.unlocked.len() - 1) } else { String::new() };
            warnings.push(format!(
                "the list {0} has a rule but no pin for {1}{more}: run `door lock --list {0}`",
                list.name, list.unlocked[0]
            ));
        }
        warnings
    }
}
