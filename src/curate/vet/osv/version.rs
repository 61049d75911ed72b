//! A version in an advisory, ordered as its ecosystem orders them.

use std::cmp::Ordering;

use crate::ecosystems;
use crate::model::Ecosystem;

/// Parsed, a version takes many times its text.
const LENGTH_LIMIT: usize = 4096;

pub struct Version {
    ecosystem: Ecosystem,
    text: String,
}

impl Version {
    pub fn parse(ecosystem: Ecosystem, text: &str) -> Option<Self> {
        let text = ecosystems::resolver(ecosystem).advisory_version(Some(text).filter(|it| it.len() <= LENGTH_LIMIT)?);
        ecosystem.protocol().compare_versions(&text, &text).map(|_| Self { ecosystem, text })
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.ecosystem.protocol().compare_versions(&self.text, &other.text).expect("both were parsed")
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}
