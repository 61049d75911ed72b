//! How the hub's clients are recorded.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::ETAG;
use toml_edit::Value;

use super::pages::{self, Entry};
use super::spelling::MAIN;
use super::upstream::Repository;
use super::{AGENTS, FILE, HF, HuggingFace};
use crate::error::Result;
use crate::model::{Package, Protocol, Reply};
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Seen, Visit};

/// The revision by which the script first came to each commit. Later requests name the commit itself.
#[derive(Default)]
struct Names(parking_lot::Mutex<std::collections::HashMap<Package, String>>);

impl Learner for HuggingFace {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }

    /// A loader decides by whether a file is there, so one that was only asked about counts too.
    fn conclude<'a>(&self, _: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        let rules = seen.iter().filter_map(|seen| seen.learnt.clone()).collect();
        async { Ok(Lessons { rules, ..Lessons::default() }) }.boxed()
    }
}

async fn answer(rehearsal: &Rehearsal, visit: &Visit) -> Result<Answer> {
    if visit.route.is(&AGENTS) {
        return Ok(Answer::empty_page(&visit.route));
    }
    let (route, name, asked) = (&visit.route, visit.route.text("name"), visit.route.text("version"));
    let key = rehearsal.upstream_of(name, visit);
    let (repository, dates) =
        (Repository::at(&rehearsal.upstreams, key, name)?, rehearsal.request.dates(std::iter::empty()));
    // As a door would, it answers with the commit that the list has.
    let rows = || rehearsal.pins(HF).named(name);
    let pinned = rows().find(|row| row.is(&Package::new(HF, name, Some(asked))));
    let pinned = pinned.or(rows().next().filter(|_| asked == MAIN)).map(|row| row.package().version_text());
    let Some(commit) = repository.commit(pinned.unwrap_or(asked), dates.latest()).await? else {
        return Ok(Answer::Missing);
    };
    let package = Package::new(HF, name, Some(&commit.id));
    if let Some(why) =
        rehearsal.request.denies(&package).then_some("is denied by the list").or(dates.objection(commit.date))
    {
        return Ok(Answer::Refused(why.into()));
    }
    let names = rehearsal.upstreams.memory::<Names>();
    let revision = names.0.lock().entry(package.clone()).or_insert_with(|| pinned.unwrap_or(asked).into()).clone();
    let mut files = commit.files.iter().filter(|file| pages::is_about(route, &file.path)).peekable();
    let Some(file) = files.peek() else { return Ok(Answer::Absent) };
    if !route.is(&FILE) {
        let entries = files.map(|file| Entry { path: &file.path, size: file.size, oid: file.oid.clone() });
        return Ok(Answer::Page(Reply::Page(pages::render(route, &commit.id, entries)), None));
    }
    let learnt = Learnt::new(Package::new(HF, name, Some(&revision)), file.sha256());
    let learnt = Learnt {
        file: Some(file.path.clone()),
        ..learnt.with("files", Value::from_iter([&file.path])).at_upstream(key)
    };
    let mut headers = HuggingFace.headers_of_pin(&package);
    headers.push((ETAG, format!("\"{}\"", file.sha256().map_or(file.oid.clone(), |it| it.to_string())).into()));
    let request = Box::new(repository.file(&commit.id, &file.path).into());
    Ok(Answer::Forward(repository.remote.clone(), request, Some(learnt), headers))
}
