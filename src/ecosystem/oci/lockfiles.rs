//! The images of a Dockerfile or a Compose file.

use super::Reference;

#[derive(Debug, Clone)]
pub struct NamedImage {
    /// `REGISTRY/REPOSITORY`.
    pub name: String,
    /// The tag is `latest` where the file gives neither tag nor digest.
    pub reference: Reference,
    pub place: String,
}
