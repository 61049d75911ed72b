//! Solves as an installer does that has settings: it sees fewer files, other requirements, or another order.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::metadata_cache::MetadataCache;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::lockfiles::settings::{FileFacts, Oldest, Settings};
use crate::ecosystems::pypi::solve::{
    Catalog, Choice, Failure, Metadata, Problem, Ranges, Requirement, Solution, Solver, Source, Target, Version,
};
use crate::ecosystems::pypi::{index, parse_version};
use crate::error::Result;
use crate::model::Package;
use crate::text::clip;

/// The most bytes of settings that a conflict repeats.
const SHOWN_LIMIT: usize = 400;

/// The cache, with only what the settings let the installer see.
struct Narrowed<'a> {
    cache: &'a Arc<MetadataCache>,
    settings: &'a Settings,
    catalogs: RefCell<HashMap<String, Arc<Catalog>>>,
}

/// The roots have been rewritten by the settings already.
pub fn solve(cache: &Arc<MetadataCache>, settings: &Settings, problem: &Problem) -> Result<Solution, Failure> {
    let source = Narrowed { cache, settings, catalogs: RefCell::default() };
    let constraints = &[problem.constraints, &settings.constraints].concat();
    let preferred = &|catalog: &Catalog, range: &Ranges<Version>| {
        let mut preferred = (problem.preferred)(catalog, range);
        let takes_prereleases = settings.prereleases.of(&catalog.name) == Some(true);
        let versions = catalog.versions().filter(|version| takes_prereleases || !version.any_prerelease()).cloned();
        let is_direct = || problem.roots.iter().any(|root| root.name == catalog.name);
        match settings.oldest {
            Some(oldest) if oldest == Oldest::All || is_direct() => preferred.extend(versions),
            _ if takes_prereleases => preferred.extend(versions.rev()),
            _ => {}
        }
        preferred
    };
    let mut solution = match Solver::new(&source).solve(&Problem { constraints, preferred, ..*problem }) {
        Err(Failure::Conflict(why)) if !settings.limits().is_empty() => {
            let limits = settings.limits().join("; ");
            return Err(Failure::Conflict(format!(
                "{why}\nThe input's settings count too: {}",
                clip(&limits, SHOWN_LIMIT)
            )));
        }
        solved => solved?,
    };
    for choice in solution.choices.values_mut() {
        *choice = source.widen(choice)?;
    }
    Ok(solution)
}

/// A guess follows dependencies as they are written, and so would ask the upstream about local names.
pub fn foresee(cache: &Arc<MetadataCache>, settings: &Settings, requirement: &Requirement, target: &Target) {
    if settings.provided.is_empty() { cache.foresee(requirement, target) } else { cache.load_ahead(&requirement.name) }
}

impl Narrowed<'_> {
    fn narrow(&self, name: &str) -> Result<Arc<Catalog>> {
        let takes = |version: &Version, file: FileFacts| self.settings.takes(name, version, file);
        let project = self.cache.catalog(name)?.project.as_ref().map(|project| {
            let files = project.files.iter().filter(|file| {
                takes(&file.version, FileFacts { name: &file.name, sha256: file.sha256, uploaded: file.uploaded })
            });
            Arc::new(index::Project { files: files.cloned().collect(), ..Default::default() })
        });
        let mut terms = self.cache.terms(&Package::new(PYPI, name, None));
        terms.locked.retain_mut(|release| {
            let version = parse_version(&release.version).expect("locks are checked");
            release.files.retain(|file| takes(&version, file.into()));
            !release.files.is_empty()
        });
        Ok(Arc::new(Catalog::new(name, terms, project)))
    }

    /// A wheel that the installer passes over may still tell what an sdist needs.
    fn widen(&self, choice: &Choice) -> Result<Choice> {
        Ok(Choice { catalog: self.cache.catalog(&choice.catalog.name)?, ..choice.clone() })
    }
}

impl Source for Narrowed<'_> {
    fn catalog(&self, name: &str) -> Result<Arc<Catalog>> {
        if !self.settings.limits_files_of(name) {
            return self.cache.catalog(name);
        }
        let known = self.catalogs.borrow().get(name).cloned();
        let catalog = known.map_or_else(|| self.narrow(name), Ok)?;
        self.catalogs.borrow_mut().insert(name.to_owned(), catalog.clone());
        Ok(catalog)
    }

    fn metadata(&self, choice: &Choice, target: &Target) -> Result<Arc<Metadata>> {
        let own = match self.settings.given_requires(&choice.catalog.name, &choice.version) {
            Some(requires) => Arc::new(Metadata { requires: requires.to_vec(), ..Metadata::default() }),
            None => self.cache.metadata(&self.widen(choice)?, target)?,
        };
        let asked = self.settings.asked_of_locals(&own.requires).into_iter();
        let known = asked.filter_map(|(wanted, version)| Some((wanted, version?)));
        let unmet = known.filter(|(wanted, version)| !wanted.admits(version)).collect();
        Ok(Arc::new(Metadata { requires: self.settings.rewrite(&own.requires), unmet, ..(*own).clone() }))
    }

    fn foresee(&self, requirement: &Requirement, target: &Target) {
        foresee(self.cache, self.settings, requirement, target);
    }

    fn foresee_metadata(&self, choice: Choice, target: &Target) {
        self.cache.foresee_metadata(choice, target);
    }
}
