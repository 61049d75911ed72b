//! Brings a version's `go.mod` and ZIP, each checked against a `go.sum` or the checksum database.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use jiff::Timestamp;

use super::go_mod::GoMod;
use super::go_sum::{Entry, GoInputs};
use super::inspect::h1;
use super::reviewer::zip_subject;
use super::rule::GoRule;
use super::spelling::Kind;
use super::sumdb::Database;
use super::upstream::Proxy;
use super::{GO, key};
use crate::digest::Blob;
use crate::error::{AtPath, Error, Result};
use crate::model::{Artifact, DEFAULT_UPSTREAM, Meta, Package, Row};
use crate::policy::Wanted;
use crate::resolve::{Budget, Claims, Dates, Job, Memo, Request, changed_hash, require_upstream};
use crate::text::printable;

/// Of all the `go.mod` files that one list leads to.
const READ_LIMIT: usize = 64 << 20;
const ENTRY_LIMIT: usize = 1_000_000;

pub struct Files<'a> {
    pub job: &'a Job,
    owners: Owners,
    /// What the lock has, and those of the lists that this one extends, by artifact.
    old: HashMap<&'a str, Row<'a>>,
    stated: HashMap<&'a Package, Vec<&'a Entry>>,
    go_mods: Memo<Package, Option<(Artifact, Arc<GoMod>)>>,
    records: Memo<Package, Option<String>>,
    bytes_read: Budget,
    entries_read: Budget,
}

/// The upstream of each module that a rule speaks for.
pub struct Owners {
    claims: Claims,
    /// A private owner's other modules must not be asked of a public proxy.
    others: HashMap<String, String>,
}

impl Owners {
    pub fn of(request: &Request) -> Result<Self> {
        let rules = request.family.iter().rev().flat_map(|list| list.allowlist.rules::<GoRule>());
        let others = rules.filter_map(|rule| Some((owner(&rule.name), rule.terms.upstream.clone()?)));
        Ok(Self { claims: request.claims()?, others: others.filter(|(_, key)| key != DEFAULT_UPSTREAM).collect() })
    }

    pub fn upstream(&self, name: &str) -> Option<&str> {
        self.claims.of(GO, name).or_else(|| self.others.get(&owner(name)).map(String::as_str))
    }
}

/// `HOST/OWNER` of a forge's path, and the host of a shorter one.
fn owner(name: &str) -> String {
    let parts = Vec::from_iter(name.split('/'));
    parts[..if parts.len() > 2 { 2 } else { 1 }].join("/")
}

pub fn dates(request: &Request, name: &str) -> Dates {
    let rules = request.allowlist().rules::<GoRule>().iter().filter(|rule| rule.name == name);
    request.dates(rules.map(|rule| rule.terms.min_age))
}

impl<'a> Files<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        let rows = job.request.family.iter().rev().flat_map(|list| list.lock.of(GO)).flat_map(|pin| pin.rows());
        let mut stated = HashMap::<_, Vec<_>>::new();
        job.request
            .inputs::<GoInputs>()
            .entries()
            .for_each(|(_, package, entry)| stated.entry(package).or_default().push(entry));
        let (go_mods, records) = Default::default();
        let budget = |limit, what| {
            Budget::new(limit, format!("the list's modules have over {what}. Split it, and use `extends`"))
        };
        let bytes_read = budget(READ_LIMIT, "64 MiB of go.mod files");
        let entries_read = budget(ENTRY_LIMIT, "a million requirements and retractions");
        let old = rows.map(|row| (row.artifact.name.as_str(), row)).collect();
        Ok(Self { job, owners: Owners::of(&job.request)?, old, stated, go_mods, records, bytes_read, entries_read })
    }

    pub fn upstream(&self, name: &str) -> &str {
        self.owners.upstream(name).unwrap_or(DEFAULT_UPSTREAM)
    }

    pub fn proxy(&self, name: &str) -> Result<Proxy<'a>> {
        require_upstream(&self.job.session.config, GO, self.upstream(name), &format!("go:{name}"))?;
        Proxy::at(&self.job.session.upstreams, self.upstream(name))
    }

    pub fn old(&self, package: &Package, kind: Kind) -> Option<Row<'a>> {
        let row = self.old.get(&*kind.artifact_name(package)).copied();
        row.filter(|row| row.pin.upstream.as_deref() == Some(self.upstream(&package.name)))
    }

    /// `None` if the upstream lacks it.
    pub async fn go_mod(&self, package: &Package) -> Result<Option<(Artifact, Arc<GoMod>)>> {
        let read = async {
            let Some((bytes, uploaded)) = self.read_go_mod(package).await? else { return Ok(None) };
            self.bytes_read.spend(bytes.len())?;
            let (blob, parsed) = (Blob::of(&bytes), GoMod::parse(&String::from_utf8_lossy(&bytes)));
            // The pin of each requirement repeats this module's name.
            self.entries_read
                .spend(parsed.entries() * (1 + (package.name.len() + package.version_text().len()) / 128))?;
            let artifact = self.checked(package, Kind::Mod, blob, h1([("go.mod", blob.sha256)])).await?;
            if !self.job.dry_run {
                self.proxy(&package.name)?.keep_go_mod(package, bytes).await?;
            }
            Ok(Some((Artifact { uploaded, ..artifact }, Arc::new(parsed))))
        };
        self.go_mods.get(package.clone(), Box::pin(read)).await
    }

    /// `None` if the upstream lacks it.
    pub async fn zip(&self, package: &Package) -> Result<Option<Artifact>> {
        let (old, session) = (self.old(package, Kind::Zip), &self.job.session);
        let blob = match old {
            Some(Row { artifact, .. }) if self.job.is_intact() => {
                let hash = artifact.meta.get(key::H1).unwrap_or_default().to_owned();
                let findings = artifact.findings.clone();
                return Ok(Some(Artifact { findings, ..self.checked(package, Kind::Zip, artifact.blob, hash).await? }));
            }
            Some(row) => {
                self.proxy(&package.name)?.fill(&Wanted::of(row, None)).await.map(|()| Some(row.artifact.blob))?
            }
            None if self.job.from_pins => None,
            None => self.proxy(&package.name)?.download_zip(package).await?,
        };
        let Some(blob) = blob else { return Ok(None) };
        let inspected = session.examine(zip_subject(package), blob).await?;
        let Some(hash) = inspected.metadata else {
            let why = Vec::from_iter(inspected.findings.iter().map(ToString::to_string)).join("; ");
            return Err(Error::failed(format!(
                "{package} has no certain hash, since its ZIP is {why}. Deny it, or tell its owner"
            )));
        };
        let hash = session
            .inspect(move |_, store| io::read_to_string(store.require(hash)?).at("read", store.folder()))
            .await?;
        self.checked(package, Kind::Zip, blob, hash).await.map(Some)
    }

    async fn read_go_mod(&self, package: &Package) -> Result<Option<(Vec<u8>, Option<Timestamp>)>> {
        let (old, store) = (self.old(package, Kind::Mod), &self.job.session.store);
        let stored = old.map(|row| store.read(row.sha256())).transpose()?.flatten();
        let bytes = match stored {
            Some(mut file) => {
                let mut bytes = Vec::new();
                io::copy(&mut file, &mut bytes).at("read", store.folder())?;
                Some(bytes)
            }
            None if self.job.from_pins && old.is_none() => None,
            None => self.proxy(&package.name)?.go_mod(package).await?,
        };
        let Some(bytes) = bytes else { return Ok(None) };
        let uploaded = match old {
            Some(row) => row.artifact.uploaded,
            None => self.proxy(&package.name)?.info(package).await?.and_then(|info| info.time),
        };
        Ok(Some((bytes, uploaded)))
    }

    /// As in the go command, a hash that a `go.sum` has is not looked up.
    async fn checked(&self, package: &Package, kind: Kind, blob: Blob, hash: String) -> Result<Artifact> {
        let (name, old) = (kind.artifact_name(package), self.old(package, kind));
        if let Some(old) = old.filter(|old| old.artifact.blob != blob) {
            return Err(changed_hash(package, &name, old.sha256(), blob.sha256));
        }
        let stated = |entry: &&Entry| {
            Some((entry.place.clone(), if kind == Kind::Mod { &entry.mod_hash } else { &entry.zip_hash }.clone()?))
        };
        let mut claims = Vec::from_iter(self.stated.get(package).into_iter().flatten().filter_map(stated));
        if claims.is_empty() && !(old.is_some() && self.job.is_intact()) {
            let start = format!(
                "{} {}{} ",
                package.name,
                package.version_text(),
                if kind == Kind::Mod { "/go.mod" } else { "" }
            );
            let own =
                |lines: String| lines.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or("none").to_owned();
            claims.extend(self.record(package).await?.map(|lines| ("the checksum database".to_owned(), own(lines))));
        }
        if let Some((place, other)) = claims.iter().find(|(_, other)| *other != hash) {
            let (hash, other) = (printable(&hash), printable(other));
            return Err(Error::failed(format!(
                "hash mismatch: {name} has {hash}, but {place} gives {other}. Find out which is wrong before you pin it"
            )));
        }
        Ok(Artifact { meta: Meta::of([(key::H1, Some(hash))]), ..Artifact::new(name, blob) })
    }

    /// `None` if its upstream has no checksum database.
    async fn record(&self, package: &Package) -> Result<Option<String>> {
        let look_up = async {
            let proxy = self.proxy(&package.name)?;
            let mut all = self.job.session.config.upstream.registries();
            let setting = all
                .find(|(ecosystem, key, _)| *ecosystem == GO && **key == proxy.remote.key)
                .and_then(|(.., it)| it.checksum_db.clone());
            match Database::of(&proxy, setting.as_deref()).await? {
                Some(database) => database.look_up(package).await.map(Some),
                None => Ok(None),
            }
        };
        self.records.get(package.clone(), Box::pin(look_up)).await
    }
}
