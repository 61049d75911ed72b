//! How conda, mamba and pixi are recorded.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use toml_edit::Value;

use super::index::Index;
use super::record::{self, Record};
use super::solve::dates;
use super::spelling::package_of;
use super::{CONDA, Conda, OPTIONAL, REPODATA};
use crate::error::Result;
use crate::model::{Package, Page, Reply};
use crate::resolve::Request;
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Seen, Visit, downloads_by_digest};
use crate::upstream::below;

impl Learner for Conda {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }

    fn conclude<'a>(&self, _: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        async { Ok(Lessons { rules: downloads_by_digest(seen).collect(), ..Lessons::default() }) }.boxed()
    }
}

async fn answer(rehearsal: &Rehearsal, Visit { route, .. }: &Visit) -> Result<Answer> {
    let (request, channel, subdir) = (&rehearsal.request, route.text("channel"), route.text("subdir"));
    let (remote, home) = rehearsal.upstreams.registry(CONDA, channel)?;
    let is_narrowed = request.dates(std::iter::empty()).latest().is_some()
        || request.deny.iter().any(|pattern| pattern.to_string().starts_with("conda:"));
    if route.is(&OPTIONAL) {
        // Any other index would lead the client to paths that a door lacks.
        let is_packed_index = route.text("path").ends_with("/repodata.json.zst") && !is_narrowed;
        return Ok(if is_packed_index {
            Answer::forward(remote, below(home, route.text("path")), None)
        } else {
            Answer::Absent
        });
    }
    if route.is(&REPODATA) {
        return Ok(match is_narrowed {
            true => Answer::Page(
                Reply::Page(narrowed(request, Index::of(&rehearsal.upstreams, channel, subdir).await?, subdir)?),
                None,
            ),
            false => Answer::forward(remote, below(home, &format!("{subdir}/repodata.json")), None),
        });
    }
    let (Some(package), path) = (route.package(), format!("{subdir}/{}", route.text("file"))) else {
        return Ok(Answer::Missing);
    };
    let name = format!("{channel}/{path}");
    let learnt =
        Learnt { file: Some(name.clone()), ..Learnt::new(package, None).with("files", Value::from_iter([name])) };
    Ok(Answer::forward(remote, below(home, &path), Some(learnt)))
}

/// The channel's index, less what the list denies or dates out.
fn narrowed(request: &Request, index: Arc<Index>, subdir: &str) -> Result<Page> {
    let mut kept = Vec::new();
    for name in index.names().filter(|name| !request.denies(&Package::new(CONDA, name, None))) {
        let dates = dates(request, name);
        for line in index.records(name) {
            let (file, text) = line?;
            let uploaded = dates.latest().and_then(|_| Record::parse(&file, &text)?.uploaded());
            if package_of(&file).is_some_and(|package| !request.denies(&package)) && dates.objection(uploaded).is_none()
            {
                kept.push((file, text));
            }
        }
    }
    Ok(record::repodata(subdir, kept.into_iter()))
}
