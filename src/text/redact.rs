//! Takes the secrets out of a URL's query, such as the signature of a link to a private bucket.
//!
//! Each gives way to a short digest of itself. So two URLs that differ stay apart, and whoever has the whole URL comes
//! to the same name as whoever has only this one. Snapshots hold these names, so the rules here must never change.

use std::borrow::Cow;

use crate::digest::Digest;

const MARK: &str = "redacted-";
const DIGITS: usize = 12;
/// A value of this many bytes could be a secret, whatever it is called.
const LONG: usize = 16;
/// A value of any length is one if its name has any of these in it.
const TELLING_NAMES: [&str; 12] =
    ["auth", "code", "cred", "hash", "hmac", "key", "pass", "pwd", "secret", "session", "sig", "token"];

/// `url` may lack its scheme and host. Redacting twice changes nothing more.
pub fn url(url: &str) -> Cow<'_, str> {
    parameters(url, |_| true)
}

/// As [`url`], but wildcards stay. `?` is one too, so what follows it may be the rest of a path.
pub fn pattern(pattern: &str) -> Cow<'_, str> {
    parameters(pattern, |text| !text.contains(['*', '?']) && (text.contains('=') || !text.contains(['.', '/'])))
}

/// Redacts each word of a message that has a query or a login.
pub fn message(text: &str) -> String {
    // A URL in quotes ends only at the next, whatever its values hold.
    let whole_url = |part: &str| {
        let (location, query) = part.strip_suffix('"')?.split_once('?')?;
        let end = location.len() + 1 + query.split('#').next()?.len();
        let is_url = location.contains("://") && !location.contains(|c: char| c.is_whitespace() || c == '\'');
        let bare = part[..end].trim_end_matches('\\');
        is_url.then(|| format!("{}{}", url(bare), &part[bare.len()..]))
    };
    let mut parts = text.split_inclusive('"');
    let first = parts.next().unwrap_or_default().to_owned();
    words(&parts.fold(first, |text, part| text + whole_url(part).as_deref().unwrap_or(part)))
}

fn words(text: &str) -> String {
    let ends_word = |c: char| c.is_whitespace() || "\"'`#".contains(c);
    let (mut follows_url, mut follows_query) = (false, false);
    let redact = |word: &str| {
        let bare = word.trim_end_matches(|c| ends_word(c) || ".,:;)".contains(c));
        let shown = match bare.split_once('&') {
            // A value with a blank or an apostrophe in it has parted these from their URL.
            Some((value, rest)) if follows_query && !value.contains('?') && !bare.contains("://") => {
                format!("{value}&{}", Vec::from_iter(rest.split('&').map(parameter)).join("&"))
            }
            _ if follows_url || bare.contains('/') => without_login(&url(bare)),
            _ => bare.into(),
        };
        follows_url |= bare.contains("://");
        follows_query |= (follows_url || bare.contains('/')) && bare.contains('?');
        format!("{shown}{}", &word[bare.len()..])
    };
    text.split_inclusive(ends_word).map(redact).collect()
}

fn without_login(url: &str) -> String {
    let redact = |(scheme, rest): (&str, &str)| {
        let at = rest.split(['/', '?']).next()?.rfind('@')?;
        Some(format!("{scheme}://redacted{}", &rest[at..]))
    };
    url.split_once("://").and_then(redact).unwrap_or_else(|| url.to_owned())
}

pub fn is_redacted(url: &str) -> bool {
    url.split_once('?').is_some_and(|(_, query)| query.split(['&', '=']).any(is_mark))
}

fn parameters(url: &str, is_literal: fn(&str) -> bool) -> Cow<'_, str> {
    let Some((start, query)) = url.split_once('?') else { return url.into() };
    let redacted = query.split('&').map(|text| if is_literal(text) { parameter(text) } else { text.into() });
    format!("{start}?{}", Vec::from_iter(redacted).join("&")).into()
}

fn parameter(text: &str) -> Cow<'_, str> {
    let Some(value) = secret(text) else { return text.into() };
    format!("{}{MARK}{:.DIGITS$}", &text[..text.len() - value.len()], Digest::of(value)).into()
}

/// The end of one parameter of a query, if that is a secret.
pub fn secret(parameter: &str) -> Option<&str> {
    // A bare token has no name, although its padding may look as if it had.
    let is_named = |(name, value): &(&str, &str)| name.len() < 2 * LONG && !value.trim_matches('=').is_empty();
    let (name, value) = parameter.split_once('=').filter(is_named).unwrap_or(("", parameter));
    let lower = name.to_ascii_lowercase();
    let is_secret = value.len() >= LONG || TELLING_NAMES.iter().any(|telling| lower.contains(telling));
    (is_secret && !is_mark(value)).then_some(value)
}

fn is_mark(value: &str) -> bool {
    value.strip_prefix(MARK).is_some_and(|hex| hex.len() == DIGITS && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_by_name_or_by_length_and_the_rest_stays() {
        for (query, expected) in [
            ("id=1&download=true&token=&raw", "id=1&download=true&token=&raw"),
            ("v=2&X-Amz-Signature=abc", "v=2&X-Amz-Signature=redacted-ba7816bf8f01"),
            ("k=0123456789abcdef", "k=redacted-9f9f5111f7b2"),
            ("0123456789abcdef", "redacted-9f9f5111f7b2"),
        ] {
            let once = url(&format!("a.example/b?{query}")).into_owned();
            assert_eq!(once, format!("a.example/b?{expected}"));
            assert_eq!((url(&once), is_redacted(&once)), (once.as_str().into(), query != expected));
        }
        assert!(!url("/a?c2VjcmV0c2VjcmV0cw==").contains("c2Vj"));
    }

    #[test]
    fn a_pattern_keeps_its_wildcards() {
        for kept in ["https://a.example/b?token=*", "https://a.example/part-?-of-the-answers.csv"] {
            assert_eq!(pattern(kept), kept);
        }
        assert_eq!(pattern("https://a.example/*?sig=abc"), "https://a.example/*?sig=redacted-ba7816bf8f01");
    }

    #[test]
    fn a_message_keeps_its_punctuation() {
        let redacted = "bad 'file:http://a/b?sig=redacted-ba7816bf8f01#x', or /c?sig=redacted-ba7816bf8f01: why?";
        assert_eq!(message("bad 'file:http://a/b?sig=abc#x', or /c?sig=abc: why?"), redacted);
        assert_eq!(message(redacted), redacted);
    }
}
