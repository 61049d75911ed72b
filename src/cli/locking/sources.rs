//! Rules for the repositories and direct URLs that a list's lockfiles name.

use std::collections::HashMap;

use super::Context;
use crate::cli::output;
use crate::config::Config;
use crate::curate::lock::{Spec, Transaction, read_request};
use crate::digest::stated::{self, Stated};
use crate::error::{Error, Result};
use crate::resolve::Session;

/// Each new rule is compared with all the others.
const SOURCES_LIMIT: usize = 2000;

/// Gives each a rule of its own, and returns what they name.
pub fn add(transaction: &mut Transaction, config: &Config, list: &str) -> Result<Vec<Spec>> {
    let request = read_request(transaction.lists().family(list)?, jiff::Timestamp::now())?;
    let can_be_reached = |Spec { package, .. }: &Spec| {
        let is_its_own = |(ecosystem, key, _): (_, &String, _)| {
            ecosystem == package.ecosystem && package.name.split('/').next() == Some(key)
        };
        !request.denies(package) && (package.ecosystem.names_are_urls() || config.upstream.registries().any(is_its_own))
    };
    let rules = Vec::from_iter(request.skipped().filter_map(|it| it.rule.as_ref()).filter(|it| can_be_reached(&it.0)));
    if rules.len() > SOURCES_LIMIT {
        return Err(Error::usage(format!(
            "the list's lockfiles name over the limit of {SOURCES_LIMIT} new repositories and direct URLs. Write their \
             rules into the list, or split it"
        )));
    }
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
    Ok(specs)
}

/// Locking ended with `error`. A wrong hash is a sign of tampering, which no other fault that came first may hide.
pub fn require_no_mismatch(context: &Context, config: &Config, specs: &[Spec], error: &Error) -> Result<()> {
    let is_mismatch = |error: &Error| error.to_string().contains("hash mismatch: ");
    if is_mismatch(error) {
        return Err(error.clone());
    }
    context.block_on(async {
        let session = &Session::open(config, context.journal(config), output::progress("checking hashes", 0))?;
        let check = async |(Spec { package, .. }, hashes): (&Spec, &str)| {
            let stated = Stated::in_url(hashes).map_err(Error::usage)?;
            session.upstreams.file_download(&package.name, &stated).await.err().filter(is_mismatch).map_or(Ok(()), Err)
        };
        let checked = session.each(hashed(specs).collect(), |one| check(one)).await;
        session.progress.finish_and_clear();
        checked.map(drop)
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
