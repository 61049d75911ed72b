//! A marker's tree can double with each term, and the parser has no limit. So it is first built here, a term at a time.

use std::collections::HashSet;

use uv_pep508::{MarkerTree, MarkerTreeKind};

/// Writing a marker out compares each of its clauses with every other.
pub const BRANCH_LIMIT: usize = 2048;

/// The terms of one pair of brackets so far.
struct Level {
    alternatives: MarkerTree,
    clause: MarkerTree,
}

const START: Level = Level { alternatives: MarkerTree::FALSE, clause: MarkerTree::TRUE };

/// Whether no part of the marker has a `size` over [`BRANCH_LIMIT`]. What is not valid is left for the parser to refuse.
pub fn stays_small(marker: &str, size: fn(MarkerTree) -> usize) -> bool {
    let tokens = tokens(marker);
    let parts = Vec::from_iter(terms(&tokens));
    // So few terms cannot reach the limit, and nearly every marker has no more.
    if parts.iter().filter(|part| matches!(part, ["and" | "or"])).count() < 6 {
        return true;
    }
    let (mut level, mut outer) = (START, Vec::new());
    for part in parts {
        match part {
            ["("] => outer.push(std::mem::replace(&mut level, START)),
            [")"] => {
                let Level { alternatives, clause } = std::mem::replace(&mut level, outer.pop().unwrap_or(START));
                let inner = alternatives.or(clause);
                if size(inner) > BRANCH_LIMIT {
                    return false;
                }
                level.clause = level.clause.and(inner);
            }
            ["or"] => level = Level { alternatives: level.alternatives.or(level.clause), ..START },
            ["and"] => continue,
            term => match term.concat().trim() {
                "" => continue,
                text => {
                    level.clause = level.clause.and(super::solve::quietly(|| text.parse()).unwrap_or(MarkerTree::TRUE))
                }
            },
        }
        if size(level.alternatives).max(size(level.clause)) > BRANCH_LIMIT {
            return false;
        }
    }
    size(level.alternatives.or(level.clause)) <= BRANCH_LIMIT
}

/// As [`branches`], but what several lead to counts once, as in memory.
pub fn held_branches(marker: MarkerTree) -> usize {
    let (mut open, mut seen, mut count) = (children(marker), HashSet::new(), 0);
    while let Some(next) = open.pop().filter(|_| count <= BRANCH_LIMIT) {
        if seen.insert(next) {
            open.extend(children(next));
        }
        count += 1;
    }
    count
}

/// Of the tree written out, counted only until they are past the limit.
pub fn branches(marker: MarkerTree) -> usize {
    let (mut open, mut count) = (children(marker), 0);
    while let Some(next) = open.pop().filter(|_| count <= BRANCH_LIMIT) {
        open.extend(children(next));
        count += 1;
    }
    count
}

/// Whether it can be written out in good time.
pub fn is_writable(marker: MarkerTree) -> bool {
    branches(marker) <= BRANCH_LIMIT
}

pub fn children(marker: MarkerTree) -> Vec<MarkerTree> {
    match marker.kind() {
        MarkerTreeKind::True | MarkerTreeKind::False => Vec::new(),
        MarkerTreeKind::Version(node) => node.edges().map(|(_, next)| next).collect(),
        MarkerTreeKind::String(node) => node.children().map(|(_, next)| next).collect(),
        MarkerTreeKind::In(node) => node.children().map(|(_, next)| next).collect(),
        MarkerTreeKind::Contains(node) => node.children().map(|(_, next)| next).collect(),
        MarkerTreeKind::List(node) => node.children().map(|(_, next)| next).collect(),
        MarkerTreeKind::Extra(node) => node.children().map(|(_, next)| next).collect(),
    }
}

pub fn is_joint(token: &str) -> bool {
    matches!(token, "(" | ")" | "and" | "or")
}

/// Each joint alone, and the tokens between two together.
pub fn terms<'a>(tokens: &'a [&'a str]) -> impl Iterator<Item = &'a [&'a str]> {
    tokens.chunk_by(|a, b| !is_joint(a) && !is_joint(b))
}

/// Quoted values, brackets, single blanks, and the words between them.
pub fn tokens(mut text: &str) -> Vec<&str> {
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
