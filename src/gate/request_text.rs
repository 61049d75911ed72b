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

/// A URL follows an ecosystem's prefix, such as `/files/`. A misconfigured client may leave that out, or leave the
/// URL's scheme in. Elsewhere an `@` is also part of a package's name, though never after a colon.
pub fn without_login(path: &str) -> Cow<'_, str> {
    let bare = path.split('?').next().unwrap_or_default();
    if !bare.contains('@') {
        return path.into();
    }
    let (mut start, mut is_url, mut passed) = (0, false, 0);
    for segment in bare.split('/') {
        if let Some((login, _)) = segment.rsplit_once('@').filter(|(login, _)| is_url || login.contains(':')) {
            return format!("{}redacted{}", &path[..start], &path[start + login.len()..]).into();
        }
        let leads_to_site = segment.eq_ignore_ascii_case("files") || segment.ends_with(':');
        passed += usize::from(!leads_to_site && !segment.is_empty());
        if passed > usize::from(!is_url) {
            break;
        }
        (start, is_url) = (start + segment.len() + 1, is_url || leads_to_site);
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
