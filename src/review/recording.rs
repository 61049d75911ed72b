//! The snapshot for `serve --replay`: the answers that one run got, and nothing else.

use std::collections::BTreeMap;

use super::Run;
use super::run::Given;
use crate::audit::verify::verify;
use crate::audit::{Folder, Signer};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::{Package, Pattern, Route};
use crate::policy::{Content, Lists, Recorded, RecordedAnswer, Snapshot, name_redacted_matches};
use crate::text::redact;

/// Fails unless the door's own log verifies, since its records become what is served.
pub fn recording(config: &Config, sandbox: &str, include_denied: bool) -> Result<Snapshot> {
    let paths = [config.state.audit()];
    let folders = Folder::chains(&paths)?;
    let verdict = verify(&paths, &[Signer::of(&config.state)?.key], &[])?;
    if let Some(problem) = verdict.problems.first() {
        return Err(Error::failed(format!("a log that fails `door audit verify` is not replayed: {problem}")));
    }
    let run = Run::of(&folders, sandbox, Some(&verdict))?;
    if let Some(seq) = run.doubtful {
        return Err(Error::failed(format!(
            "{sandbox:?} is not replayed: its record {seq} entered the log while no door was running. \
             `door audit verify --strict` says more"
        )));
    }
    let Some(list) = run.lists.first() else {
        return Err(Error::failed(format!("{sandbox:?} was refused everything, so there is nothing to serve again")));
    };
    let mut snapshot = Snapshot::empty(list);
    if !include_denied {
        snapshot.deny = denied_today(config, &run)?;
    }
    let mut by_route = BTreeMap::new();
    for given in &run.given {
        if by_route.insert(&given.route, recorded(given, &snapshot.deny)).is_some() {
            let name = given.package().map_or("the index".into(), Package::to_string);
            tracing::warn!("{name} changed during the run, so the replay gives its last answer");
        }
    }
    snapshot.recorded = by_route.into_values().collect();
    Ok(snapshot)
}

/// The denials of the run's lists as they are now. The list of anonymous clients stands in for one that is gone.
fn denied_today(config: &Config, run: &Run) -> Result<Vec<Pattern>> {
    let (mut lists, mut denied) = (Lists::new(&config.allowlists), Vec::new());
    for name in run.last_snapshots().map(|snapshot| &snapshot.list) {
        let present = [Some(name), config.anonymous.as_ref()]
            .into_iter()
            .flatten()
            .find(|name| lists.allowlist_path(name).exists());
        let family = present.map(|name| lists.family(name)).transpose()?.unwrap_or_default();
        denied.extend(family.iter().flat_map(|list| &list.allowlist.deny).cloned());
        family.iter().for_each(|list| name_redacted_matches(&mut denied, &list.lock));
    }
    Ok(denied)
}

fn recorded(given: &Given, deny: &[Pattern]) -> Recorded {
    let (content_type, answer) = match given.permit.content() {
        Content::File { blob, content_type } => (content_type.to_string(), RecordedAnswer::File(*blob)),
        Content::Page(page) => {
            let body = String::from_utf8_lossy(&page.body).into_owned();
            (page.content_type.to_string(), RecordedAnswer::Page { body, more_after: page.more_after.clone() })
        }
        Content::Redirect(location) => (String::new(), RecordedAnswer::Redirect(location.clone())),
    };
    // A denial may name a tagged image by a digest. The answer then goes by that name, so that it is refused.
    let other_names = given.row().into_iter().flat_map(|row| row.ecosystem().protocol().other_names(row));
    let denied_as = other_names.into_iter().find(|name| deny.iter().any(|pattern| pattern.matches(name)));
    let route = match given.route.ecosystem().names_are_urls() {
        true => Route::of_url(&redact::url(given.route.text("location"))),
        false => given.route.clone(),
    };
    Recorded { route, package: denied_as.or(given.package().cloned()), content_type, answer }
}
