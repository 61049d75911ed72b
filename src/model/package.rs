//! How commands, allowlists and records name a package.

use std::{fmt, str::FromStr};

use super::Ecosystem;
use crate::text::serde_as_text;

/// `pypi:NAME==VERSION`, `cargo:NAME@VERSION`, `oci:REGISTRY/NAME:TAG` or `file:URL`; the version is optional.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Package {
    pub ecosystem: Ecosystem,
    /// As its ecosystem parses it. A URL may hold a secret, which the package's text leaves out.
    pub name: String,
    pub version: Option<String>,
}

/// The parts of a package URL: <https://github.com/package-url/purl-spec>.
pub struct Purl {
    pub kind: &'static str,
    pub namespace: Option<String>,
    pub name: String,
    pub version: Option<String>,
    pub qualifiers: Vec<(&'static str, Option<String>)>,
}

impl Package {
    /// From parts that have been validated.
    pub fn new(ecosystem: Ecosystem, name: &str, version: Option<&str>) -> Self {
        Self { ecosystem, name: name.to_owned(), version: version.map(str::to_owned) }
    }

    /// Empty if there is none.
    pub fn version_text(&self) -> &str {
        self.version.as_deref().unwrap_or_default()
    }

    pub fn without_version(&self) -> Self {
        Self::new(self.ecosystem, &self.name, None)
    }

    /// The name alone, in the form in which all its spellings are equal.
    pub fn folded_name(&self) -> Self {
        Self { ecosystem: self.ecosystem, name: self.ecosystem.fold(&self.name), version: None }
    }

    pub fn same_name(&self, other: &Self) -> bool {
        self.ecosystem == other.ecosystem
            && (self.name == other.name || self.ecosystem.fold(&self.name) == other.ecosystem.fold(&other.name))
    }
}

impl FromStr for Package {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (ecosystem, rest) = Ecosystem::split(text)?;
        let (name, version) = ecosystem.protocol().parse_package(rest)?;
        Ok(Self { ecosystem, name, version })
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, version) = (self.ecosystem.shown(&self.name), self.version_text());
        let separator = if version.is_empty() { "" } else { self.ecosystem.protocol().separator(version) };
        [self.ecosystem.as_str(), ":", &name, separator, version].into_iter().try_for_each(|part| f.write_str(part))
    }
}

serde_as_text!(Package);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_are_normalised() {
        let digest = "a".repeat(64);
        for (text, normal) in [
            ("pypi:Foo_.Bar==1.0RC1", "pypi:foo-bar==1.0rc1".to_owned()),
            ("cargo:Inflector@1.0.2+spec-1", "cargo:Inflector@1.0.2+spec-1".into()),
            ("oci:alpine:3.20", "oci:docker.io/library/alpine:3.20".into()),
            ("oci:localhost:5000/a/b", "oci:localhost:5000/a/b".into()),
            (&format!("oci:r.example/a@sha256:{digest}"), format!("oci:r.example/a@sha256:{digest}")),
            (&format!("oci:r.example/a:1@sha256:{digest}"), format!("oci:r.example/a:1@sha256:{digest}")),
            ("file:HTTPS://Data.example:443/a b", "file:https://data.example/a%20b".into()),
        ] {
            assert_eq!(text.parse::<Package>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn malformed_packages_are_refused() {
        for text in [
            "six",
            "gem:a",
            "pypi:",
            "pypi:-a",
            "pypi:a==x",
            "cargo:a@1",
            "cargo:a/b",
            "oci:A",
            "oci:a:.b",
            "file:/etc",
        ] {
            assert!(text.parse::<Package>().is_err(), "{text}");
        }
    }
}
