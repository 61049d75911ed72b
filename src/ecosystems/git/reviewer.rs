//! What operators and auditors learn of a repository.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use toml_edit::{InlineTable, Value};

use super::fetch::Source;
use super::{GIT, Git, pinned, summary};
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::Row;
use crate::resolve::{Reviewer, State};
use crate::upstream::Upstreams;

impl Reviewer for Git {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(Subject::new(GIT, "summary", [&row.artifact.name]))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            "summary" => summary::findings(file, subject.field(0)).map_or_else(Contents::from, Contents::from),
            "code" => summary::code(file).into(),
            _ => Contents::unknown(),
        }
    }

    fn code_subject(&self, _: Row<'_>) -> Option<Subject> {
        Some(Subject::new(GIT, "code", None::<String>))
    }

    /// A branch is meant to move on, and a tag is not.
    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        let look_up = async move {
            let Some(source) = Source::open_again(upstreams, &row.package().name).await? else {
                return Ok(Some((
                    State::Vanished,
                    "its upstream has no such repository, or has made it private".into(),
                )));
            };
            let moved = |(revision, commit): (&str, &str)| {
                let tag = source.refs.get(&format!("refs/tags/{revision}"))?;
                let now = tag.peeled.as_ref().unwrap_or(&tag.object);
                (now != commit).then(|| (State::Moved, format!("its tag {revision} now names {now}")))
            };
            Ok(pinned::revisions(row.artifact).find_map(moved))
        };
        look_up.boxed()
    }

    /// A clone may have named the branch or the tag.
    fn exact_rule(&self, row: Row<'_>) -> Value {
        let mut rule = InlineTable::from_iter([("version", row.package().version_text())]);
        let refs = pinned::pack(row.artifact).map(|pack| &pack.meta);
        for (revision, _) in pinned::revisions(row.artifact).filter(|(_, it)| *it == row.package().version_text()) {
            for (key, kind) in [("branch", "heads"), ("tag", "tags")] {
                if refs.is_some_and(|refs| refs.get(&format!("refs/{kind}/{revision}")).is_some()) {
                    rule.insert(key, revision.into());
                }
            }
        }
        let others =
            refs.into_iter().flat_map(|refs| pinned::refs(refs).filter(|it| Some(it.0) != refs.get(pinned::HEAD)));
        let mut own = others.filter(|(_, commit, _)| *commit == row.package().version_text());
        rule.extend(own.find_map(|(name, ..)| Some(("branch", name.strip_prefix("refs/heads/")?))));
        rule.insert("dependencies", false.into());
        rule.into()
    }
}
