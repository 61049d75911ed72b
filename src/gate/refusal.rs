//! Refusals, each shaped so that its client shows the reason.

use std::borrow::Cow;

use http::header::{
    ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use hyper::ext::ReasonPhrase;

use super::body::Body;
use crate::audit::Reason;
use crate::link::FileState;
use crate::model::{Ecosystem, Refused, Route, Unrouted};
use crate::policy::Denial;

const CHALLENGE: HeaderValue = HeaderValue::from_static(Refused::CHALLENGE);

pub struct Refusal {
    /// For the log.
    pub reason: Reason,
    /// For the client.
    shown: Reason,
    pub status: u16,
    message: Cow<'static, str>,
    pub package: Option<String>,
    pub tripwire: Option<String>,
    code: Option<&'static str>,
}

impl Refusal {
    pub const METHOD: Self = Self::new(Reason::Method, 405, "only GET and HEAD are answered: nothing can be uploaded");
    pub const NEEDS_POST: Self = Self::new(Reason::BadRequest, 400, "this route is asked for by POST");
    pub const LOCKDOWN: Self =
        Self::new(Reason::Lockdown, 403, "the door is in lockdown. An operator can end it with `door lockdown off`");
    pub const CUT_OFF: Self =
        Self::new(Reason::CutOff, 503, "this replica has lost touch with its fleet. Try again soon");
    pub const REVOKED: Self = Self::new(Reason::Revoked, 403, "this sandbox's pass has been revoked");
    pub const BUDGET: Self = Self::new(
        Reason::Budget,
        403,
        "this is over the budget of this sandbox's pass. An operator can make a new one",
    );
    pub const CROWDED: Self = Self::new(Reason::Limit, 429, "too many connections. Close some and try again");
    pub const NO_LIST: Self = Self::new(
        Reason::NotAllowed,
        403,
        "this client's allowlist does not exist. An operator must make it and run `door reload`",
    );
    pub const UNKNOWN_HOST: Self = Self::new(
        Reason::NotAllowed,
        403,
        "this host and port are no upstream's alias, and no pinned file comes from them",
    );
    pub const NOT_A_PROXY_REQUEST: Self =
        Self::new(Reason::BadRequest, 400, "this is the proxy port: send CONNECT HOST:PORT, or a whole http:// URL");
    pub const TOKEN_IN_PATH: Self =
        Self::new(Reason::BadRequest, 400, "a token goes in the Authorization header, never in the path");

    pub const fn new(reason: Reason, status: u16, message: &'static str) -> Self {
        Self {
            reason,
            shown: reason,
            status,
            message: Cow::Borrowed(message),
            package: None,
            tripwire: None,
            code: None,
        }
    }

    pub const fn unauthenticated(on_proxy_port: bool) -> Self {
        let message =
            "the token is missing, wrong or expired. An operator can make one with `door sandbox create NAME`";
        Self::new(Reason::Unauthenticated, if on_proxy_port { 407 } else { 401 }, message)
    }

    /// For a pinned file that the store cannot give. The details, which name upstreams, are the operator's.
    pub fn unavailable(state: FileState, package: Option<&str>) -> Self {
        let (reason, status, why) = match state {
            // The keeper has just verified one that is ready, so only the gate's way to it is out of date.
            FileState::Absent | FileState::Ready(_) => {
                (Reason::Upstream, 503, "is still being fetched. Try again soon")
            }
            FileState::Failed => {
                (Reason::Upstream, 502, "could not be fetched. An operator can see why with `door status`")
            }
            FileState::Mismatched => (
                Reason::HashMismatch,
                502,
                "does not match its pinned hash, and is withheld. An operator can see more with `door status`",
            ),
        };
        let message = format!("{} {why}", package.unwrap_or("this file")).into();
        Self { message, package: package.map(str::to_owned), ..Self::new(reason, status, "") }
    }

    /// The client is told the same.
    pub fn with_tripwire(self, tripwire: Option<String>) -> Self {
        Self { reason: if tripwire.is_some() { Reason::Tripwire } else { self.reason }, tripwire, ..self }
    }

    /// For a request that the budget turns out to have no room for. It has still touched its tripwire.
    pub fn over_budget(self) -> Self {
        Self { tripwire: self.tripwire, ..Self::BUDGET }
    }

    pub fn follows_from_route(&self) -> bool {
        use Reason::{Budget, CutOff, Limit, Lockdown, Method, Revoked, Unauthenticated};
        !matches!(self.reason, Method | Unauthenticated | Revoked | Budget | Lockdown | Limit | CutOff)
    }

    /// `shape` is whose client asked.
    pub fn respond(&self, shape: Option<Ecosystem>, route: Option<&Route>) -> Response<Body> {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::FORBIDDEN);
        let message = format!("door: {}", self.message);
        let refused =
            Refused { status: self.status, message: &message, reason: &self.shown.to_string(), code: self.code };
        let (page, own_headers) = match shape {
            Some(ecosystem) => ecosystem.protocol().refusal(route, &refused),
            None => (refused.as_text(), Vec::new()),
        };
        let mut response = Response::new(Body::Whole(Some(page.body.into())));
        *response.status_mut() = status;
        // pip, Poetry and containerd show the reason phrase and nothing else.
        if let Ok(phrase) = ReasonPhrase::try_from(message) {
            response.extensions_mut().insert(phrase);
        }
        let headers = response.headers_mut();
        add(headers, CONTENT_TYPE, &page.content_type);
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        own_headers.into_iter().for_each(|(name, text)| add(headers, name, &text));
        let close = (CONNECTION, HeaderValue::from_static("close"));
        match self.status {
            401 => headers.extend([(WWW_AUTHENTICATE, CHALLENGE)]),
            407 => headers.extend([(PROXY_AUTHENTICATE, CHALLENGE)]),
            405 => headers.extend([(ALLOW, HeaderValue::from_static("GET, HEAD")), close]),
            429 => headers.extend([(RETRY_AFTER, HeaderValue::from_static("1")), close]),
            503 => headers.extend([(RETRY_AFTER, HeaderValue::from_static("5"))]),
            _ => {}
        }
        response
    }
}

fn add(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    headers.extend(HeaderValue::from_str(text).map(|value| (name, value)));
}

/// The one response that has no record, and so no body.
pub fn unrecorded() -> Response<Body> {
    let mut response = Response::new(Body::EMPTY);
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    response
        .extensions_mut()
        .insert(ReasonPhrase::from_static(b"door: the audit log cannot be written, so nothing is served"));
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("5"));
    response
}

impl From<Box<Denial>> for Refusal {
    fn from(denial: Box<Denial>) -> Self {
        let Denial { reason, shown, status, package, message, tripwire } = *denial;
        Self {
            reason,
            shown,
            status,
            message: message.into(),
            package: package.map(|package| package.to_string()),
            tripwire,
            code: None,
        }
    }
}

impl From<Unrouted> for Refusal {
    fn from(unrouted: Unrouted) -> Self {
        Self { code: Some(unrouted.code), ..Self::new(Reason::BadRequest, unrouted.status, unrouted.why) }
    }
}
