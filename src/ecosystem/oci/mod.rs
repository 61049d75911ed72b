//! Container images: <https://github.com/opencontainers/distribution-spec/blob/main/spec.md>.

pub mod inspect;
pub mod lockfiles;
pub mod manifest;
mod names;
pub mod pages;
mod pin;
pub mod routes;

pub use self::names::{Reference, parse_name, qualify, split_name, split_reference};
pub use self::pin::{Image, Manifest, Referrer};
