//! What operators and auditors learn of an image.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use toml_edit::{InlineTable, Value};

use super::upstream::{Listed, Registries};
use super::{Oci, Reference, inspect, layers};
use crate::ecosystems::OCI;
use crate::error::Result;
use crate::inspect::{Code, Contents, Subject, child};
use crate::model::Row;
use crate::model::v1::key;
use crate::policy::Wanted;
use crate::resolve::{Opener, Reviewer, State};
use crate::upstream::Upstreams;

impl Reviewer for Oci {
    /// A lock does not say which of its blobs are configurations, so each is inspected by its content.
    fn subject(&self, _: Row<'_>) -> Option<Subject> {
        None
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        let lines =
            |instructions: Vec<String>| String::from_iter(instructions.iter().map(|one| format!("ONBUILD {one}\n")));
        match subject.kind.as_str() {
            "config" => inspect::findings(file).into(),
            "code" => inspect::onbuild(file)
                .map(|found| Code::from(BTreeMap::from([(String::new(), lines(found).into())])))
                .into(),
            layers::SUBJECT => {
                layers::members(file, subject.field(0), subject.fields.get(1..).unwrap_or_default()).into()
            }
            _ => Contents::unknown(),
        }
    }

    fn code_subject(&self, _: Row<'_>) -> Option<Subject> {
        None
    }

    fn code_in_parts<'a>(&self, row: Row<'a>, open: Opener<'a>) -> LocalBoxFuture<'a, Result<Code>> {
        instructions(row, open).boxed_local()
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        look_up(upstreams, row).boxed()
    }

    fn exact_rule(&self, Row { pin, .. }: Row<'_>) -> Value {
        let reference = Reference::of(pin).to_string();
        if pin.rows().flat_map(|row| &row.artifact.parts).all(|part| part.meta.get(key::REFERS).is_none()) {
            return reference.into();
        }
        InlineTable::from_iter([("version", Value::from(reference)), ("referrers", true.into())]).into()
    }
}

/// Those of each platform's configuration.
async fn instructions(row: Row<'_>, open: Opener<'_>) -> Result<Code> {
    let mut code = Code::default();
    for manifest in row.artifact.parts_of_kind(key::MANIFEST) {
        let manifest = BufReader::new(open(Wanted::of(row, Some(manifest))).await?);
        let document: serde_json::Value = serde_json::from_reader(manifest).unwrap_or_default();
        let digest = document["config"]["digest"].as_str().and_then(|digest| digest.parse().ok());
        let Some(config) = row.artifact.parts.iter().find(|part| Some(part.blob.sha256) == digest) else { continue };
        let file = open(Wanted::of(row, Some(config))).await?;
        // One that cannot be read has a finding that says so.
        let read = child::read(&Subject::new(OCI, "code", None::<String>), file).unwrap_or_default();
        let text = read.code.files.into_values().next().unwrap_or_default();
        if !text.is_empty() && !code.files.values().any(|known| *known == text) {
            code.files.insert(format!("configuration {}", config.blob.sha256.prefixed()), text);
        }
    }
    Ok(code)
}

async fn look_up(upstreams: &Upstreams, image: Row<'_>) -> Result<Option<(State, String)>> {
    let Reference { tag, digest } = Reference::of(image.pin);
    let reference = Reference { digest: digest.filter(|_| tag.is_none()), tag };
    Ok(match Registries::of(upstreams).listing(&image.package().name, &reference).await? {
        Listed::Missing => Some((State::Vanished, "the registry no longer has it".into())),
        Listed::Withheld => Some((State::Vanished, "its repository was deleted, or made private".into())),
        Listed::At(now) => {
            (now != image.sha256()).then(|| (State::Moved, format!("the tag now names {}", now.prefixed())))
        }
    })
}
