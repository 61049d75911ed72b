//! The `[upstream]` tables of the indexes that were found.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::clients::Index;
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::text::toml_string;

pub fn text(indexes: &[Index]) -> String {
    indexes.iter().fold(String::new(), |mut text, index| {
        let aliases = Vec::from_iter(index.aliases.iter().map(|alias| toml_string(alias))).join(", ");
        let (name, url) = (index.name(), toml_string(index.url.as_str()));
        let _ = write!(text, "\n[upstream.{name}]\nurl = {url}\naliases = [{aliases}]\n");
        if let Some(path) = &index.ca_file {
            let _ = writeln!(text, "ca_file = {}", toml_string(path));
        }
        text.extend(index.keys.iter().map(|(key, value)| format!("{key} = {value}\n")));
        if index.needs_credentials {
            text += "# It needs credentials: give `username` and `password_env`, or `token_env`.\n";
        }
        text
    })
}

/// Writes the files that the tables name, beside the configuration at `path`.
pub fn write_files(path: &Path, indexes: &[Index]) -> Result<()> {
    indexes.iter().flat_map(|index| &index.files).try_for_each(|(name, bytes)| {
        let file = files::parent(path).join(name);
        fs::create_dir_all(files::parent(&file)).at("create", files::parent(&file))?;
        files::replace(&file, bytes)
    })
}

/// Appends the tables to the configuration at `path`, and leaves the rest of it as it is.
pub fn add(path: &Path, indexes: &[Index]) -> Result<()> {
    if indexes.is_empty() {
        return Ok(());
    }
    let (before, tables) = (files::read_text(path)?, text(indexes));
    let ending = if before.contains("\r\n") { "\r\n" } else { "\n" };
    let after = format!("{}{ending}{}", before.trim_end(), tables.replace('\n', ending));
    if after.parse::<toml::Table>().is_err() {
        let path = path.display();
        return Err(Error::usage(format!(
            "{path} has its upstreams in an inline table. Add these yourself:\n{tables}"
        )));
    }
    write_files(path, indexes)?;
    files::replace(path, after.as_bytes())
}
