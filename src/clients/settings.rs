//! The environment and the settings files of a sandbox.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Access;
use crate::text::shell_word;

/// It starts every file that can hold a comment, and marks it as one that may be replaced.
pub const HEADING: &str = "# Written by `door env`.\n";

#[derive(Default, Serialize)]
pub struct Settings {
    pub variables: BTreeMap<&'static str, String>,
    /// Those that would lead a client past the door, or that are left from another pass.
    pub unset: BTreeSet<&'static str>,
    /// Each file's text, by its path in the folder. They are laid out as they are under `/etc`.
    #[serde(skip)]
    pub files: BTreeMap<String, String>,
    /// Those of the files that a client must find under `/etc`, as it may be started with no variables.
    #[serde(skip)]
    pub read_from_etc: Vec<&'static str>,
    /// Folders with one folder for each host, and the name of the file in those. One that is no longer written would
    /// keep an earlier token.
    #[serde(skip)]
    pub per_host: Vec<(&'static str, &'static str)>,
    /// What the operator must still do.
    #[serde(skip)]
    pub notes: Vec<String>,
}

impl Settings {
    pub const CA: &str = "ca.pem";

    /// What every client needs, before any ecosystem adds its own.
    pub fn common(access: &Access) -> Self {
        let mut settings = Self::default();
        if access.proxy {
            // curl reads `http_proxy` in lower case alone.
            settings.set(&["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"], &access.proxy_url());
            settings.unset.extend(["NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy"]);
        } else {
            settings.set(&["DOOR_URL"], &access.at(""));
        }
        settings.set_if(&["SSL_CERT_FILE", "CURL_CA_BUNDLE"], access.ca.as_deref());
        settings.files.extend(access.ca_pem.clone().map(|pem| (Self::CA.into(), pem)));
        settings
    }

    /// Commands for a POSIX shell.
    pub fn script(&self) -> String {
        let exports = self.variables.iter().map(|(name, value)| format!("export {name}={}\n", shell_word(value)));
        format!("{}unset {}\n", String::from_iter(exports), Vec::from_iter(self.unset.iter().copied()).join(" "))
    }

    pub fn set(&mut self, names: &[&'static str], value: &str) {
        self.variables.extend(names.iter().map(|&name| (name, value.into())));
    }

    pub fn set_if(&mut self, names: &[&'static str], value: Option<&str>) {
        if let Some(value) = value {
            self.set(names, value);
        }
    }

    pub fn set_or_unset(&mut self, names: &[&'static str], value: Option<&str>) {
        match value {
            Some(value) => self.set(names, value),
            None => self.unset.extend(names),
        }
    }

    pub fn add_file(&mut self, path: &str, text: String) {
        self.files.insert(path.to_owned(), text);
    }
}

/// `key = value`, or nothing.
pub fn line(key: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map(|value| format!("{key} = {value}\n")).unwrap_or_default()
}
