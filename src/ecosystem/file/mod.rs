//! Plain files, such as data sets and model weights. A file's URL is its name.

pub mod inspect;

use serde::{Deserialize, Serialize};

use crate::config::HttpUrl;
use crate::digest::{Blob, Digest};
use crate::ecosystem::{Ecosystem, Finding, Package};

const URL_LIMIT: usize = 2048;

/// What a lock holds for a plain file.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlainFile {
    pub url: String,
    pub sha256: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl PlainFile {
    pub fn package(&self) -> Package {
        Package::new(Ecosystem::File, &self.url, None)
    }

    pub fn blob(&self) -> Blob {
        Blob { sha256: self.sha256, size: self.size }
    }
}

/// The normalised form of a URL, without its fragment.
pub fn parse_url(text: &str) -> Result<String, String> {
    let url: HttpUrl = text.parse()?;
    let url = &url[..url::Position::AfterQuery];
    if url.len() > URL_LIMIT {
        return Err(format!("this URL is over the limit of {URL_LIMIT} bytes. Use a shorter one"));
    }
    Ok(url.to_owned())
}

/// A normalised URL without its scheme, which is how `/files/` names it.
pub fn location(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, location)| location)
}

/// The last part of a URL's path.
pub fn file_name(url: &str) -> &str {
    url.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

/// The host that `package` comes from, if it is a plain file.
pub fn host_of(package: &Package) -> Option<String> {
    let url = (package.ecosystem == Ecosystem::File).then(|| url::Url::parse(&package.name))?.ok()?;
    url.host_str().map(str::to_owned)
}
