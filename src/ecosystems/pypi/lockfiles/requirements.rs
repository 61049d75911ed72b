//! Requirements files: <https://pip.pypa.io/en/stable/reference/requirements-file-format/>.
//!
//! Errors never quote a line: it may hold a password, or belong to a file that is no requirements file at all.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use url::Url;
use uv_pep440::Operator;
use uv_pep508::{MarkerTree, Requirement, VersionOrUrl};

use super::local::{Install, Locals, Need, Reference};
use super::marker::{for_any_extras, too_involved};
use super::paths::{self, Written};
use super::{Entry, IndexUrls, Lockfile, Unpinned, options, parse_marker, sha256s};
use crate::ecosystems::pypi::{SPECIFIERS_LIMIT, parse_version, solve};
use crate::error::Result;
use crate::files;
use crate::resolve::lockfile::{Unserved, formats, index_url, wrong};
use crate::source_file::SourceFile;

/// What Python's `splitlines` ends a line at. Carriage returns are gone by now.
const LINE_ENDS: [char; 9] = ['\n', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
/// Options that pip obeys only on a line with no requirement, and no other file to read.
const OWN_LINE: [&str; 8] = [
    "--requirement",
    "--constraint",
    "--editable",
    "--index-url",
    "--extra-index-url",
    "--find-links",
    "--no-index",
    "--pre",
];

/// Of a file and all that it includes. A hashed entry takes a line for each of its files.
const LINE_LIMIT: usize = 250_000;

struct Reader<'a> {
    lockfile: &'a mut Lockfile,
    /// The folder of the first file.
    folder: PathBuf,
    /// Each file that has been read, and whether as constraints.
    seen: HashSet<(PathBuf, bool)>,
    index: Option<Url>,
    extra_indexes: Vec<Url>,
    installs: Vec<Install>,
    /// Their versions may be in a constraint that is still to come.
    hashed: Vec<(Unpinned, Vec<String>)>,
    /// Whether the file says that what a hashed entry depends on need not be listed.
    may_lack_hashes: bool,
    /// The project's folder, if the project names the file. It may then include none from elsewhere.
    confined_to: Option<&'a Path>,
    lines: usize,
    bytes: usize,
}

pub fn requirements(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let mut reader = Reader::new(file, lockfile);
    reader.read(file, false)?;
    let named = reader.add_hashed()?;
    let Reader { index, extra_indexes, installs, .. } = reader;
    // uv also reads the settings of the folder that it is run in, whether or not the file installs that.
    let here = installs.iter().find(|install| Path::new(&install.local.label) == Path::new("."));
    let here = here.map(|install| install.local.path.clone());
    let mut locals = Locals::new(lockfile);
    locals.install(installs, &named)?;
    if let Some(folder) = here {
        locals.read_uv_settings_for_project(&folder)?;
    } else {
        let read = locals.read_uv_settings_for_project(&paths::nearest_settings(files::parent(&file.path)));
        lockfile.reading.warn_of_settings(&file.path.display().to_string(), read);
    }

    // An index option holds for the whole run, wherever it stands.
    let of_uv = std::mem::take(&mut lockfile.dialled_indexes);
    let keeps_default_index = index.is_none() && (of_uv.is_empty() || lockfile.keeps_default_index);
    let indexes: IndexUrls = index.into_iter().chain(extra_indexes).chain(of_uv.iter().cloned()).collect();
    lockfile.pins.iter_mut().for_each(|pin| pin.indexes.clone_from(&indexes));
    lockfile.requirements.iter_mut().for_each(|wanted| wanted.indexes.clone_from(&indexes));
    let builds = lockfile.builds.iter_mut().flat_map(|build| &mut build.needs);
    for need in lockfile.needs.iter_mut().chain(builds).filter(|need| need.indexes.is_empty()) {
        (need.indexes, need.keeps_default_index) = (indexes.clone(), keeps_default_index);
    }
    (lockfile.keeps_default_index, lockfile.dialled_indexes) = (keeps_default_index, indexes);
    Ok(())
}

/// The requirements by name in a file that a project takes its dependencies from.
pub(super) fn listed(folder: &Path, path: &Path, project: &mut Lockfile) -> Result<Vec<solve::Requirement>> {
    let path = &folder.join(path);
    require_within(folder, path)?;
    let (file, mut own) = (project.reading.open(path)?, Lockfile::default());
    let mut reader = Reader { confined_to: Some(folder), ..Reader::new(&file, &mut own) };
    reader.read(&file, false)?;
    reader.add_hashed()?;
    for Install { local, .. } in reader.installs {
        project.reading.warn(&local.place, "setuptools takes no path here, so it is passed over. Remove it");
    }
    project.reading.absorb(&path.display().to_string(), std::mem::take(&mut own.reading));
    Ok(own.requirements.iter().map(Into::into).chain(own.pins.iter().map(Into::into)).collect())
}

/// A project may come from anyone, and each word in its files is sent to the upstream as a name.
fn require_within(folder: &Path, path: &Path) -> Result<()> {
    if path.canonicalize().is_ok_and(|whole| !whole.starts_with(folder)) {
        let why = "this leads outside the project's folder, so door does not read it. Copy the file into the project";
        return Err(wrong(&path.display().to_string(), why));
    }
    Ok(())
}

impl<'a> Reader<'a> {
    fn new(file: &SourceFile, lockfile: &'a mut Lockfile) -> Self {
        let seen = HashSet::from_iter(file.path.canonicalize().map(|path| (path, false)));
        let (index, extra_indexes, installs, hashed) = Default::default();
        let folder = files::parent(&file.path).to_owned();
        Self {
            lockfile,
            folder,
            seen,
            index,
            extra_indexes,
            installs,
            hashed,
            may_lack_hashes: false,
            confined_to: None,
            lines: 0,
            bytes: 0,
        }
    }

    fn read(&mut self, file: &SourceFile, constraints: bool) -> Result<()> {
        self.lines += file.text.split(LINE_ENDS).count();
        if self.lines > LINE_LIMIT {
            let why = format!("a requirements file may have {LINE_LIMIT} lines, with those that it includes. Split it");
            return Err(wrong(&file.path.display().to_string(), why));
        }
        for (number, line) in logical_lines(&file.text) {
            let place = file.place(number);
            self.bytes += line.len();
            if line.len() > 1 << 20 || self.bytes > 24 << 20 {
                return Err(wrong(&place, "a requirement with its options may have 1 MiB, and all of them 24 MiB"));
            }
            let (requirement, options) = split_options(&line);
            let options = options::parse(options).map_err(|why| wrong(&place, why))?;
            // What a line is for: its requirement, or else the first of these options that it has.
            let position = |name: &&str| options.iter().position(|(option, _)| option == name);
            let main = ["--editable", "--requirement", "--constraint"].iter().find_map(position);
            let (main, mut hashes) = (main.filter(|_| requirement.is_empty()), Vec::new());
            for (position, (option, value)) in options.into_iter().enumerate() {
                let is_displaced = !requirement.is_empty() || main.is_some_and(|main| main != position);
                match option {
                    "--hash" if requirement.is_empty() => {
                        let why = "this hash belongs to no requirement. End the line before it with `\\`";
                        return Err(wrong(&place, why));
                    }
                    "--hash" => hashes.push(value),
                    _ if is_displaced && OWN_LINE.contains(&option) => {
                        self.lockfile
                            .reading
                            .warn(&place, format!("pip ignores {option} here. Put it on a line of its own"));
                    }
                    _ => self.obey(option, &value, file, &place)?,
                }
            }
            if !requirement.is_empty() {
                self.require(requirement, hashes, constraints, place)?;
            }
        }
        Ok(())
    }

    fn obey(&mut self, option: &str, value: &str, file: &SourceFile, place: &str) -> Result<()> {
        let settings = &mut self.lockfile.settings;
        match option {
            // Even a file of constraints brings requirements with `-r`.
            "--requirement" | "--constraint" => self.include(file, value, option == "--constraint", place)?,
            "--editable" => match paths::unserved(value).unwrap_or(Unserved::Local) {
                Unserved::Local => self.install(value, true, place)?,
                why => self.lockfile.reading.skip(place, &format!("-e {value}"), why),
            },
            "--index-url" | "--extra-index-url" | "--find-links" => match index_url(value) {
                Some(_) if option == "--find-links" => {
                    self.lockfile.reading.skip(place, &format!("-f {value}"), Unserved::Url)
                }
                Some(url) if option == "--extra-index-url" => self.extra_indexes.push(url),
                Some(url) => self.index = Some(url),
                None if value.contains("${") => self.lockfile.reading.skip(place, option, Unserved::Variable),
                None => {
                    let advice = "so every name is taken from the upstream. Give the files in it by their paths";
                    self.lockfile.reading.warn(place, format!("door does not look in {value}, {advice}"));
                }
            },
            "--no-binary" | "--only-binary" | "--all-releases" | "--only-final" if value.contains("${") => {
                self.lockfile.reading.skip(place, option, Unserved::Variable);
            }
            "--no-binary" | "--only-binary" => settings.wheels.set(value, option == "--only-binary"),
            "--all-releases" | "--only-final" => settings.prereleases.set(value, option == "--all-releases"),
            "--pre" => settings.prereleases.set_all(true),
            "--no-require-hashes" => self.may_lack_hashes = true,
            "--no-index" => self.lockfile.reading.warn(place, "with --no-index, pip never asks the door. Remove it"),
            // The others change nothing about what may be served.
            _ => {}
        }
        Ok(())
    }

    fn include(&mut self, from: &SourceFile, path: &str, constraints: bool, place: &str) -> Result<()> {
        if path.contains("://") && !path.starts_with("file:") || path.contains("${") {
            return Err(wrong(place, "door follows no URL or variable here. Save that file, and give its path"));
        }
        let path = files::parent(&from.path).join(paths::plain(path));
        if let Some(folder) = self.confined_to {
            require_within(folder, &path).map_err(|error| error.context(place))?;
        }
        if self.seen.insert((path.canonicalize().unwrap_or_else(|_| path.clone()), constraints)) {
            let file = self.lockfile.reading.open(&path).map_err(|error| error.context(place))?;
            self.read(&file, constraints)?;
        }
        Ok(())
    }

    fn install(&mut self, text: &str, editable: bool, place: &str) -> Result<()> {
        let Written { path, extras, marker } = Written::parse(text);
        // pip passes over all that follows the path of an editable.
        let marker = if editable { MarkerTree::TRUE } else { parse_marker(marker, place)? };
        let local = Reference { path: paths::locate(&self.folder, &path), label: path, editable, place: place.into() };
        self.installs.push(Install { local, extras, marker });
        Ok(())
    }

    fn require(&mut self, text: &str, hashes: Vec<String>, constraint: bool, place: String) -> Result<()> {
        match paths::unserved(text) {
            Some(Unserved::Local) => return self.install(text, false, &place),
            Some(why) => {
                self.lockfile.reading.skip_with_hashes(&place, text, why, &hashes);
                return Ok(());
            }
            None => {}
        }
        if text.find(';').unwrap_or(text.len()) > SPECIFIERS_LIMIT {
            return Err(wrong(&place, format!("this is over the limit of {SPECIFIERS_LIMIT} bytes for a requirement")));
        }
        let plain = match text.split_once(';') {
            Some((named, marker)) => format!("{named};{}", for_any_extras(marker).ok_or_else(|| too_involved(&place))?),
            None => text.to_owned(),
        };
        let parsed = without_slips(&plain).parse::<Requirement<Url>>().ok();
        let requirement =
            parsed.ok_or_else(|| wrong(&place, format!("this is not a requirement. {}", advice(text))))?;
        let entry = Unpinned { requirement, indexes: IndexUrls::default(), place };
        if constraint {
            self.limit_files(&entry, exact_version(&entry.requirement).as_deref(), &hashes)?;
            self.lockfile.constraints.push(entry);
        } else if hashes.is_empty() {
            self.lockfile.requirements.push(entry);
        } else {
            self.hashed.push((entry, hashes));
        }
        Ok(())
    }

    /// Pins the entries that have hashes. Gives every requirement by name, with its place.
    fn add_hashed(&mut self) -> Result<Vec<(solve::Requirement, String)>> {
        let all = self.lockfile.requirements.iter().chain(self.hashed.iter().map(|(entry, _)| entry));
        let named = all.map(|entry| (entry.into(), entry.place.clone())).collect();
        for (entry, hashes) in std::mem::take(&mut self.hashed) {
            let (name, marker) = (entry.requirement.name.as_str(), entry.requirement.marker);
            let limits = self.lockfile.constraints.iter().filter(|limit| limit.requirement.name.as_str() == name);
            let version = [&entry].into_iter().chain(limits).find_map(|one| exact_version(&one.requirement));
            let version = &version.ok_or_else(|| {
                wrong(&entry.place, format!("{name} has hashes but no exact version. Write it like {name}==1.2.3"))
            })?;
            self.limit_files(&entry, Some(version), &hashes)?;
            let (files, indexes, place) = (Vec::new(), IndexUrls::default(), entry.place.clone());
            Entry { name, version, hashes, files, marker, indexes, place }.add_to(self.lockfile)?;
            if self.may_lack_hashes {
                let (requirement, indexes) = ((&entry).into(), IndexUrls::default());
                self.lockfile.needs.push(Need { requirement, indexes, keeps_default_index: true, place: entry.place });
            }
        }
        Ok(named)
    }

    /// Whatever else needs this release gets only the files that have these hashes.
    fn limit_files(&mut self, entry: &Unpinned, version: Option<&str>, hashes: &[String]) -> Result<()> {
        let name = entry.requirement.name.as_str();
        match version.and_then(|version| parse_version(version).ok()) {
            _ if hashes.is_empty() => {}
            Some(version) => {
                let releases = self.lockfile.settings.hashes.entry(name.to_owned()).or_default();
                releases.entry(version).or_default().extend(sha256s(name, hashes, &entry.place)?);
            }
            None => {
                let why = format!("{name} has no exact version, so its hashes are passed over. Give it one");
                self.lockfile.reading.warn(&entry.place, why);
            }
        }
        Ok(())
    }
}

/// Lines joined at a final backslash and without comments, each with the number of its first.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continued = false;
    for (index, line) in text.split(LINE_ENDS).enumerate() {
        let mut hashes = line.match_indices('#').map(|(at, _)| &line[..at]);
        let code = hashes.find(|before| before.is_empty() || before.ends_with(char::is_whitespace)).unwrap_or(line);
        let code = code.trim_end().replace(char::is_whitespace, " ");
        let piece = code.trim_end_matches('\\');
        match lines.last_mut().filter(|_| continued) {
            Some((_, joined)) => joined.push_str(piece),
            None => lines.push((index + 1, piece.to_owned())),
        }
        continued = code.ends_with('\\');
    }
    lines
}

fn split_options(line: &str) -> (&str, &str) {
    let line = line.trim();
    let start = if line.starts_with('-') { Some(0) } else { line.find(" -") };
    let (requirement, options) = line.split_at(start.unwrap_or(line.len()));
    (requirement.trim_end(), options)
}

/// pip overlooks a comma after the last version, and a semicolon with no marker after it.
fn without_slips(text: &str) -> String {
    let (versions, marker) = text.split_once(';').unwrap_or((text, ""));
    let versions = versions.trim_end();
    let versions = versions.strip_suffix(',').filter(|rest| rest.contains(['=', '<', '>'])).unwrap_or(versions);
    if marker.trim().is_empty() { versions.to_owned() } else { format!("{versions} ;{marker}") }
}

fn exact_version(requirement: &Requirement<Url>) -> Option<String> {
    let Some(VersionOrUrl::VersionSpecifier(specifiers)) = &requirement.version_or_url else {
        return None;
    };
    let exact =
        specifiers.iter().find(|specifier| matches!(specifier.operator(), Operator::Equal | Operator::ExactEqual));
    Some(exact?.version().to_string())
}

fn advice(line: &str) -> String {
    if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker)) {
        "Resolve this merge conflict".into()
    } else if line.contains(['“', '”', '‘', '’']) {
        "Replace the curly quotes with straight ones".into()
    } else if !line.is_ascii() {
        "Remove the character that is not ASCII, which may be invisible".into()
    } else if line.contains(['=', '<', '>']) {
        "Write it like requests==2.32.3 or requests>=2; python_version < \"3.12\"".into()
    } else {
        format!("Write it like requests==2.32.3. Is this the right file? {}", formats())
    }
}
