//! The state's JSON files, each of which says which version of its format it has.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::files;

const FORMAT_VERSION: u32 = 1;

pub enum Found<T> {
    Whole(T),
    Missing,
    /// With what is wrong.
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Fails only for a later version's file, which may hold what this one cannot rebuild.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Found<T>> {
    if !path.exists() {
        return Ok(Found::Missing);
    }
    let damaged = |why: String| Ok(Found::Damaged(format!("{} is damaged ({why})", path.display())));
    let text = match files::read_text(path) {
        Ok(text) => text,
        Err(error) => return damaged(error.to_string()),
    };
    match serde_json::from_str::<Versioned<T>>(&text) {
        Ok(Versioned { version: FORMAT_VERSION, content }) => Ok(Found::Whole(content)),
        Ok(Versioned { version, .. }) => {
            Err(Error::failed(format!("{} has version {version}. Upgrade door", path.display())))
        }
        Err(why) => damaged(why.to_string()),
    }
}

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let json =
        serde_json::to_vec(&Versioned { version: FORMAT_VERSION, content }).expect("these files have only text keys");
    files::replace_secret(path, &json)
}

impl<T> Found<T> {
    pub fn whole(self) -> Option<T> {
        if let Self::Whole(content) = self { Some(content) } else { None }
    }
}
