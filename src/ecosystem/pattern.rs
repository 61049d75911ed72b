//! A set of packages, as `deny`, `tripwires` and filters name one.

use std::{fmt, str::FromStr};

use wildmatch::WildMatch;

use super::{Ecosystem, Package, cargo, file, oci, pypi};
use crate::text::{clip, redact, serde_as_text};

/// A name, where `*` and `?` are wildcards, and optionally versions: `pypi:answer-*`, `pypi:a<2`,
/// `cargo:time@0.1.45`, `oci:alpine:3.19`.
#[derive(Debug, Clone)]
pub struct Pattern {
    text: String,
    ecosystem: Ecosystem,
    name: WildMatch,
    /// For a plain file's pattern that holds a secret. Its text is then this one's.
    redacted_name: Option<WildMatch>,
    versions: Option<Versions>,
}

#[derive(Debug, Clone)]
enum Versions {
    Pypi(pypi::Specifiers),
    Cargo(semver::VersionReq),
    Oci(oci::Reference),
}

impl Pattern {
    /// Whether `package` is in the set. One with no version is in it only if every version is.
    pub fn matches(&self, package: &Package) -> bool {
        if !self.matches_name(package) {
            return false;
        }
        match (&self.versions, package.version.as_deref()) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(Versions::Pypi(specifiers)), Some(version)) => specifiers.matches(version),
            (Some(Versions::Cargo(requirement)), Some(version)) => cargo::parse_version(version).is_ok_and(|version| {
                // A requirement passes over pre-releases, which a denial must not.
                requirement.matches(&version)
                    || requirement.matches(&semver::Version::new(version.major, version.minor, version.patch))
            }),
            (Some(Versions::Oci(wanted)), Some(reference)) => reference.parse::<oci::Reference>().is_ok_and(|found| {
                wanted.digest.is_some() && wanted.digest == found.digest
                    || wanted.tag.is_some() && wanted.tag == found.tag
            }),
        }
    }

    /// Whether some version of `package` may be in the set.
    pub fn matches_name(&self, package: &Package) -> bool {
        if self.ecosystem != package.ecosystem {
            return false;
        }
        let folded = self.ecosystem.fold(&package.name);
        self.redacted_name.as_ref().unwrap_or(&self.name).matches(&folded)
            || self.ecosystem == Ecosystem::File && self.name.matches(&package.name)
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (ecosystem, rest) = Ecosystem::split(text)?;
        // A pattern that no name could match is a denial that silently does nothing.
        let sample = |name: &str| name.replace(['*', '?'], "x");
        let in_pattern = |why: String| format!("in {:?}: {why}", clip(&redact::url(text), 200));
        let (name, versions) = match ecosystem {
            Ecosystem::Pypi => {
                let (name, versions) = rest.split_at(rest.find(['=', '<', '>', '!', '~', ' ']).unwrap_or(rest.len()));
                pypi::parse_name(&sample(name)).map_err(in_pattern)?;
                let versions = Some(versions).filter(|versions| !versions.is_empty()).map(str::parse);
                (pypi::fold(name), versions.transpose().map_err(in_pattern)?.map(Versions::Pypi))
            }
            Ecosystem::Cargo => {
                let (name, versions) =
                    rest.split_once('@').map_or((rest, None), |(name, versions)| (name, Some(versions)));
                cargo::parse_name(&sample(name)).map_err(in_pattern)?;
                let exact = |versions: &str| match versions.starts_with(|c: char| c.is_ascii_digit())
                    && !versions.contains('*')
                {
                    true => cargo::parse_requirement(&format!("={versions}")),
                    false => cargo::parse_requirement(versions),
                };
                let versions = versions.filter(|versions| *versions != "*").map(exact);
                (cargo::fold(name), versions.transpose().map_err(in_pattern)?.map(Versions::Cargo))
            }
            Ecosystem::Oci => {
                let (name, reference) = oci::split_reference(rest);
                oci::parse_name(&sample(name)).map_err(in_pattern)?;
                let name = if name.starts_with('*') { name.to_owned() } else { oci::qualify(name) };
                let reference = reference.filter(|reference| *reference != "*").map(str::parse);
                (name, reference.transpose().map_err(in_pattern)?.map(Versions::Oci))
            }
            Ecosystem::File if rest.starts_with('*') => (rest.to_owned(), None),
            // Parsing would end a bare `https://host*` with a slash.
            Ecosystem::File if rest.ends_with('*') && rest.matches('/').count() == 2 => {
                (rest.to_ascii_lowercase(), None)
            }
            Ecosystem::File => (file::parse_url(rest).map_err(in_pattern)?, None),
        };
        let redacted = Some(redact::pattern(&name)).filter(|shown| ecosystem == Ecosystem::File && *shown != name);
        let text = redacted.as_ref().map_or_else(|| text.trim().to_owned(), |shown| format!("file:{shown}"));
        let redacted_name = redacted.as_deref().map(WildMatch::new);
        Ok(Self { text, ecosystem, name: WildMatch::new(&name), redacted_name, versions })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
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
