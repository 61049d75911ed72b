//! A list's Python lockfiles and projects.

use super::lockfiles::settings::Settings;
use super::lockfiles::{self, Lockfile};
use super::marker_growth::{BRANCH_LIMIT, is_writable};
use super::project::Project;
use crate::error::Result;
use crate::model::Via;
use crate::policy::Allowlist;
use crate::resolve::lockfile::{Fit, Reading, Sample, wrong};
use crate::resolve::{Inputs, Request};
use crate::source_file::SourceFile;

const INDEX_URLS_LIMIT: usize = 64 << 20;

type Reader = fn(&SourceFile, &mut Lockfile) -> Result<()>;

#[derive(Default)]
pub struct PythonInputs {
    /// Each under its spelling in the allowlist.
    pub lockfiles: Vec<(String, Lockfile)>,
    pub projects: Vec<Project>,
}

impl PythonInputs {
    pub fn of(request: &Request) -> &Self {
        request.inputs()
    }

    /// Each lockfile and project, with its spelling in the allowlist and the reason that its pins get.
    pub fn all(&self) -> impl Iterator<Item = (&str, Via, &Lockfile)> {
        let lockfiles = self.lockfiles.iter().map(|(entry, read)| (&**entry, Via::Lockfile(entry.clone()), read));
        lockfiles.chain(self.projects.iter().map(|one| (&*one.entry, Via::Project(one.entry.clone()), &one.lockfile)))
    }

    /// A lock's freshness is taken from the text of each marker, also of those that a local project's were joined to.
    fn require_writable_markers(&self) -> Result<()> {
        let own = self.projects.iter().flat_map(|project| {
            let all = project.pyproject.requires.iter().chain(&project.pyproject.build_requires);
            all.map(|it| (&*project.entry, (&*it.name, it.marker())))
        });
        let gathered = self.all().flat_map(|(entry, _, read)| {
            let needs = read.all_needs().map(|need| (&*need.requirement.name, need.requirement.marker()));
            let settings = read.uv_settings.iter().chain([&read.settings]).flat_map(Settings::markers);
            needs.chain(settings).map(move |named| (entry, named))
        });
        own.chain(gathered).find(|(_, (_, marker))| !is_writable(*marker)).map_or(Ok(()), |(entry, (name, _))| {
            let why =
                format!("the marker for {name} is over the limit of {BRANCH_LIMIT} branches. Give it fewer terms");
            Err(wrong(entry, why))
        })
    }
}

impl Inputs for PythonInputs {
    fn fit(&self, sample: &Sample) -> Fit {
        reader(sample).map_or(Fit::No, |(fit, _)| fit)
    }

    fn read(&mut self, entry: &str, sample: Sample, reading: Reading) -> Result<()> {
        let (_, reader) = reader(&sample).expect("it fits");
        let mut lockfile = Lockfile { reading, ..Lockfile::default() };
        reader(&sample.into_file(), &mut lockfile).map_err(|error| lockfile.reading.explain(error))?;
        self.lockfiles.push((entry.to_owned(), lockfile));
        Ok(())
    }

    fn finish(&mut self, allowlist: &Allowlist) -> Result<()> {
        for entry in &allowlist.projects {
            crate::resolve::lockfile::require_room([self as &dyn Inputs], entry)?;
            self.projects.push(Project::read(allowlist, entry)?);
        }
        // The text that a lock's freshness is taken from repeats an entry's indexes.
        let mut bytes = 0;
        for (entry, _, read) in self.all() {
            let (pins, unpinned) = (read.pins.iter(), read.requirements.iter());
            let all = pins.map(|it| &it.indexes).chain(unpinned.map(|it| &it.indexes));
            for url in all.chain(read.all_needs().map(|it| &it.indexes)).flat_map(|urls| urls.iter()) {
                bytes += url.as_str().len();
                if bytes > INDEX_URLS_LIMIT {
                    let why = "the indexes of the list's entries are over the limit of 64 MiB in all. Name fewer";
                    return Err(wrong(entry, why));
                }
            }
        }
        self.require_writable_markers()
    }

    fn entry_count(&self) -> usize {
        self.all()
            .map(|(.., it)| it.pins.len() + it.requirements.len() + it.constraints.len() + it.all_needs().count())
            .sum()
    }

    fn readings(&self) -> Vec<&Reading> {
        self.all().map(|(.., lockfile)| &lockfile.reading).collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.projects.iter().flat_map(|project| project.left_out(&self.lockfiles, &self.projects)).collect()
    }
}

fn reader(sample: &Sample) -> Option<(Fit, Reader)> {
    if sample.first_line().starts_with('{') && sample.file.text.contains("\"_meta\"") {
        return Some((Fit::ByFirstLine, lockfiles::pipfile_lock));
    }
    let Some(toml) = &sample.toml else { return Some((Fit::Default, lockfiles::requirements)) };
    let table = toml.as_ref().ok()?;
    let has = |key| table.contains_key(key);
    let in_metadata = |key| table.get("metadata").is_some_and(|metadata| metadata.get(key).is_some());
    let mut packages = table.get("package").and_then(toml::Value::as_array).into_iter().flatten();
    Some(if has("lock-version") {
        (Fit::ByTomlKeys, lockfiles::pylock)
    } else if ["content-hash", "python-versions", "lock-version", "lock_version"].into_iter().any(in_metadata) {
        (Fit::ByTomlKeys, lockfiles::poetry_or_pdm_lock)
    } else if has("requires-python") || packages.any(|entry| entry.get("source").is_some_and(toml::Value::is_table)) {
        (Fit::ByTomlKeys, lockfiles::uv_lock)
    } else if has("project") || has("build-system") || has("tool") {
        (Fit::Mistaken, |file, _| {
            let fault = "this is a project's description, not its lock. Use `door allow --project DIR` on its folder";
            Err(wrong(&file.path.display().to_string(), fault))
        })
    } else if has("packages") {
        (Fit::Mistaken, |file, _| {
            let fault = "this is a Pipfile. Give its Pipfile.lock, which `pipenv lock` writes";
            Err(wrong(&file.path.display().to_string(), fault))
        })
    } else {
        return None;
    })
}
