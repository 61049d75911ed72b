//! uv.lock. Its markers are on the edges between packages, so each package's own is worked out here.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use toml::Spanned;
use uv_pep508::MarkerTree;

use super::local::{Locals, Python};
use super::settings::Settings;
use super::{Entry, Lockfile, beside, parse_marker};
use crate::error::Result;
use crate::files;
use crate::resolve::lockfile::{Places, Unserved, index_url, wrong};
use crate::source_file::SourceFile;

#[derive(Deserialize)]
struct Document {
    version: u32,
    #[serde(rename = "requires-python")]
    requires_python: Option<String>,
    #[serde(default)]
    manifest: Manifest,
    #[serde(default, alias = "distribution")]
    package: Vec<Spanned<Package>>,
}

/// What a script, or a workspace with no project at its root, asks for.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Manifest {
    requirements: Vec<Edge>,
    dependency_groups: BTreeMap<String, Vec<Edge>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Package {
    name: String,
    version: Option<String>,
    source: BTreeMap<String, String>,
    sdist: Option<File>,
    wheels: Vec<File>,
    dependencies: Vec<Edge>,
    optional_dependencies: BTreeMap<String, Vec<Edge>>,
    dev_dependencies: BTreeMap<String, Vec<Edge>>,
}

#[derive(Deserialize)]
struct File {
    #[serde(alias = "filename")]
    url: Option<String>,
    hash: Option<String>,
}

#[derive(Deserialize)]
struct Edge {
    name: String,
    /// Only where the name has several.
    version: Option<String>,
    source: Option<BTreeMap<String, String>>,
    marker: Option<String>,
}

pub fn uv_lock(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let document: Document = file.parse()?;
    if document.version != 1 {
        let why = format!("this door reads uv.lock of version 1, not {}. Use `uv export` instead", document.version);
        return Err(file.error_at_key(&["version"], why));
    }
    let mut places = Places::new(file);
    let places: Vec<_> = document.package.iter().map(|package| places.at(package.span().start)).collect();
    let packages: Vec<_> = document.package.into_iter().map(Spanned::into_inner).collect();
    let markers = markers(&document.manifest, &packages, &places)?;
    let mut built = Vec::new();
    for ((package, place), marker) in packages.iter().zip(places).zip(markers) {
        let source = |key| package.source.get(key);
        if let Some(index) = source("registry").and_then(|url| index_url(url)) {
            let listed = || package.sdist.iter().chain(&package.wheels);
            let hashes = listed().filter_map(|file| file.hash.clone()).collect();
            let files = listed().filter_map(|file| Some((file.url.as_deref()?, file.hash.clone()))).collect();
            let version = package.version.as_deref().unwrap_or_default();
            Entry { name: &package.name, version, hashes, files, marker, indexes: [index].into(), place }
                .add_to(lockfile)?;
        } else if let Some(url) = source("git") {
            lockfile.reading.skip(&place, &format!("{} @ {url}", package.name), Unserved::Git);
        } else if let Some(url) = source("url") {
            let hash = package.sdist.iter().chain(&package.wheels).find_map(|file| file.hash.as_ref());
            let fragment = hash.map(|hash| format!("#{}", hash.replace(':', "="))).unwrap_or_default();
            lockfile.reading.skip(&place, &format!("{} @ {url}{fragment}", package.name), Unserved::Url);
        } else if package.source.is_empty() {
            return Err(wrong(&place, "this package has no `source`. Run `uv lock` again"));
        } else if let Some(path) = source("editable").or(source("directory")).or(source("path")) {
            built.push((beside(file, path, source("editable").is_some(), &place), marker));
        } else if source("registry").is_some() && package.wheels.is_empty() {
            let advice = "so what it needs to build is not pinned. Allow that by name";
            lockfile.reading.warn(&place, format!("{} is an sdist in a local index, {advice}", package.name));
        }
    }
    let (place, folder) = (file.path.display().to_string(), files::parent(&file.path));
    let python = document.requires_python.as_deref().and_then(Python::of_specifiers);
    lockfile.pythons.extend(python.map(|python| (place.clone(), python)));
    lockfile.chosen_python = chosen_python(folder);
    let (mut locals, mut settings) = (Locals::new(lockfile), Settings::default());
    built.into_iter().for_each(|(reference, marker)| locals.build(reference, marker));
    let read = locals.read_uv_settings(folder, &mut settings);
    lockfile.reading.warn_of_settings(&place, read.map(drop));
    // The lock has settled all else.
    let Settings { wheels, cutoff, own_cutoffs, build_constraints, build_requires, .. } = settings.clone();
    lockfile.settings = match lockfile.requirements.is_empty() {
        true => Settings { wheels, cutoff, own_cutoffs, build_constraints, build_requires, ..Settings::default() },
        false => settings,
    };
    Ok(())
}

/// The minor version that `.python-version` makes uv look for, and download if it is not there.
fn chosen_python(folder: &std::path::Path) -> Option<Python> {
    let text = files::read_text(Some(&folder.join(".python-version")).filter(|path| path.is_file())?).ok()?;
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    Python::of_specifiers(&format!("=={}.*", first.split('.').take(2).collect::<Vec<_>>().join(".")))
}

/// For each package, where some path of edges leads to it from the project.
fn markers(manifest: &Manifest, packages: &[Package], places: &[String]) -> Result<Vec<MarkerTree>> {
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, package) in packages.iter().enumerate() {
        by_name.entry(&package.name).or_default().push(index);
    }
    let mut matches = super::Matches::default();
    let mut targets = |edge: &Edge| -> Result<Vec<usize>> {
        let Some(named) = by_name.get(edge.name.as_str()) else { return Ok(Vec::new()) };
        matches.count(named.len(), &places[named[0]])?;
        let named =
            named.iter().copied().filter(|index| edge.version.is_none() || edge.version == packages[*index].version);
        Ok(named.filter(|index| edge.source.as_ref().is_none_or(|source| *source == packages[*index].source)).collect())
    };
    let mut edges = vec![Vec::new(); packages.len()];
    let mut size = super::marker_size::MarkerSize::default();
    let mut is_root = vec![true; packages.len()];
    for (from, package) in packages.iter().enumerate() {
        let groups = package.optional_dependencies.values().chain(package.dev_dependencies.values());
        for edge in package.dependencies.iter().chain(groups.flatten()) {
            let marker = parse_marker(edge.marker.as_deref(), &places[from])?;
            size.longest = size.longest.max(edge.marker.as_ref().map_or(0, String::len));
            for to in targets(edge)? {
                is_root[to] &= ["editable", "virtual"].iter().any(|key| packages[to].source.contains_key(*key));
                edges[from].push((to, marker));
            }
        }
    }
    for edge in manifest.requirements.iter().chain(manifest.dependency_groups.values().flatten()) {
        targets(edge)?.into_iter().for_each(|index| is_root[index] = true);
    }
    let mut markers = vec![MarkerTree::FALSE; packages.len()];
    let roots = (0..packages.len()).filter(|index| is_root[*index]);
    let mut open: Vec<_> = roots.map(|index| (index, MarkerTree::TRUE)).collect();
    while let Some((index, reached)) = open.pop() {
        let wider = markers[index].or(reached);
        if wider != markers[index] {
            size.add(wider, &places[index])?;
            markers[index] = wider;
            open.extend(edges[index].iter().map(|(to, marker)| (*to, wider.and(*marker))));
        }
    }
    // A package that no path reaches is still in the lock, so nothing says that it is not needed.
    Ok(markers.into_iter().map(|marker| if marker.is_false() { MarkerTree::TRUE } else { marker }).collect())
}
