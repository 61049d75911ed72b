//! JSON that JavaScript and Python read, and that a strict parser does not.

use std::borrow::Cow;

/// Gives each half of a surrogate pair that stands alone the escape of U+FFFD. A text that was cut inside an emoji has one.
pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::from(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = at + 12,
            (Some(0xd800..=0xdfff), _) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_halves_that_stand_alone_are_replaced() {
        let mended = without_lone_surrogates(r#""\ud83d \ud83d\ude00 \ude00 \\ud83d""#);
        assert_eq!(serde_json::from_str::<String>(&mended).unwrap(), "\u{fffd} \u{1f600} \u{fffd} \\ud83d");
    }
}
