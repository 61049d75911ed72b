//! `yarn.lock`: Yarn 1's own format, and the YAML of later versions.

use std::collections::BTreeMap;

use super::{Locked, Lockfile};
use crate::ecosystems::npm::spelling::{Source, split};
use crate::error::Result;
use crate::resolve::lockfile::wrong;
use crate::resolve::yaml;
use crate::source_file::SourceFile;

/// Yarn 1 downloads the optional packages of every platform, so none is marked as optional.
pub fn read_classic(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let lines =
        file.text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let mut lines = lines.peekable();
    while let Some((heading, number)) = lines.next() {
        let place = file.place(number);
        let fault =
            || wrong(&place, "this is not an entry as Yarn writes it. Run `yarn install` to write the file again");
        let patterns = heading
            .trim_end()
            .strip_suffix(':')
            .filter(|_| !heading.starts_with(char::is_whitespace))
            .ok_or_else(fault)?;
        let (written, wanted) = split(patterns.split(", ").next().unwrap_or_default().trim_matches('"'));
        let (mut fields, mut depth) = (BTreeMap::new(), None);
        while let Some((line, _)) = lines.next_if(|(line, _)| line.starts_with(char::is_whitespace)) {
            let own = line.len() - line.trim_start().len();
            let field = line.trim().split_once(char::is_whitespace).filter(|_| own == *depth.get_or_insert(own));
            let field = field.map(|(key, value)| (key.trim_matches('"'), value.trim().trim_matches('"')));
            fields.extend(field.filter(|(key, _)| ["version", "resolved", "integrity"].contains(key)));
        }
        let field = |key| fields.get(key).copied().unwrap_or_default();
        let (version, resolved, integrity) =
            (*fields.get("version").ok_or_else(fault)?, field("resolved"), field("integrity"));
        match Source::of(written, wanted.unwrap_or_default()) {
            Source::Registry(name, _) => {
                lockfile.add(&place, Locked { name, version, resolved, integrity, is_optional: false })?
            }
            Source::Other if !resolved.is_empty() => {
                lockfile.skip_with_integrity(&place, written, resolved, integrity)?
            }
            _ => lockfile.skip(&place, written, wanted.unwrap_or_default()),
        }
        lockfile.reading.require_whole()?;
    }
    Ok(())
}

/// Its checksums are of archives that Yarn makes itself, so only the registry's can be checked.
pub fn read_berry(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let documents = yaml::load_lock(file)?;
    for (_, entry) in documents.iter().flat_map(|document| document.entries()).filter(|(key, _)| key != "__metadata") {
        let place = entry.place(file);
        let (name, Some(source)) = split(entry.text_of("resolution")) else {
            return Err(wrong(&place, "this entry has no resolution. Run `yarn install` to write the file again"));
        };
        match source.strip_prefix("npm:").and_then(|rest| rest.split("::").next()) {
            Some(version) => {
                let is_optional = entry.get("conditions").is_some();
                lockfile.add(&place, Locked { name, version, is_optional, ..Locked::default() })?;
            }
            None => lockfile.skip(&place, name, source),
        }
    }
    Ok(())
}
