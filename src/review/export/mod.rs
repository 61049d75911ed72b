//! What a run fetched, in forms that other tools read.

mod allowlist;
mod cyclonedx;
mod requirements;

use std::collections::{BTreeMap, BTreeSet};

pub use self::allowlist::allowlist;
pub use self::cyclonedx::cyclonedx;
pub use self::requirements::requirements;
use super::Run;
use super::describe::file_name;
use super::run::Given;
use super::sent::Shortfall;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::{Package, Role, Row};

/// A package whose bytes the run took.
struct Used<'a> {
    /// Its last request.
    given: &'a Given,
    /// Its place among the run's answers.
    order: usize,
    /// With their names, where they have any. An image counts as its top manifest.
    files: BTreeMap<Digest, BTreeSet<&'a str>>,
    /// The files that it was never sent whole.
    unfinished: Vec<(Digest, Shortfall)>,
}

fn used(run: &Run) -> Result<BTreeMap<Package, Used<'_>>> {
    used_of(run, |_| true)
}

fn used_of(run: &Run, is_exported: impl Fn(&Package) -> bool) -> Result<BTreeMap<Package, Used<'_>>> {
    let mut all = BTreeMap::new();
    for (order, given) in run.given.iter().enumerate().filter(|(_, given)| given.delivered) {
        let Some(package) = given.package().filter(|package| is_exported(package)) else { continue };
        let used = all.entry(checked(package)?).or_insert_with(|| Used {
            given,
            order,
            files: BTreeMap::new(),
            unfinished: Vec::new(),
        });
        (used.given, used.order) = (given, order);
        if let Some(shortfall) = given.sent.shortfall() {
            let why = match shortfall {
                Shortfall::Aborted => "a download of it ended early and was not repeated",
                Shortfall::Partial => "the client asked for only a part of a file, or had it already",
            };
            tracing::warn!("{package} is included, though {why}");
            used.unfinished.extend(given.sha256.map(|file| (file, shortfall)));
        }
        // A piece of a package counts as its artifact, if that is known.
        let file = match given.route.kind().role {
            Role::Piece(_) => {
                given.row().map(Row::sha256).or(given.sha256.filter(|_| !given.route.kind().is_immutable))
            }
            _ => given.sha256,
        };
        file.into_iter().for_each(|file| used.files.entry(file).or_default().extend(file_name(&given.route)));
    }
    Ok(all)
}

/// A snapshot is the operator's text, and exports are read by installers: a name must be nothing but a name.
fn checked(package: &Package) -> Result<Package> {
    package.to_string().parse().map_err(|why| Error::failed(format!("a policy snapshot holds a bad package: {why}")))
}
