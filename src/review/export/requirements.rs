//! A requirements file for `pip install --require-hashes`.

use std::collections::BTreeSet;

use super::{Given, Run, checked, used_of};
use crate::ecosystems;
use crate::error::Result;

pub fn requirements(run: &Run) -> Result<String> {
    let may_be_installed = |url: &str| [".whl", ".tar.gz", ".zip"].iter().any(|ending| url.contains(ending));
    let taken = BTreeSet::from_iter(run.given.iter().filter(|given| given.delivered).filter_map(Given::package));
    for package in taken.into_iter().filter(|it| it.ecosystem.names_are_urls() && may_be_installed(&it.name)) {
        tracing::warn!(
            "{} is left out, as any plain file is. If pip installed it, add it by its URL",
            checked(package)?
        );
    }
    let used = used_of(run, |package| package.ecosystem == ecosystems::PYPI)?;
    let mut text = format!("# The Python files that the sandbox \"{}\" fetched.\n", run.sandbox.escape_default());
    for (package, own) in &used {
        let pin = format!("{}=={}", package.name, package.version.as_deref().unwrap_or_default());
        let hashes = own.files.keys().map(|file| format!("--hash={}", file.prefixed()));
        let words: Vec<_> = [pin].into_iter().chain(hashes).collect();
        if used.iter().any(|(other, later)| other.name == package.name && later.order > own.order) {
            tracing::warn!("{package} is only a comment: the run then fetched another version, and pip takes one");
            text += &format!("# Fetched earlier: {}\n", words.join(" "));
        } else {
            text += &(words.join(" \\\n    ") + "\n");
        }
    }
    Ok(text)
}
