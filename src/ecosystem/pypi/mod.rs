//! Python packages: <https://packaging.python.org/en/latest/specifications/simple-repository-api/>.

pub mod index;
pub mod inspect;
pub mod lockfiles;
mod names;
pub mod pages;
mod pin;
pub mod routes;
pub mod solve;

use serde::{Deserialize, Serialize};

pub use self::names::{SPECIFIERS_LIMIT, Specifiers, fold, is_file_name, package_of_file, parse_name, parse_version};
pub use self::pin::{Distribution, Release};

/// The representations of an index page.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Json,
    Html,
    /// The same bytes as `Html`, labelled `text/html`.
    LegacyHtml,
}
