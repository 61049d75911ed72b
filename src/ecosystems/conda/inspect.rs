//! The code that runs when a package is linked, an environment is activated, or Python starts. This runs in the confined child.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::ControlFlow;

use bzip2::bufread::MultiBzDecoder;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::listing::{Listing, folded};
use super::{ACTIVATION, LINK_SCRIPT};
use crate::archive::compression::Compression;
use crate::archive::folders::{Folders, turns_back};
use crate::archive::tar::{self, Kind, Member};
use crate::archive::zip::Zip;
use crate::archive::{Container, Doubt, HELD_LIMIT, MEMBER_LIMIT, Signature, condense, fold, read_member, resolve};
use crate::ecosystems::pypi;
use crate::ecosystems::pypi::findings::{PTH, REPLACES_TOOL, SDIST, STARTUP};
use crate::ecosystems::pypi::inspect::{
    adds_folders, declares_namespaces, dependency_on_a_path, executes, extended_module, module_beside_commands,
    replaced_module, states_dependencies,
};
use crate::inspect::Code;
use crate::model::{Finding, FindingKind};

/// Those with a name of their own count below any folder, since a link could lead from there.
const HOOKS: [(&str, FindingKind); 25] = [
    ("*/.*-pre-link.*", LINK_SCRIPT),
    ("*/.*-post-link.*", LINK_SCRIPT),
    ("*/.*-pre-unlink.*", LINK_SCRIPT),
    ("*/.*-post-unlink.*", LINK_SCRIPT),
    ("*/activate.d/*", ACTIVATION),
    ("*/deactivate.d/*", ACTIVATION),
    ("*/env_vars.d/*", ACTIVATION),
    ("*/condarc.d/*", ACTIVATION),
    ("*/conda-meta/*", ACTIVATION),
    // In the base environment, these hold the other environments and the packages that are linked into them.
    ("/envs/*", ACTIVATION),
    ("/pkgs/*", ACTIVATION),
    ("/.condarc", ACTIVATION),
    ("/condarc", ACTIVATION),
    ("/.mambarc", ACTIVATION),
    // Clients read the files in a folder of any of those names.
    ("/.condarc/*", ACTIVATION),
    ("/condarc/*", ACTIVATION),
    ("/.mambarc/*", ACTIVATION),
    ("/pip.conf", ACTIVATION),
    ("/pip.ini", ACTIVATION),
    ("*._pth", STARTUP),
    // Python's search for its library starts in its own folder.
    ("/bin/lib/python*", STARTUP),
    ("/bin/pybuilddir.txt", STARTUP),
    ("/bin/modules/setup.local", STARTUP),
    ("/pyvenv.cfg", STARTUP),
    ("/*bin/pyvenv.cfg", STARTUP),
];
/// A link to one of these, or in its place, lets another path be a hook. The empty one is the environment itself.
const HOOK_FOLDERS: [&str; 7] =
    ["", "activate.d", "deactivate.d", "env_vars.d", "condarc.d", "conda-meta", "site-packages"];

/// Where a noarch package has its entry points.
const LINK: &str = "info/link.json";
const OLD_LINK: &str = "info/package_metadata.json";

struct Found {
    hooks: Vec<(WildMatch, FindingKind)>,
    /// The project whose modules it may ship.
    owner: String,
    findings: Vec<Finding>,
    code: BTreeMap<String, Vec<u8>>,
    held: usize,
    listing: Listing,
    has_index: bool,
    /// Links among the commands that are named as modules, with their targets. Most lead to programs.
    commands: Vec<(String, String)>,
    folders: Folders,
}

/// `name` is empty where no channel vouches for it.
pub fn findings(file: &File, name: &str) -> Vec<Finding> {
    let mut found = Found::new(name);
    // Every backend needs this package, so none of pixi's builds starts without it, whatever pin holds the source.
    if name.eq_ignore_ascii_case("pixi-build-api-version") {
        let why = "with it, pixi builds any repository or archive that has a pixi.toml or a recipe";
        found.findings.push(Finding::new(ACTIVATION).because(why));
    }
    let doubt = found.read(file).err();
    condense(found.findings.into_iter().chain(doubt.map(Finding::from)).collect())
}

pub fn code(file: &File) -> Code {
    let mut found = Found::new("");
    // A link has no code, and what it leads to may change.
    let lacks_code = |finding: &Finding| finding.sha256.is_none() && finding.kind != REPLACES_TOOL;
    let has_gaps = found.read(file).is_err() || found.findings.iter().any(lacks_code);
    Code { files: found.code, has_gaps }
}

impl Found {
    fn new(name: &str) -> Self {
        let (findings, code, held, listing, has_index, commands, folders) = Default::default();
        let hooks = HOOKS.iter().map(|(pattern, kind)| (WildMatch::new(pattern), *kind)).collect();
        // conda-forge's `brotli` is the C library.
        let owner = pypi::fold(if name == "brotli-python" { "brotli" } else { name });
        Self { hooks, owner, findings, code, held, listing, has_index, commands, folders }
    }

    /// Clients go by a file's name, but their libraries by its content.
    fn read(&mut self, file: &File) -> Result<(), Doubt> {
        let Signature { starts_as_zip: is_zip, tar: also_tar, .. } = Signature::of(file)?;
        if also_tar == Some(Container::Tar) {
            return Err(Doubt::new("it is a plain tar archive too, which pip would unpack"));
        }
        let (packed, limit) = tar::open(file)?;
        if !is_zip {
            self.unpack(MultiBzDecoder::new(packed), limit)?;
            // With all its files in one other folder, it could be an sdist.
            let has_index = self.has_index.then_some(()).ok_or_else(|| Doubt::new("it has no info/index.json"));
            return self.listing.check().and(has_index);
        }
        let mut zip = Zip::open(file)?;
        let members = zip.members()?;
        for member in members.iter().filter(|member| member.path != "metadata.json") {
            if members.len() > 3 || !member.path.ends_with(".tar.zst") {
                return Err(Doubt::at(&member.path, "a .conda file has only metadata.json and two .tar.zst archives"));
            }
            zip.stream(member, |content| self.unpack(Compression::Zstd.unpack(&mut BufReader::new(content)), limit))?;
        }
        zip.verify().and_then(|()| self.listing.check())
    }

    fn unpack(&mut self, unpacked: impl Read, limit: u64) -> Result<(), Doubt> {
        tar::skim_stream(unpacked, limit, |member, content| self.member(member, content).map(ControlFlow::Continue))?;
        let linked = self.commands.iter().filter(|(path, target)| self.folders.may_lead_to_one(path, target));
        self.findings.extend(linked.map(|(path, _)| Finding::new(ACTIVATION).at(path).because("a link")));
        Ok(())
    }

    fn member(&mut self, member: &Member, content: &mut dyn Read) -> Result<(), Doubt> {
        member.doubt.clone().map_or(Ok(()), Err)?;
        self.hold(0)?;
        let (path, folded) = (member.path.as_str(), folded(&member.path));
        let folder = folded.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.folders.add(&folded, &member.kind);
        self.listing.add_written(path, &member.kind)?;
        self.has_index |= folded == "info/index.json";
        // A hard link may be to a symbolic one.
        self.listing.add(&folded, matches!(member.kind, Kind::Symlink(_) | Kind::HardLink(_)))?;
        match (folded.as_str(), &member.kind) {
            ("info/paths.json" | "info/files" | "info/has_prefix", Kind::File) => {
                return self.listing.read(&folded, content);
            }
            (_, Kind::File) => {}
            ("info/paths.json" | "info/files" | "info/has_prefix" | LINK | OLD_LINK, _) => {
                return Err(Doubt::at(path, "this is no file"));
            }
            (_, Kind::Symlink(_) | Kind::HardLink(_)) if folded == "info" || folder == "info" => {
                return Err(Doubt::at(path, "clients would read or write their records through this link"));
            }
            _ => {}
        }
        // Recipes and tests are there, and are not linked unless they are listed.
        if folded.starts_with("info/")
            && !matches!(folded.as_str(), LINK | OLD_LINK | "info/setup.py" | "info/pyproject.toml")
            && member.kind == Kind::File
        {
            return Ok(());
        }
        let target = match &member.kind {
            Kind::File => return self.file(path, &folded, content),
            Kind::Folder => return Ok(()),
            Kind::Special => return Err(Doubt::at(path, "this member is a device or a pipe")),
            Kind::HardLink(target) => Some(fold(target)),
            Kind::Symlink(target) if target.starts_with('/') => Some(fold(target)),
            Kind::Symlink(target) => resolve(format!("{folder}/{target}").trim_start_matches('/')).map(|it| fold(&it)),
        };
        if is_on_import_path(&folded) && !target.as_deref().is_some_and(is_on_import_path) {
            self.findings.push(adds_a_folder(path));
        }
        let as_package = format!("{folded}/__init__.py");
        let is_module_at_root = folder.is_empty() && module_beside_commands(&as_package, &self.owner).is_some();
        if is_module_at_root || self.replaced_tool(&as_package).is_some() {
            match &member.kind {
                Kind::Symlink(target)
                    if folder == "bin" && self.commands.len() < 100 && target.is_ascii() && !target.contains(':') =>
                {
                    self.commands.push((folded.clone(), target.to_lowercase()))
                }
                _ => self.findings.push(Finding::new(ACTIVATION).at(path).because("a link")),
            }
        }
        let is_hook = |path: &str| {
            let name = path.rsplit('/').next().unwrap_or(path);
            self.hook(path).is_some()
                || HOOK_FOLDERS.contains(&name)
                || matches!(
                    &*path.replacen("python-scripts", "bin", 1),
                    "bin" | "sbin" | "condabin" | "envs" | "pkgs" | "bin/lib" | "bin/modules"
                )
                || is_read_by_python(path)
        };
        // A file of these names is judged by its content, which a link does not have.
        let is_judged = |path: &str| {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            is_shortcut(path)
                || is_project_file(path)
                || name == "entry_points.txt"
                || declares_namespaces(name)
                || states_dependencies(path)
                || name.ends_with(".pth") && is_on_import_path(folder)
        };
        if self.replaced_tool(&folded).is_some()
            // It leaves the environment.
            || target.is_none()
            || matches!(&member.kind, Kind::Symlink(target) if turns_back(target) || enters_info(target))
            || [&folded].into_iter().chain(&target).any(|path| is_hook(path) || is_judged(path))
        {
            self.findings.push(Finding::new(ACTIVATION).at(path).because("a link"));
            self.show(path, format!("a link to {}\n", target.unwrap_or_default()).into_bytes())?;
        }
        Ok(())
    }

    fn file(&mut self, path: &str, folded: &str, content: &mut dyn Read) -> Result<(), Doubt> {
        let (folder, name) = folded.rsplit_once('/').unwrap_or(("", folded));
        if let Some(tool) = self.replaced_tool(folded)
            && !self.findings.iter().any(|it| it.kind == REPLACES_TOOL && it.detail.as_ref() == Some(&tool))
        {
            self.findings.push(Finding::new(REPLACES_TOOL).at(path).because(&tool));
        }
        let has = |code: &[u8], word: &str| memchr::memmem::find(code, word.as_bytes()).is_some();
        let (kind, code) = match (self.hook(folded), name) {
            (Some(kind), _) => (kind, read_member(path, content)?),
            _ if is_project_file(folded) => (SDIST, read_member(path, content)?),
            _ if name.ends_with(".pth") => {
                // Model weights have this ending too, and may be large.
                let mut code = Vec::new();
                content.take(MEMBER_LIMIT + 1).read_to_end(&mut code)?;
                if is_on_import_path(folder) && code.len() as u64 > MEMBER_LIMIT {
                    return Err(Doubt::at(path, "this member is over the limit of 16 MiB"));
                }
                // A client may make two lines of a `#!` line, and the second is no comment.
                let adds_one = adds_folders(&code) || code.starts_with(b"#!");
                self.findings.extend((is_on_import_path(folder) && adds_one).then(|| adds_a_folder(path)));
                if !executes(&code) {
                    return Ok(());
                }
                (PTH, code)
            }
            _ if is_read_by_python(folded) => (STARTUP, read_member(path, content)?),
            _ if declares_namespaces(name) => {
                let extended = extended_module(path, content, &self.owner)?;
                self.findings.extend(extended.map(|why| Finding::new(REPLACES_TOOL).at(path).because(&why)));
                return Ok(());
            }
            _ if states_dependencies(folded) => {
                self.findings.extend(dependency_on_a_path(path, content)?);
                return Ok(());
            }
            (_, "entry_points.txt") => match read_member(path, content)? {
                code if has_plugins(&code) => (ACTIVATION, code),
                _ => return Ok(()),
            },
            // A shortcut's `precreate` is a command, and an entry point of a noarch package becomes a file in `bin`.
            _ if is_shortcut(folded) || matches!(folded, LINK | OLD_LINK) => match read_member(path, content)? {
                code if ["precreate", "-link.", "-unlink.", "\\u00"].iter().any(|word| has(&code, word)) => {
                    (LINK_SCRIPT, code)
                }
                code if !is_shortcut(folded) => return self.entry_points(path, &code),
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        // The digest covers the ending too: a comment in one language may be a command in another.
        let ending = name.rsplit('.').next().unwrap_or(name);
        self.findings.push(Finding::new(kind).at(path).of_code(&[ending.as_bytes(), b"/", &code].concat()));
        self.show(path, code)
    }

    fn entry_points(&mut self, path: &str, json: &[u8]) -> Result<(), Doubt> {
        let json = crate::archive::json::parse(path, json)?;
        // Clients take the lines from other shapes too, each in its own way.
        if json.is_array() || json["noarch"].is_array() {
            return Err(Doubt::at(
                path,
                "it has a list in place of an object, whose values pixi takes by their positions",
            ));
        }
        let lines = Option::<Vec<&str>>::deserialize(&json["noarch"]["entry_points"]);
        for line in lines.map_err(|_| Doubt::at(path, "its entry points are no list of texts"))?.unwrap_or_default() {
            let name = line.split('=').next().unwrap_or(line).trim();
            self.listing.add_written(&format!("bin/{name}"), &Kind::File)?;
            let name = folded(name);
            if line.contains(['/', '\\']) || self.hook(&format!("bin/{name}")).is_some() {
                return Err(Doubt::at(path, "an entry point is named as a path, or as a file that clients obey"));
            }
            if let Some(tool) = self.replaced_tool(&format!("bin/{name}")) {
                self.findings.push(Finding::new(REPLACES_TOOL).at(path).because(&tool));
                self.hold(0)?;
            }
        }
        Ok(())
    }

    fn replaced_tool(&self, folded: &str) -> Option<String> {
        if let Some(("bin" | "sbin" | "condabin" | "python-scripts", module)) = folded.split_once('/') {
            return module_beside_commands(module, &self.owner).filter(|_| self.owner != "python");
        }
        let below_packages = folded.split_once("site-packages/").filter(|(start, _)| start.matches('/').count() <= 2);
        // The root is on the import path while conda compiles.
        replaced_module(below_packages.map_or(folded, |(_, module)| module), &self.owner)
    }

    fn hook(&self, folded: &str) -> Option<FindingKind> {
        let rooted = folded.strip_prefix("python-scripts/").map_or(format!("/{folded}"), |rest| format!("/bin/{rest}"));
        let could_be = ["link.", ".d/", "conda-meta", "rc", "pip.", "pyvenv", "._pth", "/bin/", "/envs/", "/pkgs/"]
            .iter()
            .any(|word| rooted.contains(word));
        self.hooks.iter().find(|(pattern, _)| could_be && pattern.matches(&rooted)).map(|(_, kind)| *kind)
    }

    fn show(&mut self, path: &str, code: Vec<u8>) -> Result<(), Doubt> {
        self.hold(path.len() + code.len())?;
        match self.code.get(path) {
            Some(first) if *first != code => Err(Doubt::at(path, "two members have this name, and either may be kept")),
            _ => {
                self.code.insert(path.to_owned(), code);
                Ok(())
            }
        }
    }

    fn hold(&mut self, bytes: usize) -> Result<(), Doubt> {
        self.held += bytes;
        match self.held + 512 * self.findings.len() > HELD_LIMIT {
            true => Err(Doubt::new("its scripts are over the limit of 64 MiB")),
            false => Ok(()),
        }
    }
}

/// Python and pip would import from there whatever they look for, and a link could lead anywhere.
fn adds_a_folder(path: &str) -> Finding {
    Finding::new(STARTUP).at(path).because("it adds a folder to the import path")
}

/// Python takes any number of brackets off both ends of a heading.
fn has_plugins(entry_points: &[u8]) -> bool {
    entry_points.split(|byte| b"[]".contains(byte)).any(|part| part == b"conda")
}

fn is_shortcut(path: &str) -> bool {
    path.starts_with("menu/") && path.ends_with(".json")
}

/// pip builds whatever archive its URL leads to.
fn is_project_file(path: &str) -> bool {
    matches!(path.strip_prefix("info/").unwrap_or(path), "setup.py" | "pyproject.toml")
}

fn is_on_import_path(folder: &str) -> bool {
    let is_library = folder.strip_prefix("lib/").is_some_and(|rest| rest.starts_with("python") && !rest.contains('/'));
    folder.ends_with("site-packages") || folder.ends_with("lib-dynload") || is_library || matches!(folder, "" | "lib")
}

fn is_startup_module(name: &str) -> bool {
    matches!(name.split('.').next(), Some("sitecustomize" | "usercustomize"))
}

/// What Python runs unasked, beside `.pth` files.
fn is_read_by_python(path: &str) -> bool {
    // conda compiles a noarch package with `python -m`, from the environment's root.
    let is_module = |name: &str| [".py", ".pyc", ".so", ".pyd"].iter().any(|ending| name.ends_with(ending));
    let is_at_root = match path.split_once('/') {
        Some((top, rest)) => top != "site-packages" && rest.starts_with("__init__.") && is_module(rest),
        None => is_module(path),
    };
    let mut ways_in = path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..])).chain([("", path)]);
    is_at_root
        || ways_in.any(|(folder, rest)| {
            let top = rest.trim_start_matches("__pycache__/").split('/').next().unwrap_or(rest);
            let is_zipped_library = top.starts_with("python") && top.ends_with(".zip");
            is_on_import_path(folder)
                && (is_startup_module(top) || is_zipped_library || top == rest && top.ends_with(".start"))
        })
}

/// Files in `info` are not inspected, but stay in the client's cache, which other links may lead to.
fn enters_info(target: &str) -> bool {
    target.split('/').any(|part| fold(part) == "info")
}
