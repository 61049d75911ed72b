//! The public key of a log, in the text form of <https://c2sp.org/signed-note>.

use std::{fmt, str::FromStr};

use signed_note::{StandardVerifier, Verifier};

use crate::error::Result;

/// `NAME+ID+KEY`: all that an auditor needs. The name is the origin of the one log that the key signs.
#[derive(Clone)]
pub struct VerifierKey {
    text: String,
    pub(super) verifier: StandardVerifier,
}

impl VerifierKey {
    pub fn origin(&self) -> &str {
        self.verifier.name()
    }
}

impl FromStr for VerifierKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.contains("PRIVATE+KEY+") {
            return Err("this is the secret signing key. Give the verifier key, which `door audit key` prints".into());
        }
        let verifier = StandardVerifier::new(text)
            .map_err(|why| format!("{why}. Give the whole line that `door audit key` prints, as NAME+ID+KEY"))?;
        Ok(Self { text: text.to_owned(), verifier })
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl PartialEq for VerifierKey {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

crate::text::serde_as_text!(VerifierKey);
