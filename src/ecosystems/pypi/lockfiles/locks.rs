//! poetry.lock, pdm.lock, Pipfile.lock and pylock.toml.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use toml::{Spanned, Value};
use url::Url;
use uv_pep508::{MarkerTree, Requirement};

use super::local::{Locals, Python, Reference};
use super::{Entry, IndexUrls, Lockfile, Matches, Unpinned, beside, file_name, parse_marker};
use crate::ecosystems::pypi::{fold, package_of_file, parse_name, parse_version};
use crate::error::Result;
use crate::files;
use crate::resolve::lockfile::{Places, Unserved, index_url, repository, wrong};
use crate::source_file::SourceFile;

/// Poetry's and PDM's locks have one shape, and each has keys that the other never writes.
#[derive(Deserialize)]
struct PoetryLock {
    #[serde(default)]
    package: Vec<Spanned<PoetryPackage>>,
    metadata: PoetryMetadata,
}

/// Old versions keep the hashes here, under `NAME` (Poetry) or `NAME VERSION` (PDM).
#[derive(Default, Deserialize)]
#[serde(default)]
struct PoetryMetadata {
    files: BTreeMap<String, Vec<PoetryFile>>,
    hashes: BTreeMap<String, Vec<String>>,
    #[serde(rename = "python-versions")]
    python_versions: Option<String>,
    /// Only PDM spells it so.
    lock_version: Option<String>,
    targets: Vec<PdmTarget>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PdmTarget {
    requires_python: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PoetryPackage {
    name: String,
    version: String,
    files: Vec<PoetryFile>,
    /// One marker, or one for each group.
    #[serde(alias = "marker")]
    markers: Option<Value>,
    groups: Vec<String>,
    source: Option<PoetrySource>,
    #[serde(alias = "hg", alias = "svn", alias = "bzr")]
    git: Option<String>,
    /// PDM's: what was asked for, and its commit.
    #[serde(rename = "ref")]
    reference: Option<String>,
    revision: Option<String>,
    url: Option<String>,
    path: Option<String>,
    #[serde(alias = "develop")]
    editable: bool,
}

#[derive(Deserialize)]
struct PoetryFile {
    file: Option<String>,
    url: Option<String>,
    hash: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PoetrySource {
    #[serde(rename = "type")]
    kind: String,
    url: String,
    reference: Option<String>,
    resolved_reference: Option<String>,
}

pub fn poetry_or_pdm_lock(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let lock: PoetryLock = file.parse()?;
    let (old_hashes, mut matches) = (lock.metadata.hashes_by_name(), Matches::default());
    let (mut places, mut built) = (Places::new(file), Vec::new());
    for package in &lock.package {
        let (place, package) = (places.at(package.span().start), package.get_ref());
        let (name, version) = (&package.name, &package.version);
        let own = parse_version(version).ok();
        let old = old_hashes.get(&fold(name)).map_or(&[][..], Vec::as_slice);
        matches.count(old.len(), &place)?;
        let old = old.iter();
        let old = old.filter(|(of, _)| of.as_ref().is_none_or(|of| of.parse().ok() == own)).map(|(_, hash)| hash);
        let hashes = Vec::from_iter(package.files.iter().map(|file| &file.hash).chain(old).cloned());
        if let Some((why, origin)) = package.unserved() {
            let (asked, commit) = match &package.source {
                Some(source) => (&source.reference, &source.resolved_reference),
                None => (&package.reference, &package.revision),
            };
            match why {
                Unserved::Local => {
                    built.push((beside(file, origin, package.editable, &place), package.marker(&place)?))
                }
                _ => {
                    lockfile.reading.skip_with_hashes(&place, &entry(name, (why, origin), asked, commit), why, &hashes)
                }
            }
            continue;
        }
        let indexes = package.source.iter().filter_map(|source| index_url(&source.url)).collect();
        let files = package.files.iter().filter_map(PoetryFile::named).collect();
        Entry { name, version, hashes, files, marker: package.marker(&place)?, indexes, place }.add_to(lockfile)?;
    }
    let (place, folder, metadata) = (file.path.display().to_string(), files::parent(&file.path), &lock.metadata);
    let of_pdm: Vec<_> = metadata.targets.iter().map(|target| target.requires_python.as_str()).collect();
    let python = Python::of_poetry(&metadata.python_versions.clone().unwrap_or_else(|| of_pdm.join(" || ")));
    lockfile.pythons.extend(python.map(|python| (place.clone(), python)));
    let mut locals = build_all(lockfile, built);
    let read = if metadata.lock_version.is_some() {
        locals.read_pdm_project(folder)
    } else {
        locals.read_poetry_project(folder)
    };
    lockfile.reading.warn_of_settings(&place, read);
    Ok(())
}

fn build_all(lockfile: &mut Lockfile, built: Vec<(Reference, MarkerTree)>) -> Locals<'_> {
    let mut locals = Locals::new(lockfile);
    built.into_iter().for_each(|(reference, marker)| locals.build(reference, marker));
    locals
}

impl PoetryFile {
    fn named(&self) -> Option<(&str, Option<String>)> {
        Some((self.file.as_deref().or(self.url.as_deref())?, Some(self.hash.clone())))
    }
}

impl PoetryMetadata {
    /// Each hash with its version, where that is known.
    fn hashes_by_name(&self) -> HashMap<String, Vec<(Option<String>, String)>> {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (key, files) in &self.files {
            let (name, version) = key.split_once(' ').map_or((&**key, None), |(name, version)| (name, Some(version)));
            by_name.entry(fold(name)).or_default().extend(files.iter().map(|file| {
                let named = || package_of_file(file.file.as_deref()?)?.version;
                (version.map(str::to_owned).or_else(named), file.hash.clone())
            }));
        }
        for (name, hashes) in &self.hashes {
            by_name.entry(fold(name)).or_default().extend(hashes.iter().map(|hex| (None, format!("sha256:{hex}"))));
        }
        by_name
    }
}

impl PoetryPackage {
    fn unserved(&self) -> Option<(Unserved, &String)> {
        let poetry = self.source.as_ref().and_then(|source| match source.kind.as_str() {
            "git" => Some((Unserved::Git, &source.url)),
            "url" => Some((Unserved::Url, &source.url)),
            "directory" | "file" => Some((Unserved::Local, &source.url)),
            _ => None,
        });
        poetry.or_else(|| origin(self.git.as_ref(), self.url.as_ref(), self.path.as_ref()))
    }

    fn marker(&self, place: &str) -> Result<MarkerTree> {
        match &self.markers {
            // A group with no marker needs the package everywhere.
            Some(Value::Table(by_group)) if !self.groups.is_empty() => {
                self.groups.iter().try_fold(MarkerTree::FALSE, |any, group| {
                    Ok(any.or(parse_marker(by_group.get(group).and_then(Value::as_str), place)?))
                })
            }
            markers => parse_marker(markers.as_ref().and_then(Value::as_str), place),
        }
    }
}

/// Why an entry that has one of these keys comes from no index.
fn origin<'a>(
    git: Option<&'a String>,
    url: Option<&'a String>,
    path: Option<&'a String>,
) -> Option<(Unserved, &'a String)> {
    let of_url = |url: &'a String| (if url.starts_with("http") { Unserved::Url } else { Unserved::Local }, url);
    git.map(|url| (Unserved::Git, url)).or(url.map(of_url)).or(path.map(|path| (Unserved::Local, path)))
}

/// `asked` is a repository's branch, tag or commit. These locks do not say which, and their clients take either.
fn entry(name: &str, (why, origin): (Unserved, &String), asked: &Option<String>, commit: &Option<String>) -> String {
    if why != Unserved::Git {
        return format!("{name} @ {origin}");
    }
    let is_name = |asked: &&str| *asked != "HEAD" && commit.as_ref().is_some_and(|commit| !commit.starts_with(asked));
    let branch = |key: &str| asked.as_deref().filter(is_name).filter(|_| key == "branch");
    format!("{name} @ {}", repository(origin, branch, commit.as_deref().or(asked.as_deref())))
}

#[derive(Deserialize)]
struct PipfileLock {
    #[serde(rename = "_meta")]
    meta: PipfileMeta,
    #[serde(flatten)]
    categories: BTreeMap<String, BTreeMap<String, PipfilePackage>>,
}

#[derive(Deserialize)]
struct PipfileMeta {
    #[serde(default)]
    sources: Vec<PipfileSource>,
}

#[derive(Deserialize)]
struct PipfileSource {
    name: Option<String>,
    url: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PipfilePackage {
    version: Option<String>,
    hashes: Vec<String>,
    markers: Option<String>,
    index: Option<String>,
    #[serde(alias = "hg", alias = "svn", alias = "bzr")]
    git: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    file: Option<String>,
    path: Option<String>,
    editable: bool,
}

pub fn pipfile_lock(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    // Parsing can take fifty times its size.
    if file.text.len() > 8 << 20 {
        return Err(wrong(
            &file.path.display().to_string(),
            "a Pipfile.lock may have 8 MiB at most. Split the project",
        ));
    }
    let lock: PipfileLock = serde_json::from_str(&file.text).map_err(|error| {
        let why = "this is not a valid Pipfile.lock. Run `pipenv lock` again";
        wrong(&format!("{}:{}", file.path.display(), error.line()), why)
    })?;
    let mut lines = HashMap::new();
    for (line, number) in file.text.lines().zip(1..) {
        if let Some(key) = line.split_once("\": {").and_then(|(start, _)| start.rsplit('"').next()) {
            lines.entry(key).or_insert(number);
        }
    }
    let urls = |source: &PipfileSource| IndexUrls::from_iter(index_url(&source.url));
    let sources = Vec::from_iter(lock.meta.sources.iter().map(|source| (&source.name, urls(source))));
    let mut built = Vec::new();
    for (name, package) in lock.categories.values().flatten() {
        let place = file.place(lines.get(name.as_str()).copied().unwrap_or(1));
        let marker = parse_marker(package.markers.as_deref(), &place)?;
        if let Some((why, origin)) = origin(package.git.as_ref(), package.file.as_ref(), package.path.as_ref()) {
            match why {
                Unserved::Local => built.push((beside(file, origin, package.editable, &place), marker)),
                _ => {
                    let entry = entry(name, (why, origin), &package.reference, &None);
                    lockfile.reading.skip_with_hashes(&place, &entry, why, &package.hashes)
                }
            }
            continue;
        }
        // Without an `index`, Pipenv uses the first source.
        let source = sources.iter().find(|(name, _)| package.index.is_none() || **name == package.index);
        let indexes = source.map(|(_, urls)| urls.clone()).unwrap_or_default();
        // Pipenv leaves a package as the Pipfile has it if its marker did not hold where it ran.
        let version = package.version.as_deref().filter(|version| *version != "*").unwrap_or_default();
        if package.hashes.is_empty() {
            let text = format!("{}{version}", parse_name(name).map_err(|why| wrong(&place, why))?);
            let parsed = (!text.contains(['@', ';'])).then(|| text.parse::<Requirement<Url>>().ok()).flatten();
            let parsed = parsed.ok_or_else(|| wrong(&place, "this version is not valid. Run `pipenv lock` again"))?;
            lockfile.requirements.push(Unpinned { requirement: Requirement { marker, ..parsed }, indexes, place });
        } else {
            let (version, hashes) = (version.trim_start_matches('='), package.hashes.clone());
            Entry { name, version, hashes, files: Vec::new(), marker, indexes, place }.add_to(lockfile)?;
        }
    }
    build_all(lockfile, built);
    Ok(())
}

/// <https://packaging.python.org/en/latest/specifications/pylock-toml/>
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Pylock {
    lock_version: String,
    requires_python: Option<String>,
    #[serde(default)]
    packages: Vec<Spanned<PylockPackage>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PylockPackage {
    name: String,
    version: Option<String>,
    marker: Option<String>,
    index: Option<String>,
    sdist: Option<PylockFile>,
    wheels: Vec<PylockFile>,
    vcs: Option<PylockFile>,
    archive: Option<PylockFile>,
    directory: Option<PylockFile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PylockFile {
    name: Option<String>,
    url: Option<String>,
    path: Option<String>,
    hashes: BTreeMap<String, String>,
    subdirectory: Option<String>,
    #[serde(rename = "commit-id")]
    commit_id: Option<String>,
    editable: bool,
}

pub fn pylock(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let lock: Pylock = file.parse()?;
    if lock.lock_version.split('.').next() != Some("1") {
        return Err(file.error_at_key(&["lock-version"], "this door reads pylock.toml of version 1 only. Upgrade door"));
    }
    let (mut places, mut built) = (Places::new(file), Vec::new());
    for package in &lock.packages {
        let (place, package) = (places.at(package.span().start), package.get_ref());
        let (name, marker) = (&package.name, parse_marker(package.marker.as_deref(), &place)?);
        let listed = || package.sdist.iter().chain(&package.wheels);
        let [vcs, archive] = [&package.vcs, &package.archive].map(|source| source.as_ref()?.url.as_ref());
        let is_all_local = listed().all(PylockFile::is_local);
        let tree = package.directory.as_ref().or(package.vcs.as_ref()).or(package.archive.as_ref());
        if let Some((why, origin)) = origin(vcs, archive, None).filter(|(why, _)| *why != Unserved::Local) {
            let commit = package.vcs.as_ref().and_then(|vcs| vcs.commit_id.clone());
            let hashes = package.archive.iter().flat_map(|file| &file.hashes);
            let hashes = Vec::from_iter(hashes.map(|(kind, hex)| format!("{kind}:{hex}")));
            lockfile.reading.skip_with_hashes(&place, &entry(name, (why, origin), &None, &commit), why, &hashes);
        } else if let Some(local) = tree.or(listed().next_back().filter(|_| is_all_local)) {
            let mut reference = beside(file, local.address().unwrap_or("."), local.editable, &place);
            reference.path.extend(local.subdirectory.as_ref().filter(|_| package.archive.is_none()));
            built.push((reference, marker));
        } else {
            let version = listed().find_map(|file| package_of_file(&file_name(file.name()?))?.version);
            let version = &package.version.clone().or(version).unwrap_or_default();
            let hashes = listed().flat_map(|file| &file.hashes).map(|(kind, hex)| format!("{kind}:{hex}")).collect();
            let sha256 = |file: &PylockFile| file.hashes.get("sha256").map(|hex| format!("sha256:{hex}"));
            let files = listed().filter_map(|file| Some((file.name()?, sha256(file)))).collect();
            let indexes = package.index.iter().filter_map(|url| index_url(url)).collect();
            Entry { name, version, hashes, files, marker, indexes, place }.add_to(lockfile)?;
        }
    }
    let python = lock.requires_python.as_deref().and_then(Python::of_specifiers);
    lockfile.pythons.extend(python.map(|python| (file.path.display().to_string(), python)));
    build_all(lockfile, built);
    Ok(())
}

impl PylockFile {
    fn is_local(&self) -> bool {
        self.url.as_ref().map_or(self.path.is_some(), |url| url.starts_with("file:"))
    }

    fn address(&self) -> Option<&str> {
        self.path.as_deref().or(self.url.as_deref())
    }

    /// Its URL where that ends in its name, since it also tells the host.
    fn name(&self) -> Option<&str> {
        let url = self.url.as_deref().filter(|url| self.name == Some(file_name(url)));
        url.or(self.name.as_deref()).or(self.address())
    }
}
