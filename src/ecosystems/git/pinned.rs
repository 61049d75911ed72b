//! How a repository is held in a lock.
//!
//! Its artifact is named by its commits, newest first, with `+` between them. The artifact's `meta` has the commit of
//! each revision that was asked for. The pack's `meta` has each ref, and `HEAD`, whose value is its branch.

use super::spelling::{is_object, is_ref_name, may_be_commit};
use crate::model::{Artifact, Part, Pin};

/// The kind of its part.
pub const PACK: &str = "pack";
/// A key of the artifact's `meta` that starts so ends in a revision.
pub const REVISION: &str = "rev ";
/// A key that is there if a rule asked for several commits.
pub const SEVERAL: &str = "several";
pub const HEAD: &str = "HEAD";
/// What a pack's file starts with: an empty list of shallow commits, and that no commit is known to be in common.
pub const SHALLOW_NAK: &str = "00000008NAK\n";

pub fn commits(artifact_name: &str) -> impl Iterator<Item = &str> {
    artifact_name.split('+')
}

pub fn revisions(artifact: &Artifact) -> impl Iterator<Item = (&str, &str)> {
    artifact.meta.iter().filter_map(|(key, commit)| Some((key.strip_prefix(REVISION)?, commit)))
}

pub fn has_revision(artifact: &Artifact, revision: &str) -> bool {
    revisions(artifact).any(|(own, _)| own == revision)
        || may_be_commit(revision) && commits(&artifact.name).any(|commit| commit.starts_with(revision))
}

pub fn pack(artifact: &Artifact) -> Option<&Part> {
    artifact.parts_of_kind(PACK).next()
}

/// Each with its object and, if that is a tag, the commit that it leads to.
pub fn refs(meta: &crate::model::Meta) -> impl Iterator<Item = (&str, &str, Option<&str>)> {
    meta.iter().filter(|(name, _)| *name != HEAD).map(|(name, objects)| match objects.split_once(' ') {
        Some((tag, commit)) => (name, tag, Some(commit)),
        None => (name, objects, None),
    })
}

/// Nothing in a lock may add a line to a page.
pub fn is_sound(pin: &Pin) -> bool {
    let [artifact] = &pin.artifacts[..] else { return false };
    let is_ref = |name: &str| name.starts_with("refs/") && name.len() < 1024 && is_ref_name(name);
    let has_sound_refs = |pack: &Part| {
        pack.meta.get(HEAD).is_some_and(is_ref)
            && refs(&pack.meta).all(|(name, own, to)| is_ref(name) && is_object(own) && to.is_none_or(is_object))
    };
    commits(&artifact.name).all(is_object)
        && commits(&artifact.name).next() == pin.package.version.as_deref()
        && pack(artifact).is_some_and(has_sound_refs)
}
