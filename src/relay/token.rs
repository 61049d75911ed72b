//! Where a relay has its pass.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use crate::policy::pass::{TOKEN_LIMIT, TOKEN_PREFIX};

#[derive(Clone)]
pub enum Token {
    Given(String),
    /// Read for each connection, so that a harness can give the pass, or another, once the relay runs.
    File(PathBuf),
}

impl Token {
    /// A token and its line's end, and a byte more to tell one that is too long.
    pub const MOST_BYTES: u64 = TOKEN_LIMIT as u64 + 3;

    pub fn read(&self) -> io::Result<String> {
        let mut text = String::new();
        match self {
            Self::Given(token) => text.clone_from(token),
            Self::File(path) => {
                let read = File::open(path).and_then(|file| file.take(Self::MOST_BYTES).read_to_string(&mut text));
                read.map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))?;
            }
        }
        let token = text.trim();
        if !token.starts_with(TOKEN_PREFIX) || token.len() > TOKEN_LIMIT {
            return Err(io::Error::other("the relay's pass is no token. Give what `door sandbox create NAME` prints"));
        }
        Ok(token.into())
    }
}
