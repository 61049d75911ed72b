//! What is under `/v2/`. A repository may have components named `blobs` or `manifests`, so paths are read from the right.

use super::{Reference, parse_name};
use crate::digest::Digest;
use crate::ecosystems::OCI;
use crate::model::{Role, Route, RouteKind, Target, Unrouted};
use crate::text::CLIENT_TEXT_LIMIT;

pub static PING: RouteKind = RouteKind::new(OCI, "ping", &[], Role::Page);
/// `name` is `REGISTRY/REPOSITORY` here and below; `reference` is a tag or `sha256:HEX`.
pub static MANIFEST: RouteKind =
    RouteKind::new(OCI, "manifest", &["name", "reference"], Role::Piece("manifest")).labelled("manifest");
pub static BLOB: RouteKind = RouteKind::new(OCI, "blob", &["name", "digest"], Role::Piece("layer or configuration"))
    .labelled("blob")
    .immutable();
/// `asked` is the repository as the client spelt it, which the page repeats.
pub static TAGS: RouteKind =
    RouteKind::new(OCI, "tags", &["name", "asked", "n", "last"], Role::Index).labelled("index");
pub static REFERRERS: RouteKind =
    RouteKind::new(OCI, "referrers", &["name", "digest", "artifact_type"], Role::Page).labelled("referrers");

const BAD_NAME: Unrouted = Unrouted::new(400, "NAME_INVALID", "this is not a repository's name");
const BAD_DIGEST: Unrouted = Unrouted::new(400, "DIGEST_INVALID", "this is not a digest");
const BAD_PARAMETER: Unrouted = Unrouted::new(400, "UNSUPPORTED", "a query parameter is malformed or over 256 bytes");

pub fn parse(segments: &[&str], target: &Target) -> Result<Route, Unrouted> {
    let (repository, kind, last) = match *segments {
        [] | [""] => return Ok(PING.with_optional([])),
        [ref repository @ .., kind @ ("manifests" | "blobs" | "referrers" | "tags"), last]
            if !repository.is_empty() =>
        {
            (repository.join("/"), kind, last)
        }
        _ => return Err(Unrouted::NO_SUCH_ROUTE),
    };
    let name = match namespace(target) {
        Some(registry) => parse_name(&format!("{registry}/{repository}")),
        None => parse_name(&repository),
    };
    let name = name.map_err(|_| BAD_NAME)?;
    let parameter = |key| match target.parameter(key) {
        Some(value) if value.len() > CLIENT_TEXT_LIMIT || value.contains(char::is_control) => Err(BAD_PARAMETER),
        value => Ok(value.filter(|value| !value.is_empty()).map(String::from)),
    };
    match (kind, last) {
        ("manifests", _) if last.contains(':') => {
            Ok(MANIFEST.with([name, digest(last, "MANIFEST_UNKNOWN")?.prefixed()]))
        }
        ("manifests", _) => match last.parse::<Reference>() {
            Ok(_) => Ok(MANIFEST.with([name, last.to_owned()])),
            Err(_) => Err(Unrouted::new(404, "MANIFEST_UNKNOWN", "this is not a tag")),
        },
        ("blobs", _) => Ok(BLOB.with([name, digest(last, "BLOB_UNKNOWN")?.to_string()])),
        ("referrers", _) => {
            // A media type has no spaces, and some clients leave its `+` unescaped.
            let artifact_type = parameter("artifactType")?.map(|media_type| media_type.replace(' ', "+"));
            Ok(REFERRERS.with_optional([
                Some(name),
                Some(digest(last, "MANIFEST_UNKNOWN")?.to_string()),
                artifact_type,
            ]))
        }
        (_, "list") => {
            let n = parameter("n")?.map(|n| n.parse::<u32>()).transpose().map_err(|_| BAD_PARAMETER)?;
            Ok(TAGS.with_optional([Some(name), Some(repository), n.map(|n| n.to_string()), parameter("last")?]))
        }
        _ => Err(Unrouted::NO_SUCH_ROUTE),
    }
}

/// The registry that a mirror's client names in `?ns=`. The door's own name there says nothing.
pub fn namespace(target: &Target) -> Option<String> {
    let own = target.base.and_then(|base| base.split('/').nth(2));
    target.parameter("ns").filter(|registry| !registry.is_empty() && Some(registry.as_ref()) != own).map(String::from)
}

fn digest(text: &str, unknown: &'static str) -> Result<Digest, Unrouted> {
    match text.parse::<Reference>() {
        Ok(Reference { tag: None, digest: Some(digest) }) if !text.starts_with('@') => Ok(digest),
        _ if text
            .strip_prefix("sha512:")
            .is_some_and(|hex| hex.len() == 128 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())) =>
        {
            Err(Unrouted::new(404, unknown, "only SHA-256 digests are pinned"))
        }
        _ => Err(BAD_DIGEST),
    }
}
