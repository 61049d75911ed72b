//! The code that runs when a deb is installed. This runs in the confined child.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;

use deb822_fast::borrowed::parse_borrowed;
use wildmatch::WildMatch;

use super::boilerplate::{is_boilerplate, runs_file_names};
use super::{GENERATED_SCRIPT, HOOK, SCRIPT};
use crate::archive::compression::Compression;
use crate::archive::folders::{Folders, turns_back};
use crate::archive::tar::{self, Kind, Member};
use crate::archive::{Doubt, HELD_LIMIT, Signature, condense, read_member, resolve};
use crate::digest::Digest;
use crate::ecosystems::pypi::findings::REPLACES_TOOL;
use crate::ecosystems::pypi::inspect::{
    declares_namespaces, dependency_on_a_path, extended_module, module_beside_commands, replaced_module,
    states_dependencies,
};
use crate::inspect::Code;
use crate::model::Finding;

/// The control files that dpkg and debconf only read. Any other that can be run counts as a script.
const DATA: [&str; 10] = [
    "control",
    "md5sums",
    "sha256sums",
    "conffiles",
    "triggers",
    "shlibs",
    "symbols",
    "templates",
    "clilibs",
    "starlibs",
];
const SCRIPTS: [&str; 5] = ["preinst", "postinst", "prerm", "postrm", "config"];

/// What apt, dpkg, other packages' triggers, the loader or a shell runs or obeys. Paths are without `usr/`.
/// They count below any folder, since another package's link could lead from there.
const HOOKS: [&str; 30] = [
    "*pip.conf",
    // apt would install debs that no list pins from a source, or take a cached one by its size.
    "*/sources.list",
    "*etc/apt/preferences",
    "*preferences.d/*",
    "*sources.list.d/*",
    "*cache/apt/*",
    "*apt/lists/*",
    "*/debconf.conf",
    "*cache/debconf/*",
    "*/apt.conf",
    "*apt.conf.d/*",
    "*/dpkg.cfg",
    "*dpkg.cfg.d/*",
    "*.dpkg.cfg",
    // Packages' scripts run it if it is there.
    "*bin/policy-rc.d",
    "*dpkg/info/*",
    "*dpkg/tmp.ci/*",
    "*ca-certificates/update.d/*",
    "*etc/kernel/*.d/*",
    "*initramfs-tools/hooks/*",
    "*python3/runtime.d/*",
    "*ld.so.preload",
    "*etc/environment",
    "*etc/profile",
    "*/profile.d/*",
    "*/bash.bashrc",
    "*root/.*",
    "*dpkg/status",
    "*dpkg/updates/*",
    "*dpkg/diversions",
];
/// What Python runs as it starts, or takes its import path from. A `.pth` file with no import counts too, since it
/// can add any folder or ZIP.
const PYTHON_HOOKS: [&str; 19] = [
    "*-packages/*.pth",
    "*-packages/*.start",
    "*/sitecustomize.*",
    "*/sitecustomize/*",
    "*/usercustomize.*",
    "*/usercustomize/*",
    // Debian's own `sitecustomize` imports it.
    "*/apport_python_hook.*",
    "*/apport_python_hook/*",
    // These come before the standard library.
    "*/python??.zip",
    "*/python??.zip/*",
    "*/python3??.zip",
    "*/python3??.zip/*",
    "*/python3??t.zip",
    "*/python3??t.zip/*",
    // These move it.
    "*._pth",
    "*pyvenv.cfg",
    "*/pybuilddir.txt",
    "*bin/lib/python*",
    "*bin/Modules/Setup.local",
];
/// A link to one of these, or in its place, lets another path be one of the hooks. So does one to a folder of hooks.
const HOOK_FOLDERS: [&str; 21] = [
    "*var/cache",
    "*apt/archives",
    "*var/lib/apt",
    "*bin/lib",
    "*bin/Modules",
    "*etc/apt",
    "*etc/dpkg",
    "etc/ca-certificates",
    "*etc/kernel*",
    "*lib/dpkg",
    "*/initramfs-tools",
    "share/python3",
    "*/dist-packages",
    "*/site-packages",
    "etc",
    "root",
    "var",
    "*var/lib",
    "proc*",
    "dev",
    "dev/fd*",
];
/// The kernel's links there lead anywhere, as `proc/self/root` does.
const KERNEL_FOLDERS: [&str; 3] = ["proc/", "sys/", "dev/"];
/// Debian names a Python package for its module, and these are of a project with another name.
const PROJECTS: [(&str, &str); 4] =
    [("attr", "attrs"), ("openssl", "pyopenssl"), ("pkg-resources", "setuptools"), ("socks", "pysocks")];
const LINK_LIMIT: usize = 500_000;

/// What was found, with the code of each.
#[derive(Default)]
struct Found {
    findings: Vec<Finding>,
    code: BTreeMap<String, Vec<u8>>,
    held: usize,
    /// As its control file gives it.
    name: String,
    /// Whether an index vouches for that name.
    is_listed: bool,
    /// Whether a script hands the names of its `.py` files to a shell.
    runs_file_names: bool,
}

/// `listed` is the name and the version that its index gave.
pub fn findings(file: &File, listed: Option<[&str; 2]>) -> Vec<Finding> {
    let mut found = Found::default();
    let doubt = found.read(file, listed).err();
    condense(found.findings.into_iter().chain(doubt.map(Finding::from)).collect())
}

pub fn code(file: &File) -> Result<Code, Doubt> {
    let mut found = Found::default();
    // A link or an odd name has no code, and may have the path of a file that has some.
    let lacks_code = |finding: &Finding| finding.sha256.is_none() && finding.kind != REPLACES_TOOL;
    let has_gaps = found.read(file, None).is_err() || found.findings.iter().any(lacks_code);
    Ok(Code { files: found.code, has_gaps })
}

impl Found {
    /// Only the plain form is read, in which dpkg and any other reader see the same members.
    fn read(&mut self, file: &File, listed: Option<[&str; 2]>) -> Result<(), Doubt> {
        if Signature::of(file)?.tar.is_some() {
            return Err(Doubt::new("it is a tar archive too, which pip would unpack"));
        }
        self.is_listed = listed.is_some();
        let (mut packed, limit) = tar::open(file)?;
        let mut magic = [0; 8];
        if packed.read_exact(&mut magic).is_err() || magic != *b"!<arch>\n" {
            return Err(Doubt::new("it is not a deb of format 2"));
        }
        let mut expected = ["debian-binary", "control.tar", "data.tar"].into_iter();
        while !packed.fill_buf()?.is_empty() {
            let (name, size) = header(&mut packed)?;
            let mut content = packed.by_ref().take(size);
            // dpkg passes over these, which hold signatures.
            let stem = if name.starts_with('_') { None } else { Some(expected.next().unwrap_or("nothing")) };
            let compression =
                Compression::ALL.into_iter().find(|it| stem.is_some() && name.strip_suffix(it.ending()) == stem);
            match stem.zip(compression) {
                Some(("control.tar", compression)) => self.control(compression.unpack(&mut content), limit, listed)?,
                Some(("data.tar", compression)) => self.data(compression.unpack(&mut content), limit)?,
                None if stem.is_some() => {
                    return Err(Doubt::at(&name, "door expects another member here, or cannot unpack it"));
                }
                _ => {}
            }
            io::copy(&mut content, &mut io::sink())?;
            io::copy(&mut packed.by_ref().take(size % 2), &mut io::sink())?;
        }
        expected.next().map_or(Ok(()), |name| Err(Doubt::at(name, "this member is missing")))
    }

    fn control(&mut self, unpacked: impl Read, limit: u64, listed: Option<[&str; 2]>) -> Result<(), Doubt> {
        let (mut seen, mut templates) = (HashSet::new(), None);
        tar::skim_stream(unpacked, limit, |Member { path, doubt, kind, is_executable, .. }, content| {
            if *kind == Kind::Folder && path.is_empty() {
                return Ok(ControlFlow::Continue(()));
            }
            if doubt.is_some()
                || *kind != Kind::File
                || path.contains('/')
                || !seen.insert(path.clone())
                || seen.len() > 100
            {
                return Err(Doubt::at(path, "this control file is not a plain file with a name of its own"));
            }
            if path == "control" {
                self.name = identity(&read_member(path, content)?, listed)?;
            } else if SCRIPTS.contains(&path.as_str()) || *is_executable && !DATA.contains(&path.as_str()) {
                let script = read_member(path, content)?;
                let kind = if is_boilerplate(&script, &self.name) { GENERATED_SCRIPT } else { SCRIPT };
                self.runs_file_names |= runs_file_names(&script);
                self.add(Finding::new(kind), format!("DEBIAN/{path}"), script)?;
            } else if path == "templates" {
                templates = Some(read_member(path, content)?);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        // debconf loads those of every deb in an install, and any may redefine another's question.
        let has_script = self.findings.iter().any(|finding| finding.kind == SCRIPT);
        match templates.filter(|templates| !has_script || !are_plain_questions(templates, &self.name)) {
            Some(templates) => self.add(Finding::new(HOOK), "DEBIAN/templates".into(), templates),
            None => Ok(()),
        }
    }

    fn data(&mut self, unpacked: impl Read, limit: u64) -> Result<(), Doubt> {
        let (hooks, folders) = (HOOKS.map(WildMatch::new), HOOK_FOLDERS.map(WildMatch::new));
        let python_hooks = PYTHON_HOOKS.map(WildMatch::new);
        let is_among = |patterns: &[WildMatch], path: &str| {
            patterns.iter().any(|pattern| pattern.matches(path.strip_prefix("usr/").unwrap_or(path)))
        };
        let (mut links, mut commands, mut own_folders) = (HashSet::new(), Vec::new(), Folders::default());
        let mut files = HashSet::new();
        tar::skim_stream(unpacked, limit, |Member { name, kind, .. }, content| {
            let parts = parts_of(name);
            if parts.contains(&"..") {
                return Err(Doubt::at(name, "this name goes through `..`"));
            }
            if parts.iter().any(|part| part.ends_with(".dpkg-new") || part.ends_with(".dpkg-tmp")) {
                return Err(Doubt::at(name, "dpkg takes this name for its own copy of a file, and may rename it"));
            }
            let path = &parts.join("/");
            if path.match_indices('/').any(|(at, _)| links.contains(&path[..at])) || links.len() > LINK_LIMIT {
                return Err(Doubt::at(path, "this member is behind a link of the same package"));
            }
            if KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder)) && *kind != Kind::Folder {
                return Err(Doubt::at(path, "this member is among the kernel's own files"));
            }
            if self.runs_file_names && name.contains(".py") && name.contains(['$', '`', '"', '\\', '\n']) {
                self.findings.push(Finding::new(HOOK).at(path).because("a name that a script hands to the shell"));
            }
            // A link may lead to a folder, which is then a package.
            let as_package =
                matches!(kind, Kind::Symlink(_) | Kind::HardLink(_)).then(|| format!("{path}/__init__.py"));
            let modules = || [path].into_iter().chain(&as_package);
            let is_hook = is_among(&hooks, path)
                || modules().any(|path| is_among(&python_hooks, path) && is_where_python_looks(path));
            own_folders.add(path, kind);
            // A hard link to another package's symbolic link is a copy of it, which leads elsewhere from here.
            if matches!(kind, Kind::HardLink(target) if !files.contains(&Digest::of(parts_of(target).join("/")))) {
                return Err(Doubt::at(path, "this is a hard link to what is no plain file of the same package"));
            }
            match kind {
                Kind::File | Kind::HardLink(_) => files.insert(Digest::of(path)),
                _ => files.remove(&Digest::of(path)),
            };
            if let Some(tool) = self.replaced_tool(path).filter(|_| !is_hook && *kind != Kind::Folder) {
                self.replaces(path, &tool);
            } else if let Some(tool) =
                as_package.as_ref().and_then(|path| self.replaced_tool(path)).filter(|_| !is_hook)
            {
                match kind {
                    Kind::Symlink(target)
                        if commands.len() < 100 && parts.iter().nth_back(1).is_some_and(|it| it.ends_with("bin")) =>
                    {
                        commands.push((path.clone(), target.clone(), tool))
                    }
                    _ => self.replaces(path, &tool),
                }
            }
            match kind {
                Kind::File if is_hook => self.add(Finding::new(HOOK), path.clone(), read_member(path, content)?)?,
                Kind::File if declares_namespaces(path) => {
                    extended_module(path, content, "")?.inspect(|why| self.replaces(path, why));
                }
                Kind::File if states_dependencies(path) => self.findings.extend(dependency_on_a_path(path, content)?),
                Kind::Symlink(target) | Kind::HardLink(target) => {
                    let from = if target.starts_with('/') { target.clone() } else { format!("{path}/../{target}") };
                    let leads_to = resolve(from.trim_start_matches('/')).unwrap_or_default();
                    let is_symlink = matches!(kind, Kind::Symlink(_));
                    let holds_hooks = |folder: &str| {
                        let inside = format!("{folder}/");
                        is_among(&folders, folder) || is_among(&hooks, &inside) || is_among(&python_hooks, &inside)
                    };
                    let opens_hooks = holds_hooks(path) || holds_hooks(&leads_to) || leads_to.is_empty();
                    if is_hook
                        || declares_namespaces(path)
                        || states_dependencies(path)
                        || is_symlink
                            && (opens_hooks
                                || turns_back(target)
                                || ["/etc", "/root"].iter().any(|it| leads_to.ends_with(it)))
                    {
                        // What it leads to may change, so there is no digest to approve in any release.
                        self.findings.push(Finding::new(HOOK).at(path).because(&format!("a link to {target}")));
                    }
                    links.extend(is_symlink.then(|| path.clone()));
                }
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        })?;
        // Many a command is a link that is named as a module, such as `pydoc`, and leads to a program.
        commands.retain(|(path, target, _)| own_folders.may_lead_to_one(path, target));
        commands.iter().for_each(|(path, _, tool)| self.replaces(path, tool));
        Ok(())
    }

    fn replaces(&mut self, path: &str, tool: &str) {
        if !self.findings.iter().any(|it| it.kind == REPLACES_TOOL && it.detail.as_deref() == Some(tool)) {
            self.findings.push(Finding::new(REPLACES_TOOL).at(path).because(tool));
        }
    }

    /// What pip would import from this path, unless that is this package's to ship.
    fn replaced_tool(&self, path: &str) -> Option<String> {
        let name = if self.is_listed { self.name.strip_prefix("python3-").unwrap_or(&self.name) } else { "" };
        let project = PROJECTS.iter().find(|(deb, _)| *deb == name).map_or(name, |(_, project)| project);
        // Any folder may hold a virtual environment.
        let folders = path.match_indices('/').map(|(at, _)| (path[..at].rsplit('/').next(), &path[at + 1..]));
        let mut among_commands = folders.filter(|(folder, _)| matches!(folder, Some("bin" | "sbin" | "condabin")));
        if let Some(tool) = among_commands.find_map(|(_, module)| module_beside_commands(module, project)) {
            return Some(tool);
        }
        let after = |mark: &'static str| path.match_indices(mark).map(move |(at, _)| &path[at + mark.len()..]);
        let in_library = after("lib/python3").filter_map(|rest| {
            let (version, module) = rest.split_once('/')?;
            // As `libpython3.11-stdlib` ships `python3.11`.
            let part = name.trim_start_matches("lib").strip_prefix(&format!("python3{version}"));
            let is_pythons_own = matches!(part, Some("" | "-minimal" | "-stdlib" | "-dbg"));
            Some(module.trim_start_matches("lib-dynload/")).filter(|_| !is_pythons_own)
        });
        after("-packages/").chain(in_library).find_map(|module| replaced_module(module, project))
    }

    /// The digest covers the path too: a script that is safe after removal may not be before installation.
    fn add(&mut self, finding: Finding, path: String, code: Vec<u8>) -> Result<(), Doubt> {
        self.findings.push(finding.at(&path).of_code(&[path.as_bytes(), b"\n", &code].concat()));
        self.held += path.len() + code.len();
        // A reviewer would be shown only one of them.
        if self.code.insert(path.clone(), code).is_some() {
            return Err(Doubt::at(&path, "another member has this name too, or one that reads the same"));
        }
        if self.held > HELD_LIMIT { Err(Doubt::new("its scripts are over the limit of 64 MiB")) } else { Ok(()) }
    }
}

/// debconf calls the method that a field names. It evaluates a question's type as Perl, and so it does the answer to its
/// own question about a frontend.
fn are_plain_questions(templates: &[u8], package: &str) -> bool {
    let text = String::from_utf8_lossy(templates).to_lowercase();
    let mut fields = text.split('\n').filter(|line| !line.starts_with([' ', '#'])).filter_map(|it| it.split_once(':'));
    fields.all(|(field, value)| match field.split('-').next().unwrap_or(field) {
        "template" => package == "debconf" || !value.trim().starts_with("debconf/frontend"),
        "type" => value.trim().bytes().all(|byte| byte.is_ascii_alphanumeric()),
        other => ["choices", "default", "description", "indices"].contains(&other),
    })
}

/// To dpkg a backslash or any other byte is part of a name, and systemd's units have backslashes.
fn parts_of(name: &str) -> Vec<&str> {
    name.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
}

/// Python reads a `.pth` or `.start` file only at the top of its packages' folder.
fn is_where_python_looks(path: &str) -> bool {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let is_read_by_site = [".pth", ".start"].iter().any(|ending| path.ends_with(ending));
    !is_read_by_site || folder.ends_with("-packages") || !folder.contains("-packages/")
}

/// The name and the size of an `ar` member.
fn header(packed: &mut impl Read) -> Result<(String, u64), Doubt> {
    let mut header = [0; 60];
    packed.read_exact(&mut header)?;
    let text =
        |range: std::ops::Range<usize>| str::from_utf8(&header[range]).ok().map(|text| text.trim_end_matches(' '));
    let size =
        text(48..58).filter(|size| size.bytes().all(|byte| byte.is_ascii_digit())).and_then(|size| size.parse().ok());
    let name = text(0..16).map(|name| name.strip_suffix('/').unwrap_or(name).to_owned());
    name.zip(size).filter(|_| header.ends_with(b"`\n")).ok_or_else(|| Doubt::new("a member's header is malformed"))
}

/// dpkg goes by the control file, so a deb could take the place of a package that the list never named.
fn identity(control: &[u8], listed: Option<[&str; 2]>) -> Result<String, Doubt> {
    let text = String::from_utf8_lossy(control);
    let paragraphs = parse_borrowed(&text).unwrap_or_default();
    let own = |key| paragraphs.first()?.get_single(key).map(|value| value.trim().trim_start_matches("0:"));
    // debconf parts a line that starts with the name at its blanks, and runs one of the words.
    let fields = paragraphs.iter().flat_map(|paragraph| paragraph.iter());
    let mut names =
        fields.filter(|field| field.name().eq_ignore_ascii_case("Package")).map(|field| field.lines().join(" "));
    if names.any(|name| name.trim().contains(char::is_whitespace)) {
        return Err(Doubt::at("control", "the package's name has a blank"));
    }
    let is_listed = |listed: [&str; 2]| {
        paragraphs.len() == 1 && [own("Package"), own("Version")] == listed.map(|it| Some(it.trim_start_matches("0:")))
    };
    match listed.is_none_or(is_listed) {
        true => Ok(own("Package").unwrap_or_default().to_owned()),
        false => Err(Doubt::at("control", "this names another package or version than the index does")),
    }
}
