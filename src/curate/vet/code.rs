//! The code that an approval would let run, and the code that was approved before it.

use std::cmp::Ordering;
use std::fs::File;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;

use super::Pending;
use super::coverage::found_in;
use super::reach::{Reach, Risk};
use crate::audit::Sink;
use crate::config::Config;
use crate::digest::Digest;
use crate::ecosystems::{self};
use crate::error::{Error, Result};
use crate::inspect::{Code, Inspector, child};
use crate::model::{Finding, FindingKind, Package, Row};
use crate::policy::{Approval, Snapshot, Wanted};
use crate::store::Store;
use crate::upstream::Upstreams;

pub struct Review {
    pub code: Code,
    pub reach: Reach,
    /// The last approval of the same name, if its file can still be had, and the code that it covered.
    pub earlier: Option<(Approval, Code)>,
}

/// Reads from the store, and asks an upstream only for what the store lacks.
pub struct CodeReader<'a> {
    config: &'a Config,
    store: Store,
    inspector: Inspector,
    journal: Arc<dyn Sink>,
    upstreams: OnceLock<Result<Upstreams>>,
}

impl<'a> CodeReader<'a> {
    pub fn new(config: &'a Config, journal: Arc<dyn Sink>) -> Result<Self> {
        let store = Store::open(config)?;
        Ok(Self { config, inspector: Inspector::new(store.clone()), store, journal, upstreams: OnceLock::new() })
    }

    /// What inspection finds here, for which the store gets whichever of the pin's files it lacks.
    pub async fn inspect(&self, snapshot: &Snapshot, pending: &Pending) -> Result<Vec<Finding>> {
        let pin = pin_of(snapshot, pending)?;
        if let Some(found) = found_in(pin, &self.inspector)? {
            return Ok(found);
        }
        for (_, part) in pin.files() {
            self.open(&Wanted::of(pin, part)).await?;
        }
        found_in(pin, &self.inspector)?.ok_or_else(left_the_store)
    }

    pub async fn review(&self, snapshot: &Snapshot, pending: &Pending) -> Result<Review> {
        let (pin, code) = (pin_of(snapshot, pending)?, self.code(snapshot, pending).await?);
        let earlier = self.earlier(snapshot, pin).await.unwrap_or_else(|error| {
            tracing::warn!("cannot compare {} with its last approved release: {error}", pending.package);
            None
        });
        Ok(Review { reach: Reach::of(&code), code, earlier })
    }

    /// Code that cannot be had, or not all of it, could do anything.
    pub async fn risk(&self, snapshot: &Snapshot, pending: &Pending) -> Risk {
        let code = self.code(snapshot, pending).await.unwrap_or(Code { has_gaps: true, ..Code::default() });
        let is_doubted = pending.findings.iter().any(|finding| finding.kind == FindingKind::AMBIGUOUS);
        let risk = Reach::of(&code).risk();
        if code.has_gaps || is_doubted { risk.unknown() } else { risk }
    }

    async fn code(&self, snapshot: &Snapshot, pending: &Pending) -> Result<Code> {
        let pin = pin_of(snapshot, pending)?;
        let reviewer = ecosystems::resolver(pin.ecosystem());
        match reviewer.code_subject(pin) {
            Some(subject) => {
                let mut code = child::read(&subject, self.open(&Wanted::of(pin, None)).await?)?.code;
                reviewer.add_listed_code(pin, &mut code);
                Ok(code)
            }
            None => reviewer.code_in_parts(pin, &|wanted| async move { self.open(&wanted).await }.boxed_local()).await,
        }
    }

    async fn earlier(&self, snapshot: &Snapshot, row: Row<'_>) -> Result<Option<(Approval, Code)>> {
        let resolver = ecosystems::resolver(row.ecosystem());
        let Some(((approval, digest), subject)) = last_approval(snapshot, row).zip(resolver.code_subject(row)) else {
            return Ok(None);
        };
        if self.store.read(digest)?.is_none() {
            resolver.download_earlier(self.upstreams()?, row.pin, digest).await?;
        }
        let file = self.store.read(digest)?.ok_or_else(|| Error::failed("the upstream no longer has that file"))?;
        // It may be a file of another kind, such as a wheel before an sdist.
        let code = child::read(&subject, file).ok().map(|read| read.code).filter(|code| !code.files.is_empty());
        Ok(code.map(|code| (approval.clone(), code)))
    }

    async fn open(&self, wanted: &Wanted) -> Result<File> {
        if self.store.read(wanted.blob.sha256)?.is_none() {
            ecosystems::fill(self.upstreams()?, wanted).await?;
        }
        self.store.read(wanted.blob.sha256)?.ok_or_else(left_the_store)
    }

    fn upstreams(&self) -> Result<&Upstreams> {
        if self.config.fill == crate::config::Fill::Never {
            return Err(Error::failed("the store lacks the file, and with fill = \"never\" no upstream is asked"));
        }
        let upstreams =
            self.upstreams.get_or_init(|| Upstreams::new(self.config, self.store.clone(), self.journal.clone()));
        upstreams.as_ref().map_err(Error::clone)
    }
}

impl Review {
    /// The approval of a build script that is the same as `pending`'s, with its modules and its dependencies' names.
    pub fn same_build_script(&self, pending: &Pending) -> Option<&Approval> {
        let (approval, earlier) = self.earlier.as_ref()?;
        // What has no code, such as a link, could be new although all the code is the same.
        let is_compared = |finding: &Finding| finding.kind.approvable_if_unchanged() && self.code.covers(finding);
        (pending.findings.iter().all(is_compared) && !self.code.has_gaps && self.code == *earlier).then_some(approval)
    }
}

fn left_the_store() -> Error {
    Error::failed("the file left the store. Try again")
}

fn pin_of<'a>(snapshot: &'a Snapshot, pending: &Pending) -> Result<Row<'a>> {
    let pin = snapshot.rows().find(|pin| pin.sha256() == pending.sha256 && pin.is(&pending.package));
    pin.ok_or_else(|| Error::failed(format!("{} is no longer pinned", pending.package)))
}

/// Of the name's approvals, the newest release that is no newer than `pin`, or else the last one written.
fn last_approval<'a>(snapshot: &'a Snapshot, pin: Row<'_>) -> Option<(&'a Approval, Digest)> {
    let (package, names) = (pin.package(), pin.ecosystem().protocol());
    let order = |a: &Package, b: &Package| names.compare_versions(a.version_text(), b.version_text());
    let mut of_name = snapshot.approvals.iter().filter(|one| one.sha256.is_some() && one.package.same_name(package));
    let no_newer = of_name.clone().filter(|one| order(&one.package, package).is_some_and(Ordering::is_le));
    let nearest = no_newer.max_by(|a, b| order(&a.package, &b.package).unwrap_or(Ordering::Equal));
    let approval = nearest.or_else(|| of_name.next_back())?;
    Some((approval, approval.sha256?))
}
