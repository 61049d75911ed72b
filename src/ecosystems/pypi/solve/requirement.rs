//! PEP 508 requirements: <https://packaging.python.org/en/latest/specifications/dependency-specifiers/>.

use std::{fmt, str::FromStr};

use pubgrub::Ranges;
use url::Url;
use uv_normalize::ExtraName;
use uv_pep440::{Operator, Version, VersionSpecifier, VersionSpecifiers};
use uv_pep508::{MarkerTree, VersionOrUrl};
use uv_pypi_types::LenientRequirement;

use super::{Target, Truth, quietly};
use crate::ecosystems::pypi::marker_growth::{held_branches, is_writable, stays_small};
use crate::ecosystems::pypi::{SPECIFIERS_LIMIT, Specifiers, parse_name};
use crate::text::clip;

const LENGTH_LIMIT: usize = SPECIFIERS_LIMIT;
/// Markers are parsed by recursion, so this bounds the stack.
const BRACKET_LIMIT: usize = 64;
/// A marker's tree can double with each pair of `and` and `or`.
const ALTERNATION_LIMIT: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub name: String,
    pub(super) extras: Vec<ExtraName>,
    pub(super) range: Ranges<Version>,
    /// The versions that it names exactly, which may be yanked or pre-releases.
    pub(super) exact: Ranges<Version>,
    pub(super) prereleases: Prereleases,
    marker: MarkerTree,
    specifiers: String,
    /// It is `name @ URL`, which no index can serve. The URL is not kept: it may hold a password.
    pub is_url: bool,
    /// It breaks the standard in a way that uv repairs, and pip does not.
    pub is_repaired: bool,
}

/// When a range takes a pre-release. A final release always comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Prereleases {
    Never,
    IfNothingElse,
    /// It names one itself.
    Welcome,
}

impl Requirement {
    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        // Markers are shared, so the few branches of an ordinary one cost nothing.
        let marker = 256 * held_branches(self.marker).saturating_sub(32);
        size_of::<Self>() + marker + self.name.len() + 32 * self.specifiers.len() + 64 * self.extras.len()
    }

    /// What a rule asks for.
    pub fn of_rule(name: &str, version: &Specifiers, extras: &[String]) -> Result<Self, String> {
        let parse = |extra: &String| extra.parse().map_err(|_| format!("{extra:?} is not an extra's name"));
        let extras = extras.iter().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { extras, prereleases: Prereleases::Never, ..Self::new(name.to_owned(), version.parsed()) })
    }

    /// One version, where a marker holds.
    pub fn exactly(name: &str, version: Version, marker: MarkerTree) -> Self {
        Self { marker, ..Self::new(name.to_owned(), &VersionSpecifier::equals_version(version).into()) }
    }

    pub fn of_parsed(parsed: &uv_pep508::Requirement<Url>) -> Self {
        let specifiers = match &parsed.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers.clone(),
            _ => VersionSpecifiers::empty(),
        };
        Self {
            extras: parsed.extras.to_vec(),
            marker: parsed.marker,
            is_url: matches!(parsed.version_or_url, Some(VersionOrUrl::Url(_))),
            ..Self::new(parsed.name.to_string(), &specifiers)
        }
    }

    fn new(name: String, specifiers: &VersionSpecifiers) -> Self {
        let range = Ranges::from(specifiers.clone());
        let exact = specifiers.iter().any(|one| matches!(one.operator(), Operator::Equal | Operator::ExactEqual));
        let welcome = specifiers.iter().any(|one| one.any_prerelease() && *one.operator() != Operator::NotEqual);
        Self {
            name,
            extras: Vec::new(),
            exact: if exact { range.clone() } else { Ranges::empty() },
            range,
            prereleases: if welcome { Prereleases::Welcome } else { Prereleases::IfNothingElse },
            marker: MarkerTree::TRUE,
            specifiers: specifiers.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            is_url: false,
            is_repaired: false,
        }
    }

    /// The version after its `==`, if that is all that it says.
    pub fn only_version(&self) -> Option<Version> {
        self.specifiers.strip_prefix("==")?.parse().ok()
    }

    /// The same name and extras, at one version.
    pub fn at(&self, version: &Version) -> Self {
        let range = Ranges::singleton(version.clone());
        Self { exact: range.clone(), range, specifiers: format!("=={version}"), ..self.clone() }
    }

    /// What meets either of two rules for one name.
    pub fn or(mut self, other: &Self) -> Self {
        self.range = self.range.union(&other.range);
        self.exact = self.exact.union(&other.exact);
        self.specifiers = format!("{} or {}", self.specifiers, other.specifiers);
        self.extras.retain(|extra| other.extras.contains(extra));
        self
    }

    pub fn admits(&self, version: &Version) -> bool {
        self.range.contains(version)
    }

    pub fn extras(&self) -> impl Iterator<Item = &str> {
        self.extras.iter().map(ExtraName::as_str)
    }

    /// Its PEP 440 part, which is empty for any version.
    pub fn specifiers(&self) -> &str {
        &self.specifiers
    }

    pub fn has_marker(&self) -> bool {
        !self.marker.is_true()
    }

    pub fn holds(&self, target: &Target) -> Truth {
        self.holds_with(target, &[])
    }

    /// Whether it holds for a package that was asked for by `asked`.
    pub fn holds_for(&self, asked: &Self, target: &Target) -> Truth {
        self.holds_with(target, &asked.extras)
    }

    pub(super) fn holds_with(&self, target: &Target, extras: &[ExtraName]) -> Truth {
        target.decide(self.marker, extras)
    }

    /// The target in two parts, if its marker tells the target's patch releases apart.
    pub fn divides(&self, target: &Target) -> Option<[Target; 2]> {
        self.divides_with(target, &[])
    }

    pub(super) fn divides_with(&self, target: &Target, extras: &[ExtraName]) -> Option<[Target; 2]> {
        target.divide_by_marker(self.marker, extras)
    }

    /// The same, once its marker is taken to hold.
    pub fn unconditional(&self) -> Self {
        Self { marker: MarkerTree::TRUE, ..self.clone() }
    }

    pub fn marker(&self) -> MarkerTree {
        self.marker
    }

    /// The same, where `marker` holds too.
    pub fn only_if(&self, marker: MarkerTree) -> Self {
        Self { marker: self.marker.and(marker), ..self.clone() }
    }

    /// The same, as if it named a pre-release.
    pub fn with_prereleases(self) -> Self {
        Self { prereleases: Prereleases::Welcome, ..self }
    }

    /// The same, as part of an extra.
    pub(super) fn under_extra(mut self, extra: &str) -> Result<Self, String> {
        let name = Some(extra).filter(|name| name.len() <= LENGTH_LIMIT).and_then(|name| name.parse().ok());
        let extra: ExtraName = name.ok_or_else(|| format!("{:?} is not an extra's name", clip(extra, 80)))?;
        self.marker = self.marker.and(format!("extra == '{extra}'").parse().expect("the name is valid"));
        Ok(self)
    }
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The text is cut before a URL, which may hold a password.
        let shown = clip(text.split("://").next().unwrap_or_default(), 120);
        let wrong = || format!("{shown:?} is not a PEP 508 requirement. Write it like \"requests[socks]>=2.32\"");
        if text.len() > LENGTH_LIMIT {
            return Err(format!("{shown:?} is over the limit of {LENGTH_LIMIT} bytes for a requirement"));
        }
        let words = |word| text.split(|c: char| !c.is_ascii_alphabetic()).filter(|found| *found == word).count();
        if text.matches('(').count() > BRACKET_LIMIT
            || words("and").min(words("or")) > ALTERNATION_LIMIT
            || !text.match_indices(';').take(2).all(|(at, _)| stays_small(&text[at + 1..], held_branches))
        {
            return Err(format!("the marker of {shown:?} is too involved. Split it over several requirements"));
        }
        // With its default URL type, the parser would expand `${VAR}` from our own environment.
        let requirement = match quietly(|| text.parse()) {
            Ok(parsed) => Self::of_parsed(&parsed),
            Err(_) => {
                let parsed = quietly(|| text.parse::<LenientRequirement<Url>>()).map_err(|_| wrong())?;
                // A final comma is the one slip that pip overlooks too.
                let versions = text.split(';').next().unwrap_or_default().trim_end_matches([' ', ')']);
                Self { is_repaired: !versions.ends_with(','), ..Self::of_parsed(&parsed.into()) }
            }
        };
        parse_name(&requirement.name).map(|_| requirement)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.extras.is_empty() {
            write!(f, "[{}]", self.extras().collect::<Vec<_>>().join(","))?;
        }
        f.write_str(if self.is_url { " @ URL" } else { &self.specifiers })?;
        if !is_writable(self.marker) {
            return f.write_str("; ...");
        }
        self.marker.contents().map_or(Ok(()), |marker| write!(f, "; {marker}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_are_read_as_installers_read_them() {
        for (text, normal) in [
            ("Foo_Bar [B,a] (>=1.0, <2)", Some("foo-bar[b,a]>=1.0,<2")),
            ("a>=1.0.*", Some("a>=1.0")),
            ("a; extra == 'Test'", Some("a; extra == 'test'")),
            ("a @ https://user:${PATH}@host.example/a.whl", Some("a @ URL")),
            ("${PATH}", None),
            ("a==${PATH}", None),
            ("../a", None),
            ("", None),
        ] {
            assert_eq!(text.parse::<Requirement>().ok().map(|found| found.to_string()).as_deref(), normal, "{text}");
        }
    }

    #[test]
    fn a_marker_cannot_exhaust_the_stack_or_the_memory() {
        let nested = |depth| format!("a; {}os_name == 'nt'{}", "(".repeat(depth), ")".repeat(depth));
        let pairs = |count| {
            let pairs: Vec<_> = (0..count).map(|n| format!("extra=='a{n}'and extra=='b{n}'")).collect();
            format!("a; {}", pairs.join("or "))
        };
        for (text, is_read) in [(nested(64), true), (nested(2000), false), (pairs(8), true), (pairs(60), false)] {
            assert_eq!(text.parse::<Requirement>().is_ok(), is_read, "{text}");
        }
    }
}
