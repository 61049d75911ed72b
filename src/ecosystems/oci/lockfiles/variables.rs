//! `$NAME` and its forms in braces. Values come from files alone: the environment is never asked.

use std::collections::HashMap;

use wildmatch::WildMatch;

/// The longest text that variables may expand to, and that may hold them.
const EXPANDED_LIMIT: usize = 1024;

/// A variable that is set, but to something that cannot be known here, has no value.
pub type Variables = HashMap<String, Option<String>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// `$$` is a dollar sign, and quotes are letters.
    Compose,
    /// Quotes and this escape character work as in a shell.
    Dockerfile(char),
}

/// `text` with its variables filled in, or `None` if that needs one that is not set or not known.
pub fn expand(text: &str, variables: &Variables, syntax: Syntax) -> Option<String> {
    if text.len() > EXPANDED_LIMIT {
        return None;
    }
    let (mut expanded, mut rest, mut quote) = (String::new(), text.chars(), None);
    while let Some(c) = rest.next() {
        let ahead = rest.as_str();
        match (c, syntax) {
            ('\'' | '"', Syntax::Dockerfile(_)) if quote.is_none_or(|open| open == c) => quote = quote.xor(Some(c)),
            _ if quote == Some('\'') => expanded.push(c),
            (_, Syntax::Dockerfile(escape)) if c == escape => expanded.extend(rest.next()),
            ('$', Syntax::Compose) if ahead.starts_with('$') => expanded.extend(rest.next()),
            ('$', _) if ahead.starts_with(|c| c == '{' || is_in_name(c)) => {
                let (inner, tail) = match ahead.strip_prefix('{') {
                    Some(braced) => closing_brace(braced).map(|end| (&braced[..end], &braced[end + 1..]))?,
                    None => split_name(ahead),
                };
                expanded += &substitute(inner, variables, syntax)?;
                rest = tail.chars();
            }
            _ => expanded.push(c),
        }
    }
    Some(expanded).filter(|expanded| expanded.len() <= EXPANDED_LIMIT)
}

/// The value of `${inner}`.
fn substitute(inner: &str, variables: &Variables, syntax: Syntax) -> Option<String> {
    let (name, modifier) = split_name(inner);
    let value = match variables.get(name) {
        Some(set) => Some(set.as_deref()?).filter(|value| !value.is_empty() || !modifier.starts_with(':')),
        None => None,
    };
    let word = |word| expand(word, variables, syntax);
    match (modifier.strip_prefix(':').unwrap_or(modifier).split_at_checked(1), value) {
        (None, Some(value)) if modifier.is_empty() => Some(value.to_owned()),
        (Some(("-" | "?", _)), Some(value)) => Some(value.to_owned()),
        (Some(("-", other)), None) | (Some(("+", other)), Some(_)) => word(other),
        (Some(("+", _)), None) => Some(String::new()),
        _ if syntax == Syntax::Compose || modifier.starts_with(':') => None,
        (Some((end @ ("#" | "%"), pattern)), Some(value)) => {
            let longest = pattern.strip_prefix(end);
            let pattern = WildMatch::new(&word(longest.unwrap_or(pattern))?);
            Some(trim(value, &pattern, end == "#", longest.is_some()).to_owned())
        }
        (Some(("/", edit)), Some(value)) => {
            let every = edit.strip_prefix('/');
            let (old, new) = every.unwrap_or(edit).split_once('/')?;
            let old = word(old).filter(|old| !old.is_empty() && !old.contains(['*', '?']))?;
            Some(value.replacen(&old, &word(new)?, if every.is_some() { usize::MAX } else { 1 }))
        }
        _ => None,
    }
}

/// `value` without the shortest or the longest start or end that `pattern` matches.
fn trim<'a>(value: &'a str, pattern: &WildMatch, start: bool, longest: bool) -> &'a str {
    let cuts = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let kept = cuts.filter_map(|(head, tail)| match start {
        true => pattern.matches(head).then_some(tail),
        false => pattern.matches(tail).then_some(head),
    });
    if longest { kept.min_by_key(|kept| kept.len()) } else { kept.max_by_key(|kept| kept.len()) }.unwrap_or(value)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()))
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })
}
