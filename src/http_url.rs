//! The URLs that people may write in `door.toml` and in allowlists.

use std::{fmt, ops::Deref, str::FromStr};

use url::Url;

use crate::text::serde_as_text;

/// An `http` or `https` URL with no credentials in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpUrl(Url);

impl FromStr for HttpUrl {
    type Err = String;

    /// Errors leave the text out, since it may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text.strip_prefix("sparse+").unwrap_or(text))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("this is not a URL that starts with https:// or http://. Write it like \"https://index.example/simple/\"")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "this URL holds credentials. Take them out; an upstream has `username` and `password_env`".into()
            );
        }
        Ok(Self(url))
    }
}

impl fmt::Display for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Deref for HttpUrl {
    type Target = Url;

    fn deref(&self) -> &Url {
        &self.0
    }
}

serde_as_text!(HttpUrl);
