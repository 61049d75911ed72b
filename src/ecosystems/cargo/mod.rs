//! Rust crates: <https://doc.rust-lang.org/cargo/reference/registry-index.html>.

mod client;
pub mod findings;
pub mod index;
pub mod inspect;
#[cfg(feature = "record")]
mod learner;
mod lock;
pub mod lockfile;
mod names;
mod protocol;
mod resolver;
mod reviewer;
mod routes;
mod rule;
pub mod solve;
mod unused_crates;
mod upstream;

pub use crate::model::v1::Crate;
use crate::text::clip;

pub struct Cargo;

pub fn parse_name(name: &str) -> Result<String, String> {
    if (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
        return Ok(name.to_owned());
    }
    Err(format!("{:?} is not a crate's name. Use up to 64 letters, digits, `-` and `_`", clip(name, 80)))
}

/// A registry lets only one crate have a name, whatever its case and separators.
pub fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

pub fn parse_version(version: &str) -> Result<semver::Version, String> {
    version.parse().map_err(|_| format!("{:?} is not a whole version. Write it like 1.0.109", clip(version, 80)))
}

pub fn parse_requirement(requirement: &str) -> Result<semver::VersionReq, String> {
    requirement.parse().map_err(|why| {
        format!(
            "{:?} is not a semver requirement ({why}). Write it like \"1\", \"=1.0.109\" or \"*\"",
            clip(requirement, 80)
        )
    })
}

/// The folders of a valid name in an index: `1`, `2`, `3/a` or `ab/cd`, in the name's own case.
pub fn prefix(name: &str) -> String {
    match name.len() {
        length @ 0..=2 => length.to_string(),
        3 => format!("3/{}", &name[..1]),
        _ => format!("{}/{}", &name[..2], &name[2..4]),
    }
}
