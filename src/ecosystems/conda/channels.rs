//! From the ways in which files name a channel to the key of its upstream.

use url::Url;

use super::CONDA;
use super::spelling::is_folder;
use crate::config::{Config, Upstream};
use crate::error::{Error, Result};
use crate::resolve::lockfile::index_url;
use crate::resolve::{Job, require_upstream};
use crate::text::{clip, printable};

pub const COMMUNITY: &str = "conda-forge";
/// What the name `defaults` stands for.
pub const DEFAULTS: [&str; 3] = ["main", "r", "msys2"];

/// The list's own, or else all that are configured. The first that has a name is preferred.
pub fn of_list(job: &Job) -> Result<Vec<String>> {
    let list = job.request.allowlist();
    if !list.channels.is_empty() {
        return keys(job, &list.channels, &list.path.display().to_string());
    }
    let mut all = Vec::from_iter(configured(&job.session.config).map(|(key, _)| key.clone()));
    all.sort_by_key(|key| key != COMMUNITY);
    if all.is_empty() {
        require_upstream(&job.session.config, CONDA, COMMUNITY, &list.path.display().to_string())?;
    }
    all.iter().try_for_each(|key| require_plain(key)).map(|()| all)
}

/// `written` are names or URLs.
pub fn keys(job: &Job, written: &[String], place: &str) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for channel in written.iter().filter(|channel| *channel != "nodefaults") {
        let is_configured = |name: &str| configured(&job.session.config).any(|(key, _)| key == name);
        let own = match channel.as_str() {
            "defaults" if !is_configured("defaults") => {
                DEFAULTS.into_iter().filter(|it| is_configured(it)).map(String::from).collect()
            }
            _ => vec![key(job, channel, place)?],
        };
        if own.is_empty() {
            job.warn(format!("{place}: there is no upstream for `defaults`, and conda will fail if it asks. Add [upstream.conda.main]"));
        }
        keys.extend(own.into_iter().filter(|key| !keys.contains(key)).collect::<Vec<_>>());
    }
    Ok(keys)
}

pub fn key(job: &Job, written: &str, place: &str) -> Result<String> {
    let (config, url) = (&job.session.config, index_url(written).map(without_token));
    let is_meant = |(_, upstream): &(&String, &Upstream)| match &url {
        Some(url) => {
            upstream.url.as_str().trim_end_matches('/') == url.as_str().trim_end_matches('/')
                || upstream.answers_to(url)
        }
        // As in `conda-forge/label/main`.
        None => upstream.url.path().trim_end_matches('/').ends_with(&format!("/{written}")),
    };
    let known = configured(config).find(|(key, _)| *key == written).or_else(|| configured(config).find(is_meant));
    let last = || url.as_ref().map_or(written, Url::path).trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let key = known.map_or_else(|| printable(clip(last(), 128)).into_owned(), |(key, _)| key.clone());
    require_upstream(config, CONDA, &key, place)?;
    if let Some(url) = url.as_ref().filter(|_| known.is_none()) {
        let (file, alias) = (place.split(':').next().unwrap_or(place), format!("{}{}", url.authority(), url.path()));
        job.warn(format!(
            "{file}: no upstream answers to {alias}, so `{key}` stands for it. Add that to its `aliases`"
        ));
    }
    require_plain(&key).map(|()| key)
}

/// A private channel's URL may have `/t/TOKEN` before its name.
pub fn without_token(mut url: Url) -> Url {
    let parts = url.path().split_once("/t/").map(|(start, rest)| (start, rest.split_once('/').unwrap_or_default().1));
    if let Some(path) = parts.map(|(start, rest)| format!("{start}/{rest}")) {
        url.set_path(&path);
    }
    url
}

fn configured(config: &Config) -> impl Iterator<Item = (&String, &Upstream)> {
    config.upstream.registries().filter(|(ecosystem, ..)| *ecosystem == CONDA).map(|(_, key, upstream)| (key, upstream))
}

fn require_plain(key: &str) -> Result<()> {
    let fault = || {
        Error::usage(format!(
            "a channel's key is a part of its paths, so {key:?} cannot be one. Use letters, digits and `-._`"
        ))
    };
    is_folder(key).then_some(()).ok_or_else(fault)
}
