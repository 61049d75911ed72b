//! Module paths and versions: <https://go.dev/ref/mod#go-mod-file-ident>.

use std::cmp::Ordering;

use semver::Version;

use super::key;
use crate::model::{Artifact, Package};
use crate::text::clip;

const PATH_LIMIT: usize = 512;
const VERSION_LIMIT: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Mod,
    Zip,
}

/// Which version is asked for: <https://go.dev/ref/mod#version-queries>.
#[derive(Debug, Clone)]
pub enum Query {
    Latest,
    Exact(String),
    /// `v1` or `v1.2`.
    Prefix(String),
    /// The orders that a version may have beside this one.
    Compared(&'static [Ordering], Version),
    /// A branch, a tag or a commit, which only an upstream can turn into a version.
    Revision(String),
}

impl Kind {
    pub fn ending(self) -> &'static str {
        if self == Self::Mod { ".mod" } else { ".zip" }
    }

    pub fn of(artifact: &Artifact) -> Self {
        if artifact.name.ends_with(".zip") { Self::Zip } else { Self::Mod }
    }

    pub fn artifact_name(self, package: &Package) -> String {
        format!("{}@{}{}", package.name, package.version_text(), self.ending())
    }
}

pub fn is_path(text: &str) -> bool {
    let is_element = |element: &str| {
        !element.is_empty()
            && !element.starts_with('.')
            && !element.ends_with('.')
            && element.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
    };
    text.len() <= PATH_LIMIT && !text.starts_with('-') && text.split('/').all(is_element)
}

pub fn parse_name(text: &str) -> Result<String, String> {
    let host = text.split('/').next().unwrap_or_default();
    let is_valid = is_path(text) && host.contains('.') && !host.contains(char::is_uppercase);
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| format!("{:?} is not a module's path. Write it like forge.example/owner/module", clip(text, 80)))
}

/// `None` unless it is in canonical form. `+incompatible` has no part in the order.
pub fn version(text: &str) -> Option<Version> {
    let number = text.strip_prefix('v').filter(|_| text.len() <= VERSION_LIMIT)?;
    number.strip_suffix("+incompatible").unwrap_or(number).parse().ok().filter(|it: &Version| it.build.is_empty())
}

pub fn is_revision(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._+".contains(&byte);
    text.len() <= VERSION_LIMIT && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.bytes().all(is_plain)
}

/// The start of the commit that a pseudo-version stands for.
pub fn commit_of(version: &str) -> Option<&str> {
    let (rest, commit) = version.trim_end_matches("+incompatible").rsplit_once('-')?;
    let time = rest.rsplit(['-', '.']).next().filter(|_| rest.contains('-'))?;
    (time.len() == 14 && time.bytes().all(|byte| byte.is_ascii_digit())).then_some(commit)
}

/// Whether `asked` is this version, its commit, or a revision that led to it.
pub fn answers_to(version: &str, artifact: &Artifact, asked: &str) -> bool {
    let is_commit = |commit: &str| asked.len() >= 7 && (commit.starts_with(asked) || asked.starts_with(commit));
    version == asked || commit_of(version).is_some_and(is_commit) || revisions(artifact).any(|own| own == asked)
}

pub fn revisions(artifact: &Artifact) -> impl Iterator<Item = &str> {
    artifact.meta.get(key::REVISIONS).unwrap_or_default().split_whitespace()
}

/// The order in which `latest` prefers versions: releases, then pre-releases, then commits.
pub fn rank(text: &str) -> impl Ord + use<> {
    (commit_of(text).is_none(), version(text).map(|version| (version.pre.is_empty(), version)))
}

/// For file systems that ignore case, a capital is written as `!` and its lower case.
pub fn escape(text: &str) -> String {
    text.chars()
        .flat_map(|c| c.is_ascii_uppercase().then_some('!').into_iter().chain([c.to_ascii_lowercase()]))
        .collect()
}

pub fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('!');
    let mut plain = parts.next()?.to_owned();
    for part in parts {
        let (capital, rest) = part.split_at_checked(1)?;
        plain += &(capital.to_ascii_uppercase() + rest);
    }
    (escape(&plain) == text).then_some(plain)
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        use Ordering::{Equal, Greater, Less};
        let operators: [(&str, &'static [Ordering]); 4] =
            [("<=", &[Less, Equal]), (">=", &[Greater, Equal]), ("<", &[Less]), (">", &[Greater])];
        let whole = |text: &str| ["", ".0", ".0.0"].iter().find_map(|rest| version(&format!("{text}{rest}")));
        let compared = operators.iter().find_map(|(sign, orders)| Some((*orders, whole(text.strip_prefix(sign)?)?)));
        Ok(match compared {
            Some((orders, bound)) => Self::Compared(orders, bound),
            None if matches!(text, "*" | "latest") => Self::Latest,
            None if version(text).is_some() => Self::Exact(text.to_owned()),
            None if whole(text).is_some_and(|it| it.pre.is_empty()) => Self::Prefix(text.to_owned()),
            // It would be looked for as a tag, and not found.
            None if text.contains('.') && whole(&format!("v{text}")).is_some() => {
                return Err(format!("a module's version starts with a `v`. Write v{text}"));
            }
            None if is_revision(text) => Self::Revision(text.to_owned()),
            None => {
                return Err(format!("{:?} is no version. Write it like v1.2.3, v1, '<v2' or a commit", clip(text, 80)));
            }
        })
    }

    /// A revision takes none, since the version alone does not tell.
    pub fn takes(&self, text: &str) -> bool {
        match self {
            Self::Latest => true,
            Self::Exact(own) => own == text,
            Self::Prefix(start) => text.strip_prefix(start.as_str()).is_some_and(|rest| rest.starts_with('.')),
            Self::Compared(orders, bound) => version(text).is_some_and(|own| orders.contains(&own.cmp(bound))),
            Self::Revision(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capitals_have_one_spelling() {
        assert_eq!(escape("forge.example/Azure/SDK"), "forge.example/!azure/!s!d!k");
        assert_eq!(unescape("forge.example/!azure").as_deref(), Some("forge.example/Azure"));
        for wrong in ["Azure", "a!", "!!a", "!1", "!é"] {
            assert_eq!(unescape(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn the_three_forms_of_pseudo_version_name_their_commit() {
        for start in ["v0.0.0-", "v1.2.4-0.", "v1.2.3-pre.0."] {
            assert_eq!(commit_of(&format!("{start}20191109021931-daa7c04131f5+incompatible")), Some("daa7c04131f5"));
        }
        assert_eq!(commit_of("v1.2.3-rc-1"), None);
        assert!(
            rank("v1.0.0") > rank("v2.0.0-rc.1") && rank("v0.1.0-rc.1") > rank("v1.0.1-0.20191109021931-daa7c04131f5")
        );
    }
}
