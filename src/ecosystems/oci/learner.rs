//! How pulls of images are recorded.

use std::collections::HashSet;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::manifest::Children;
use super::routes::{BLOB, MANIFEST, PING};
use super::upstream::Registries;
use super::{Oci, Reference, split_name};
use crate::ecosystems::OCI;
use crate::error::{Error, Result};
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Remark, Seen, Visit};

impl Learner for Oci {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, Visit { route, .. }: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        let answer = async move {
            let (registries, name) = (Registries::of(&rehearsal.upstreams), route.text("name"));
            let (request, learnt) = if route.is(&MANIFEST) {
                let learnt = route.package().map(|package| Learnt::new(package, None));
                (registries.request_manifest(name, route.text("reference"))?, learnt)
            } else if route.is(&BLOB) {
                (registries.request_blob(name, route.text("digest").parse().map_err(Error::usage)?)?, None)
            } else {
                return Ok(if route.is(&PING) { Answer::empty_page(route) } else { Answer::Missing });
            };
            Ok(Answer::forward(rehearsal.upstreams.registry(OCI, split_name(name).0)?.0, request, learnt))
        };
        answer.boxed()
    }

    /// A client asks for a tag, and then for its manifests by their digests. Those need no rules of their own.
    fn conclude<'a>(&self, rehearsal: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        let conclude = async move {
            let (mut lessons, mut reached) = (Lessons::default(), HashSet::new());
            for Learnt { package, sha256, .. } in seen.iter().filter_map(|seen| seen.learnt.as_ref()) {
                let reference: Reference = package.version_text().parse().map_err(Error::usage)?;
                if reference.digest.is_some_and(|digest| reached.contains(&(&package.name, digest))) {
                    continue;
                }
                let found = Registries::of(&rehearsal.upstreams).manifest(&package.name, &reference).await?;
                let Some((blob, document)) = found else {
                    lessons.unpinned.push(Remark::new(package, "is no longer at its registry"));
                    continue;
                };
                reached.insert((&package.name, blob.sha256));
                if let Children::Index(children) = &document.children {
                    reached.extend(children.iter().map(|child| (&package.name, child.blob.sha256)));
                }
                match sha256.is_none_or(|first| first == blob.sha256) {
                    true => lessons.rules.push(Learnt::new(package.clone(), Some(blob.sha256)).for_the_platform()),
                    false => lessons.unpinned.push(Remark::new(package, "has other bytes on a second fetch")),
                }
            }
            Ok(lessons)
        };
        conclude.boxed()
    }
}
