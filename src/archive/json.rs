//! A package's JSON, read as its installers read it.

use serde::Deserialize;
use serde_json::Value;

use super::Doubt;

/// [`Value`] takes an object with such a key for whatever the key's text spells, where others see an object.
const RESERVED: &str = "$serde_json::";
/// Room for the longest of those keys, with every letter escaped.
const KEY_BYTES: usize = 256;

pub fn parse(path: &str, json: &[u8]) -> Result<Value, Doubt> {
    let is_reserved = |at: usize| {
        let mut start = serde_json::Deserializer::from_slice(&json[at..json.len().min(at + KEY_BYTES)]);
        String::deserialize(&mut start).is_ok_and(|text| text.starts_with(RESERVED))
    };
    if ["\"$", "\"\\u0024"].iter().any(|start| memchr::memmem::find_iter(json, start).any(is_reserved)) {
        return Err(Doubt::at(path, "a key starts with $serde_json::, which some readers take for another value"));
    }
    serde_json::from_slice(json).map_err(|why| Doubt::at(path, why))
}
