//! A lockfile's markers. It is allowed whole, so each is read as holding for any choice of extras and groups.

use uv_pep508::MarkerTree;

use crate::ecosystems::pypi::marker_growth::{branches, is_joint, stays_small, terms, tokens};
use crate::error::Result;
use crate::resolve::lockfile::wrong;

/// uv writes a term for each pair of extras that conflict.
const TEXT_LIMIT: usize = 4 << 20;
/// Of what is left without those.
const EXPRESSION_LIMIT: usize = 64 << 10;
const NESTING_LIMIT: usize = 64;
const ALWAYS: &str = " (os_name=='' or os_name!='') ";

pub(super) fn parse_marker(marker: Option<&str>, place: &str) -> Result<MarkerTree> {
    let Some(text) = marker.filter(|text| !text.trim().is_empty()) else {
        return Ok(MarkerTree::TRUE);
    };
    let invalid = |_| wrong(place, "this entry's marker is not valid. Lock the project again");
    for_any_extras(text).ok_or_else(|| too_involved(place))?.parse().map_err(invalid)
}

pub(super) fn too_involved(place: &str) -> crate::error::Error {
    wrong(place, "this marker is past the limits of its length, depth or branches. Split it over several entries")
}

/// The marker with each term about extras or groups made true, or `None` past a limit. That is done in the text,
/// since the parser's work can double with each such term.
pub(super) fn for_any_extras(marker: &str) -> Option<String> {
    let tokens = tokens(Some(marker).filter(|text| text.len() <= TEXT_LIMIT)?);
    let is_choice = |token: &&str| {
        !token.starts_with(['"', '\'']) && (token.contains("extra") || token.contains("dependency_groups"))
    };
    let (mut kept, mut depth, mut size) = (String::new(), 0usize, 0);
    for part in terms(&tokens) {
        depth = (depth + usize::from(part == ["("])).saturating_sub(usize::from(part == [")"]));
        if part.iter().any(is_choice) {
            kept += ALWAYS;
            continue;
        }
        kept.extend(part.iter().copied());
        size += if is_joint(part[0]) { 0 } else { part.concat().trim().len() };
        if depth > NESTING_LIMIT || size > EXPRESSION_LIMIT {
            return None;
        }
    }
    Some(kept).filter(|kept| stays_small(kept, branches))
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
