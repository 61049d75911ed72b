//! The Pythons that a project or a lock is for.

use uv_pep440::VersionSpecifiers;
use uv_pep508::{MarkerExpression, MarkerTree, MarkerValueVersion};

use crate::ecosystems::pypi::SPECIFIERS_LIMIT;
use crate::ecosystems::pypi::solve::{Target, Truth};

#[derive(Debug, Clone)]
pub struct Python {
    pub written: String,
    pub(super) marker: MarkerTree,
}

impl Python {
    /// Installers pass over a `requires-python` that they cannot read.
    pub fn of_specifiers(written: &str) -> Option<Self> {
        if written.len() > SPECIFIERS_LIMIT {
            return Some(Self::over_the_limit());
        }
        let specifiers = written.parse::<VersionSpecifiers>().ok()?;
        let terms = specifiers.into_iter().map(|specifier| {
            MarkerTree::expression(MarkerExpression::Version { key: MarkerValueVersion::PythonFullVersion, specifier })
        });
        Some(Self { written: written.to_owned(), marker: terms.fold(MarkerTree::TRUE, MarkerTree::and) })
    }

    /// In Poetry's notation, where `3.11` is that whole minor.
    pub fn of_poetry(written: &str) -> Option<Self> {
        if written.len() > SPECIFIERS_LIMIT {
            return Some(Self::over_the_limit());
        }
        let all = |specifiers: VersionSpecifiers| {
            let terms = specifiers.into_iter().map(|specifier| {
                let key = match specifier.version().release().len() {
                    2 => MarkerValueVersion::PythonVersion,
                    _ => MarkerValueVersion::PythonFullVersion,
                };
                MarkerTree::expression(MarkerExpression::Version { key, specifier })
            });
            terms.fold(MarkerTree::TRUE, MarkerTree::and)
        };
        let marker =
            super::constraint::alternatives(written)?.into_iter().map(all).fold(MarkerTree::FALSE, MarkerTree::or);
        Some(Self { written: written.to_owned(), marker })
    }

    /// It admits nothing, and says why where it is shown.
    fn over_the_limit() -> Self {
        Self {
            written: format!("versions that are over the limit of {SPECIFIERS_LIMIT} bytes"),
            marker: MarkerTree::FALSE,
        }
    }

    pub fn admits(&self, target: &Target) -> bool {
        target.decide(self.marker, &[]) != Truth::No
    }
}
