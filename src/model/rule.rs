//! The rules of an allowlist. Each is written as a version, as a table, or as a list of either.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::{fmt, str::FromStr};

use serde::de::{self, DeserializeOwned, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};

use super::Pin;
use crate::digest::Digest;
use crate::error::Result;
use crate::source_file::SourceFile;

#[derive(Debug, Clone, Serialize)]
pub struct Rule<T: ?Sized = dyn Terms> {
    /// Validated, and normalised as a package's is.
    pub name: String,
    /// Left out when serialised, so that moving a rule does not make its lock stale.
    #[serde(skip)]
    pub line: usize,
    pub terms: T,
}

/// What shared code needs to know of a rule. Only its ecosystem knows the rest.
pub trait Terms: fmt::Debug + Send + Sync + 'static {
    /// `pin` has the rule's name.
    fn admits(&self, pin: &Pin) -> bool;

    /// Whether it is known to give this version, before there is a pin.
    fn asks_for(&self, version: Option<&str>) -> bool {
        version.is_none()
    }

    /// The upstream's key, where the name does not say it.
    fn upstream(&self) -> Option<&str> {
        None
    }

    /// Whether what its pins depend on is served too.
    fn has_dependencies(&self) -> bool {
        false
    }

    /// If there are any, only artifacts with these digests are pinned and served.
    fn digests(&self) -> &[Digest] {
        &[]
    }

    /// Whether its digests are for the artifact of this name.
    fn names_file(&self, _name: &str) -> bool {
        true
    }
}

/// One ecosystem's rules, which are a `Vec<Rule<T>>`.
pub trait Rules: Any + fmt::Debug + Send + Sync {
    fn each(&self) -> Box<dyn Iterator<Item = &Rule> + '_>;
}

/// One ecosystem's part of an allowlist, as it was written.
pub struct RuleTable<'a> {
    pub file: &'a SourceFile,
    pub value: Spanned<DeValue<'a>>,
}

/// How many of the newest matches a rule pins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Keep {
    Newest(usize),
    All,
}

impl Rule {
    pub fn admits(&self, pin: &Pin) -> bool {
        let (ecosystem, name) = (pin.ecosystem(), &pin.package.name);
        // URLs that differ only in a secret fold alike, and are still two files.
        let is_named =
            self.name == *name || !ecosystem.names_are_urls() && ecosystem.fold(&self.name) == ecosystem.fold(name);
        is_named && self.terms.admits(pin)
    }
}

impl<T: Terms> Rules for Vec<Rule<T>> {
    fn each(&self) -> Box<dyn Iterator<Item = &Rule> + '_> {
        Box::new(self.iter().map(|rule| rule as &Rule))
    }
}

impl RuleTable<'_> {
    /// For a table of names: one rule for each entry of each value, in the file's order.
    pub fn by_name<T>(self, parse_name: fn(&str) -> Result<String, String>) -> Result<Box<dyn Rules>>
    where
        T: Terms + DeserializeOwned + FromStr<Err = String>,
    {
        let file = self.file;
        let mut entries = Vec::from_iter(self.parse::<BTreeMap<Spanned<String>, Written<T>>>()?);
        entries.sort_by_key(|(key, _)| key.span().start);
        let (mut rules, mut line_of) = (Vec::new(), line_counter(file));
        for (key, written) in entries {
            let start = key.span().start;
            let line = line_of(start);
            let name = parse_name(key.get_ref()).map_err(|why| file.error_at(start, why))?;
            rules.extend(written.0.into_iter().map(|terms| Rule { name: name.clone(), line, terms }));
        }
        Ok(Box::new(rules))
    }

    /// For a list of texts, each of which is a name and its terms.
    pub fn listed<T: Terms>(self, parse: fn(&str) -> Result<(String, T), String>) -> Result<Box<dyn Rules>> {
        let file = self.file;
        let (mut rules, mut line_of) = (Vec::new(), line_counter(file));
        for text in self.parse::<Vec<Spanned<String>>>()? {
            let start = text.span().start;
            let (name, terms) = parse(text.get_ref()).map_err(|why| file.error_at(start, why))?;
            rules.push(Rule { name, line: line_of(start), terms });
        }
        Ok(Box::new(rules))
    }

    fn parse<T: DeserializeOwned>(self) -> Result<T> {
        T::deserialize(ValueDeserializer::from(self.value)).map_err(|error| self.file.explain(&error))
    }
}

/// Gives the line of each offset in a rising series, and reads the text only once for them all.
fn line_counter(file: &SourceFile) -> impl FnMut(usize) -> usize {
    let (mut line, mut counted) = (1, 0);
    move |offset| {
        line += file.text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count();
        line
    }
}

impl<'de> Deserialize<'de> for Keep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Integer(count @ 1..=100_000) => Ok(Self::Newest(count as usize)),
            toml::Value::String(all) if all == "all" => Ok(Self::All),
            _ => Err(de::Error::custom("`keep` takes a number from 1 to 100000, or \"all\"")),
        }
    }
}

/// A string, a table, or a list of them. An untagged enum would lose the cause and the line of a mistake.
pub struct Written<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de> + FromStr<Err = String>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WrittenVisitor(PhantomData)).map(Self)
    }
}

struct WrittenVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + FromStr<Err = String>> de::Visitor<'de> for WrittenVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes, a table, or a list of them. Put the value in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![text.parse().map_err(E::custom)?])
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(table))?])
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut all = Vec::new();
        while let Some(Written(more)) = list.next_element()? {
            all.extend(more);
        }
        if all.is_empty() {
            return Err(de::Error::custom("this list is empty. Add an entry, or remove the line"));
        }
        Ok(all)
    }
}
