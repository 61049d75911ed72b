//! How plain files are recorded: each by the URL that was asked for, with the bytes that it led to.

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::PlainFiles;
use crate::digest::stated::Stated;
use crate::ecosystems::FILE;
use crate::error::{Error, Result};
use crate::model::{Package, file_url};
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Remark, Seen, Taken, Visit};

const FILES_AT_ONCE: usize = 8;

impl Learner for PlainFiles {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        let answer = async {
            let package = Package::new(FILE, &file_url::parse(&visit.url).map_err(Error::usage)?, None);
            if let Some(row) = rehearsal.pins(FILE).named(&package.name).next()
                && let Some(file) = rehearsal.store.read(row.sha256())?
            {
                return Ok(Answer::File(file, "application/octet-stream", Learnt::new(package, None)));
            }
            let (remote, url) = rehearsal.upstreams.host_of(&package.name)?;
            if url.path().ends_with("/info/refs") && url.query().is_some_and(|it| it.starts_with("service=git-")) {
                return Ok(Answer::Refused(format!(
                    "is a git repository, which can only be fetched from a host with an [upstream.git.{:?}]",
                    url.authority()
                )));
            }
            Ok(Answer::forward(remote, url, Some(Learnt::new(package, None))))
        };
        answer.boxed()
    }

    fn conclude<'a>(&self, rehearsal: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        let conclude = async move {
            let files = seen.iter().filter_map(|seen| Some((seen, &seen.learnt.as_ref()?.package)));
            let checks = files.map(|(seen, package)| async move { (package, check(rehearsal, seen, package).await) });
            let (mut checks, mut lessons) =
                (stream::iter(Vec::from_iter(checks)).buffered(FILES_AT_ONCE), Lessons::default());
            while let Some((package, checked)) = checks.next().await {
                match checked {
                    Ok(rule) => {
                        let caution = caution(rehearsal, &package.name).filter(|_| !rule.is_in(&rehearsal.snapshot));
                        lessons.cautions.extend(caution.map(|why| Remark::new(package, why)));
                        lessons.rules.push(rule);
                    }
                    Err(why) => lessons.unpinned.push(Remark::new(package, why)),
                }
            }
            Ok(lessons)
        };
        conclude.boxed()
    }
}

async fn check(rehearsal: &Rehearsal, seen: &Seen, package: &Package) -> Result<Learnt, String> {
    let first = if let Taken::Whole(sha256) = seen.taken { Some(sha256) } else { None };
    let learnt = Learnt::new(package.clone(), first);
    if learnt.is_in(&rehearsal.snapshot) {
        return Ok(learnt);
    }
    if Learnt::new(package.clone(), None).is_in(&rehearsal.snapshot) {
        return Err("is pinned with other bytes. To take the new ones, `door remove` it and record again".into());
    }
    if seen.is_api {
        return Err("is an API call: its server says that the answer must not be stored".into());
    }
    if seen.taken == Taken::Nothing {
        return Err("was only asked for with HEAD. If the script needs that, allow it".into());
    }
    // No digest is stated: a mismatch would raise the alert that is meant for a tampered upstream.
    let second = rehearsal.upstreams.file_download(&package.name, &Stated::default()).await;
    let second = second.map_err(|error| format!("could not be fetched a second time: {error}"))?.sha256;
    match first.is_none_or(|first| first == second) {
        true => Ok(Learnt { sha256: Some(second), ..learnt }),
        false => Err("has other bytes on a second fetch".into()),
    }
}

fn caution(rehearsal: &Rehearsal, url: &str) -> Option<&'static str> {
    let mut words = url.split(|c: char| !c.is_ascii_alphanumeric());
    if rehearsal.upstreams.host_of(url).is_ok_and(|(remote, _)| remote.has_login()) {
        Some("WAS FETCHED WITH THE CREDENTIAL of the upstream on its host. Remove it unless sandboxes may read it")
    } else if words.any(|word| ["latest", "stable", "nightly"].contains(&word)) {
        Some("is pinned as it is today. Its URL will move on, and then only the store has these bytes")
    } else {
        url.contains('?').then_some("has a query, and is served only for the same one")
    }
}
