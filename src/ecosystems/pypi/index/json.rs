//! A project page in JSON.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde_json::{Value, value::RawValue};

use super::{ENTRY_COUNT_LIMIT, ENTRY_LIMIT, Link, Listing, TOO_LARGE, TOO_MANY};
use crate::digest::stated::Checksum;
use crate::text::clip;

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    meta: Option<&'a RawValue>,
    #[serde(borrow, deserialize_with = "entries")]
    files: Vec<&'a RawValue>,
    #[serde(borrow, rename = "project-status")]
    status: Option<&'a RawValue>,
}

pub(super) fn read(body: &[u8]) -> Result<Listing, String> {
    let text = String::from_utf8_lossy(body);
    let page: Page = serde_json::from_str(&text).map_err(|why| match why.to_string() {
        why if why.starts_with(TOO_MANY) => TOO_MANY.to_owned(),
        why => format!("it is not a project page in JSON ({})", clip(&why, 200)),
    })?;
    // Either may tell of a quarantine.
    let whole = |part| value(part)?.ok_or_else(|| "its `meta` or `project-status` cannot be read".to_owned());
    let [meta, status] = [page.meta, page.status].map(|part| part.map_or(Ok(Value::Null), whole));
    let (meta, status) = (meta?, status?);
    Ok(Listing {
        api_version: string(&meta["api-version"]),
        base: None,
        links: page
            .files
            .into_iter()
            .map(|entry| Ok(link(&value(entry)?.unwrap_or_default())))
            .collect::<Result<_, String>>()?,
        // PEP 792 calls it `state`, and PyPI `status`. Its draft had a bare string, and the first specification put that in `meta`.
        status: [&status["status"], &status["state"], &status, &meta["project-status"]].into_iter().find_map(string),
        status_reason: [&status["reason"], &meta["project-status-reason"]].into_iter().find_map(string),
    })
}

/// Stops at the limit, where a plain `Vec` would first take in all that there are.
fn entries<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<&'de RawValue>, D::Error> {
    struct Entries;

    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of files")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut entries = Vec::new();
            while let Some(entry) = list.next_element()? {
                if entries.len() == ENTRY_COUNT_LIMIT {
                    return Err(de::Error::custom(TOO_MANY));
                }
                entries.push(entry);
            }
            Ok(entries)
        }
    }
    list.deserialize_seq(Entries)
}

/// A parsed value takes many times the memory of its text. `None` for one that cannot be parsed, as if it is nested too deeply.
fn value(raw: &RawValue) -> Result<Option<Value>, String> {
    if raw.get().len() > ENTRY_LIMIT {
        return Err(TOO_LARGE.into());
    }
    Ok(serde_json::from_str(&crate::text::json::without_lone_surrogates(raw.get())).ok())
}

fn link(entry: &Value) -> Option<Link> {
    let metadata = entry.get("core-metadata").unwrap_or(&entry["dist-info-metadata"]);
    Some(Link {
        href: string(&entry["url"])?,
        names: vec![string(&entry["filename"])?],
        sha256: string(&entry["hashes"]["sha256"]),
        size: entry["size"].as_u64(),
        uploaded: string(&entry["upload-time"]),
        requires_python: string(&entry["requires-python"]),
        yanked: match &entry["yanked"] {
            Value::Null | Value::Bool(false) => None,
            // pip reads an empty reason as "not yanked" here, though not in HTML.
            Value::String(reason) => Some(reason.clone()).filter(|reason| !reason.is_empty()),
            _ => Some(String::new()),
        },
        has_metadata: metadata.is_object() || *metadata == true,
        metadata_sha256: string(&metadata["sha256"]),
        checksums: checksums(&entry["hashes"]),
        metadata_checksums: checksums(metadata),
    })
}

fn checksums(hashes: &Value) -> Vec<Checksum> {
    let listed = hashes.as_object().into_iter().flatten();
    Checksum::beside_sha256(listed.filter_map(|(name, hex)| Some((name.as_str(), hex.as_str()?))))
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
