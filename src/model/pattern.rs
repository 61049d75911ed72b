//! A set of packages, as `deny`, `tripwires` and filters name one.

use std::collections::HashSet;
use std::sync::Arc;
use std::{fmt, str::FromStr};

use wildmatch::WildMatch;

use super::{Ecosystem, Package};
use crate::text::{clip, redact, serde_as_text};

/// A name, where `*` and `?` are wildcards, and optionally versions: `pypi:answer-*`, `pypi:a<2`,
/// `cargo:time@0.1.45`, `oci:alpine:3.19`.
#[derive(Clone)]
pub struct Pattern {
    text: String,
    ecosystem: Ecosystem,
    name: WildMatch,
    /// For a URL that holds a secret. The pattern's text is then this one's.
    redacted_name: Option<WildMatch>,
    versions: Option<Versions>,
}

/// Says whether a version is in the set.
pub type Versions = Arc<dyn Fn(&str) -> bool + Send + Sync>;

impl Pattern {
    /// Whether `package` is in the set. One with no version is in it only if every version is.
    pub fn matches(&self, package: &Package) -> bool {
        let has_version = |versions: &Versions| package.version.as_deref().is_some_and(&**versions);
        self.matches_name(package) && self.versions.as_ref().is_none_or(has_version)
    }

    /// Whether a client would never ask for its names, so that as a tripwire it catches only a guessed URL.
    pub fn is_never_asked_for(&self) -> bool {
        self.ecosystem.info().sign_of_a_missing_name.is_some()
    }

    /// Whether some version of `package` may be in the set.
    pub fn matches_name(&self, package: &Package) -> bool {
        if self.ecosystem != package.ecosystem {
            return false;
        }
        let folded = self.ecosystem.fold(&package.name);
        self.redacted_name.as_ref().unwrap_or(&self.name).matches(&folded)
            || self.ecosystem.names_are_urls() && self.name.matches(&package.name)
    }

    /// A `?` that its text takes for a wildcard may start a query, whose secrets the gate knows only redacted. So this
    /// adds a pattern for each such reading.
    pub fn add_query_readings(patterns: &mut Vec<Self>) {
        let texts = Vec::from_iter(patterns.iter().filter(|it| it.ecosystem.names_are_urls()).map(Self::to_string));
        let mut known: HashSet<_> = texts.iter().cloned().collect();
        for text in texts {
            for start in [text.find('?'), text.rfind('?')].into_iter().flatten() {
                let (path, query) = text.split_at(start);
                let reading = format!("{path}{}", redact::url(query)).parse().ok().filter(|_| !query.contains('*'));
                patterns.extend(reading.filter(|reading: &Self| known.insert(reading.to_string())));
            }
        }
    }

    /// A name that `name` would match, by which to see that it is valid. A pattern that no name could match is a
    /// denial that silently does nothing.
    pub fn sample(name: &str) -> String {
        name.replace(['*', '?'], "x")
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (ecosystem, rest) = Ecosystem::split(text)?;
        let in_pattern = |why: String| format!("in {:?}: {why}", clip(&redact::url(text), 200));
        let (name, versions) = ecosystem.protocol().parse_pattern(rest).map_err(in_pattern)?;
        let redacted = Some(redact::pattern(&name)).filter(|shown| ecosystem.names_are_urls() && *shown != name);
        let text = redacted.as_ref().map_or_else(|| text.trim().to_owned(), |shown| format!("{ecosystem}:{shown}"));
        let redacted_name = redacted.as_deref().map(WildMatch::new);
        Ok(Self { text, ecosystem, name: WildMatch::new(&name), redacted_name, versions })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

serde_as_text!(Pattern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_every_spelling_and_nothing_else() {
        for (pattern, package, expected) in [
            ("pypi:Answer_*", "pypi:answer.key==1", true),
            ("pypi:answer-*", "pypi:answers", false),
            ("pypi:a==1.0", "pypi:a==1.0.0+cpu", true),
            ("pypi:a==1.0", "pypi:a", false),
            ("pypi:a <2", "pypi:a==1.9", true),
            ("pypi:a", "cargo:a", false),
            ("cargo:time@0.1.45", "cargo:time@0.1.46", false),
            ("cargo:time@0.1", "cargo:time@0.1.46", true),
            ("cargo:time@<0.3", "cargo:time@0.2.0-rc.1", true),
            ("cargo:serde-json", "cargo:Serde_Json@1.0.0", true),
            ("oci:alpine:3.19", "oci:docker.io/library/alpine:3.19", true),
            ("oci:alpine:3.19", "oci:alpine:3.20", false),
            ("oci:*", "oci:r.example/a/b:1", true),
            ("oci:docker.io/*", "oci:someone/tool:1", true),
            ("file:https://Data.example/*", "file:https://data.example/a/b", true),
            ("file:https://data.example*", "file:https://data.example/a", true),
        ] {
            let found = pattern.parse::<Pattern>().unwrap().matches(&package.parse().unwrap());
            assert_eq!(found, expected, "{pattern} on {package}");
        }
    }

    #[test]
    fn a_pattern_that_could_match_nothing_is_an_error() {
        for text in ["answer-*", "pypi:a@1.0", "pypi:a=1", "cargo:a==1.0.0", "oci:UPPER", "file:data.csv"] {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
    }
}
