//! The indexes of this machine's cargo.

use std::env;

use cargo_config2::Config;

use super::index::{Found, Index};
use crate::ecosystem::{DEFAULT_UPSTREAM, Ecosystem};
use crate::error::{Error, Result};

const CRATES_IO: &str = "crates-io";

pub fn find(found: &mut Found) -> Result<()> {
    // The parser's own message would quote the line, which may hold a token.
    let config = Config::load().map_err(|_| {
        Error::usage(
            "cargo's configuration cannot be read. `cargo metadata` shows why; mend it, or name the index with `door init --cargo URL`",
        )
    })?;
    match default_index(&config) {
        Ok(index) => found.add(index.trusting(config.http.cainfo.as_deref())),
        Err(why) => found.lacks(Ecosystem::Cargo, &why),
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
        None => Index::new(Ecosystem::Cargo, DEFAULT_UPSTREAM, tame_index::CRATES_IO_HTTP_INDEX, "cargo's default")
            .filter(|_| is_installed())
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
    let mut index = Index::new(Ecosystem::Cargo, key, url.strip_prefix("sparse+")?, source)?;
    index.needs_credentials |= registry.is_some_and(|registry| registry.token.is_some());
    Some(index)
}

fn is_installed() -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join("cargo").is_file())
}
