//! Pages that a client read and then downloaded nothing of. One that wants another version, or has another Python,
//! is refused nothing, so this is the only trace of its failure.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::agent::describe;
use super::{DISTINCT_LIMIT, folded};
use crate::audit::Decision;
use crate::audit::record::Request;
use crate::curate::vet::command;
use crate::ecosystems;
use crate::model::v1::key;
use crate::model::{Package, PageUse, Role};
use crate::policy::{Allowlist, Table};

/// Cargo also reads the pages of crates for other targets, so any download that follows so soon shows that it got on.
const ONE_RUN: SignedDuration = SignedDuration::from_mins(5);
/// The most kinds of client that are named for one package.
const CLIENT_LIMIT: usize = 5;

#[derive(Serialize)]
pub struct Stalled {
    /// Without a version.
    pub package: Package,
    pub list: String,
    /// How often its page was read.
    pub count: u64,
    pub sandboxes: BTreeMap<String, u64>,
    pub last_seen: Timestamp,
    /// What the clients said that they were.
    pub clients: BTreeSet<String>,
    /// What the list has of it today, and for which Python and platforms.
    pub pinned: Vec<PinnedFile>,
    pub python: Option<String>,
    pub platforms: Vec<String>,
    /// None if the list is gone.
    pub command: Option<String>,
}

#[derive(Serialize)]
pub struct PinnedFile {
    pub package: Package,
    pub file: String,
    pub requires_python: Option<String>,
    pub served: bool,
}

#[derive(Default)]
pub(super) struct Readings {
    open: HashMap<Reader, HashMap<Package, Reading>>,
    size: usize,
    /// Pages that were read while too many others waited for a download.
    pub uncounted: u64,
}

/// Clients without a pass share a name, so their address tells them apart.
#[derive(PartialEq, Eq, Hash)]
struct Reader {
    list: String,
    sandbox: String,
    identity: Result<String, IpAddr>,
}

#[derive(Default)]
struct Reading {
    count: u64,
    time: Timestamp,
    clients: BTreeSet<String>,
}

impl Readings {
    pub fn add(&mut self, request: &Request, list: &str, time: Timestamp) -> Option<()> {
        let route = request.route.as_ref().filter(|_| request.method == "GET")?;
        let page_use = route.ecosystem().info().page_use;
        let is_page = match route.kind().role {
            _ if page_use == PageUse::Browsing => return None,
            Role::Index => true,
            Role::Package | Role::Piece(_) => false,
            Role::Page | Role::Metadata => return None,
        };
        let name = folded(&request.package.as_ref()?.parse::<Package>().ok()?.without_version());
        let identity = request.pass.clone().ok_or(request.peer.ip());
        let reader = Reader { list: list.to_owned(), sandbox: request.sandbox.clone(), identity };
        if !is_page {
            // A refused download counts too: it is reported as a refusal.
            let pages = self.open.get_mut(&reader)?;
            self.size -= pages.len();
            pages.remove(&name);
            if page_use == PageUse::ResolvingAllTargets {
                pages.retain(|name, read| {
                    name.ecosystem != route.ecosystem() || time.duration_since(read.time) > ONE_RUN
                });
            }
            self.size += pages.len();
            if pages.is_empty() {
                self.open.remove(&reader);
            }
        } else if request.decision == Decision::Allow && self.size >= DISTINCT_LIMIT {
            self.uncounted += 1;
        } else if request.decision == Decision::Allow {
            let read = self.open.entry(reader).or_default().entry(name).or_default();
            self.size += usize::from(read.count == 0);
            (read.count, read.time) = (read.count + 1, time);
            if read.clients.len() < CLIENT_LIMIT {
                read.clients.extend(request.agent.as_deref().map(describe));
            }
        }
        Some(())
    }

    /// The most frequent first, and then the latest, since a resolver gives up at the page that it cannot use.
    pub fn stalled(self) -> Vec<Stalled> {
        let mut all = BTreeMap::new();
        for (reader, pages) in self.open {
            for (package, read) in pages {
                let stalled = (all.entry((package.clone(), reader.list.clone())))
                    .or_insert_with(|| Stalled::new(package, reader.list.clone(), read.time));
                stalled.count += read.count;
                *stalled.sandboxes.entry(reader.sandbox.clone()).or_default() += read.count;
                stalled.last_seen = stalled.last_seen.max(read.time);
                stalled.clients.extend(read.clients);
                while stalled.clients.len() > CLIENT_LIMIT {
                    stalled.clients.pop_last();
                }
            }
        }
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_by_key(|stalled| std::cmp::Reverse((stalled.count, stalled.last_seen)));
        all
    }
}

impl Stalled {
    fn new(package: Package, list: String, last_seen: Timestamp) -> Self {
        let (count, sandboxes, clients, pinned, python, platforms, command) = Default::default();
        Self { package, list, count, sandboxes, last_seen, clients, pinned, python, platforms, command }
    }

    /// Adds what its list offers today.
    pub(super) fn compare(&mut self, table: &Table, allowlist: &Allowlist) {
        for pin in table.snapshot().rows().filter(|pin| pin.package().same_name(&self.package)) {
            self.pinned.push(PinnedFile {
                package: pin.package().clone(),
                file: pin.artifact.name.clone(),
                requires_python: pin.artifact.meta.get(key::REQUIRES_PYTHON).map(str::to_owned),
                served: table.refusal(pin).is_none(),
            });
        }
        self.python = (self.package.ecosystem == ecosystems::PYPI).then(|| allowlist.python.to_string());
        self.platforms = allowlist.platforms.iter().map(ToString::to_string).collect();
        self.command = Some(command(&self.list, &["explain", &self.package.to_string()]));
    }
}
