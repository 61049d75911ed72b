//! The URLs of plain files, which are their names.

use crate::http_url::HttpUrl;

pub const URL_LIMIT: usize = 2048;

/// The normalised form of a URL, without its fragment.
pub fn parse(text: &str) -> Result<String, String> {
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
