//! The images of a Dockerfile or a Compose file.

mod compose;
mod dockerfile;

use std::collections::HashMap;

pub use self::compose::compose;
pub use self::dockerfile::{dockerfile, starts_dockerfile};
use super::{Reference, parse_name, split_reference};
use crate::ecosystem::lockfiles::{Lockfile, Unserved, wrong};
use crate::error::Result;

/// The longest text that variables may expand to, and that may hold them.
const EXPANDED_LIMIT: usize = 1024;

#[derive(Debug, Clone)]
pub struct NamedImage {
    /// `REGISTRY/REPOSITORY`.
    pub name: String,
    /// The tag is `latest` where the file gives neither tag nor digest.
    pub reference: Reference,
    pub place: String,
}

/// The variables that the files themselves set. The environment is never asked.
type Variables = HashMap<String, String>;

fn add_image(lockfile: &mut Lockfile, written: &str, variables: &Variables, place: &str) -> Result<()> {
    let Some(image) = expand(written, variables) else {
        lockfile.skip(place, written, Unserved::Variable);
        return Ok(());
    };
    let (name, reference) = split_reference(&image);
    // The parsers' own messages quote the text, which may be a URL with a password.
    let (Ok(name), Ok(reference)) = (parse_name(name), reference.unwrap_or("latest").parse()) else {
        return Err(wrong(
            place,
            "this is not an image's name. Write it in lower case, like docker.io/library/alpine:3.20",
        ));
    };
    if !lockfile.images.iter().any(|known| known.name == name && known.reference == reference) {
        lockfile.images.push(NamedImage { name, reference, place: place.to_owned() });
    }
    Ok(())
}

/// Fills in `$NAME`, `${NAME}` and the forms with a default. `None` if a value is unknown.
fn expand(text: &str, variables: &Variables) -> Option<String> {
    let end_of_name = |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    let (mut expanded, mut rest) = (String::new(), Some(text).filter(|text| text.len() <= EXPANDED_LIMIT)?);
    while let Some((before, after)) = rest.split_once('$') {
        let (inner, tail) = match after.strip_prefix('{') {
            Some(braced) => closing_brace(braced).map(|end| (&braced[..end], &braced[end + 1..]))?,
            None => after.split_at(end_of_name(after)),
        };
        let (name, modifier) = inner.split_at(end_of_name(inner));
        let value = variables.get(name).filter(|value| !value.is_empty() || !modifier.starts_with(':'));
        expanded += before;
        expanded += &match (modifier.trim_start_matches(':').split_at_checked(1), value) {
            (Some(("-", default)), None) => expand(default, variables)?,
            (Some(("+", other)), Some(_)) => expand(other, variables)?,
            (Some(("+", _)), None) => String::new(),
            (None | Some(("-" | "?", _)), Some(value)) => value.clone(),
            _ => return None,
        };
        rest = tail;
    }
    Some(expanded + rest).filter(|expanded| expanded.len() <= EXPANDED_LIMIT)
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })
}
