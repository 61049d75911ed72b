//! How Docker, containerd, podman and skopeo are answered.

use http::header::{ETAG, LINK, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue};
use serde_json::json;

use super::routes::{self, BLOB, MANIFEST, PING, REFERRERS, TAGS};
use super::{Manifest, Oci, Reference, pages};
use crate::digest::Digest;
use crate::ecosystems::OCI;
use crate::model::v1::key;
use crate::model::{
    Alias, Artifact, FileRow, Headers, Listing, Package, Page, Part, Pin, Pins, Protocol, Proxied, Refused, Reply,
    Rewritten, Route, Row, Selection, Target, Unrouted,
};

const API_VERSION: HeaderName = HeaderName::from_static("docker-distribution-api-version");

impl Protocol for Oci {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        for row in pin.rows() {
            let wrong = |why: &str| Err((row.sha256().to_string(), format!("{} {why}", pin.package)));
            let manifests = || row.artifact.parts_of_kind(key::MANIFEST);
            if !manifests().any(|manifest| manifest.blob.sha256 == row.sha256()) {
                return wrong("lacks its own manifest");
            }
            if manifests().any(|manifest| HeaderValue::from_str(media_type(manifest)).is_err()) {
                return wrong("has a media type that is no header value");
            }
        }
        Ok(())
    }

    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted> {
        routes::parse(segments, target)
    }

    fn route_to(&self, package: &Package, _: Option<&Artifact>) -> Route {
        let name = package.name.clone();
        let Some(version) = &package.version else {
            return TAGS.with_optional([Some(name.clone()), Some(name), None, None]);
        };
        let digest = version.parse::<Reference>().ok().and_then(|reference| reference.digest);
        MANIFEST.with([name, digest.map_or(version.clone(), |digest| digest.prefixed())])
    }

    fn package(&self, route: &Route) -> Option<Package> {
        Some(Package::new(OCI, route.get("name")?, route.get("reference")))
    }

    /// The first `ns` counts, so the client's own cannot lead to another registry.
    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        (request.path == "/v2" || request.path.starts_with("/v2/")).then(|| Rewritten {
            path: request.path.to_owned(),
            query: Some(format!("ns={}&{}", alias.key, request.query.unwrap_or_default())),
            closeness: "/v2/".len(),
        })
    }

    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let Some(name) = route.get("name") else { return Selection::Page(Vec::new(), Listing::Always) };
        let images = pins.named(name);
        if route.is(&MANIFEST) {
            Selection::File(images.filter_map(|image| manifest(image, route.text("reference"))).collect())
        } else if route.is(&BLOB) {
            let digest = digest(route);
            let is_asked = |part: &Part| part.kind == key::BLOB && Some(part.blob.sha256) == digest;
            Selection::File(images.filter_map(|image| Some(FileRow::part(image, is_asked)?.0)).collect())
        } else {
            Selection::Page(images.collect(), Listing::UnlessEmpty)
        }
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        Reply::Page(if route.is(&TAGS) {
            let tags: Vec<_> = visible.iter().filter_map(|image| Reference::of(image.pin).tag).collect();
            let n = route.get("n").and_then(|n| n.parse().ok());
            pages::tags(route.text("asked"), tags.iter().map(String::as_str).collect(), n, route.get("last"))
        } else if route.is(&REFERRERS) {
            let manifests = visible.iter().flat_map(|image| image.artifact.parts_of_kind(key::MANIFEST));
            pages::referrers(&manifests.map(Manifest::from).collect(), digest(route), route.get("artifact_type"))
        } else {
            pages::ping()
        })
    }

    fn headers(&self, route: &Route, body: Digest) -> Headers {
        if route.kind().role.is_file() {
            let digest = (HeaderName::from_static("docker-content-digest"), body.prefixed().into());
            return vec![digest, (ETAG, format!("\"{}\"", body.prefixed()).into())];
        }
        let mut headers = vec![(ETAG, format!("\"{body}\"").into())];
        if route.is(&PING) {
            // podman and skopeo send a token only if the ping has a challenge, whatever its status.
            headers.extend([(API_VERSION, "registry/2.0".into()), (WWW_AUTHENTICATE, Refused::CHALLENGE.into())]);
        } else if route.get("artifact_type").is_some() {
            headers.push((HeaderName::from_static("oci-filters-applied"), "artifactType".into()));
        }
        headers
    }

    fn echo(&self, route: &Route, target: &Target<'_>, page: Option<&Page>) -> Headers {
        let (mut headers, namespace) = (Headers::new(), routes::namespace(target));
        if let Some((n, last)) = route.get("n").zip(page.and_then(|page| page.more_after.as_deref())) {
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query
                .extend_pairs([("n", n), ("last", last)])
                .extend_pairs(namespace.iter().map(|registry| ("ns", registry)));
            headers.push((
                LINK,
                format!("</v2/{}/tags/list?{}>; rel=\"next\"", route.text("asked"), query.finish()).into(),
            ));
        }
        if let Some(registry) = namespace.filter(|_| !route.is(&PING)) {
            headers.push((HeaderName::from_static("oci-namespace"), registry.into()));
        }
        headers
    }

    fn refusal_status(&self, _: &Route, is_ruled_out: bool) -> u16 {
        if is_ruled_out { 403 } else { 404 }
    }

    fn why_not_pinned(&self, route: &Route, package: &str, _: &str) -> Option<String> {
        route.is(&BLOB).then(|| format!("the blob sha256:{} of {package} is not pinned", route.text("digest")))
    }

    fn refusal(&self, route: Option<&Route>, refused: &Refused<'_>) -> (Page, Headers) {
        let code = refused.code.unwrap_or(match (refused.status, route) {
            (401 | 407, _) => "UNAUTHORIZED",
            (403, _) => "DENIED",
            (404, Some(route)) if route.is(&MANIFEST) => "MANIFEST_UNKNOWN",
            (404, Some(route)) if route.is(&BLOB) => "BLOB_UNKNOWN",
            (404, _) => "NAME_UNKNOWN",
            (429, _) => "TOOMANYREQUESTS",
            (500.., _) => "UNAVAILABLE",
            _ => "UNSUPPORTED",
        });
        let errors =
            json!({"errors": [{"code": code, "message": refused.message, "detail": {"reason": refused.reason}}]});
        (Page::new("application/json", format!("{errors}\n")), vec![(API_VERSION, "registry/2.0".into())])
    }
}

fn manifest<'a>(image: Row<'a>, reference: &str) -> Option<FileRow<'a>> {
    let by_digest = reference.strip_prefix("sha256:").and_then(|hex| hex.parse::<Digest>().ok());
    let wanted = by_digest.or((image.package().version_text() == reference).then(|| image.sha256()))?;
    let (file, part) = FileRow::part(image, |part| part.kind == key::MANIFEST && part.blob.sha256 == wanted)?;
    Some(file.of_type(media_type(part).to_owned()))
}

fn media_type(manifest: &Part) -> &str {
    manifest.meta.get(key::MEDIA_TYPE).unwrap_or_default()
}

fn digest(route: &Route) -> Option<Digest> {
    route.get("digest")?.parse().ok()
}
