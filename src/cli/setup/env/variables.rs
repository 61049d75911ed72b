//! The environment of a sandbox.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Access, USER, files};
use crate::text::shell_word;

/// pip passes over an empty variable, but a blank one overrides its configuration files with an empty list.
const NONE_FOR_PIP: &str = " ";

#[derive(Default, Serialize)]
pub struct Variables {
    #[serde(rename = "variables")]
    set: BTreeMap<&'static str, String>,
    /// Those that would lead a client past the door, or that are left from another pass.
    unset: BTreeSet<&'static str>,
}

impl Variables {
    pub fn of(access: &Access) -> Self {
        let mut variables = Self::default();
        if access.proxy {
            variables.for_proxy(access);
        } else {
            variables.for_python(access);
            variables.for_files(access);
        }
        variables.for_all(access);
        variables
    }

    /// Commands for a POSIX shell.
    pub fn script(&self) -> String {
        let exports = self.set.iter().map(|(name, value)| format!("export {name}={}\n", shell_word(value)));
        format!("{}unset {}\n", String::from_iter(exports), Vec::from_iter(self.unset.iter().copied()).join(" "))
    }

    fn for_proxy(&mut self, access: &Access) {
        // curl reads `http_proxy` in lower case alone, and assumes port 1080 where none is written.
        let port = access.url.port().is_none().then(|| access.url.port_or_known_default()).flatten();
        let url = access.signed_in_at(&port.map(|port| format!(":{port}")).unwrap_or_default());
        self.set(&["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"], &url);
        self.unset.extend(["NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY"]);
    }

    fn for_python(&mut self, access: &Access) {
        self.set(&["DOOR_URL"], &access.at(""));
        self.set(&["DOOR_REGISTRY"], access.host());
        self.set(&["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], &access.signed_in_at("/pypi/simple/"));
        self.set(&["PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"], NONE_FOR_PIP);
        self.unset.extend(["PIP_NO_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"]);
        self.set(&["PDM_PYPI_URL"], &access.at("/pypi/simple/"));
        let token = access.token.as_deref();
        self.set_or_unset(&["PDM_PYPI_USERNAME", "POETRY_HTTP_BASIC_DOOR_USERNAME"], token.map(|_| USER));
        self.set_or_unset(&["PDM_PYPI_PASSWORD", "POETRY_HTTP_BASIC_DOOR_PASSWORD"], token);
        if access.is_plain_http_off_loopback() {
            self.set(&["PIP_TRUSTED_HOST"], access.host());
            self.set(&["PDM_PYPI_VERIFY_SSL"], "false");
        }
    }

    fn for_files(&mut self, access: &Access) {
        for (name, file) in [
            ("CARGO_HOME", files::CARGO_HOME),
            ("CONTAINERS_REGISTRIES_CONF", files::REGISTRIES),
            ("REGISTRY_AUTH_FILE", files::LOGINS),
            ("DOCKER_CONFIG", files::DOCKER),
        ] {
            self.set.extend(access.file(file).map(|path| (name, path)));
        }
    }

    fn for_all(&mut self, access: &Access) {
        // Each of these would ask for something that no allowlist has.
        self.set(&["PIP_DISABLE_PIP_VERSION_CHECK"], "1");
        self.set(&["PDM_CHECK_UPDATE"], "false");
        self.set(&["UV_PYTHON_DOWNLOADS"], "never");
        if let Some(ca) = &access.ca {
            self.set(&["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO"], ca);
        }
        if let Some(seconds) = access.timeout {
            self.set(&["PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT"], seconds);
            self.set(&["POETRY_REQUESTS_TIMEOUT", "PDM_REQUEST_TIMEOUT"], seconds);
        }
    }

    fn set(&mut self, names: &[&'static str], value: &str) {
        self.set.extend(names.iter().map(|&name| (name, value.into())));
    }

    fn set_or_unset(&mut self, names: &[&'static str], value: Option<&str>) {
        match value {
            Some(value) => self.set(names, value),
            None => self.unset.extend(names),
        }
    }
}
