//! Permits, with their pages rendered and their headers made, kept for the next client that asks the same.

use std::sync::Arc;

use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_TYPE, ETAG, LOCATION, VARY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderName, HeaderValue};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::clients::Held;
use super::refusal::CHALLENGE;
use super::rules::Policy;
use crate::digest::{Blob, Digest};
use crate::ecosystem::Route;
use crate::policy::pass::PassId;
use crate::policy::{Content, Denial, Narrowing, Permit};

const MEMORY_LIMIT: u64 = 24 << 20;
/// About what an answer takes besides its page.
const OVERHEAD: usize = 1500;

pub const API_VERSION: (HeaderName, HeaderValue) =
    (HeaderName::from_static("docker-distribution-api-version"), HeaderValue::from_static("registry/2.0"));

pub struct Answers(Cache<Question, Arc<Answer>>);

/// All that a decision depends on. A pass that narrows nothing shares its list's answers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Question {
    policy: Digest,
    narrowed_by: Option<PassId>,
    route: Route,
}

pub struct Answer {
    pub route: Route,
    pub permit: Permit,
    pub package: Option<String>,
    /// Of the page or the file. A redirect has none.
    pub blob: Option<Blob>,
    pub etag: Option<HeaderValue>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl Answers {
    pub fn new() -> Self {
        let weigh = |_: &Question, answer: &Arc<Answer>| {
            let page = if let Content::Page(page) = answer.permit.content() { page.body.len() } else { 0 };
            u32::try_from(page + OVERHEAD).unwrap_or(u32::MAX)
        };
        Self(Cache::builder().max_capacity(MEMORY_LIMIT).weigher(weigh).eviction_policy(EvictionPolicy::lru()).build())
    }

    pub fn decide(&self, policy: &Policy, pass: Option<&Held>, route: &Route) -> Result<Arc<Answer>, Box<Denial>> {
        let whole = Narrowing::default();
        let narrowing = pass.map_or(&whole, |held| &held.narrowing);
        let narrowed_by = pass.filter(|_| *narrowing != whole).map(|held| held.pass.id);
        let question = Question { policy: policy.digest, narrowed_by, route: route.clone() };
        if let Some(answer) = self.0.get(&question) {
            return Ok(answer);
        }
        let answer = Arc::new(Answer::new(route, policy.table.decide(route, narrowing)?));
        self.0.insert(question, answer.clone());
        Ok(answer)
    }
}

impl Answer {
    fn new(route: &Route, permit: Permit) -> Self {
        let mut headers = Vec::new();
        // Locks are checked for what a header cannot hold. Shared bytes make each later copy free.
        let mut add = |name: HeaderName, text: &str| {
            headers.extend(
                HeaderValue::from_maybe_shared(bytes::Bytes::copy_from_slice(text.as_bytes()))
                    .map(|value| (name, value)),
            );
        };
        let blob = match permit.content() {
            Content::Page(page) => {
                add(CONTENT_TYPE, &page.content_type);
                Some(Blob::of(&page.body))
            }
            Content::File { blob, content_type } => {
                add(CONTENT_TYPE, content_type);
                add(ACCEPT_RANGES, "bytes");
                add(X_CONTENT_TYPE_OPTIONS, "nosniff");
                Some(*blob)
            }
            Content::Redirect(location) => {
                add(LOCATION, location);
                None
            }
        };
        // No cache between here and the sandboxes may answer for the door, or serve one from another's list.
        let lasting = matches!(
            route,
            Route::PypiFile { .. } | Route::PypiMetadata { .. } | Route::CargoCrate { .. } | Route::OciBlob { .. }
        );
        add(CACHE_CONTROL, if lasting { "private, max-age=31536000, immutable" } else { "private, no-cache" });
        let etag = match (route, blob) {
            // cargo cannot take a 304 for its configuration.
            (Route::CargoConfig { .. }, _) | (_, None) => None,
            (Route::PypiPage { format, .. } | Route::PypiRoot { format }, Some(blob)) => {
                add(VARY, "Accept");
                Some(format!("\"{}-{}\"", blob.sha256, *format as u8))
            }
            (Route::OciManifest { .. } | Route::OciBlob { .. }, Some(blob)) => {
                add(HeaderName::from_static("docker-content-digest"), &blob.sha256.prefixed());
                Some(format!("\"{}\"", blob.sha256.prefixed()))
            }
            (_, Some(blob)) => Some(format!("\"{}\"", blob.sha256)),
        };
        if let Some(etag) = &etag {
            add(ETAG, etag);
        }
        match route {
            // podman and skopeo send a token only if the ping has a challenge, whatever its status.
            Route::OciPing => headers.extend([API_VERSION, (WWW_AUTHENTICATE, CHALLENGE)]),
            Route::OciReferrers { artifact_type: Some(_), .. } => {
                add(HeaderName::from_static("oci-filters-applied"), "artifactType")
            }
            _ => {}
        }
        let etag = headers.iter().find(|(name, _)| name == ETAG).map(|(_, value)| value.clone());
        Self { package: permit.package().map(ToString::to_string), route: route.clone(), permit, blob, etag, headers }
    }
}
