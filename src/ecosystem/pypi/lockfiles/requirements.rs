//! Requirements files: <https://pip.pypa.io/en/stable/reference/requirements-file-format/>.
//!
//! Errors never quote a line: it may hold a password, or belong to a file that is no requirements file at all.

use std::collections::HashSet;
use std::path::PathBuf;

use url::Url;
use uv_pep440::Operator;
use uv_pep508::{Requirement, VersionOrUrl};

use super::{Entry, Unpinned, for_any_extras, is_tame};
use crate::config::toml_file::TomlFile;
use crate::ecosystem::lockfiles::{FORMATS, Lockfile, Unserved, index_url, wrong};
use crate::error::Result;
use crate::files;

/// Options that change nothing about what may be served: those without a value, and those with one.
const IDLE_FLAGS: [&str; 5] = ["--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes"];
const IDLE_OPTIONS: [&str; 10] = [
    "--trusted-host",
    "--no-binary",
    "--only-binary",
    "--use-feature",
    "--all-releases",
    "--only-final",
    "--config-settings",
    "-C",
    "--global-option",
    "--install-option",
];

struct Reader<'a> {
    lockfile: &'a mut Lockfile,
    /// Each file that has been read, and whether as constraints.
    seen: HashSet<(PathBuf, bool)>,
    index: Option<Url>,
    extra_indexes: Vec<Url>,
}

pub fn requirements(file: &TomlFile, lockfile: &mut Lockfile) -> Result<()> {
    let seen = HashSet::from_iter(file.path.canonicalize().map(|path| (path, false)));
    let mut reader = Reader { lockfile, seen, index: None, extra_indexes: Vec::new() };
    reader.read(file, false)?;
    // An index option holds for the whole run, wherever it stands.
    reader.lockfile.keeps_default_index = reader.index.is_none();
    let indexes: Vec<_> = reader.index.into_iter().chain(reader.extra_indexes).collect();
    lockfile.pins.iter_mut().for_each(|pin| pin.indexes.clone_from(&indexes));
    lockfile.requirements.iter_mut().for_each(|wanted| wanted.indexes.clone_from(&indexes));
    Ok(())
}

impl Reader<'_> {
    fn read(&mut self, file: &TomlFile, constraints: bool) -> Result<()> {
        for (number, line) in logical_lines(&file.text) {
            let place = format!("{}:{number}", file.path.display());
            let (requirement, options) = split_options(&line);
            let mut hashes = Vec::new();
            for (option, value) in parse_options(options).map_err(|why| wrong(&place, why))? {
                match option.as_str() {
                    "--hash" if requirement.is_empty() => {
                        return Err(wrong(
                            &place,
                            "this hash belongs to no requirement. End the line before it with `\\`",
                        ));
                    }
                    "--hash" => hashes.push(value),
                    _ => self.obey(&option, &value, file, constraints, &place)?,
                }
            }
            if !requirement.is_empty() {
                self.require(requirement, hashes, constraints, place)?;
            }
        }
        Ok(())
    }

    fn obey(&mut self, option: &str, value: &str, file: &TomlFile, constraints: bool, place: &str) -> Result<()> {
        match option {
            "-r" | "--requirement" => self.include(file, value, constraints, place)?,
            "-c" | "--constraint" => self.include(file, value, true, place)?,
            "-e" | "--editable" | "-f" | "--find-links" => {
                self.lockfile.skip(place, &format!("{option} {value}"), unserved(value).unwrap_or(Unserved::Local));
            }
            "-i" | "--index-url" | "--extra-index-url" => match index_url(value) {
                Some(url) if option == "--extra-index-url" => self.extra_indexes.push(url),
                Some(url) => self.index = Some(url),
                None if value.contains("${") => self.lockfile.skip(place, option, Unserved::Variable),
                None => self.lockfile.skip(place, option, Unserved::Local),
            },
            _ if IDLE_OPTIONS.contains(&option) => {}
            _ => return Err(wrong(place, "pip takes no such option in a requirements file. Correct or remove it")),
        }
        Ok(())
    }

    fn include(&mut self, from: &TomlFile, path: &str, constraints: bool, place: &str) -> Result<()> {
        if path.contains("://") || path.contains("${") {
            return Err(wrong(place, "door follows no URL or variable here. Save that file, and give its path"));
        }
        let path = files::parent(&from.path).join(path.replace('\\', "/"));
        if self.seen.insert((path.canonicalize().unwrap_or_else(|_| path.clone()), constraints)) {
            let file = self.lockfile.open(&path).map_err(|error| error.context(place))?;
            self.read(&file, constraints)?;
        }
        Ok(())
    }

    fn require(&mut self, text: &str, hashes: Vec<String>, constraint: bool, place: String) -> Result<()> {
        if let Some(why) = unserved(text) {
            self.lockfile.skip(&place, text, why);
            return Ok(());
        }
        let parsed = is_tame(text).then(|| text.parse::<Requirement<Url>>().ok()).flatten();
        let mut requirement =
            parsed.ok_or_else(|| wrong(&place, format!("this is not a requirement. {}", advice(text))))?;
        requirement.marker = for_any_extras(requirement.marker);
        if constraint || hashes.is_empty() {
            let list = if constraint { &mut self.lockfile.constraints } else { &mut self.lockfile.requirements };
            list.push(Unpinned { requirement, indexes: Vec::new(), place });
            return Ok(());
        }
        let (name, marker) = (requirement.name.as_str(), requirement.marker);
        let version = &exact_version(&requirement).ok_or_else(|| {
            wrong(&place, format!("{name} has hashes but no exact version. Write it like {name}==1.2.3"))
        })?;
        Entry { name, version, hashes, marker, indexes: Vec::new(), place }.add_to(self.lockfile)
    }
}

/// Lines joined at a final backslash and without comments, each with the number of its first.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continued = false;
    for (index, line) in text.lines().enumerate() {
        let mut hashes = line.match_indices('#').map(|(at, _)| &line[..at]);
        let code = hashes.find(|before| before.is_empty() || before.ends_with(char::is_whitespace)).unwrap_or(line);
        let code = code.trim_end().replace(char::is_whitespace, " ");
        let piece = code.strip_suffix('\\').unwrap_or(&code);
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

/// Each option with its value, however they were joined: `-rFILE`, `--hash=X`, `-r "a b"`.
fn parse_options(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut words = words(text).into_iter();
    let mut options: Vec<(String, String)> = Vec::new();
    while let Some(word) = words.next() {
        if IDLE_FLAGS.contains(&word.as_str()) {
            continue;
        }
        let joined = match word.strip_prefix('-') {
            Some(long) if long.starts_with('-') => word.split_once('='),
            Some(_) => word.split_at_checked(2).filter(|(_, value)| !value.is_empty()),
            // An editable may be `NAME @ URL ; MARKER`.
            None => match options.last_mut().filter(|(option, _)| option == "-e" || option == "--editable") {
                Some((_, value)) => {
                    *value += &format!(" {word}");
                    continue;
                }
                None => return Err("a word follows the options. Put each requirement on its own line".into()),
            },
        };
        options.push(match joined {
            Some((option, value)) => (option.to_owned(), value.to_owned()),
            None => (word, words.next().ok_or("the last option is unknown or lacks its value. Correct or remove it")?),
        });
    }
    Ok(options)
}

/// Splits at spaces outside quotes. A backslash stays, since Windows paths have them.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for c in text.chars().chain([' ']) {
        match (quote, c) {
            (None, ' ') => words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty())),
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => word.push(c),
        }
    }
    words
}

/// Why a requirement is none that an index serves.
fn unserved(requirement: &str) -> Option<Unserved> {
    let whole = requirement.split(';').next().unwrap_or_default().trim();
    let named = whole.split_once('@').filter(|(name, _)| !name.contains([':', '/', '+']) && *name != "git");
    let target = named.map_or(whole, |(_, target)| target.trim_start());
    let is_archive = [".whl", ".tar.gz", ".tgz", ".zip", ".tar.bz2"].iter().any(|ending| target.ends_with(ending));
    if ["git+", "git:", "git@", "hg+", "svn+", "bzr+"].iter().any(|scheme| target.starts_with(scheme)) {
        Some(Unserved::Git)
    } else if target.contains("://") && !target.starts_with("file:") {
        Some(Unserved::Url)
    } else if requirement.contains("${") && !target.starts_with("file:") {
        Some(Unserved::Variable)
    } else {
        let is_path = target.starts_with('.') || target.contains(['/', '\\']) && !target.contains(['=', '<', '>']);
        (named.is_some() || target.starts_with("file:") || is_path || is_archive).then_some(Unserved::Local)
    }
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
        format!("Write it like requests==2.32.3. Is this the right file? {FORMATS}")
    }
}
