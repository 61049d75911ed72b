//! Joins what several lists pin alike, and refuses what they pin differently.

use std::collections::HashMap;

use crate::model::{Artifact, Info, Pin, Row};

/// `pins` is sorted.
pub fn merge(pins: &mut Vec<Pin>) -> Result<(), String> {
    require_agreement(pins)?;
    pins.dedup_by(|next, kept| {
        let is_same = next.package == kept.package;
        if is_same {
            next.artifacts.drain(..).for_each(|artifact| add(kept, artifact));
        }
        is_same
    });
    let mut by_ecosystem = pins.chunk_by(|a, b| a.ecosystem() == b.ecosystem());
    by_ecosystem.try_for_each(|own| own[0].ecosystem().protocol().check_together(&Vec::from_iter(own)))
}

fn require_agreement(pins: &[Pin]) -> Result<(), String> {
    let mut claims = HashMap::new();
    let mut claim = |what: &'static str, subject: String, value: String| match claims
        .insert((what, subject.clone()), value.clone())
    {
        Some(other) if other != value => Err(format!("{subject} is pinned with two {what}, {other} and {value}")),
        _ => Ok(()),
    };
    for pin in pins {
        if let Some(upstream) = &pin.upstream {
            claim("upstreams", pin.package.folded_name().to_string(), upstream.clone())?;
        }
        pin.rows().try_for_each(|row| claim("digests", requested_as(row), row.sha256().to_string()))?;
    }
    Ok(())
}

/// What a request says of a row, and so what may stand for only one digest.
fn requested_as(row: Row<'_>) -> String {
    match row.ecosystem().info() {
        Info { files_are_paths: true, .. } => format!("{} of {}", row.artifact.name, row.package()),
        Info { has_several_files: true, .. } => row.artifact.name.clone(),
        Info { names_are_urls: true, .. } => row.ecosystem().lookup_key(&row.package().name),
        _ => row.package().to_string(),
    }
}

/// Where two locks inspected the same bytes, every finding of either counts.
fn add(pin: &mut Pin, mut artifact: Artifact) {
    fn join<T: PartialEq>(kept: &mut Vec<T>, mut more: Vec<T>) {
        more.retain(|item| !kept.contains(item));
        kept.append(&mut more);
    }
    let (protocol, derived) = (pin.ecosystem().protocol(), pin.ecosystem().info().derived_parts);
    let Some(known) = pin.artifacts.iter_mut().find(|known| known.name == artifact.name) else {
        return pin.artifacts.push(artifact);
    };
    protocol.join(known, &artifact);
    // The same bytes give one derived part of each kind.
    artifact.parts.retain(|part| !derived.contains(&&*part.kind));
    join(&mut known.parts, artifact.parts);
    join(&mut known.findings, artifact.findings);
}
