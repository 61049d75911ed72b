//! `[upstream.*]`: the registries that the door may reach, and where their credentials are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, ops::Deref, str::FromStr};

use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::source_file::SourceFile;
use super::units::Period;
use crate::error::{Error, Result};
use crate::files;
use crate::text::serde_as_text;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamTables {
    pub pypi: BTreeMap<String, Upstream>,
    pub cargo: BTreeMap<String, Upstream>,
    /// Keyed by the registry's name in image references.
    pub oci: BTreeMap<String, Upstream>,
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

/// An `http` or `https` URL with no credentials in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpUrl(Url);

impl UpstreamTables {
    /// Every registry, with its ecosystem's name and its key.
    pub fn registries(&self) -> impl Iterator<Item = (&'static str, &String, &Upstream)> {
        [("pypi", &self.pypi), ("cargo", &self.cargo), ("oci", &self.oci)]
            .into_iter()
            .flat_map(|(ecosystem, table)| table.iter().map(move |(key, upstream)| (ecosystem, key, upstream)))
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let registries = self.pypi.values_mut().chain(self.cargo.values_mut()).chain(self.oci.values_mut());
        registries
            .flat_map(|upstream| [&mut upstream.password_file, &mut upstream.token_file, &mut upstream.ca_file])
            .chain([&mut self.file.ca_file])
            .flatten()
    }

    pub(super) fn check(&self, file: &SourceFile) -> Result<()> {
        for (ecosystem, key, upstream) in self.registries() {
            let wrong = |field, message: &str| file.error_at_key(&["upstream", ecosystem, key, field], message);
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
