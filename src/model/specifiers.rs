//! PEP 440 specifiers, in which every allowlist states its `python`.

use std::{fmt, str::FromStr};

use pubgrub::Ranges;
use uv_pep440::{Version, VersionSpecifiers};

use crate::text::{clip, serde_as_text};

/// The most bytes of version specifiers. Their cost grows with the square of their number.
pub const SPECIFIERS_LIMIT: usize = 4096;

/// PEP 440 specifiers as a person wrote them. `*` is any version, and a bare version is exact.
#[derive(Debug, Clone)]
pub struct Specifiers {
    text: String,
    parsed: VersionSpecifiers,
    ranges: Ranges<Version>,
}

impl Specifiers {
    pub fn parsed(&self) -> &VersionSpecifiers {
        &self.parsed
    }

    /// Matching goes through ranges, which agree with pip where `VersionSpecifiers::contains` does not.
    pub fn matches(&self, version: &str) -> bool {
        version.parse().is_ok_and(|version: Version| self.ranges.contains(&version))
    }
}

impl FromStr for Specifiers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.len() > SPECIFIERS_LIMIT {
            return Err(format!(
                "{:?}... is over the limit of {SPECIFIERS_LIMIT} bytes for a requirement. Write it as a range",
                clip(text, 40)
            ));
        }
        let parsed = match text {
            "*" => Ok(VersionSpecifiers::empty()),
            _ if text.starts_with(|c: char| c.is_ascii_digit()) => format!("=={text}").parse(),
            _ => text.parse(),
        };
        let parsed: VersionSpecifiers = parsed.ok().filter(|_| !text.is_empty()).ok_or_else(|| {
            format!(
                "{:?} is not a PEP 440 requirement. Write it like \"==2.32.3\", \">=2.1,<3\" or \"*\"",
                clip(text, 80)
            )
        })?;
        Ok(Self { text: text.to_owned(), ranges: Ranges::from(parsed.clone()), parsed })
    }
}

impl fmt::Display for Specifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

serde_as_text!(Specifiers);
