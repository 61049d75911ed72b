//! `[fleet]`: the bucket that replicas share.
#![cfg_attr(not(feature = "fleet"), allow(dead_code, reason = "the table is still read, to be refused by name"))]

use std::path::{Path, PathBuf};
use std::{fmt, str::FromStr};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::HttpUrl;
use super::units::Period;
use super::upstream::secret;
use crate::error::{Error, Result};
use crate::files;
use crate::source_file::SourceFile;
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
    /// A token that names this workload, which `role_arn` or `credentials_url` turns into a key.
    identity_token_file: Option<PathBuf>,
    role_arn: Option<String>,
    sts_endpoint: Option<HttpUrl>,
    credentials_url: Option<HttpUrl>,
    pub ca_file: Option<PathBuf>,
    /// Whether uploads carry their SHA-256, which Object Lock demands and a few servers refuse.
    #[serde(default = "default_checksums")]
    pub checksums: bool,
    /// How long the bucket may stay silent.
    #[serde(default = "default_timeout")]
    pub timeout: Period,
    /// What the bucket files this door's logs under.
    pub replica: Option<String>,
    /// How long a replica serves without reading the bucket.
    #[serde(default = "default_close_after")]
    pub close_after: Period,
    close_unshipped_after: Option<Period>,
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

pub enum BucketCredentials {
    Key {
        key_id: SecretString,
        secret: SecretString,
        session: Option<SecretString>,
    },
    /// `AssumeRoleWithWebIdentity`, at a security token service.
    Role {
        token_file: String,
        arn: String,
        service: String,
    },
    /// An agent that answers the token with a key, as that of EKS Pod Identity does.
    Agent {
        token_file: String,
        url: String,
    },
}

impl Fleet {
    /// Reads the secrets now, so that a reload picks up new ones.
    pub fn credentials(&self) -> Result<BucketCredentials> {
        if let Some(path) = &self.identity_token_file {
            return self.identity(path);
        }
        let key_id = secret(self.username_env.as_deref(), self.username_file.as_deref())?;
        let key_id = key_id.or(self.username.clone().map(Into::into)).unwrap_or_default();
        let session = secret(self.token_env.as_deref(), self.token_file.as_deref())?;
        let secret = secret(self.password_env.as_deref(), self.password_file.as_deref())?.unwrap_or_default();
        if !session.iter().chain([&key_id]).all(|text| fits_a_header(text.expose_secret())) {
            return Err(Error::usage("[fleet]'s username or token has a space or an odd character in it. Remove that"));
        }
        Ok(BucketCredentials::Key { key_id, secret, session })
    }

    /// The file is read again for each new key, since the platform replaces it, and is then sent as it is.
    fn identity(&self, path: &Path) -> Result<BucketCredentials> {
        let (token, token_file) = (files::read_text(path)?, path.display().to_string());
        if token.is_empty() || !fits_a_header(&token) {
            return Err(Error::usage(format!("{token_file} must hold a token alone, with no line break after it")));
        }
        Ok(match &self.credentials_url {
            Some(url) => BucketCredentials::Agent { token_file, url: url.as_str().into() },
            None => {
                let amazons = || format!("https://sts.{}.amazonaws.com", self.region);
                let service = self.sts_endpoint.as_ref().map_or_else(amazons, |url| url.as_str().into());
                BucketCredentials::Role { token_file, arn: self.role_arn.clone().unwrap_or_default(), service }
            }
        })
    }

    /// How long a replica serves while it fails to ship its log.
    pub fn close_unshipped_after(&self) -> Period {
        self.close_unshipped_after.unwrap_or(self.close_after)
    }

    /// Whether any address that it names, or leaves to Amazon, is HTTPS.
    pub fn uses_tls(&self) -> bool {
        let mut urls = [&self.endpoint, &self.sts_endpoint, &self.credentials_url].into_iter().flatten();
        self.endpoint.is_none() || urls.any(|url| url.scheme() == "https")
    }

    /// Checks a replica's name, which becomes part of a path in the bucket and on an auditor's disk.
    pub fn parse_replica(name: &str) -> Result<String, String> {
        if is_word(name) {
            return Ok(name.to_owned());
        }
        Err(format!("{name:?} cannot name a replica. Use up to 128 letters, digits and `-_.`, the first not a dot"))
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Self { username_file, password_file, token_file, identity_token_file, ca_file, .. } = self;
        [username_file, password_file, token_file, identity_token_file, ca_file].into_iter().flatten()
    }

    pub(super) fn check(&self, file: &SourceFile) -> Result<()> {
        let wrong = |key, message: &str| Err(file.error_at_key(&["fleet", key], message));
        if !cfg!(feature = "fleet") {
            return wrong("", "this door was built without the `fleet` feature. Remove [fleet], or build it with that");
        }
        if let Err((key, why)) = self.check_credentials() {
            return wrong(key, why);
        }
        if !is_word(&self.region) {
            return wrong("region", "this is not a region. Write it like \"us-east-1\"");
        }
        for (key, url) in [("endpoint", &self.endpoint), ("sts_endpoint", &self.sts_endpoint)] {
            if url.as_ref().is_some_and(|url| url.query().is_some() || url.fragment().is_some()) {
                return wrong(key, &format!("`{key}` cannot have a query or a fragment. Remove it"));
            }
        }
        if self.timeout < Period::from_secs(1) {
            return wrong("timeout", "`timeout` must be \"1s\" or more");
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

    /// A failure gives the key at fault, and the fault.
    fn check_credentials(&self) -> Result<(), (&'static str, &'static str)> {
        let count = |given: &[bool]| given.iter().filter(|given| **given).count();
        let usernames = count(&[self.username.is_some(), self.username_env.is_some(), self.username_file.is_some()]);
        let passwords = count(&[self.password_env.is_some(), self.password_file.is_some()]);
        let tokens = count(&[self.token_env.is_some(), self.token_file.is_some()]);
        let exchanges = count(&[self.role_arn.is_some(), self.credentials_url.is_some()]);
        let has_identity = self.identity_token_file.is_some();
        let faults = [
            (
                exchanges != usize::from(has_identity),
                "identity_token_file",
                "`identity_token_file` goes with one of `role_arn` and `credentials_url`. Give both, or neither",
            ),
            (
                has_identity && usernames + passwords + tokens > 0,
                "identity_token_file",
                "keep either `identity_token_file` or the access key",
            ),
            (
                !has_identity && (usernames, passwords) != (1, 1),
                "",
                "give the access key's id as one of `username`, `username_env` and `username_file`, and its secret as \
                 one of `password_env` and `password_file`, or else give `identity_token_file`. The door looks for \
                 credentials nowhere else",
            ),
            (tokens > 1, "token_env", "keep one of `token_env` and `token_file`"),
            (self.sts_endpoint.is_some() && self.role_arn.is_none(), "sts_endpoint", "`sts_endpoint` needs `role_arn`"),
            // Neither Amazon nor the bucket gets the token on a guess.
            (
                self.role_arn.is_some() && self.endpoint.is_some() && self.sts_endpoint.is_none(),
                "role_arn",
                "with an `endpoint`, say where the token goes: give `sts_endpoint`",
            ),
        ];
        faults.into_iter().find(|(holds, ..)| *holds).map_or(Ok(()), |(_, key, why)| Err((key, why)))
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

pub fn fits_a_header(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn default_checksums() -> bool {
    true
}

fn default_timeout() -> Period {
    Period::from_secs(60)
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
