//! What operators and auditors learn of an npm package.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::spelling::LATEST;
use super::upstream::{Packument, Registry};
use super::{NPM, Npm, inspect};
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::Row;
use crate::resolve::{Reviewer, State, not_a_listing, whole_semver};
use crate::text::clip;
use crate::upstream::Upstreams;

pub fn subject(name: &str) -> Subject {
    Subject::new(NPM, "package", [name])
}

impl Reviewer for Npm {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(subject(&row.package().name))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            "package" => inspect::package(file, subject.field(0)),
            "code" => inspect::code(file).into(),
            _ => Contents::unknown(),
        }
    }

    fn may_hide_a_zip(&self, subject: &Subject) -> bool {
        subject.kind == "package"
    }

    fn code_subject(&self, _: Row<'_>) -> Option<Subject> {
        Some(Subject::new(NPM, "code", None::<String>))
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        look_up(upstreams, row).boxed()
    }

    fn advisory_version(&self, version: &str) -> String {
        whole_semver(version)
    }
}

async fn look_up(upstreams: &Upstreams, row: Row<'_>) -> Result<Option<(State, String)>> {
    let registry = Registry::at(upstreams, row.pin.upstream.as_deref().unwrap_or_default())?;
    let packument = registry.packument(&row.package().name).await?;
    if packument.as_ref().is_some_and(|page| page.is_blank()) {
        return Err(not_a_listing(row.package()));
    }
    let packument = packument.unwrap_or_default();
    // A mirror may still list the version beside the placeholder. A placeholder itself is harmless, and some are in wide use.
    if is_taken_down(&packument) && !is_placeholder(row.package().version_text()) {
        return Ok(Some((State::Quarantined, "the registry has put a security placeholder in its place".into())));
    }
    let Some(release) = registry.release(&packument, row.package())? else {
        return Ok(Some((State::Vanished, "the registry no longer lists it".into())));
    };
    let other =
        release.hashes.iter().find(|hash| row.artifact.meta.get(hash.algorithm()).is_some_and(|own| own != hash.hex()));
    Ok(match other {
        Some(hash) => Some((State::Changed, format!("the registry now gives another {}", hash.algorithm()))),
        None => release.deprecation.map(|why| (State::Yanked, format!("deprecated: {}", clip(&why, 200)))),
    })
}

/// A name that has since gone to a new owner keeps its placeholder, among later versions.
fn is_taken_down(packument: &Packument) -> bool {
    let versions = packument.tagged(LATEST).map_or_else(|| packument.versions(), |latest| vec![latest]);
    !versions.is_empty() && versions.iter().all(|version| is_placeholder(&version.to_string()))
}

/// npm replaces a malicious package with a version such as 0.0.1-security.
fn is_placeholder(version: &str) -> bool {
    version.starts_with("0.0.") && version.contains("-security")
}
