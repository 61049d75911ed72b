//! Container images: <https://github.com/opencontainers/distribution-spec/blob/main/spec.md>.

mod client;
pub mod embedded;
pub mod inspect;
pub mod layers;
#[cfg(feature = "record")]
mod learner;
mod lock;
pub mod lockfiles;
pub mod manifest;
mod names;
mod pages;
mod protocol;
mod resolver;
mod reviewer;
mod routes;
mod rule;
mod spelling;
mod upstream;

pub use self::spelling::{Reference, parse_name, qualify, split_name, split_reference};
pub use crate::model::v1::{Image, Manifest, Referrer};
use crate::model::{FindingClass, FindingKind};

pub struct Oci;

pub const ONBUILD: FindingKind =
    FindingKind(&FindingClass::new("onbuild", "ONBUILD instructions").in_order(6).approvable_in_any_release());
