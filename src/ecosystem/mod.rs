//! What is particular to each kind of registry: names, pins, routes, pages, inspection and lockfiles.
//! Nothing here touches the network.

pub mod cargo;
pub mod file;
pub mod finding;
pub mod inspect;
pub mod lockfiles;
pub mod oci;
mod package;
mod pattern;
pub mod pypi;
mod resource;
mod route;
mod target;
mod via;

pub use self::finding::{Finding, FindingKind};
pub use self::package::{Ecosystem, Package};
pub use self::pattern::Pattern;
pub use self::resource::Resource;
pub use self::route::{Page, Route, Unrouted};
pub use self::target::Target;
pub use self::via::Via;

/// The upstream of a rule that names none.
pub const DEFAULT_UPSTREAM: &str = "default";
