//! What operators learn of a Python pin.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Pypi;
use super::inspect::confined;
use super::upstream::Indexes;
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::Row;
use crate::resolve::{Reviewer, State, not_a_listing};
use crate::upstream::Upstreams;

impl Reviewer for Pypi {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(confined::distribution_subject(&row.package().name, &row.artifact.name))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        confined::answer(subject, file)
    }

    fn code_subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(confined::code_subject(row))
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        look_up(upstreams, row).boxed()
    }

    /// A local label makes no difference.
    fn advisory_version(&self, version: &str) -> String {
        version.split('+').next().unwrap_or_default().to_owned()
    }
}

async fn look_up(upstreams: &Upstreams, row: Row<'_>) -> Result<Option<(State, String)>> {
    let (key, name, sha256) = (row.pin.upstream.as_deref().unwrap_or_default(), &row.artifact.name, row.sha256());
    let Some(project) = Indexes::of(upstreams).project(key, &row.package().name).await? else {
        return Ok(Some((State::Vanished, "the project is gone".into())));
    };
    if project.status.as_deref() == Some("quarantined") {
        return Ok(Some((State::Quarantined, project.status_reason.clone().unwrap_or_default())));
    }
    if project.files.is_empty() && project.skipped_sha256.is_empty() && !project.states_api {
        return Err(not_a_listing(row.package()));
    }
    let Some(listed) = project.files.iter().find(|listed| listed.name == *name) else {
        return Ok(Some((State::Vanished, format!("{name} is gone"))));
    };
    Ok(match listed.sha256.filter(|digest| *digest != sha256) {
        Some(other) => Some((State::Changed, format!("{name} was sha256 {sha256}, and is now {other}"))),
        None => listed.yanked.clone().map(|reason| (State::Yanked, reason)),
    })
}
