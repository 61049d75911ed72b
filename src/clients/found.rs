//! An index that `init` adopts.

use std::path::Path;

use serde::Serialize;
use url::{Position, Url};

use crate::config::HttpUrl;
use crate::error::{Error, Result};
use crate::model::{DEFAULT_UPSTREAM, Ecosystem};

#[derive(Serialize)]
pub struct Index {
    pub ecosystem: Ecosystem,
    pub key: String,
    pub url: HttpUrl,
    /// Where it was found, in words.
    pub source: String,
    pub aliases: Vec<String>,
    pub ca_file: Option<String>,
    /// The client has credentials for it, which are never copied.
    pub needs_credentials: bool,
}

#[derive(Default)]
pub struct Found {
    pub indexes: Vec<Index>,
    pub notes: Vec<String>,
}

impl Index {
    /// `None` if `url` is not HTTP. Whatever in it may be a secret is dropped here.
    pub fn new(ecosystem: Ecosystem, key: &str, url: &str, source: impl Into<String>) -> Option<Self> {
        let url = url.trim();
        let full = Url::parse(url.strip_prefix("sparse+").unwrap_or(url)).ok()?;
        let host = &full[Position::BeforeHost..Position::AfterPort];
        Some(Self {
            ecosystem,
            key: key.into(),
            url: format!("{}://{host}{}/", full.scheme(), full.path().trim_end_matches('/')).parse().ok()?,
            source: source.into(),
            aliases: vec![host.into()],
            ca_file: None,
            needs_credentials: !full.username().is_empty() || full.password().is_some() || full.query().is_some(),
        })
    }

    /// From `--pypi` or `--cargo`. The error leaves the text out, since it may hold a password.
    pub fn given(ecosystem: Ecosystem, url: &str) -> Result<Self> {
        Self::new(ecosystem, DEFAULT_UPSTREAM, url, format!("from --{ecosystem}")).ok_or_else(|| {
            Error::usage(format!("--{ecosystem} takes an index's URL, which starts with https:// or http://"))
        })
    }

    /// Adopts a client's certificates, unless they are those that the door trusts anyway.
    pub fn trusting(self, certificates: Option<&str>) -> Self {
        let system = std::env::var("SSL_CERT_FILE").unwrap_or("/etc/ssl/certs/ca-certificates.crt".into());
        let own = certificates.map(Path::new).filter(|path| path.is_file() && *path != Path::new(&system));
        let absolute = own.and_then(|path| std::path::absolute(path).ok());
        Self { ca_file: absolute.and_then(|path| path.to_str().map(String::from)), ..self }
    }

    pub fn add_aliases(&mut self, aliases: impl IntoIterator<Item = String>) {
        self.aliases.extend(aliases);
        self.aliases.sort();
        self.aliases.dedup();
    }

    /// Its table under `[upstream]`, like `pypi.default`.
    pub fn name(&self) -> String {
        format!("{}.{}", self.ecosystem, toml_edit::Key::new(&self.key))
    }
}

impl Found {
    /// Passes over an index that is there already, and numbers a key that is.
    pub fn add(&mut self, mut index: Index) {
        let others = || self.indexes.iter().filter(|other| other.ecosystem == index.ecosystem);
        if others().any(|other| other.url == index.url) {
            return;
        }
        let mut keys = [index.key.clone()].into_iter().chain((2..).map(|number| format!("{}-{number}", index.key)));
        index.key = keys.find(|key| others().all(|other| other.key != *key)).expect("numbers do not run out");
        if index.needs_credentials {
            self.notes.push(format!(
                "the credentials for {} were not copied. In its table, give `username` and `password_env`, or `token_env`",
                index.name()
            ));
        }
        if index.key != DEFAULT_UPSTREAM && !index.ecosystem.info().keys_are_hosts {
            self.notes.push(format!("{} serves only the rules that say `upstream = {:?}`", index.name(), index.key));
        }
        self.indexes.push(index);
    }

    pub fn lacks(&mut self, ecosystem: Ecosystem, why: &str) {
        self.notes.push(format!(
            "there is no default {ecosystem} upstream, since {why}. To add one, run `door init --force --{ecosystem} URL`"
        ));
    }
}
