//! cargo's settings, and the indexes of this machine's cargo.

use cargo_config2::Config;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::Cargo;
use crate::clients::{Access, Client, Found, HEADING, Index, Settings, is_installed, line};
use crate::ecosystems::CARGO;
use crate::error::{Error, Result};
use crate::model::DEFAULT_UPSTREAM;
use crate::text::toml_string;

const CRATES_IO: &str = "crates-io";

impl Client for Cargo {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        settings.set_if(&["CARGO_HTTP_CAINFO"], access.ca.as_deref());
        settings.set_if(&["CARGO_HTTP_TIMEOUT"], access.timeout);
        if access.proxy {
            settings.unset.insert("CARGO_HTTP_PROXY");
        } else {
            settings.set_if(&["CARGO_HOME"], access.file("cargo").as_deref());
            settings.add_file("cargo/config.toml", configuration(access));
        }
    }

    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        async { find(found) }.boxed_local()
    }
}

/// cargo sends a token only to an index that demands one, as `/cargo/pass/index/` always does.
fn configuration(access: &Access) -> String {
    let path = if access.token.is_some() { "/cargo/pass/index/" } else { "/cargo/index/" };
    let index = toml_string(&format!("sparse+{}", access.at(path)));
    let http = line("cainfo", access.ca.as_deref().map(toml_string)) + &line("timeout", access.timeout);
    [
        format!("{HEADING}[source.crates-io]\nreplace-with = \"door\"\n\n[registries.door]\nindex = {index}\n"),
        line("credential-provider", access.token.as_ref().map(|_| toml_string("cargo:token"))),
        line("token", access.token.as_deref().map(toml_string)),
        if http.is_empty() { http } else { format!("\n[http]\n{http}") },
    ]
    .concat()
}

fn find(found: &mut Found) -> Result<()> {
    // The parser's own message would quote the line, which may hold a token.
    let config = Config::load().map_err(|_| {
        Error::usage(
            "cargo's configuration cannot be read. `cargo metadata` shows why; mend it, or name the index with `door init --cargo URL`",
        )
    })?;
    match default_index(&config) {
        Ok(index) => drop(found.add(index.trusting(config.http.cainfo.as_deref()))),
        Err(why) => found.lacks(CARGO, &why),
    }
    let others = config.registries.keys().filter(|name| ![CRATES_IO, DEFAULT_UPSTREAM].contains(&name.as_str()));
    for index in others.filter_map(|name| named(&config, name, name)) {
        found.add(index.trusting(config.http.cainfo.as_deref()));
    }
    Ok(())
}

/// crates.io, or whatever replaces it in the end.
fn default_index(config: &Config) -> Result<Index, String> {
    let replacements = std::iter::successors(Some(CRATES_IO), |name| config.source.get(*name)?.replace_with.as_deref());
    match replacements.take(config.source.len() + 1).last().filter(|name| *name != CRATES_IO) {
        Some(name) => named(config, name, DEFAULT_UPSTREAM)
            .ok_or_else(|| format!("cargo replaces crates.io with `{name}`, which is not a sparse index")),
        None => Index::new(CARGO, DEFAULT_UPSTREAM, tame_index::CRATES_IO_HTTP_INDEX, "cargo's default")
            .filter(|_| is_installed("cargo"))
            .ok_or_else(|| "cargo was not found".into()),
    }
}

/// The source or registry called `name`, if it is a sparse index.
fn named(config: &Config, name: &str, key: &str) -> Option<Index> {
    let registry = config.registries.get(name);
    let (table, url) = match config.source.get(name).and_then(|source| source.registry.as_ref()) {
        Some(url) => ("source", url),
        None => ("registries", registry?.index.as_ref()?),
    };
    let source = format!("from cargo's setting {table}.{name}");
    let mut index = Index::new(CARGO, key, url.strip_prefix("sparse+")?, source)?;
    index.needs_credentials |= registry.is_some_and(|registry| registry.token.is_some());
    Some(index)
}
