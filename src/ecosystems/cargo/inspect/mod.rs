//! Build-time code in crates: <https://doc.rust-lang.org/cargo/reference/manifest.html>.

mod commands;
mod macros;
mod modules;
mod settings;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;

use toml::{Table, Value};

use self::commands::Commands;
use self::modules::Target;
pub use self::settings::{
    doubtful_setting, hides_a_table, leaves_its_repository, may_name_a_compiler, names_a_compiler,
};
use self::settings::{inherits, replaces_dependencies};
use super::findings::{BUILD_SCRIPT, PROC_MACRO};
use crate::archive::{Container, Doubt, HELD_LIMIT, condense, fold, read_member, read_members, resolve, tar};
use crate::digest::{Blob, Digest};
use crate::ecosystems::CARGO;
use crate::ecosystems::npm;
use crate::ecosystems::pypi::findings::SDIST;
use crate::inspect::{Code, Subject};
use crate::model::{Finding, FindingKind};

/// No member has an absolute path, so none can take this entry's place among a crate's code.
pub const BUILD_DEPENDENCIES: &str = "/build-dependencies of Cargo.toml";
const MANIFEST: &str = "cargo.toml";
/// The most modules and included files at one level of a crate's build-time code.
const TARGET_LIMIT: usize = 20_000;
/// Of a script's strings together, which are searched for each file's name.
const STRINGS_LIMIT: usize = 1 << 20;
const TOOLCHAIN_FILES: [&str; 2] = ["rust-toolchain", "rust-toolchain.toml"];
const PYTHON_PROJECT: [&str; 2] = ["setup.py", "pyproject.toml"];

/// What a crate runs at build time, for a person to read.
#[derive(Debug, PartialEq, Eq)]
pub struct BuildCode {
    /// The scripts, the macro's root, and the files that they name, by path below the crate's folder.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The crates that a build script may call.
    pub build_dependencies: BTreeSet<String>,
    /// Where its build scripts start.
    pub scripts: Vec<String>,
    /// Whether every file that the code pulls in is known for certain, and was found.
    pub complete: bool,
}

/// Inspects a `.crate`. Whatever is wrong with the file is a finding.
pub fn findings(file: &File, name: &str, version: &str) -> Vec<Finding> {
    findings_in(file, &format!("{name}-{version}"))
}

/// As [`findings`], for the crate whose files are in `folder`.
pub fn findings_in(file: &File, folder: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(doubt) = find(file, &format!("{folder}/"), &mut findings) {
        findings.push(doubt.into());
    }
    condense(findings)
}

fn find(file: &File, folder: &str, findings: &mut Vec<Finding>) -> Result<(), Doubt> {
    let (mut digests, mut manifest, mut stray) = (HashMap::new(), None, None);
    let (mut is_npm_package, mut commands) = (false, Commands::default());
    let doubts = tar::walk(file, Container::GzippedTar, |path, content| {
        is_npm_package |= npm::inspect::marks_a_package(path);
        match path.strip_prefix(folder).map(fold).inspect(|path| commands.note(path)) {
            Some(path) if path == MANIFEST => manifest = Some(read_member("Cargo.toml", content)?),
            Some(path) if TOOLCHAIN_FILES.contains(&path.as_str()) => {
                let text = read_member(&path, content)?;
                let lossy = String::from_utf8_lossy(&text);
                if [may_name_a_compiler, hides_a_table].iter().any(|holds| holds(lossy.trim_start_matches('\u{feff}')))
                {
                    findings.push(Doubt::at(&path, "this has rustup run a compiler from a folder").into());
                }
                digests.insert(Digest::of(path), Digest::of(text));
            }
            Some(path) => drop(digests.insert(Digest::of(path), Blob::read(content)?.sha256)),
            None => stray = Some(Doubt::at(path, format!("this member is outside {folder}"))),
        }
        Ok(())
    })?;
    findings.extend(doubts.into_iter().chain(stray).map(Finding::from));
    let digest = |path: &str| digests.get(&Digest::of(fold(&resolve(path)?))).copied();
    // pip builds whatever archive its URL leads to.
    findings.extend(PYTHON_PROJECT.iter().any(|name| digest(name).is_some()).then(|| Finding::new(SDIST)));
    // And npm installs it.
    if is_npm_package {
        findings.extend(npm::inspect::package(file, "").findings.into_iter().filter(|finding| finding.kind != SDIST));
    }
    let manifest = parse_manifest(manifest.as_ref())?;
    let library = manifest.get("lib").and_then(|lib| lib.get("name")?.as_str());
    let oddities = [
        (replaces_dependencies(&manifest), "it replaces a dependency, as no published crate does"),
        (inherits(&manifest), "it takes settings from a workspace, as no published crate does"),
        (library == Some("std"), "its library would take the standard one's place in a build script"),
    ];
    let why = doubtful_setting(&manifest).or(oddities.into_iter().find_map(|(holds, why)| holds.then_some(why)));
    findings.extend(why.map(|why| Finding::from(Doubt::at("Cargo.toml", why))));
    findings.extend(commands.findings(&manifest));
    for (kind, path) in entry_points(&manifest, digest("build.rs").is_some()) {
        findings.push(match path {
            Some(path) => Finding { sha256: digest(path), ..Finding::new(kind).at(path) },
            None => Finding::new(kind).because("the manifest asks for one without naming a file"),
        });
    }
    Ok(())
}

fn parse_manifest(manifest: Option<&Vec<u8>>) -> Result<Table, Doubt> {
    let manifest = manifest.ok_or_else(|| Doubt::new("the crate has no Cargo.toml"))?;
    if hides_a_table(&String::from_utf8_lossy(manifest)) {
        return Err(Doubt::at("Cargo.toml", "a key starts with $__, which hides its table from some readers"));
    }
    toml::from_slice(manifest).map_err(|error| Doubt::at("Cargo.toml", error.message()))
}

/// Where build-time code starts, in every spelling that some cargo accepts.
fn entry_points(manifest: &Table, has_build_rs: bool) -> Vec<(FindingKind, Option<&str>)> {
    let mut scripts = Vec::new();
    let packages: Vec<_> = ["package", "project"].iter().filter_map(|key| manifest.get(*key)).collect();
    for package in &packages {
        match package.get("build") {
            Some(Value::Boolean(false)) => {}
            None if !has_build_rs => {}
            None | Some(Value::Boolean(true)) => scripts.push(Some("build.rs")),
            Some(Value::Array(paths)) => scripts.extend(paths.iter().map(Value::as_str)),
            Some(path) => scripts.push(path.as_str()),
        }
        scripts.extend(package.get("metabuild").map(|_| None));
    }
    if packages.is_empty() && has_build_rs {
        scripts.push(Some("build.rs"));
    }
    // Old manifests wrote `[[lib]]`.
    let libraries = manifest.get("lib").map(one_or_many).unwrap_or_default();
    let macros = libraries.iter().filter(|library| is_macro(library));
    let macros = macros.map(|library| Some(library.get("path").and_then(Value::as_str).unwrap_or("src/lib.rs")));
    (scripts.into_iter().map(|path| (BUILD_SCRIPT, path))).chain(macros.map(|path| (PROC_MACRO, path))).collect()
}

fn is_macro(library: &Value) -> bool {
    let values = |keys: &'static [&str]| keys.iter().filter_map(|key| library.get(*key));
    values(&["proc-macro", "proc_macro", "plugin"]).any(|flag| flag.as_bool() != Some(false))
        || (values(&["crate-type", "crate_type"]).flat_map(one_or_many))
            .any(|kind| kind.as_str().is_some_and(|kind| kind.replace(['-', '_'], "").contains("procmacro")))
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// What cargo watches, it does not run.
fn without_watched(string: &str) -> String {
    let mut parts = string.split(":rerun-if-changed=");
    let start = parts.next().unwrap_or_default();
    let is_of_path = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    [start].into_iter().chain(parts.map(|part| part.trim_start_matches(is_of_path))).collect()
}

/// An object or a library at the top, also with a version, as in `libgcc_s.so.1`.
fn may_be_linked(path: &str) -> bool {
    let endings = ["a", "dll", "dylib", "lib", "o", "obj", "so", "tbd"];
    !path.contains('/') && path.split('.').skip(1).any(|ending| endings.contains(&ending))
}

/// Gathers a crate's build-time code.
pub fn build_code(file: &File) -> Result<BuildCode, Doubt> {
    let below_top = |path: &str| path.split_once('/').map_or(path, |(_, rest)| rest).to_owned();
    let read = |wanted: &dyn Fn(&str) -> bool| -> Result<BTreeMap<String, Vec<u8>>, Doubt> {
        let members = read_members(file, Container::GzippedTar, |path| wanted(&fold(&below_top(path))))?;
        Ok(members.into_iter().map(|(path, bytes)| (below_top(&path), bytes)).collect())
    };
    let top = read(&|path| path == MANIFEST || path == "build.rs")?;
    let named = |name| top.iter().find(|(path, _)| fold(path) == name).map(|(_, bytes)| bytes);
    let manifest = parse_manifest(named(MANIFEST))?;
    let roots = entry_points(&manifest, named("build.rs").is_some());
    let scripts = roots.iter().filter(|(kind, _)| *kind == BUILD_SCRIPT).filter_map(|(_, path)| resolve((*path)?));
    let (scripts, build_dependencies) = (scripts.collect(), build_dependencies(&manifest));
    // Under that name, a dependency supplies even the standard macros. And a name does not say which repository.
    let complete = build_dependency_entries(&manifest).all(|(key, terms)| key != "std" && terms.get("git").is_none());
    let mut code = BuildCode { files: BTreeMap::new(), build_dependencies, scripts, complete };
    let root = |(_, path): &(_, Option<&str>)| Target { paths: Vec::from_iter(path.and_then(resolve)), is_rust: true };
    let (mut wanted, mut strings, mut followed) =
        (Vec::from_iter(roots.iter().map(root)), BTreeSet::new(), BTreeSet::new());
    let (mut defines_macros, mut trusts_standard_macros) = (false, false);
    // Each round follows one more level of modules.
    for _ in 0..modules::DEPTH_LIMIT {
        let paths = |targets: &[Target], only_rust: bool| -> BTreeSet<String> {
            let targets = targets.iter().filter(|target| target.is_rust || !only_rust);
            targets.flat_map(|target| &target.paths).map(|path| fold(path)).collect()
        };
        let (all, rust) = (paths(&wanted, false), paths(&wanted, true));
        let found = if all.is_empty() { BTreeMap::new() } else { read(&|path| all.contains(path))? };
        let present: BTreeSet<_> = found.keys().map(|path| fold(path)).collect();
        code.complete &= wanted.drain(..).all(|target| target.paths.iter().any(|path| present.contains(&fold(path))));
        for (path, source) in found.iter().filter(|(path, _)| rust.contains(&fold(path))) {
            if followed.insert(path.clone()) && wanted.len() < TARGET_LIMIT {
                let named = modules::named_by(path, source);
                code.complete &= !named.is_uncertain;
                code.complete &= !named.may_call_foreign_macros || code.build_dependencies.is_empty();
                defines_macros |= named.defines_macros;
                trusts_standard_macros |= named.trusts_standard_macros;
                strings.extend(named.strings.iter().map(|string| without_watched(string)));
                wanted.extend(named.targets);
            }
        }
        code.complete &= wanted.len() < TARGET_LIMIT;
        code.add(found)?;
    }
    code.complete &= wanted.is_empty() && !(defines_macros && trusts_standard_macros);
    code.add(read(&|path| PYTHON_PROJECT.contains(&path))?)?;
    // The linker runs in the crate's folder, and looks there first. What it finds may be a script that names any file.
    if !roots.is_empty() {
        let linked = read(&may_be_linked);
        code.complete &= linked.as_ref().is_ok_and(BTreeMap::is_empty);
        code.complete &= linked.and_then(|files| code.add(files)).is_ok();
    }
    // A script may run or compile any file whose name it spells out. The manifest differs in every release.
    if roots.iter().any(|(kind, _)| *kind == BUILD_SCRIPT) {
        let mut text = Vec::from_iter(strings).join("\n").to_uppercase().to_lowercase();
        if text.len() > STRINGS_LIMIT {
            (text, code.complete) = (String::new(), false);
        }
        // The folder, and whatever follows the name, may come from anywhere.
        let is_named = |path: &str| path.rsplit('/').next().is_some_and(|name| text.contains(name));
        let added = read(&|path| path != MANIFEST && is_named(path)).and_then(|files| code.add(files));
        code.complete &= added.is_ok();
    }
    Ok(code)
}

impl BuildCode {
    fn add(&mut self, files: BTreeMap<String, Vec<u8>>) -> Result<(), Doubt> {
        let new = files.iter().filter(|(path, _)| !self.files.contains_key(*path));
        if new.chain(&self.files).map(|(_, bytes)| bytes.len()).sum::<usize>() > HELD_LIMIT {
            return Err(Doubt::new("the build-time code is over the limit of 64 MiB"));
        }
        self.files.extend(files);
        Ok(())
    }
}

fn build_dependencies(manifest: &Table) -> BTreeSet<String> {
    let line = |(key, terms): (&String, &Value)| {
        dependency_line(key, terms.get("package").and_then(Value::as_str).unwrap_or(key))
    };
    build_dependency_entries(manifest).map(line).collect()
}

/// A script calls a crate by its key.
pub fn dependency_line(key: &str, package: &str) -> String {
    if key == package { key.to_owned() } else { format!("{key} = {package}") }
}

fn build_dependency_entries(manifest: &Table) -> impl Iterator<Item = (&String, &Value)> {
    let targets = manifest.get("target").and_then(Value::as_table).into_iter().flat_map(Table::values);
    let scopes = targets.filter_map(Value::as_table).chain([manifest]);
    let tables = scopes.flat_map(|scope| ["build-dependencies", "build_dependencies"].map(|key| scope.get(key)));
    tables.filter_map(|table| table?.as_table()).flatten()
}

/// With its name and version spelt as the index spells them.
pub fn crate_subject(name: &str, version: &str) -> Subject {
    Subject::new(CARGO, "crate", [name, version])
}

/// What a reviewer is shown.
pub fn crate_code(file: &File) -> Result<Code, Doubt> {
    let BuildCode { mut files, build_dependencies, scripts, complete } = build_code(file)?;
    // Among the same files, another could become the script, and so could a macro's.
    if scripts.iter().any(|script| script != "build.rs") || scripts.is_empty() && files.contains_key("build.rs") {
        files.insert("/build of Cargo.toml".into(), (scripts.join("\n") + "\n").into());
    }
    if !build_dependencies.is_empty() {
        let names: String = build_dependencies.iter().map(|name| format!("{name}\n")).collect();
        files.insert(BUILD_DEPENDENCIES.into(), names.into());
    }
    let (mut code, mut is_npm_package) = (Code { files, has_gaps: !complete }, false);
    tar::walk(file, Container::GzippedTar, |path, _| {
        is_npm_package |= npm::inspect::marks_a_package(path);
        Ok(())
    })?;
    if is_npm_package {
        code.add(npm::inspect::code(file)?);
    }
    Ok(code)
}

#[cfg(test)]
mod tests;
