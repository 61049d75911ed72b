//! `[upstream.*]`: the registries that the door may reach, and where their credentials are.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::{Deserialize, Deserializer, de};

use super::HttpUrl;
use super::units::Period;
use crate::error::{Error, Result};
use crate::files;
use crate::model::Ecosystem;
use crate::source_file::SourceFile;

#[derive(Debug, Clone, Default)]
pub struct UpstreamTables {
    /// Each ecosystem's upstreams, by key.
    registries: BTreeMap<Ecosystem, BTreeMap<String, Upstream>>,
    pub file: FileUpstream,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    pub url: HttpUrl,
    /// The `host` or `host:port` names that it answers to on the proxy port.
    #[serde(default)]
    pub aliases: Vec<String>,
    username: Option<String>,
    password_env: Option<String>,
    password_file: Option<PathBuf>,
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// `host:port` pairs that its links may lead to although they are not public HTTPS.
    #[serde(default)]
    pub trusted_hosts: Vec<String>,
    /// How long it may stay silent.
    pub timeout: Option<Period>,
}

/// Plain files have no registry: their URL is their name.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileUpstream {
    pub ca_file: Option<PathBuf>,
    pub trusted_hosts: Vec<String>,
    pub timeout: Option<Period>,
}

#[derive(Debug, Clone)]
pub enum Credentials {
    Basic { username: String, password: SecretString },
    Token(SecretString),
}

impl UpstreamTables {
    /// Every registry, with its ecosystem and its key.
    pub fn registries(&self) -> impl Iterator<Item = (Ecosystem, &String, &Upstream)> {
        let tables = self.registries.iter();
        tables.flat_map(|(ecosystem, table)| table.iter().map(|(key, upstream)| (*ecosystem, key, upstream)))
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let registries = self.registries.values_mut().flat_map(BTreeMap::values_mut);
        registries
            .flat_map(|upstream| [&mut upstream.password_file, &mut upstream.token_file, &mut upstream.ca_file])
            .chain([&mut self.file.ca_file])
            .flatten()
    }

    pub(super) fn check(&self, file: &SourceFile) -> Result<()> {
        for (ecosystem, key, upstream) in self.registries() {
            let wrong =
                |field, message: &str| file.error_at_key(&["upstream", ecosystem.as_str(), key, field], message);
            let passwords =
                usize::from(upstream.password_env.is_some()) + usize::from(upstream.password_file.is_some());
            let tokens = usize::from(upstream.token_env.is_some()) + usize::from(upstream.token_file.is_some());
            if passwords + tokens > 1 {
                return Err(wrong("", "keep one of `password_env`, `password_file`, `token_env` and `token_file`"));
            }
            if upstream.username.is_some() != (passwords == 1) {
                return Err(wrong(
                    "username",
                    "`username` goes with `password_env` or `password_file`. Give both, or neither",
                ));
            }
            check_hosts(&upstream.aliases, false).map_err(|why| wrong("aliases", &why))?;
            check_hosts(&upstream.trusted_hosts, true).map_err(|why| wrong("trusted_hosts", &why))?;
        }
        check_hosts(&self.file.trusted_hosts, true)
            .map_err(|why| file.error_at_key(&["upstream", "file", "trusted_hosts"], why))
    }
}

impl<'de> Deserialize<'de> for UpstreamTables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for UpstreamTables {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table for each ecosystem")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut tables: A) -> Result<Self, A::Error> {
        while let Some(ecosystem) = tables.next_key::<Ecosystem>()? {
            if ecosystem.names_are_urls() {
                self.file = tables.next_value()?;
            } else {
                self.registries.insert(ecosystem, tables.next_value()?);
            }
        }
        Ok(self)
    }
}

fn check_hosts(hosts: &[String], need_port: bool) -> Result<(), String> {
    let valid = |host: &str| {
        host.parse::<http::uri::Authority>().is_ok_and(|parsed| {
            !host.contains(['@', '*']) && (parsed.port_u16().is_some() || !need_port && parsed.host() == host)
        })
    };
    match hosts.iter().find(|host| !valid(host)) {
        Some(_) if need_port => {
            Err("each trusted host needs a name and a port. Write it like \"files.example:443\"".into())
        }
        Some(_) => {
            Err("each alias is a bare host name. Write it like \"index.example\" or \"index.example:8443\"".into())
        }
        None => Ok(()),
    }
}

impl Upstream {
    /// Reads the secret now, so that a reload picks up a new one.
    pub fn credentials(&self) -> Result<Option<Credentials>> {
        let secret = secret(
            self.password_env.as_deref().or(self.token_env.as_deref()),
            self.password_file.as_deref().or(self.token_file.as_deref()),
        )?;
        Ok(secret.map(|secret| match self.username.clone() {
            Some(username) => Credentials::Basic { username, password: secret },
            None => Credentials::Token(secret),
        }))
    }
}

/// From whichever of the two is named.
pub(super) fn secret(variable: Option<&str>, file: Option<&Path>) -> Result<Option<SecretString>> {
    variable.map(secret_from_env).or_else(|| file.map(secret_from_file)).transpose()
}

pub(super) fn secret_from_env(variable: &str) -> Result<SecretString> {
    let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
    value.map(SecretString::from).ok_or_else(|| {
        Error::usage(format!(
            "door.toml names the variable {variable}, which is empty or not set. Set it and try again"
        ))
    })
}

fn secret_from_file(path: &Path) -> Result<SecretString> {
    match files::read_text(path)?.trim_end_matches(['\r', '\n']) {
        "" => Err(Error::usage(format!("{} is empty. Put the secret in it", path.display()))),
        secret => Ok(secret.into()),
    }
}
