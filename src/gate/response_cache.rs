//! Permits, with their pages rendered and their headers made, kept for the next client that asks the same.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use http::header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_TYPE, ETAG, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue};
use quick_cache::unsync::Cache;
use quick_cache::{Equivalent, Weighter};

use super::active_config::Policy;
use super::clients::Held;
use crate::digest::{Blob, Digest};
use crate::model::Route;
use crate::policy::pass::PassId;
use crate::policy::{Content, Denial, Narrowing, Permit};

const MEMORY_LIMIT: u64 = 24 << 20;
/// About what an answer takes besides its page.
const OVERHEAD: u64 = 1500;

pub struct ResponseCache(RefCell<Cache<Question<Route>, Rc<Answer>, BySize>>);

/// All that a decision depends on. A pass that narrows nothing shares its list's answers.
#[derive(PartialEq, Eq, Hash)]
struct Question<R> {
    policy: Digest,
    narrowed_by: Option<PassId>,
    route: R,
}

#[derive(Clone)]
struct BySize;

pub struct Answer {
    pub route: Route,
    pub permit: Permit,
    pub package: Option<String>,
    /// Of the page or the file. A redirect has none.
    pub blob: Option<Blob>,
    pub etag: Option<HeaderValue>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl ResponseCache {
    pub fn new() -> Self {
        Self(Cache::with_weighter(MEMORY_LIMIT, BySize).into())
    }

    pub fn decide(&self, policy: &Policy, pass: Option<&Held>, route: &Route) -> Result<Rc<Answer>, Box<Denial>> {
        let whole = Narrowing::default();
        let narrowing = pass.map_or(&whole, |held| &held.narrowing);
        let narrowed_by = pass.filter(|_| *narrowing != whole).map(|held| held.pass.id);
        let mut kept = self.0.borrow_mut();
        if let Some(answer) = kept.get(&Question { policy: policy.digest, narrowed_by, route }) {
            return Ok(answer.clone());
        }
        let answer = Rc::new(Answer::new(route, policy.table.decide(route, narrowing)?));
        kept.insert(Question { policy: policy.digest, narrowed_by, route: route.clone() }, answer.clone());
        Ok(answer)
    }
}

impl Equivalent<Question<Route>> for Question<&Route> {
    fn equivalent(&self, Question { policy, narrowed_by, route }: &Question<Route>) -> bool {
        *self == Question { policy: *policy, narrowed_by: *narrowed_by, route }
    }
}

impl Weighter<Question<Route>, Rc<Answer>> for BySize {
    fn weight(&self, _: &Question<Route>, answer: &Rc<Answer>) -> u64 {
        OVERHEAD + if let Content::Page(page) = answer.permit.content() { page.body.len() as u64 } else { 0 }
    }
}

impl Answer {
    fn new(route: &Route, permit: Permit) -> Self {
        let mut headers = Vec::new();
        // Locks are checked for what a header cannot hold. A fixed text is not copied, so that the answers for
        // thousands of files share it in the processor's cache.
        let mut add = |name: HeaderName, text: Cow<'static, str>| {
            let bytes = match text {
                Cow::Borrowed(fixed) => Bytes::from(fixed),
                Cow::Owned(own) => Bytes::from(own),
            };
            headers.extend(HeaderValue::from_maybe_shared(bytes).map(|value| (name, value)));
        };
        let blob = match permit.content() {
            Content::Page(page) => {
                add(CONTENT_TYPE, page.content_type.clone());
                Some(Blob::of(&page.body))
            }
            Content::File { blob, content_type } => {
                add(CONTENT_TYPE, content_type.clone());
                add(ACCEPT_RANGES, "bytes".into());
                add(X_CONTENT_TYPE_OPTIONS, "nosniff".into());
                Some(*blob)
            }
            Content::Redirect(location) => {
                add(LOCATION, location.clone().into());
                None
            }
        };
        // No cache between here and the sandboxes may answer for the door, or serve one from another's list.
        let lasting = route.kind().is_immutable;
        add(CACHE_CONTROL, if lasting { "private, max-age=31536000, immutable" } else { "private, no-cache" }.into());
        let protocol = route.ecosystem().protocol();
        let of_pin = permit.package().filter(|_| route.kind().role.is_file()).map(|it| protocol.headers_of_pin(it));
        let own = blob.map(|blob| protocol.headers(route, blob.sha256)).into_iter().chain(of_pin);
        own.flatten().for_each(|(name, text)| add(name, text));
        let etag = headers.iter().find(|(name, _)| name == ETAG).map(|(_, value)| value.clone());
        Self { package: permit.package().map(ToString::to_string), route: route.clone(), permit, blob, etag, headers }
    }
}
