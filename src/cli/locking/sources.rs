//! Rules for the repositories and direct URLs that a list's lockfiles name.

use std::collections::HashMap;

use toml_edit::InlineTable;

use super::Context;
use crate::cli::output;
use crate::config::Config;
use crate::curate::lock::{Options, Spec, Transaction, read_request};
use crate::digest::Digest;
use crate::digest::stated::{self, Checksum, Stated};
use crate::error::{AtPath, Error, Result};
use crate::resolve::Session;
use crate::resolve::lockfile::Skipped;

/// Each new rule is compared with all the others.
const SOURCES_LIMIT: usize = 2000;

#[derive(Default)]
pub struct Added {
    pub specs: Vec<Spec>,
    /// By URL, the files that the list and its bases had before.
    pinned: HashMap<String, Digest>,
}

/// Gives each a rule of its own.
pub fn add(
    context: &Context,
    transaction: &mut Transaction,
    config: &Config,
    list: &str,
    options: Options,
) -> Result<Added> {
    let family = transaction.lists().family(list)?;
    let files = family.iter().flat_map(|list| list.lock.rows()).filter(|row| row.ecosystem().names_are_urls());
    let pinned = HashMap::from_iter(files.map(|row| (row.package().name.clone(), row.sha256())));
    let request = read_request(family, jiff::Timestamp::now())?;
    let can_be_reached = |Spec { package, .. }: &Spec| {
        let is_its_own = |(ecosystem, key, _): (_, &String, _)| {
            ecosystem == package.ecosystem && package.name.split('/').next() == Some(key)
        };
        !request.denies(package) && (package.ecosystem.names_are_urls() || config.upstream.registries().any(is_its_own))
    };
    let entries =
        Vec::from_iter(request.skipped().filter(|it| it.rule.as_ref().is_some_and(|it| can_be_reached(&it.0))));
    if entries.len() > SOURCES_LIMIT {
        return Err(Error::usage(format!(
            "the list's lockfiles name over the limit of {SOURCES_LIMIT} new repositories and direct URLs. Write their \
             rules into the list, or split it"
        )));
    }
    let rules = match options.dry_run || entries.iter().all(|entry| entry.choices.is_empty()) {
        true => Vec::from_iter(entries.iter().filter_map(|entry| entry.rule.clone())),
        false => {
            each(context, config, entries, async |session, entry| rule_with_its_hashes(session, entry, &pinned).await)?
                .into_iter()
                .flatten()
                .collect()
        }
    };
    let specs = Vec::from_iter(rules.iter().map(|(spec, _)| spec.clone()));
    require_agreement(&specs)?;
    transaction.edit(list, |editor| {
        for (spec, keys) in &rules {
            request.outdated(&spec.package).iter().for_each(|old| _ = editor.remove(old));
            editor.allow_beside(spec, keys.clone());
        }
        Ok(())
    })?;
    if !rules.is_empty() {
        output::note(
            "note: door does not read what a repository or a direct URL needs to build. `door record` learns that",
        );
    }
    Ok(Added { specs, pinned })
}

/// Locking ended with `error`. A wrong hash is a sign of tampering, which no other fault that came first may hide.
pub fn require_no_mismatch(context: &Context, config: &Config, added: &Added, error: &Error) -> Result<()> {
    if is_mismatch(error) {
        return Err(error.clone());
    }
    let check = async |session: &Session, (Spec { package, .. }, hashes): (&Spec, &str)| {
        let stated = Stated::in_url(hashes).map_err(Error::usage)?;
        let Err(error) = session.upstreams.file_download(&package.name, &stated).await else { return Ok(()) };
        match stated.sha256.zip(added.pinned.get(&package.name)) {
            _ if is_mismatch(&error) => Err(error),
            Some((stated, pinned)) if stated != *pinned => {
                Err(error.context(format_args!("hash mismatch: {package} is pinned as sha256 {pinned}, not {stated}")))
            }
            _ => Ok(()),
        }
    };
    each(context, config, hashed(&added.specs).collect(), check).map(drop)
}

fn is_mismatch(error: &Error) -> bool {
    error.to_string().contains("hash mismatch: ")
}

/// Of an entry's several hashes of a kind, the rule gets the one that the file has. None if there is no file.
async fn rule_with_its_hashes(
    session: &Session,
    entry: &Skipped,
    pinned: &HashMap<String, Digest>,
) -> Result<Option<(Spec, InlineTable)>> {
    let Some((spec, keys)) = entry.rule.as_ref().filter(|_| !entry.choices.is_empty()) else {
        return Ok(entry.rule.clone());
    };
    let mut hashes = spec.version.clone().unwrap_or_else(|| "#".into());
    let stated = Stated::in_url(&hashes).map_err(Error::usage)?;
    let mismatch = |own: &str| {
        let advice = "Find out which is wrong before you pin it";
        Error::failed(format!(
            "{}: hash mismatch: {} has {own}, which the entry does not state. {advice}",
            entry.place, spec.package
        ))
    };
    let lacks = |digest: &Digest| {
        entry.choices.get("sha256").is_some_and(|choices| choices.iter().all(|it| it.hex() != digest.to_string()))
    };
    let digest =
        match (session.upstreams.file_download(&spec.package.name, &stated).await, pinned.get(&spec.package.name)) {
            (Ok(blob), _) => blob.sha256,
            (Err(error), _) if is_mismatch(&error) => return Err(error),
            (Err(_), Some(pinned)) if lacks(pinned) => return Err(mismatch(&format!("sha256={pinned}"))),
            (Err(_), Some(pinned)) if session.store.read(*pinned)?.is_some() => *pinned,
            (Err(error), _) => {
                output::note(format_args!("warning: {}: this entry gets no rule, since {error}", entry.place));
                return Ok(None);
            }
        };
    let gone = || Error::failed(format!("the store no longer has {}. Try again", spec.package));
    let file = session.store.read(digest)?.ok_or_else(gone)?;
    for (kind, choices) in &entry.choices {
        let own = Checksum::of(kind, &file).at("read", session.store.folder())?;
        if !choices.contains(&own) {
            return Err(mismatch(&own.to_string()));
        }
        if !hashes.contains(&own.to_string()) {
            hashes += &format!("&{own}");
        }
    }
    let version = Some(Stated::in_url(&hashes).map_err(Error::usage)?.to_string());
    Ok(Some((Spec { version, ..spec.clone() }, keys.clone())))
}

fn each<I, T>(
    context: &Context,
    config: &Config,
    items: Vec<I>,
    work: impl AsyncFn(&Session, I) -> Result<T>,
) -> Result<Vec<T>> {
    context.block_on(async {
        let session = Session::open(config, context.journal(config), output::progress("checking hashes", 0))?;
        let done = session.each(items, |item| work(&session, item)).await;
        session.progress.finish_and_clear();
        done
    })
}

/// A URL has one rule, in which the later of two hashes would replace the earlier unchecked.
fn require_agreement(specs: &[Spec]) -> Result<()> {
    let mut known = HashMap::new();
    for (Spec { package, .. }, hashes) in hashed(specs) {
        for (kind, hex) in stated::pairs(hashes) {
            let first = known.entry((&package.name, kind)).or_insert(hex);
            if *first != hex {
                return Err(Error::failed(format!(
                    "hash mismatch: the list's lockfiles give {package} both {kind} {first} and {hex}. Find out which \
                     is wrong, and correct that file"
                )));
            }
        }
    }
    Ok(())
}

/// The direct URLs that state hashes, which stand in their specs' place for a version.
fn hashed(specs: &[Spec]) -> impl Iterator<Item = (&Spec, &str)> {
    let urls = specs.iter().filter(|spec| spec.package.ecosystem.names_are_urls());
    urls.filter_map(|spec| Some((spec, spec.version.as_deref()?)))
}
