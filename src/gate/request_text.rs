//! What a record keeps of a client's own text: all that is evidence, and no token or other secret.

use std::borrow::Cow;

use http::Version;
use http::request::Parts;

use crate::policy::pass::TOKEN_PREFIX;
use crate::text::{clip, redact};

/// Shorter than any token, and longer than any name that might start as one does.
const TOKEN_LIKE: usize = 100;

/// With the host, if the client took this port for a proxy, but never with a login. HTTP/2 always names a host.
pub fn target_as_sent(head: &Parts) -> Cow<'_, str> {
    let rest = head.uri.path_and_query().map_or("", |all| all.as_str());
    let Some(authority) = head.uri.authority().filter(|_| head.version < Version::HTTP_2 || rest.is_empty()) else {
        return rest.into();
    };
    let scheme = head.uri.scheme().map(|scheme| format!("{scheme}://")).unwrap_or_default();
    format!("{scheme}{}{rest}", authority.as_str().rsplit('@').next().unwrap_or_default()).into()
}

/// `text` up to the limit, or to where a token starts.
pub fn recordable(text: &str, limit: usize) -> &str {
    clip(token_position(text).map_or(text, |at| &text[..at + TOKEN_PREFIX.len()]), limit)
}

/// A pass's token stays, to be refused by name. The record ends before it.
pub fn without_secrets(path: &str) -> String {
    let (start, token) = path.split_at(token_position(path).unwrap_or(path.len()));
    format!("{}{token}", redact::url(&without_login(start)))
}

/// A site follows `/files/` or `/git/`, and a misconfigured client may put a whole URL anywhere. Elsewhere an `@` is
/// also part of a package's name, though not after a colon so near the start.
pub fn without_login(path: &str) -> Cow<'_, str> {
    let (mut start, mut passed, mut is_site) = (0, 0, false);
    for segment in path.split('?').next().unwrap_or_default().split('/') {
        let at = segment.rfind('@').max(segment.rfind("%40")).filter(|at| *at > 0);
        if let Some(at) = at.filter(|at| is_site || passed < 2 && segment[..*at].contains(':')) {
            return format!("{}redacted{}", &path[..start], &path[start + at..]).into();
        }
        if !segment.is_empty() {
            let is_prefix = passed == 0 && ["files", "git"].iter().any(|prefix| segment.eq_ignore_ascii_case(prefix));
            (passed, is_site) = (passed + 1, is_prefix || segment.ends_with(':'));
        }
        start += segment.len() + 1;
    }
    path.into()
}

/// Where a misconfigured client has put its token, which must stay out of the log.
pub fn token_position(path: &str) -> Option<usize> {
    let is_token = |rest: &str| {
        rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count() >= TOKEN_LIKE
    };
    if path.len() < TOKEN_LIKE {
        return None;
    }
    path.match_indices(TOKEN_PREFIX).map(|(at, _)| at).find(|at| is_token(&path[*at..]))
}
