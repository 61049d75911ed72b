//! A lockfile's markers. It is allowed whole, so each is read as holding for any choice of extras and groups.

use uv_pep508::MarkerTree;

use crate::error::Result;
use crate::resolve::lockfile::wrong;

/// uv writes a term for each pair of extras that conflict.
const TEXT_LIMIT: usize = 4 << 20;
/// Of what is left without those.
const EXPRESSION_LIMIT: usize = 64 << 10;
const NESTING_LIMIT: usize = 64;
/// Each can double the work of parsing.
const IN_LIMIT: usize = 24;
const ALWAYS: &str = " (os_name=='' or os_name!='') ";

pub(super) fn parse_marker(marker: Option<&str>, place: &str) -> Result<MarkerTree> {
    let Some(text) = marker.filter(|text| !text.trim().is_empty()) else {
        return Ok(MarkerTree::TRUE);
    };
    let invalid = || wrong(place, "this entry's marker is not valid, or is past the limits. Lock the project again");
    for_any_extras(text).and_then(|text| text.parse().ok()).ok_or_else(invalid)
}

/// The marker with each term about extras or groups made true, or `None` past a limit. That is done in the text,
/// since the parser's work can double with each such term.
pub(super) fn for_any_extras(marker: &str) -> Option<String> {
    let tokens = tokens(Some(marker).filter(|text| text.len() <= TEXT_LIMIT)?);
    let is_joint = |token: &&str| matches!(*token, "(" | ")" | "and" | "or");
    let is_choice = |token: &&str| {
        !token.starts_with(['"', '\'']) && (token.contains("extra") || token.contains("dependency_groups"))
    };
    let (mut kept, mut depth, mut size, mut ins) = (String::new(), 0usize, 0, 0);
    for part in tokens.chunk_by(|a, b| !is_joint(a) && !is_joint(b)) {
        depth = (depth + usize::from(part == ["("])).saturating_sub(usize::from(part == [")"]));
        if part.iter().any(is_choice) {
            kept += ALWAYS;
            continue;
        }
        kept.extend(part.iter().copied());
        size += if is_joint(&part[0]) { 0 } else { part.concat().trim().len() };
        ins += usize::from(part.contains(&"in"));
        if depth > NESTING_LIMIT || size > EXPRESSION_LIMIT || ins > IN_LIMIT {
            return None;
        }
    }
    Some(kept)
}

/// Quoted values, brackets, single blanks, and the words between them.
fn tokens(mut text: &str) -> Vec<&str> {
    let (mut all, ends_word) = (Vec::new(), |c: char| c.is_whitespace() || "()\"'".contains(c));
    while let Some(first) = text.chars().next() {
        let length = match first {
            '"' | '\'' => text[1..].find(first).map_or(text.len(), |end| end + 2),
            _ if ends_word(first) => first.len_utf8(),
            _ => text.find(ends_word).unwrap_or(text.len()),
        };
        let (token, rest) = text.split_at(length);
        all.push(token);
        text = rest;
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_terms_about_extras_and_groups_are_made_true() {
        for (marker, expected) in [
            ("extra == 'a' and os_name == 'nt'", "os_name == 'nt'"),
            ("(extra=='a' or \"b\"!=extra) and (os_name=='extra or (')", "os_name == 'extra or ('"),
            (
                "'a' not in dependency_groups and os_name == 'nt' or 'b' in extras and os_name == 'nt'",
                "os_name == 'nt'",
            ),
            ("(extra == 'a' and extra == 'b') or os_name == 'nt'", ""),
        ] {
            let parsed = parse_marker(Some(marker), "here").unwrap();
            assert_eq!(parsed.try_to_string().unwrap_or_default(), expected, "{marker}");
        }
    }
}
