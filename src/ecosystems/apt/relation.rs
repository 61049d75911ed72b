//! Fields such as `Depends`: <https://www.debian.org/doc/debian-policy/ch-relationships.html>.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use debversion::Version;

use super::spelling::parse_version;
use crate::text::clip;

#[derive(Debug, Clone)]
pub struct Relation {
    /// With its architecture only if that is a foreign one, which no index here has.
    pub name: String,
    /// The ways in which a version may compare with this one.
    pub bound: Option<(&'static [Ordering], Version)>,
    pub text: String,
}

/// Each group is met by any one of its relations.
pub fn parse_groups(field: &str, arch: &str) -> Result<Vec<Vec<Relation>>, String> {
    let groups = field.split(',').filter(|group| !group.trim().is_empty());
    groups.map(|group| group.split('|').map(|one| Relation::parse(one.trim(), arch)).collect()).collect()
}

/// About how many bytes a field takes once it is parsed, if it is one of relations.
pub fn weight(field: &str) -> usize {
    field.len() + 256 * memchr::memchr2_iter(b',', b'|', field.as_bytes()).count()
}

impl Relation {
    fn parse(text: &str, arch: &str) -> Result<Self, String> {
        let wrong = || format!("{:?} is not a relation between packages", clip(text, 200));
        let (name, bound) = text.split_once('(').map_or((text, None), |(name, bound)| (name.trim(), Some(bound)));
        let is_native = |(_, own): &(&str, &str)| ["any", "native", arch].contains(own);
        let name = name.split_once(':').filter(is_native).map_or(name, |(name, _)| name);
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(wrong());
        }
        let parse_bound = |bound: &str| {
            let bound = bound.strip_suffix(')')?.trim();
            let (operator, version) = bound.split_at(bound.find(|c| !"<>=".contains(c))?);
            // A lone `<` or `>` is an old spelling that includes the version itself.
            let orders: &[_] = match operator {
                "<<" => &[Less],
                "<=" | "<" => &[Less, Equal],
                "=" | "" => &[Equal],
                ">=" | ">" => &[Equal, Greater],
                ">>" => &[Greater],
                _ => return None,
            };
            Some((orders, parse_version(version.trim()).ok()?))
        };
        let bound = bound.map(|bound| parse_bound(bound).ok_or_else(wrong)).transpose()?;
        Ok(Self { name: name.to_owned(), bound, text: text.to_owned() })
    }

    /// A name that is provided without a version meets no bound.
    pub fn takes(&self, version: Option<&Version>) -> bool {
        self.bound.as_ref().is_none_or(|(orders, bound)| version.is_some_and(|own| orders.contains(&own.cmp(bound))))
    }
}

/// What a package is to others, whether it is installed or on offer.
#[derive(Debug, Clone)]
pub struct Facts {
    pub name: String,
    pub version: Version,
    pub provides: Vec<Relation>,
    /// Its `Pre-Depends` and its `Depends`.
    pub needs: Vec<Vec<Relation>>,
    /// Its `Conflicts` and its `Breaks`.
    pub excludes: Vec<Relation>,
}

impl Facts {
    /// `field` gives a field's text, which is empty if there is none.
    pub fn read<'a>(name: &str, version: &str, arch: &str, field: impl Fn(&str) -> &'a str) -> Result<Self, String> {
        let all = |key| parse_groups(field(key), arch).map(|groups| groups.concat());
        let (provides, excludes) = (all("Provides")?, [all("Conflicts")?, all("Breaks")?].concat());
        let needs = [parse_groups(field("Pre-Depends"), arch)?, parse_groups(field("Depends"), arch)?].concat();
        Ok(Self { name: name.to_owned(), version: parse_version(version)?, provides, needs, excludes })
    }

    pub fn meets(&self, relation: &Relation) -> bool {
        let provides = |own: &Relation| own.name == relation.name && relation.takes(own.bound.as_ref().map(|it| &it.1));
        self.name == relation.name && relation.takes(Some(&self.version)) || self.provides.iter().any(provides)
    }

    /// Whether the two cannot be installed together. A package never conflicts with itself.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let excludes = |a: &Self, b: &Self| a.excludes.iter().any(|relation| b.meets(relation));
        self.name != other.name && (excludes(self, other) || excludes(other, self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relations_are_met_as_dpkg_meets_them() {
        let provides = |key: &str| if key == "Provides" { "plain, dated (= 3)" } else { "" };
        let facts = Facts::read("a", "1:2.0-1", "amd64", provides).unwrap();
        for (text, expected) in [
            ("a", true),
            ("a:any (>= 1:2.0~rc1)", true),
            ("a (>> 9)", true),
            ("a(<<1:2.0-1)", false),
            ("a (< 1:2.0-1)", true),
            ("a:amd64 (= 1:2.00-1)", true),
            ("a:i386", false),
            ("plain", true),
            ("plain (>= 0)", false),
            ("dated (>= 3)", true),
            ("dated (>> 3)", false),
        ] {
            assert_eq!(facts.meets(&Relation::parse(text, "amd64").unwrap()), expected, "{text}");
        }
        for text in ["a |", "a (>= 1", "a (<> 1)", "a b", "a (>= )", "a [amd64]"] {
            assert!(parse_groups(text, "amd64").is_err(), "{text}");
        }
    }
}
