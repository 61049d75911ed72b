//! What operators and auditors learn of a conda package.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use toml_edit::{InlineTable, Value};

use super::index::Index;
use super::record::{self, Record};
use super::spelling::Location;
use super::{CONDA, Conda, inspect};
use crate::archive::{Doubt, Signature};
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::Row;
use crate::resolve::{Reviewer, State, not_a_listing};
use crate::upstream::Upstreams;

impl Reviewer for Conda {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        let kind = if row.artifact.name.ends_with(".conda") { "conda" } else { "bzip2" };
        Some(Subject::new(CONDA, kind, [&row.package().name]))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            // Any other content could end with a ZIP that pip unpacks.
            "conda" if !Signature::of(file).is_ok_and(|signature| signature.starts_as_zip) => {
                Doubt::new("it is named as a .conda file, and is no ZIP").into()
            }
            "conda" | "bzip2" => inspect::findings(file, subject.field(0)).into(),
            "code" => Ok(inspect::code(file)).into(),
            _ => Contents::unknown(),
        }
    }

    fn may_hide_a_zip(&self, subject: &Subject) -> bool {
        subject.kind == "bzip2"
    }

    fn code_subject(&self, _: Row<'_>) -> Option<Subject> {
        Some(Subject::new(CONDA, "code", None::<String>))
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        let look_up = async move {
            let place = Location::of(&row.artifact.name);
            let index = Index::of(upstreams, place.channel, place.subdir).await?;
            let listed = index.record(place.file)?;
            Ok(match listed.and_then(|text| Record::parse(place.file, &text)) {
                None if row.artifact.meta.get(record::KEY).is_none() => None,
                None if index.is_blank() => return Err(not_a_listing(row.package())),
                None => Some((
                    State::Vanished,
                    format!("its channel no longer lists {}, and may have marked it broken", place.file),
                )),
                Some(record) => (record.sha256().filter(|now| *now != row.sha256()))
                    .map(|now| (State::Changed, format!("{} now has sha256 {now}", place.file))),
            })
        };
        look_up.boxed()
    }

    fn exact_rule(&self, row: Row<'_>) -> Value {
        let mut rule = InlineTable::from_iter([("version", format!("=={}", row.package().version_text()))]);
        rule.insert("files", Value::from_iter([&row.artifact.name]));
        rule.insert("sha256", Value::from_iter([row.sha256().to_string()]));
        rule.into()
    }
}
