//! `--base IMAGE`: what locking must know of an image is written to a file beside the allowlists.

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};

use super::image_tree::ImageTree;
use super::tables;
use crate::cli::{Context, output};
use crate::clients::{Found, Index};
use crate::config::Config;
use crate::error::{AtPath, Error, Result};
use crate::model::{Ecosystem, Pin, Platform};
use crate::text::{printable, shell_word};
use crate::{ecosystems, files, upstream};

/// The file of a base, which may be a file already.
pub fn path(config: &Config, base: &str) -> PathBuf {
    if Path::new(base).is_file() {
        return base.into();
    }
    let name = base.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    config.allowlists.join("bases").join(format!("{name}.base"))
}

/// The text of an image's file, or `None` if no ecosystem needs one. Its upstreams go to `found`.
pub fn describe(image: &str, tree: &ImageTree, found: &mut Found) -> Result<Option<String>> {
    let texts = Ecosystem::all().map(|ecosystem| ecosystems::client(ecosystem).describe_base(image, tree, found));
    Ok(texts.collect::<Result<Vec<_>>>()?.into_iter().flatten().reduce(|all, text| format!("{all}\n{text}")))
}

/// Writes an image's file, and adds the upstreams that it uses to the configuration. Gives the file's path.
pub fn adopt(context: &Context, config: &Config, image: &str, platform: &Platform, pins: &[&Pin]) -> Result<PathBuf> {
    let path = path(config, image);
    if path == Path::new(image) {
        return Ok(path);
    }
    let text = adopt_upstreams(context, config, image, platform, pins)?.ok_or_else(|| {
        Error::usage(format!("{} has no dpkg status file, so it needs no --base. Leave that out", printable(image)))
    })?;
    std::fs::create_dir_all(files::parent(&path)).at("create", files::parent(&path))?;
    files::replace(&path, text.as_bytes()).map(|()| path)
}

/// Adds the upstreams that an image uses to the configuration, and gives what [`describe`] does.
pub fn adopt_upstreams(
    context: &Context,
    config: &Config,
    image: &str,
    platform: &Platform,
    pins: &[&Pin],
) -> Result<Option<String>> {
    let mut found = Found::beside(config);
    let text =
        ImageTree::open(context, config, image, platform, pins).and_then(|tree| describe(image, &tree, &mut found));
    let text = text.map_err(|error| error.context(format_args!("cannot read the base {}", printable(image))))?;
    found.indexes.iter().try_for_each(|index| require_public(config, image, index))?;
    tables::add(&config.path, &found.indexes)?;
    for Index { url, source, .. } in &found.indexes {
        output::note(printable(&format!("note: {} has the new upstream {url} ({source})", config.path.display())));
    }
    found.notes.iter().for_each(|note| output::note(format_args!("note: {}", printable(note))));
    Ok(text)
}

/// The door dials whatever its configuration names, so an image alone cannot put a private address there.
fn require_public(config: &Config, image: &str, index: &Index) -> Result<()> {
    let host = index.url.host_str().unwrap_or_default();
    let is_known = config.upstream.registries().any(|(.., known)| known.url.authority() == index.url.authority());
    let is_public = || {
        let addresses = (host.trim_matches(['[', ']']), 0).to_socket_addrs();
        addresses.is_ok_and(|mut all| all.all(|address| upstream::is_public(address.ip())))
    };
    if is_known || is_public() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} takes packages from {host}, which does not resolve to public addresses. If the door should reach it, run \
         `door init --add --base {}` first",
        printable(image),
        printable(&shell_word(image))
    )))
}
