//! How commands, allowlists and records name a package.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{cargo, file, oci, pypi};
use crate::text::{redact, serde_as_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Pypi,
    Cargo,
    Oci,
    File,
}

/// `pypi:NAME==VERSION`, `cargo:NAME@VERSION`, `oci:REGISTRY/NAME:TAG` or `file:URL`; the version is optional.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Package {
    pub ecosystem: Ecosystem,
    /// Normalised, except that a crate keeps its own spelling. A plain file's may hold a secret, which the package's
    /// text leaves out.
    pub name: String,
    /// For an image: `TAG`, `sha256:HEX` or `TAG@sha256:HEX`.
    pub version: Option<String>,
}

impl Ecosystem {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pypi => "pypi",
            Self::Cargo => "cargo",
            Self::Oci => "oci",
            Self::File => "file",
        }
    }

    /// Splits `pypi:REST` and the like.
    pub fn split(text: &str) -> Result<(Self, &str), String> {
        let known = |(prefix, rest)| {
            let all = [Self::Pypi, Self::Cargo, Self::Oci, Self::File];
            Some((all.into_iter().find(|ecosystem| ecosystem.as_str() == prefix)?, rest))
        };
        text.trim()
            .split_once(':')
            .and_then(known)
            .ok_or_else(|| format!("{text:?} names no ecosystem. Start it with pypi:, cargo:, oci: or file:"))
    }

    /// The form in which two spellings of one name are equal.
    pub fn fold(self, name: &str) -> String {
        match self {
            Self::Pypi => pypi::fold(name),
            Self::Cargo => cargo::fold(name),
            Self::Oci => name.to_owned(),
            Self::File => redact::url(name).into_owned(),
        }
    }
}

impl fmt::Display for Ecosystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Package {
    /// From parts that have been validated.
    pub fn new(ecosystem: Ecosystem, name: &str, version: Option<&str>) -> Self {
        Self { ecosystem, name: name.to_owned(), version: version.map(str::to_owned) }
    }

    pub fn without_version(&self) -> Self {
        Self::new(self.ecosystem, &self.name, None)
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
        let cut = |separator| {
            rest.split_once(separator).map_or((rest, None), |(name, version)| (name.trim(), Some(version.trim())))
        };
        let (name, version) = match ecosystem {
            Ecosystem::Pypi => {
                let (name, version) = cut("==");
                (
                    pypi::parse_name(name)?,
                    version.map(pypi::parse_version).transpose()?.map(|version| version.to_string()),
                )
            }
            Ecosystem::Cargo => {
                let (name, version) = cut("@");
                (
                    cargo::parse_name(name)?,
                    version.map(cargo::parse_version).transpose()?.map(|version| version.to_string()),
                )
            }
            Ecosystem::Oci => {
                let (name, reference) = oci::split_reference(rest);
                let reference = reference.map(str::parse::<oci::Reference>).transpose()?;
                (oci::parse_name(name)?, reference.map(|reference| reference.to_string()))
            }
            Ecosystem::File => (file::parse_url(rest)?, None),
        };
        Ok(Self { ecosystem, name, version })
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.version.as_deref().unwrap_or_default();
        let separator = match self.ecosystem {
            _ if version.is_empty() => "",
            Ecosystem::Pypi => "==",
            Ecosystem::Oci if !version.starts_with("sha256:") => ":",
            _ => "@",
        };
        let name = if self.ecosystem == Ecosystem::File { redact::url(&self.name) } else { self.name.as_str().into() };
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
            "npm:a",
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
