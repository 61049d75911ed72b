//! Image names, tags and digests.

use std::{fmt, str::FromStr};

use crate::digest::Digest;
use crate::model::Pin;
use crate::text::{clip, serde_as_text};

/// The registry of a name that has none.
pub const DEFAULT_REGISTRY: &str = "docker.io";

/// `TAG`, `sha256:HEX` or `TAG@sha256:HEX`. At least one part is there.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

/// A valid name in full, as `REGISTRY/REPOSITORY`.
pub fn parse_name(name: &str) -> Result<String, String> {
    let full = qualify(name);
    let (registry, repository) = split_name(&full);
    if full.len() <= 255 && is_registry(registry) && repository.split('/').all(is_component) {
        return Ok(full);
    }
    Err(format!(
        "{:?} is not an image's name. Write it in lower case, like \"docker.io/library/alpine\"",
        clip(name, 80)
    ))
}

/// Adds the registry and `library/` where Docker would.
pub fn qualify(name: &str) -> String {
    let (registry, repository) = match name.split_once('/') {
        Some(("index.docker.io" | "registry-1.docker.io", rest)) => (DEFAULT_REGISTRY, rest),
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
        _ => (DEFAULT_REGISTRY, name),
    };
    let official = registry == DEFAULT_REGISTRY && !repository.contains('/') && repository != "*";
    format!("{}/{}{repository}", registry.to_ascii_lowercase(), if official { "library/" } else { "" })
}

/// The registry and repository of a full name.
pub fn split_name(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((DEFAULT_REGISTRY, name))
}

/// Cuts `NAME:TAG`, `NAME@DIGEST` or `NAME:TAG@DIGEST` after the name. A port is part of the name.
pub fn split_reference(image: &str) -> (&str, Option<&str>) {
    let last_component = image.rfind('/').unwrap_or(0);
    match image[last_component..].find([':', '@']) {
        Some(at) => (&image[..last_component + at], Some(&image[last_component + at + 1..])),
        None => (image, None),
    }
}

fn is_registry(registry: &str) -> bool {
    registry.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
        && registry.chars().all(|c| c.is_ascii_alphanumeric() || "-.:[]".contains(c))
}

fn is_component(component: &str) -> bool {
    let word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let joins = |separator: &str| matches!(separator, "." | "_" | "__") || separator.chars().all(|c| c == '-');
    component.starts_with(word) && component.ends_with(word) && component.split(word).all(joins)
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

impl Reference {
    /// A pinned image's tag, if it has one, and the digest that this names.
    pub fn of(pin: &Pin) -> Self {
        let tag = pin.package.version.clone().filter(|version| !version.contains(':'));
        Self { tag, digest: pin.artifacts.first().map(|image| image.blob.sha256) }
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (tag, digest) = match text.split_once('@') {
            Some((tag, digest)) => (Some(tag).filter(|tag| !tag.is_empty()), Some(digest)),
            None if text.contains(':') => (None, Some(text)),
            None => (Some(text), None),
        };
        let canonical = |digest: &str| digest.parse::<Digest>().ok().filter(|parsed| parsed.prefixed() == digest);
        match digest.map(canonical) {
            digest @ (None | Some(Some(_))) if tag.is_none_or(is_tag) => {
                Ok(Self { tag: tag.map(str::to_owned), digest: digest.flatten() })
            }
            _ => Err(format!(
                "{:?} is not a tag or a digest. Write it like \"3.20\" or \"3.20@sha256:\" and 64 hex digits",
                clip(text, 80)
            )),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.tag.clone().into_iter().chain(self.digest.as_ref().map(Digest::prefixed)).collect();
        f.pad(&parts.join("@"))
    }
}

serde_as_text!(Reference);
