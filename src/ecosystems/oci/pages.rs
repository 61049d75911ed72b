//! Tag lists and referrer lists. Logs hold their digests, so the same pins must give the same bytes in every release.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Manifest;
use crate::digest::Digest;
use crate::model::Page;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";

pub fn ping() -> Page {
    Page::new("application/json", "{}")
}

/// Up to `n` tags after `last`.
pub fn tags(name: &str, all: BTreeSet<&str>, n: Option<u32>, last: Option<&str>) -> Page {
    #[derive(Serialize)]
    struct Tags<'a> {
        name: &'a str,
        tags: &'a [&'a str],
    }
    let after: Vec<_> = all.into_iter().filter(|tag| last.is_none_or(|last| *tag > last)).collect();
    let tags = &after[..n.map_or(after.len(), |n| after.len().min(n as usize))];
    let more_after = tags.last().filter(|_| tags.len() < after.len()).map(|tag| (*tag).to_owned());
    Page { more_after, ..json("application/json", &Tags { name, tags }) }
}

/// Those of `manifests` that refer to `subject`.
pub fn referrers(manifests: &BTreeSet<Manifest>, subject: Option<Digest>, artifact_type: Option<&str>) -> Page {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Index<'a> {
        schema_version: u8,
        media_type: &'a str,
        manifests: Vec<Descriptor<'a>>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Descriptor<'a> {
        media_type: &'a str,
        digest: String,
        size: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        artifact_type: Option<&'a str>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        annotations: &'a BTreeMap<String, String>,
    }
    let descriptors = manifests.iter().filter_map(|manifest| {
        let refers = manifest.refers.as_ref().filter(|refers| Some(refers.subject) == subject)?;
        (artifact_type.is_none() || artifact_type == refers.artifact_type.as_deref()).then(|| Descriptor {
            media_type: &manifest.media_type,
            digest: manifest.sha256.prefixed(),
            size: manifest.size,
            artifact_type: refers.artifact_type.as_deref(),
            annotations: &refers.annotations,
        })
    });
    json(INDEX, &Index { schema_version: 2, media_type: INDEX, manifests: descriptors.collect() })
}

fn json(content_type: &'static str, page: &impl Serialize) -> Page {
    Page::new(content_type, serde_json::to_vec(page).expect("a page has only text keys"))
}
