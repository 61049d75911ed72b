//! `go.sum`: <https://go.dev/ref/mod#go-sum-files>.

use std::collections::BTreeMap;

use serde::Serialize;

use super::GO;
use super::go_mod::GoMod;
use super::spelling::{parse_name, version};
use crate::error::Result;
use crate::files;
use crate::model::Package;
use crate::resolve::Inputs;
use crate::resolve::lockfile::{Fit, Reading, Sample, wrong};
use crate::source_file::SourceFile;

const LINE_LIMIT: usize = 40_000;
const GO_MOD_LIMIT: usize = 4 << 20;

/// Each under its spelling in the allowlist.
#[derive(Default)]
pub struct GoInputs(Vec<(String, BTreeMap<Package, Entry>, Reading)>);

#[derive(Clone, Default, Serialize)]
pub struct Entry {
    pub mod_hash: Option<String>,
    pub zip_hash: Option<String>,
    pub needs_zip: bool,
    #[serde(skip)]
    pub place: String,
}

impl GoInputs {
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Package, &Entry)> {
        self.0.iter().flat_map(|(file, entries, _)| entries.iter().map(move |(package, entry)| (file, package, entry)))
    }
}

impl Inputs for GoInputs {
    fn fit(&self, sample: &Sample) -> Fit {
        match Vec::from_iter(sample.first_line().split_whitespace().take(4))[..] {
            [_, _, hash] if hash.starts_with("h1:") => Fit::ByFirstLine,
            _ if is_go_mod(&sample.file) => Fit::Mistaken,
            _ => Fit::No,
        }
    }

    fn read(&mut self, entry: &str, sample: Sample, mut reading: Reading) -> Result<()> {
        let file = sample.into_file();
        if is_go_mod(&file) {
            let fault = "this is a go.mod. Give its go.sum, which `go mod tidy` writes";
            return Err(wrong(&file.path.display().to_string(), fault));
        }
        let mut entries = parse(&file).map_err(|error| reading.explain(error))?;
        let beside = files::parent(&file.path).join("go.mod");
        if beside.is_file() {
            let text = reading.open(&beside)?.text;
            if text.len() > GO_MOD_LIMIT {
                return Err(wrong(&beside.display().to_string(), "it is over the limit of 4 MiB. Run `go mod tidy`"));
            }
            add_downloads(&GoMod::parse(&text), &mut entries);
        }
        self.0.push((entry.to_owned(), entries, reading));
        Ok(())
    }

    fn entry_count(&self) -> usize {
        self.0.iter().map(|(_, entries, _)| entries.len()).sum()
    }

    fn readings(&self) -> Vec<&Reading> {
        self.0.iter().map(|(.., reading)| reading).collect()
    }
}

fn is_go_mod(file: &SourceFile) -> bool {
    let first = file.text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with("//"));
    first
        .and_then(|line| line.strip_prefix("module "))
        .is_some_and(|name| name.trim().starts_with(|c: char| c.is_alphabetic() || c == '"'))
}

fn parse(file: &SourceFile) -> Result<BTreeMap<Package, Entry>> {
    let mut entries = BTreeMap::<_, Entry>::new();
    for (line, number) in file.text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let place = file.place(number);
        if number > LINE_LIMIT {
            return Err(wrong(&place, format!("a go.sum may have {LINE_LIMIT} lines at most. Run `go mod tidy`")));
        }
        let fault =
            || wrong(&place, "this is not MODULE VERSION h1:HASH. Resolve any merge conflict, or run `go mod tidy`");
        let [name, written, hash] = Vec::from_iter(line.split_whitespace().take(4))[..] else { return Err(fault()) };
        let number = written.strip_suffix("/go.mod").unwrap_or(written);
        if parse_name(name).is_err() || version(number).is_none() || !hash.starts_with("h1:") || hash.len() != 47 {
            return Err(fault());
        }
        let entry = entries.entry(Package::new(GO, name, Some(number))).or_default();
        entry.needs_zip |= number == written;
        let known = if number == written { &mut entry.zip_hash } else { &mut entry.mod_hash };
        if known.replace(hash.to_owned()).is_some_and(|other| other != hash) {
            return Err(wrong(&place, "an earlier line gives this file another hash. Find out which is wrong"));
        }
        entry.place = place;
    }
    Ok(entries)
}

/// `go mod download` takes more than a build needs: all that `go.mod` lists, and before Go 1.17 every module.
fn add_downloads(project: &GoMod, entries: &mut BTreeMap<Package, Entry>) {
    let mut highest = BTreeMap::new();
    for package in entries.keys().filter(|_| !project.is_pruned) {
        let known = highest.entry(&package.name).or_insert(package);
        *known = std::cmp::max_by_key(*known, package, |it| version(it.version_text()));
    }
    for package in Vec::from_iter(highest.into_values().chain(&project.requires).cloned()) {
        entries.entry(package).and_modify(|entry| entry.needs_zip = true);
    }
}
