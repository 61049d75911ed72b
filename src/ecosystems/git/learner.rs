//! How git is recorded. The script gets just what a door would give: the list's pin, or else one of the default branch.

use std::io::{Seek, SeekFrom};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::pinned::{self, HEAD};
use super::protocol::RESULT;
use super::repository::{self, Order};
use super::{GIT, Git, PACK};
use crate::error::{AtPath, Error, Result};
use crate::model::{Pin, Protocol};
use crate::policy::Wanted;
use crate::resolve::Memo;
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Remark, Seen, Visit};

#[derive(Default)]
struct Fetched(Memo<String, Arc<Pin>>);

impl Learner for Git {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }

    /// A `checkout` after a clone is never seen, and the tip may hold the task's answer.
    fn conclude<'a>(&self, rehearsal: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        let mut lessons = Lessons::default();
        for learnt in seen.iter().filter_map(|seen| seen.learnt.as_ref()) {
            let name = learnt.package.without_version();
            if learnt.is_in(&rehearsal.snapshot) {
                lessons.rules.push(learnt.clone());
            } else if rehearsal.request.allowlist().as_of.is_some() {
                let why =
                    "is its default branch at `as_of`. If the script checks out an earlier commit, pin that instead";
                lessons.cautions.push(Remark::new(&learnt.package, why));
                lessons.rules.push(learnt.clone());
            } else {
                let why = format!(
                    "was fetched, and which commit the script uses cannot be seen. Run `door allow {name}@COMMIT`, or set \
                     `as_of` and record again. Its tip is {}",
                    learnt.package.version_text()
                );
                lessons.unpinned.push(Remark::new(name, why));
            }
        }
        lessons.rules.sort_by(|a, b| a.package.cmp(&b.package));
        lessons.rules.dedup_by(|a, b| a.package == b.package);
        async { Ok(lessons) }.boxed()
    }
}

async fn answer(rehearsal: &Rehearsal, Visit { route, .. }: &Visit) -> Result<Answer> {
    let (name, fetched) = (route.text("name"), rehearsal.upstreams.memory::<Fetched>());
    let pin = fetched.0.get(name.to_owned(), fetch(rehearsal, name)).await?;
    let (rows, learnt) = (Vec::from_iter(pin.rows()), Learnt::new(pin.package.clone(), None));
    if rehearsal.request.denies(&pin.package) {
        return Ok(Answer::Refused("is denied by the list".into()));
    }
    let Some(pack) = pinned::pack(rows[0].artifact).filter(|_| route.is(&PACK)) else {
        return Ok(Answer::Page(Git.render(route, &rows), Some(learnt)));
    };
    let store = rehearsal.upstreams.store();
    let mut file = store.require(pack.blob)?;
    file.seek(SeekFrom::Start(Git.bytes_left_out(route))).at("read in", store.folder())?;
    Ok(Answer::File(file, RESULT, learnt))
}

async fn fetch(rehearsal: &Rehearsal, name: &str) -> Result<Arc<Pin>> {
    if let Some(row) = rehearsal.pins(GIT).named(name).max_by_key(|row| pinned::commits(&row.artifact.name).count()) {
        repository::download(&rehearsal.upstreams, &Wanted::of(row, pinned::pack(row.artifact)))
            .await
            .map_err(Error::from)?;
        return Ok(Arc::new(row.pin.clone()));
    }
    let latest = rehearsal.request.dates(std::iter::empty()).latest();
    let has_as_of = rehearsal.request.allowlist().as_of.is_some();
    let order = Order { revisions: [(HEAD.into(), None)].into(), latest, has_as_of, ..Order::default() };
    repository::pin(&rehearsal.upstreams, name, &order).await.map(Arc::new)
}
