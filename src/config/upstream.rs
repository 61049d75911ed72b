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
use crate::model::{Alias, DEFAULT_UPSTREAM, Ecosystem};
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
    /// The `host` or `host:port` names that it answers to on the proxy port, each with a path if that is not `url`'s.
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
    /// As Go's `GOSUMDB`.
    pub checksum_db: Option<String>,
    #[serde(default)]
    suites: Vec<String>,
    #[serde(default)]
    components: Vec<String>,
    #[serde(default)]
    architectures: Vec<String>,
    #[serde(default)]
    keyrings: Vec<PathBuf>,
    #[serde(default)]
    unsigned: bool,
    #[serde(default)]
    archives: Vec<HttpUrl>,
    #[serde(default, rename = "use")]
    usage: Use,
}

/// The keys that only a repository of suites has.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Repository {
    pub suites: Vec<String>,
    /// With none, all that a suite has.
    pub components: Vec<String>,
    /// With none, all.
    pub architectures: Vec<String>,
    pub keyrings: Vec<PathBuf>,
    pub unsigned: bool,
    /// Where files are once the repository has dropped them. One that has `{date}` in it is a dated archive.
    pub archives: Vec<HttpUrl>,
    pub usage: Use,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Use {
    #[default]
    Always,
    /// Only by a rule or a base.
    IfNamed,
    /// It is answered for, and is empty.
    Never,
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

    /// The names that they answer to on the proxy port.
    pub fn aliases(&self) -> Vec<Alias> {
        let mut aliases = Vec::new();
        for (ecosystem, key, upstream) in self.registries() {
            let keys_are_hosts = ecosystem.info().keys_are_hosts;
            // A host that is a key says it all, so the gate need not learn where its mirror keeps it.
            let places =
                upstream.alias_places().map(|(name, path)| (name, if keys_are_hosts { "/".into() } else { path }));
            let usual = ecosystem.info().usual_hosts.iter().copied().filter(|_| key == DEFAULT_UPSTREAM);
            let implied = keys_are_hosts.then_some(key.as_str()).into_iter().chain(usual);
            for (name, path) in places.chain(implied.map(|host| (host, "/".into()))) {
                let Ok(name) = name.parse::<http::uri::Authority>() else { continue };
                let (host, port) = (name.host().to_ascii_lowercase(), name.port_u16());
                aliases.push(Alias { host, port, ecosystem, key: key.clone(), path });
            }
        }
        aliases
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let registries = self.registries.values_mut().flat_map(BTreeMap::values_mut);
        registries
            .flat_map(|upstream| {
                let single = [&mut upstream.password_file, &mut upstream.token_file, &mut upstream.ca_file];
                single.into_iter().flatten().chain(&mut upstream.keyrings)
            })
            .chain(&mut self.file.ca_file)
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
            if !ecosystem.info().has_suites && upstream.repository() != Repository::default() {
                let keys = "`suites`, `components`, `architectures`, `keyrings`, `unsigned`, `archives` and `use`";
                return Err(wrong("", &format!("{keys} are not for an upstream of {ecosystem}. Remove them")));
            }
            if !ecosystem.info().has_checksum_db && upstream.checksum_db.is_some() {
                return Err(wrong(
                    "checksum_db",
                    &format!("`checksum_db` is not for an upstream of {ecosystem}. Remove it"),
                ));
            }
            let hosts = Vec::from_iter(upstream.aliases.iter().map(|alias| split_alias(alias).0.to_owned()));
            check_hosts(&hosts, false).map_err(|why| wrong("aliases", &why))?;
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
            Err("each alias is a bare host name. Write it like \"index.example\", \"index.example:8443\" or \"index.example/path\"".into())
        }
        None => Ok(()),
    }
}

/// The host with its port, and the path if there is one. A whole URL is left as it is, to be refused.
fn split_alias(alias: &str) -> (&str, Option<&str>) {
    match alias.find('/').filter(|_| !alias.contains("://")) {
        Some(at) => (&alias[..at], Some(&alias[at..])),
        None => (alias, None),
    }
}

impl Upstream {
    /// Each alias's host with its port, and its path with a final slash.
    pub fn alias_places(&self) -> impl Iterator<Item = (&str, String)> {
        let places = self.aliases.iter().map(|alias| split_alias(alias));
        places.map(|(host, path)| (host, format!("{}/", path.unwrap_or(self.url.path()).trim_end_matches('/'))))
    }

    /// Whether clients that are set up for `url` mean this upstream, whatever the scheme.
    pub fn answers_to(&self, url: &url::Url) -> bool {
        let path = format!("{}/", url.path().trim_end_matches('/'));
        self.alias_places().any(|place| place.0.eq_ignore_ascii_case(url.authority()) && place.1 == path)
    }

    pub fn repository(&self) -> Repository {
        let Self { suites, components, architectures, keyrings, unsigned, archives, usage, .. } = self.clone();
        Repository { suites, components, architectures, keyrings, unsigned, archives, usage }
    }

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
        // It may be the secret itself.
        if !variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Error::usage(
                "a key of door.toml that ends in `_env` names no variable. Give it a name, not the value",
            );
        }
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
