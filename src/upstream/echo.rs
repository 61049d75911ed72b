//! Whether an upstream's words repeat a secret that it was sent.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::text::redact;

/// A link inside a link is encoded once more each time.
const DECODINGS: usize = 8;
/// A shorter value counts only if its name marks it as a secret.
const LONG: usize = 8;
/// So many letters of a secret give too much of it away, as where a message is cut short.
const RUN: usize = 12;

/// Each URL that was asked on the way to a response.
#[derive(Clone, Default)]
pub struct Asked(pub Vec<Url>);

impl Asked {
    /// `logins` are the secrets that went in headers.
    pub fn is_repeated_in<'a>(&'a self, words: &str, logins: impl Iterator<Item = &'a str>) -> bool {
        let parameters = self.0.iter().filter_map(Url::query).flat_map(|query| query.split('&'));
        let values = parameters.filter_map(|parameter| {
            let value = parameter.split_once('=').map_or(parameter, |(_, value)| value);
            redact::secret(parameter).or((value.len() >= LONG).then_some(value))
        });
        let words = letters(words);
        let runs = HashSet::<&[u8]>::from_iter(words.as_bytes().windows(RUN));
        values
            .chain(logins)
            .map(letters)
            .any(|secret| words.contains(&secret) || secret.as_bytes().windows(RUN).any(|run| runs.contains(run)))
    }
}

/// What stays the same however a text is escaped for a URL or a form.
fn letters(text: &str) -> String {
    let decoded = (0..DECODINGS).fold(text.to_owned(), |text, _| percent_decode_str(&text).decode_utf8_lossy().into());
    decoded.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}
