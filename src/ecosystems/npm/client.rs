//! The settings of npm, pnpm and Yarn, and the registries of this machine's.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::names::REGISTRY;
use super::{NPM, Npm};
use crate::clients::{Access, Client, Found, HEADING, Index, Settings, is_installed};
use crate::error::Result;
use crate::files;
use crate::model::DEFAULT_UPSTREAM;

const FILE: &str = "npmrc";

impl Client for Npm {
    /// Yarn 2 and later stop at a `YARN_` variable that they do not know, so only those of every version are set.
    fn settings(&self, access: &Access, settings: &mut Settings) {
        if access.keys_of(NPM).next().is_none() {
            return;
        }
        // Each of these would ask for something that the door does not have.
        settings.set(&["npm_config_audit", "npm_config_update_notifier", "YARN_ENABLE_TELEMETRY"], "false");
        // The door's pages have no signatures.
        settings.set(&["COREPACK_INTEGRITY_KEYS"], "0");
        // An image's `cafile` beats Node's own variable.
        settings.set_if(&["npm_config_cafile", "NODE_EXTRA_CA_CERTS"], access.ca.as_deref());
        if access.proxy {
            settings.set(&["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"], &access.proxy_url());
            return;
        }
        settings.set(&["npm_config_registry", "pnpm_config_registry", "YARN_REGISTRY"], &access.at("/npm/"));
        settings.set(&["YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"], &access.at("/npm"));
        settings.set_if(&["YARN_UNSAFE_HTTP_WHITELIST"], access.url.host_str().filter(|_| access.is_plain_http()));
        settings.set_or_unset(&["YARN_NPM_AUTH_TOKEN", "COREPACK_NPM_TOKEN"], access.token.as_deref());
        settings.set_or_unset(&["YARN_NPM_ALWAYS_AUTH"], access.token.as_ref().map(|_| "true"));
        let place = access.at("/npm/").split_once(':').map(|(_, place)| place.to_owned()).unwrap_or_default();
        let login =
            access.token.as_ref().map(|token| format!("{place}:_authToken={token}\n{place}:always-auth=true\n"));
        settings.add_file(FILE, format!("{HEADING}registry={}\n{}", access.at("/npm/"), login.unwrap_or_default()));
        if access.token.is_some() {
            settings.set_if(&["npm_config_userconfig"], access.file(FILE).as_deref());
            settings.notes.extend(
                access
                    .folder
                    .is_none()
                    .then(|| "npm takes a token only from a file, which `door env --out DIR` writes".into()),
            );
        }
    }

    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        async { discover(found) }.boxed_local()
    }
}

fn discover(found: &mut Found) -> Result<()> {
    let mut settings = BTreeMap::new();
    let home = env::var_os("HOME").map(|home| Path::new(&home).join(".npmrc"));
    let user = variable("userconfig").map(PathBuf::from).or(home);
    let paths = ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"].map(PathBuf::from).into_iter().chain(user);
    for path in paths.chain([".npmrc".into()]).filter(|path| path.is_file()) {
        for (key, value) in files::read_text(&path)?.lines().filter_map(|line| line.split_once('=')) {
            settings.insert(
                key.trim().to_owned(),
                (value.trim().trim_matches(['"', '\'']).to_owned(), path.display().to_string()),
            );
        }
    }
    settings.extend(variable("registry").map(|url| ("registry".into(), (url, "npm_config_registry".into()))));
    if ["npm", "pnpm", "yarn"].into_iter().any(is_installed) {
        settings.entry("registry".into()).or_insert((format!("https://{REGISTRY}/"), "npm's defaults".into()));
    }
    for (setting, (url, source)) in settings.iter().rev() {
        let scope = setting.strip_prefix('@').and_then(|rest| rest.strip_suffix(":registry"));
        let Some(key) = scope.or((setting == "registry").then_some(DEFAULT_UPSTREAM)) else { continue };
        let Some(mut index) = Index::new(NPM, key, url, format!("from {source}")) else {
            found.notes.push(format!("{setting} in {source} is no URL, so it was passed over"));
            continue;
        };
        let place = format!("//{}/", index.url.authority());
        index.needs_credentials |= settings.keys().any(|key| key.starts_with(&place) && key.contains(":_"));
        found.add(index.trusting(settings.get("cafile").map(|(path, _)| path.as_str())));
    }
    Ok(())
}

fn variable(setting: &str) -> Option<String> {
    let name = format!("npm_config_{setting}");
    env::var(&name).or_else(|_| env::var(name.to_uppercase())).ok().filter(|value| !value.is_empty())
}
