//! `[fleet]`: the bucket that replicas share.
#![cfg_attr(not(feature = "fleet"), allow(dead_code, reason = "the table is still read, to be refused by name"))]

use std::path::PathBuf;
use std::{fmt, str::FromStr};

use secrecy::SecretString;
use serde::Deserialize;

use super::HttpUrl;
use super::toml_file::TomlFile;
use super::units::Period;
use super::upstream::secret;
use crate::error::{Error, Result};
use crate::text::serde_as_text;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fleet {
    pub bucket: BucketUrl,
    /// With none, Amazon's own for the region.
    pub endpoint: Option<HttpUrl>,
    #[serde(default = "default_region")]
    pub region: String,
    username: Option<String>,
    username_env: Option<String>,
    username_file: Option<PathBuf>,
    password_env: Option<String>,
    password_file: Option<PathBuf>,
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// What the bucket files this door's logs under.
    pub replica: Option<String>,
    /// How long a replica serves without reading the bucket.
    #[serde(default = "default_close_after")]
    pub close_after: Period,
    #[serde(default = "default_ship_every")]
    pub ship_every: Period,
}

/// `s3://NAME` or `s3://NAME/PREFIX`.
#[derive(Debug, Clone, PartialEq)]
pub struct BucketUrl {
    pub name: String,
    /// With no slash at either end.
    pub prefix: String,
}

pub struct BucketCredentials {
    pub key_id: SecretString,
    pub secret: SecretString,
    pub session: Option<SecretString>,
}

impl Fleet {
    /// Reads the secrets now, so that a reload picks up new ones.
    pub fn credentials(&self) -> Result<BucketCredentials> {
        let key_id = secret(self.username_env.as_deref(), self.username_file.as_deref())?;
        let credentials = BucketCredentials {
            key_id: key_id.or(self.username.clone().map(Into::into)).unwrap_or_default(),
            secret: secret(self.password_env.as_deref(), self.password_file.as_deref())?.unwrap_or_default(),
            session: secret(self.token_env.as_deref(), self.token_file.as_deref())?,
        };
        let fits_a_header = |text: &SecretString| {
            secrecy::ExposeSecret::expose_secret(text).bytes().all(|byte| byte.is_ascii_graphic())
        };
        if !credentials.session.iter().chain([&credentials.key_id]).all(fits_a_header) {
            return Err(Error::usage("[fleet]'s username or token has a space or an odd character in it. Remove that"));
        }
        Ok(credentials)
    }

    /// Checks a replica's name, which becomes part of a path in the bucket and on an auditor's disk.
    pub fn parse_replica(name: &str) -> Result<String, String> {
        if is_word(name) {
            return Ok(name.to_owned());
        }
        Err(format!("{name:?} cannot name a replica. Use up to 128 letters, digits and `-_.`, the first not a dot"))
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.username_file, &mut self.password_file, &mut self.token_file, &mut self.ca_file]
            .into_iter()
            .flatten()
    }

    pub(super) fn check(&self, file: &TomlFile) -> Result<()> {
        let wrong = |key, message: &str| Err(file.error_at_key(&["fleet", key], message));
        if !cfg!(feature = "fleet") {
            return wrong("", "this door was built without the `fleet` feature. Remove [fleet], or build it with that");
        }
        let usernames = [self.username.is_some(), self.username_env.is_some(), self.username_file.is_some()];
        if usernames.into_iter().filter(|given| *given).count() != 1
            || self.password_env.is_some() == self.password_file.is_some()
        {
            return wrong(
                "",
                "give the access key's id as one of `username`, `username_env` and `username_file`, and its secret as \
                 one of `password_env` and `password_file`. The door looks for credentials nowhere else",
            );
        }
        if self.token_env.is_some() && self.token_file.is_some() {
            return wrong("token_env", "keep one of `token_env` and `token_file`");
        }
        if !is_word(&self.region) {
            return wrong("region", "this is not a region. Write it like \"us-east-1\"");
        }
        if self.endpoint.as_ref().is_some_and(|url| url.query().is_some() || url.fragment().is_some()) {
            return wrong("endpoint", "`endpoint` cannot have a query or a fragment. Remove it");
        }
        if self.close_after < Period::from_secs(2) {
            return wrong("close_after", "the bucket is read once a second, so `close_after` must be \"2s\" or more");
        }
        if self.ship_every.0.as_millis() < 100 {
            return wrong("ship_every", "`ship_every` must be \"100ms\" or more");
        }
        match self.replica.as_deref().map(Self::parse_replica) {
            Some(Err(why)) => wrong("replica", &why),
            _ => Ok(()),
        }
    }
}

impl FromStr for BucketUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = text.strip_prefix("s3://").map(|path| path.trim_end_matches('/'));
        let path = path.filter(|path| path.split('/').all(is_word)).ok_or(
            "this is not a bucket. Write it like \"s3://door/prod\", in letters, digits and `-_.`, and put a server's \
             address in `endpoint`",
        )?;
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        Ok(Self { name: name.into(), prefix: prefix.into() })
    }
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}{}{}", self.name, if self.prefix.is_empty() { "" } else { "/" }, self.prefix)
    }
}

serde_as_text!(BucketUrl);

fn is_word(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with('.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn default_region() -> String {
    "us-east-1".into()
}

fn default_close_after() -> Period {
    Period::from_secs(60)
}

fn default_ship_every() -> Period {
    Period::from_secs(5)
}
