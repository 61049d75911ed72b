//! What operators and auditors learn of a model or a data set.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use toml_edit::{InlineTable, Value};

use super::spelling::revisions;
use super::upstream::Repository;
use super::{HF, HuggingFace, MODEL_CODE, PICKLE, inspect};
use crate::archive::MEMBER_LIMIT;
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::{DEFAULT_UPSTREAM, Row};
use crate::resolve::{Reviewer, State};
use crate::upstream::Upstreams;

impl Reviewer for HuggingFace {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(Subject::new(HF, "file", [&row.artifact.name]))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            "file" => inspect::findings(file, subject.field(0)).map_or_else(Contents::from, Contents::from),
            "code" => inspect::code(file, subject.field(0)).into(),
            _ => Contents::unknown(),
        }
    }

    /// Any file can be given to pip by its URL. A pickle waits for approval as it is.
    fn may_be_anything(&self, subject: &Subject) -> bool {
        subject.kind == "file" && !inspect::is_named_as_pickle(subject.field(0))
    }

    fn code_subject(&self, row: Row<'_>) -> Option<Subject> {
        let is_small = row.artifact.blob.size <= MEMBER_LIMIT;
        let may_be_text = row.findings().iter().any(|it| it.kind == MODEL_CODE || it.kind == PICKLE && is_small);
        may_be_text.then(|| Subject::new(HF, "code", [&row.artifact.name]))
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        let look_up = async move {
            let repository =
                Repository::at(upstreams, row.pin.upstream.as_deref().unwrap_or_default(), &row.package().name)?
                    .again();
            let commit = repository.commit(row.package().version_text(), None).await?;
            let file = commit.iter().flat_map(|commit| &commit.files).find(|file| file.path == row.artifact.name);
            let Some(file) = file else {
                let why = "its upstream no longer has this commit, or has made it private";
                return Ok(Some((State::Vanished, why.into())));
            };
            let other = repository.difference(file, row.artifact.blob).await?;
            Ok(other.map(|now| (State::Changed, format!("{} now has {now}", row.artifact.name))))
        };
        look_up.boxed()
    }

    /// A client may have asked for the commit by one of its names.
    fn exact_rule(&self, row: Row<'_>) -> Value {
        let mut rule = InlineTable::from_iter([("version", row.package().version_text())]);
        rule.extend(row.pin.upstream.as_ref().filter(|key| *key != DEFAULT_UPSTREAM).map(|key| ("upstream", key)));
        if revisions(row.artifact).next().is_some() {
            rule.insert("revisions", Value::from_iter(revisions(row.artifact)));
        }
        rule.insert("files", Value::from_iter([&row.artifact.name]));
        rule.insert("sha256", Value::from_iter([row.sha256().to_string()]));
        rule.into()
    }
}
