//! A JSON object with a limit on its entries, each of which takes many times its few bytes of text.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, de};

pub const ENTRY_LIMIT: usize = 200_000;

pub struct Bounded<V>(pub BTreeMap<String, V>);

impl<V> Default for Bounded<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Bounded<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, V: Deserialize<'de>> de::Visitor<'de> for Bounded<V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    /// Some registries write `null` for an empty one.
    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            if self.0.insert(key, value).is_none() && self.0.len() > ENTRY_LIMIT {
                return Err(de::Error::custom(format!("an object is over the limit of {ENTRY_LIMIT} entries")));
            }
        }
        Ok(self)
    }
}
