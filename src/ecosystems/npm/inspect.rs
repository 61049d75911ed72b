//! The code that runs when a tarball is installed. This runs in the confined child.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;

use serde_json::Value;

use super::manifest::{
    Manifest, NEED_FIELDS, command_folder, inside, parts_of_odd_commands, replaces_tool, unnamed_local_need,
};
use super::spelling::{Source, is_named_as_a_folder_of_packages, parse_name};
use super::{GYP, LOCAL, SCRIPT};
use crate::archive::{
    Container, Doubt, HELD_LIMIT, Signature, condense, fold, read_member, read_members, resolve, tar,
};
use crate::ecosystems::pypi::findings::{REPLACES_TOOL, SDIST};
use crate::ecosystems::pypi::inspect::sdist_code;
use crate::inspect::{Code, Contents};
use crate::model::Finding;

const SCRIPTS: [&str; 3] = ["preinstall", "install", "postinstall"];
/// These run too where a client builds what it takes for a forge's archive of a repository.
const BUILD_SCRIPTS: [&str; 8] =
    ["build", "postpack", "postprepare", "prepack", "prepare", "preprepare", "prepublish", "publish"];
/// And there these can name a program or a plugin.
const SETTINGS: [&str; 5] = [".npmrc", ".pnpmfile.cjs", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml"];
/// In `node_modules`, npm takes its entries for the manifests of the bundled packages.
const HIDDEN_LOCK: &str = ".package-lock.json";
/// npm looks for a missing dependency in the `node_modules` of every folder above a package.
const HOLDS_PACKAGES: &str = "a package is named node_modules, so npm would take its folders for other packages";
/// pnpm reads these where it finds no `package.json`.
const PNPM_MANIFESTS: [&str; 2] = ["package.yaml", "package.json5"];
/// Parsed, JSON takes up to twenty times its size.
const JSON_LIMIT: usize = 8 << 20;
/// What a lock and a page hold of one version.
const MANIFEST_LIMIT: usize = 256 << 10;

#[derive(Default)]
struct Found {
    findings: Vec<Finding>,
    code: BTreeMap<String, Vec<u8>>,
    held: usize,
    /// Whether a client could take it for a repository.
    may_be_built: bool,
    /// The files that scripts seem to name.
    named: BTreeSet<String>,
    /// The package's own `package.json`.
    manifest: Option<Value>,
    /// Each file's path in the archive.
    paths: Vec<String>,
    /// Each `directories.bin`: the manifest that has it, how its files' folded paths start, and whose they are.
    command_folders: Vec<(String, String, String)>,
}

/// Inspects a tarball of the package `name`, which is empty where no registry vouches for it.
pub fn package(file: &File, name: &str) -> Contents {
    let mut found = Found::default();
    found.findings.extend(is_named_as_a_folder_of_packages(name).then(|| Doubt::new(HOLDS_PACKAGES).into()));
    let manifest = found.read(file, name).and_then(|()| found.manifest(name));
    found.findings.extend(manifest.clone().err().map(Finding::from));
    Contents { metadata: manifest.ok().map(String::into_bytes), ..condense(found.findings).into() }
}

/// Clients take a `.tgz` for a packed package.
pub fn may_be_a_forges(filename: &str) -> bool {
    !filename.ends_with(".tgz")
}

pub fn is_a_manifest(path: &str) -> bool {
    let name = fold(path.rsplit('/').next().unwrap_or_default());
    name == "package.json" || PNPM_MANIFESTS.contains(&&*name)
}

pub fn built_by_a_client(manifest: &str) -> Finding {
    Finding::new(SCRIPT).at(manifest).because("built, if it is taken for a forge's archive")
}

pub fn is_a_clients_settings(path: &str) -> bool {
    SETTINGS.contains(&&*fold(in_package(path)))
}

/// For a tarball that no registry vouches for.
pub fn plain_file(file: &File, filename: &str) -> Vec<Finding> {
    let mut found = Found { may_be_built: may_be_a_forges(filename), ..Found::default() };
    let doubt = found.read(file, "").and_then(|()| found.manifest("")).err();
    condense(found.findings.into_iter().chain(doubt.map(Finding::from)).collect())
}

pub fn code(file: &File) -> Result<Code, Doubt> {
    gather(file, Found::default())
}

/// With the scripts that run only where it is built.
pub fn plain_code(file: &File) -> Result<Code, Doubt> {
    gather(file, Found { may_be_built: true, ..Found::default() })
}

fn gather(file: &File, mut found: Found) -> Result<Code, Doubt> {
    let has_gaps = found.read(file, "").is_err();
    let mut code = Code { files: found.code, has_gaps };
    if !has_gaps && !found.named.is_empty() {
        code.add(read_members(file, container(file)?, |path| found.named.contains(path))?.into());
    }
    if !has_gaps && found.findings.iter().any(|finding| finding.kind == SDIST) {
        code.add(sdist_code(file, container(file)?.ending())?);
    }
    Ok(code)
}

/// Whether an archive with this member is one that npm, pnpm or Yarn 1 could run code from. Yarn 1 needs no manifest.
pub fn marks_a_package(path: &str) -> bool {
    starts_at_a_drive(path)
        || fold(in_package(path)).starts_with("binding.gyp/")
        || PNPM_MANIFESTS.contains(&&*fold(in_package(path)))
        || matches!(
            &*fold(in_package(path)),
            "package.json" | "yarn.json" | "binding.gyp" | ".yarn-metadata.json" | ".yarn-tarball.tgz"
        )
}

/// npm takes `c:` and `//?/c:/` off what is left without the top folder, on any system.
fn starts_at_a_drive(path: &str) -> bool {
    let starts = |path: &&str| matches!(path.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b':', ..] | [b'?', b'/', ..]);
    readings(path).iter().any(starts)
}

impl Found {
    fn read(&mut self, file: &File, name: &str) -> Result<(), Doubt> {
        let doubts = tar::walk(file, container(file)?, |path, content| self.member(path, content, name))?;
        self.findings.extend(doubts.into_iter().map(Finding::from));
        self.commands_in_folders();
        Ok(())
    }

    fn commands_in_folders(&mut self) {
        let tools = self.paths.iter().filter(|path| replaces_tool("", path));
        let tools = BTreeSet::from_iter(tools.flat_map(|path| readings(path).map(|reading| (fold(reading), path))));
        let none = String::new();
        for (manifest, start, owner) in &self.command_folders {
            let inside = tools.range((start.clone(), &none)..).take_while(|(folded, _)| folded.starts_with(start));
            // Folding drops what follows a colon, which is all that npm keeps.
            let tool = inside.filter_map(|(_, path)| path.rsplit('/').next()).find(|name| replaces_tool(owner, name));
            self.findings
                .extend(tool.map(|tool| Finding::new(REPLACES_TOOL).at(manifest).because(&tool.to_lowercase())));
        }
    }

    fn member(&mut self, path: &str, content: &mut dyn Read, name: &str) -> Result<(), Doubt> {
        if starts_at_a_drive(path) {
            return Err(Doubt::at(path, "npm takes the start of this name for a drive, and drops it"));
        }
        // A name that started with `./` has lost the part that clients drop.
        let whole = fold_for_any_system(path);
        let is_bundled =
            whole.starts_with(".hooks/") || whole.starts_with("node_modules/") && is_watched(below_bundles(&whole));
        let inner = if is_bundled { whole.clone() } else { fold_for_any_system(in_package(path)) };
        if bundles_a_folder_of_packages(&whole) || bundles_a_folder_of_packages(&inner) {
            return Err(Doubt::at(path, HOLDS_PACKAGES));
        }
        self.hold(path.len())?;
        self.paths.push(path.to_owned());
        // Scripts find their commands in the `node_modules/.bin` of every folder above them, and a package can be so named.
        let command = whole.rsplit_once('/').filter(|(folder, _)| folder.rsplit('/').next() == Some(".bin"));
        if let Some((_, tool)) = command.filter(|(_, command)| replaces_tool("", command)) {
            self.findings.push(Finding::new(REPLACES_TOOL).at(path).because(tool));
        }
        match below_bundles(&inner) {
            "package.json" => {
                let json = json(path, content)?;
                let is_own = inner == "package.json";
                let (name, owner) = if is_own { (name, name) } else { (bundled_name(&inner), "") };
                self.scripts(path, &json, name, owner)?;
                if is_own && in_package(path) != "package.json" {
                    return Err(Doubt::at(path, "only some systems take this for the package.json"));
                }
                if is_own && self.manifest.replace(json).is_some() {
                    return Err(Doubt::at(path, "another member is the package.json too, once its top folder is gone"));
                }
            }
            // Yarn 1 reads it where it finds no `package.json`.
            "yarn.json" => self.scripts(path, &json(path, content)?, bundled_name(&inner), "")?,
            own if PNPM_MANIFESTS.contains(&own) => {
                // The package's own gives way to its `package.json`, which it must have.
                let doubt = Doubt::at(path, "pnpm takes commands from this manifest, which door does not read");
                self.findings.extend(inner.contains('/').then(|| doubt.into()));
            }
            "npm-shrinkwrap.json" | HIDDEN_LOCK => self.shrinkwrap(path, "", &json(path, content)?)?,
            "setup.py" | "pyproject.toml" if !inner.contains('/') => self.findings.push(Finding::new(SDIST).at(path)),
            own if is_watched(own) || self.may_be_built && is_a_clients_settings(path) => {
                let (kind, code) = (if own.ends_with(".gyp") { GYP } else { SCRIPT }, read_member(path, content)?);
                self.findings.push(Finding::new(kind).at(path).of_code(&code));
                self.show(path, code)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// npm installs what an entry names from wherever it says, and takes the entry for that package's manifest.
    fn shrinkwrap(&mut self, path: &str, key: &str, json: &Value) -> Result<(), Doubt> {
        // JavaScript makes text of a list.
        let is_local = |field: &str| match &json[field] {
            Value::String(text) => matches!(Source::of("", text), Source::Local),
            other => other.is_array(),
        };
        // The first format has names in place of folders.
        let is_misplaced = |(name, entry): (&String, &Value)| !entry.is_string() && parse_name(name).is_err();
        if is_local("resolved")
            || is_local("version")
            || is_local("from") && json["resolved"].as_str().is_none_or(str::is_empty)
            || json["link"] == true
            // Elsewhere it may be a dependency's name.
            || key.contains("node_modules") && !matches!(json["link"], Value::Null | Value::Bool(false))
            || !json["hasInstallScript"].is_null() && !is_a_packages_folder(key)
            // npm unpacks a package into any such folder, and so can make `.bin` or a scope of it.
            || key.split(['/', '\\']).any(|it| it == ".." || fold(it) == "node_modules" && !is_a_packages_folder(key))
            || json["dependencies"].as_object().into_iter().flatten().any(is_misplaced)
        {
            self.hold(path.len() + key.len() + 200)?;
            self.findings.push(Finding::new(LOCAL).at(path).because(key));
        }
        let has = |field: &&str| json.get(field).is_some();
        if json["scripts"].is_object() || ["bin", "__proto__"].iter().chain(&NEED_FIELDS).any(has) {
            self.scripts(path, json, bundled_name(key), "")?;
        }
        // The first format's name for them.
        if let Some(needs) = json.get("requires").filter(|needs| !needs.is_boolean()) {
            self.scripts(path, &serde_json::json!({ "dependencies": needs }), "", "")?;
        }
        // npm takes the items of a list for entries too.
        let named = json.as_object().into_iter().flatten().map(|(key, entry)| (key.as_str(), entry));
        let entries = named.chain(json.as_array().into_iter().flatten().map(|entry| ("0", entry)));
        entries
            .filter(|(_, it)| it.is_object() || it.is_array())
            .try_for_each(|(key, it)| self.shrinkwrap(path, key, it))
    }

    /// `owner` is the name again if a registry vouches for it, which it does for no bundled package.
    fn scripts(&mut self, path: &str, json: &Value, name: &str, owner: &str) -> Result<(), Doubt> {
        // Clients copy a manifest key by key, which makes this one its parent.
        if [json, &json["scripts"]].iter().any(|object| object.get("__proto__").is_some()) {
            return Err(Doubt::at(path, "it has the key __proto__"));
        }
        // npm makes a command's name of it all the same.
        if !json["name"].is_string() && !json["name"].is_null() && json["bin"].is_string() {
            return Err(Doubt::at(path, "its name is no string"));
        }
        let (folder, mut shown) = (path.rsplit_once('/').map_or("", |(folder, _)| folder), String::new());
        let is_built = self.may_be_built && fold(in_package(path)) == "package.json";
        // Yarn installs and packs it even if it has no script, with its own lockfile.
        if is_built {
            self.findings.push(built_by_a_client(path));
            for (field, step) in [("workspaces", "builds its workspaces"), ("devDependencies", "installs for a build")]
            {
                shown.extend(json.get(field).map(|value| format!("{step}: {value}\n")));
            }
        }
        for script in SCRIPTS.into_iter().chain(BUILD_SCRIPTS.into_iter().filter(|_| is_built)) {
            let command = match &json["scripts"][script] {
                Value::Null => continue,
                // To the shell, any other blank is a command's name.
                Value::String(text) if text.trim_matches([' ', '\t', '\n']).is_empty() => continue,
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            self.findings.push(Finding::new(SCRIPT).at(path).of_code(command.as_bytes()).because(script));
            shown += &format!("{script}: {command}\n");
            let words = command.split(|c: char| !c.is_alphanumeric() && !"./-_@".contains(c)).take(100);
            for file in words.filter_map(|word| resolve(format!("{folder}/{word}").trim_start_matches('/'))) {
                self.hold(3 * file.len())?;
                self.named.extend(["", ".js", "/index.js"].map(|ending| format!("{file}{ending}")));
            }
        }
        let manifest = Manifest::of(json["name"].as_str().unwrap_or(name), json);
        let unnamed = unnamed_local_need(json).map(|wanted| ("an item of a list or a string".to_owned(), wanted));
        let unnamed = unnamed.iter().map(|(name, wanted)| (name, wanted));
        for (name, wanted) in manifest.local_needs().chain(manifest.misnamed_needs()).chain(unnamed).take(10) {
            self.hold(path.len() + name.len())?;
            self.findings.push(Finding::new(LOCAL).at(path).because(name));
            shown += &format!("depends on {name}: {wanted}\n");
        }
        // A page names a lone command after the registry's name, whatever the package calls itself.
        let (listed, odd) = (Manifest::of(name, json).bin, parts_of_odd_commands(json));
        let tools = BTreeSet::from_iter(manifest.bin.keys().chain(listed.keys()).chain(&odd));
        let tools = tools.into_iter().filter(|command| replaces_tool(owner, command));
        self.findings.extend(tools.map(|tool| Finding::new(REPLACES_TOOL).at(path).because(tool)));
        if let Some(commands) = command_folder(json) {
            // npm keeps it inside the package, but Yarn and pnpm follow it on the disk.
            if json["directories"]["bin"].as_str().is_some_and(|it| it.split(['/', '\\']).any(|part| part == "..")) {
                self.findings.push(Finding::new(REPLACES_TOOL).at(path).because("directories.bin has `..`"));
            }
            if commands.contains(':') {
                return Err(Doubt::at(path, "directories.bin has a colon, which only some clients take for a slash"));
            }
            for reading in readings(path) {
                let package = reading.rsplit_once('/').map(|(folder, _)| format!("{folder}/")).unwrap_or_default();
                self.hold(2 * path.len() + commands.len() + owner.len())?;
                self.command_folders.push((path.to_owned(), fold(&(package + &commands)), owner.to_owned()));
            }
        }
        if shown.is_empty() { Ok(()) } else { self.show(path, shown.into_bytes()) }
    }

    fn manifest(&mut self, name: &str) -> Result<String, Doubt> {
        let json = self.manifest.take().ok_or_else(|| Doubt::new("it has no package.json"))?;
        let mut manifest = Manifest::of(name, &json);
        let is_kept = |(command, path): (&String, &String)| !inside(command).is_empty() && !inside(path).is_empty();
        if let Some(start) = command_folder(&json).filter(|_| !manifest.bin.iter().any(is_kept)) {
            let commands = self.paths.iter().map(|path| in_package(path)).filter(|path| path.starts_with(&start));
            let commands =
                commands.map(|path| (path.rsplit('/').next().unwrap_or_default().to_owned(), path.to_owned()));
            manifest.bin = commands.filter(|(command, _)| !command.starts_with('.')).collect();
        }
        let text = Some(manifest.to_text()).filter(|text| text.len() <= MANIFEST_LIMIT);
        text.ok_or_else(|| Doubt::new("its dependencies and commands are over the limit of 256 KiB"))
    }

    fn show(&mut self, path: &str, code: Vec<u8>) -> Result<(), Doubt> {
        self.hold(code.len())?;
        self.code.entry(path.to_owned()).or_default().extend(code);
        Ok(())
    }

    fn hold(&mut self, bytes: usize) -> Result<(), Doubt> {
        self.held += bytes;
        if self.held > HELD_LIMIT {
            Err(Doubt::new("its names and scripts are over the limit of 64 MiB"))
        } else {
            Ok(())
        }
    }
}

fn container(file: &File) -> Result<Container, Doubt> {
    Signature::of(file)?.tar.ok_or_else(|| Doubt::new("it is no tar archive"))
}

/// Clients drop the first part of each name, whatever it is. A path with no folder may have started with `./`.
fn in_package(path: &str) -> &str {
    path.split_once('/').map_or(path, |(_, rest)| rest)
}

/// Only Windows ends a name at its colon. Of the watched names, only one that goes by its ending is lost to that.
fn fold_for_any_system(path: &str) -> String {
    Some(fold(&path.replace(':', "_"))).filter(|kept| kept.ends_with(".gyp")).unwrap_or_else(|| fold(path))
}

/// Where a member lands if its name started with `./`, and if it did not.
fn readings(path: &str) -> [&str; 2] {
    [path, in_package(path)]
}

/// The path within the innermost bundled package.
fn below_bundles(path: &str) -> &str {
    let Some(rest) = path.strip_prefix("node_modules/") else { return path };
    match rest.match_indices('/').nth(usize::from(rest.starts_with('@'))) {
        Some((at, _)) if !rest.starts_with(".hooks/") => below_bundles(&rest[at + 1..]),
        _ => rest,
    }
}

fn bundles_a_folder_of_packages(path: &str) -> bool {
    let parts = Vec::from_iter(path.split('/'));
    let is_one = |at| {
        matches!(parts[at..], ["node_modules", "node_modules", _, ..])
            || matches!(parts[at..], ["node_modules", scope, "node_modules", _, ..] if scope.starts_with('@'))
    };
    parts[0] == "node_modules" && (0..parts.len()).any(is_one)
}

/// Whether a lockfile's key is the root's, or a folder that [`below_bundles`] takes for a package's.
fn is_a_packages_folder(key: &str) -> bool {
    let is_name = |name: &str| parse_name(name).is_ok() && !name.split('/').any(|part| fold(part) == "node_modules");
    key.is_empty() || key.strip_prefix("node_modules/").is_some_and(|rest| rest.split("/node_modules/").all(is_name))
}

/// Of the bundled package that this `package.json` is of.
fn bundled_name(path: &str) -> &str {
    path.rsplit("node_modules/")
        .next()
        .unwrap_or_default()
        .trim_end_matches("/package.json")
        .trim_end_matches("/yarn.json")
}

fn json(path: &str, content: &mut dyn Read) -> Result<Value, Doubt> {
    let bytes = read_member(path, content)?;
    if bytes.len() > JSON_LIMIT {
        return Err(Doubt::at(path, "this member is over the limit of 8 MiB"));
    }
    let text = String::from_utf8_lossy(&bytes);
    crate::archive::json::parse(path, text.trim_start_matches('\u{feff}').as_bytes())
}

/// Whether a file at this path of a package has a say in its install.
fn is_watched(path: &str) -> bool {
    // Yarn 1 unpacks a tarball into its cache, and then takes these two for its own.
    matches!(
        path,
        "package.json"
            | "yarn.json"
            | "npm-shrinkwrap.json"
            | HIDDEN_LOCK
            | ".yarn-metadata.json"
            | ".yarn-tarball.tgz"
    ) || PNPM_MANIFESTS.contains(&path)
        || path.starts_with(".hooks/")
        || path.ends_with(".gyp") && !path.contains('/')
}
