//! Python packages: <https://packaging.python.org/en/latest/specifications/simple-repository-api/>.

mod client;
mod discover;
pub mod findings;
pub mod index;
pub mod inputs;
pub mod inspect;
#[cfg(feature = "record")]
mod learner;
mod lock;
pub mod lockfiles;
mod marker_growth;
mod names;
mod pages;
mod project;
mod protocol;
mod resolver;
mod reviewer;
pub mod routes;
pub mod rule;
pub mod solve;
mod spelling;
mod upstream;

pub use self::project::with_groups;
pub use self::spelling::{fold, is_file_name, package_of_file, packages_of_file, parse_name, parse_version};
pub use crate::model::v1::{Distribution, Format, Release};
pub use crate::model::{SPECIFIERS_LIMIT, Specifiers};

pub struct Pypi;
