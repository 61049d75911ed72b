//! What operators and auditors learn of an npm package.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::upstream::Registry;
use super::{NPM, Npm, inspect};
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::Row;
use crate::resolve::{Reviewer, State};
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
}

async fn look_up(upstreams: &Upstreams, row: Row<'_>) -> Result<Option<(State, String)>> {
    let registry = Registry::at(upstreams, row.pin.upstream.as_deref().unwrap_or_default())?;
    let packument = registry.packument(&row.package().name).await?.unwrap_or_default();
    let Some(release) = registry.release(&packument, row.package())? else {
        // npm takes a malicious package down by leaving only a version such as 0.0.1-security.
        let is_taken_down = packument.versions().iter().any(|version| {
            let text = version.to_string();
            text.starts_with("0.0.") && text.contains("-security")
        });
        return Ok(Some(match is_taken_down {
            true => (State::Quarantined, "the registry has put a security placeholder in its place".into()),
            false => (State::Vanished, "the registry no longer lists it".into()),
        }));
    };
    let other =
        release.hashes.iter().find(|hash| row.artifact.meta.get(hash.algorithm()).is_some_and(|own| own != hash.hex()));
    Ok(match other {
        Some(hash) => Some((State::Changed, format!("the registry now gives another {}", hash.algorithm()))),
        None => release.deprecation.map(|why| (State::Yanked, format!("deprecated: {}", clip(&why, 200)))),
    })
}
