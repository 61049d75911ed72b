//! Keeps text from clients, packages and upstreams short and inert.

pub mod json;
pub mod redact;

use std::borrow::Cow;

/// `a, b or c`
pub fn one_of(choices: &[impl std::borrow::Borrow<str>]) -> String {
    match choices {
        [first @ .., last] if !first.is_empty() => format!("{} or {}", first.join(", "), last.borrow()),
        _ => choices.concat(),
    }
}

/// `text` as a TOML string.
pub fn toml_string(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// The most bytes of free client text that a record or a refusal repeats.
pub const CLIENT_TEXT_LIMIT: usize = 256;

/// At most `limit` bytes of `text`, ending on a whole character.
pub fn clip(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// `text` on one line, with whatever a terminal would act on, hide or reorder written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

/// As [`printable`], but newlines and tabs stay.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c == '\n' || c == '\t')
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
    let inert = |c: char| matches!(c, ' '..='~') || keep(c) || c.escape_debug().len() == 1;
    if text.chars().all(inert) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if inert(c) {
            escaped.push(c);
        } else {
            escaped.extend(c.escape_debug());
        }
    }
    Cow::Owned(escaped)
}

/// `word` as one argument of a POSIX shell command.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.,:/@=+%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        Cow::Borrowed(word)
    } else {
        Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
    }
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Gives a type with `Display` and `FromStr` the same text in every serialised form, so that it is
/// validated wherever it is read.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_become_escapes() {
        assert_eq!(printable("a\x1b[2J\r\n\u{202e}\u{9b}é'\\"), r"a\u{1b}[2J\r\n\u{202e}\u{9b}é'\");
        assert_eq!(printable_lines("a\n\tb\r"), "a\n\tb\\r");
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clip("aé", 2), "a");
        assert_eq!(clip("aé", 9), "aé");
    }

    #[test]
    fn shell_words_are_quoted_only_where_needed() {
        assert_eq!(shell_word("pypi:six==1.0"), "pypi:six==1.0");
        assert_eq!(shell_word("a'; $(b)"), r"'a'\''; $(b)'");
    }
}
