//! An index that `init` adopts.

use std::path::Path;

use serde::Serialize;
use url::{Position, Url};

use crate::config::{Config, HttpUrl, Upstream};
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
    /// The further keys of its table.
    #[serde(skip)]
    pub keys: Vec<(&'static str, toml_edit::Value)>,
    /// The files that those name, by their paths from the configuration's folder.
    #[serde(skip)]
    pub files: Vec<(String, Vec<u8>)>,
}

#[derive(Default)]
pub struct Found {
    pub indexes: Vec<Index>,
    pub notes: Vec<String>,
    /// Those of a configuration that is being added to.
    configured: Vec<(Ecosystem, String, Upstream)>,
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
            keys: Vec::new(),
            files: Vec::new(),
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
    pub fn beside(config: &Config) -> Self {
        let tables = config.upstream.registries();
        let configured = tables.map(|(ecosystem, key, upstream)| (ecosystem, key.clone(), upstream.clone())).collect();
        Self { configured, ..Self::default() }
    }

    /// Passes over an index that is there already, and numbers a key that is. Gives the key that it has.
    pub fn add(&mut self, mut index: Index) -> String {
        let configured = self.configured.iter().filter(|(ecosystem, ..)| *ecosystem == index.ecosystem);
        // Only suites can be told apart by what they hold. Of other indexes, the operator's choice stands.
        let stands_for = |key: &String, upstream: &Upstream| {
            upstream.url == index.url
                || upstream.answers_to(&index.url)
                || *key == index.key && !index.ecosystem.info().has_suites
        };
        let found = self.indexes.iter().filter(|other| other.ecosystem == index.ecosystem);
        let others: Vec<_> = (configured.map(|(_, key, upstream)| (key, stands_for(key, upstream))))
            .chain(found.map(|other| (&other.key, other.url == index.url)))
            .collect();
        if let Some((key, _)) = others.iter().find(|(_, is_same)| *is_same) {
            return (*key).clone();
        }
        let mut keys = [index.key.clone()].into_iter().chain((2..).map(|number| format!("{}-{number}", index.key)));
        index.key = keys.find(|key| others.iter().all(|(other, _)| *other != key)).expect("numbers do not run out");
        if index.needs_credentials {
            self.notes.push(format!(
                "the credentials for {} were not copied. In its table, give `username` and `password_env`, or `token_env`",
                index.name()
            ));
        }
        let info = index.ecosystem.info();
        if index.key != DEFAULT_UPSTREAM && !info.keys_are_hosts && !info.has_suites && !info.has_channels {
            self.notes.push(format!("{} serves only the rules that say `upstream = {:?}`", index.name(), index.key));
        }
        let key = index.key.clone();
        self.indexes.push(index);
        key
    }

    pub fn lacks(&mut self, ecosystem: Ecosystem, why: &str) {
        if self.configured.iter().any(|(own, key, _)| *own == ecosystem && key == DEFAULT_UPSTREAM) {
            return;
        }
        self.notes.push(format!(
            "there is no default {ecosystem} upstream, since {why}. To add one, run `door init --force --{ecosystem} URL`"
        ));
    }
}
