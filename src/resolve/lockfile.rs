//! Other tools' lockfiles, recognised by their content.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use toml_edit::InlineTable;
use url::Url;

use super::Inputs;
use super::pasted::Pasted;
use crate::digest::Digest;
use crate::digest::stated::Checksum;
use crate::error::{Error, Result};
use crate::model::{Ecosystem, Package, Spec};
use crate::source_file::SourceFile;
use crate::text::{clip, one_of, printable};

/// The most files that one lockfile may include, directly or not.
const FILE_LIMIT: usize = 500;
/// The most bytes of a skipped entry that are repeated.
const ENTRY_LIMIT: usize = 200;
const WARNING_LIMIT: usize = 2000;
/// Of one reading's skipped entries and warnings together.
const REMARK_LIMIT: usize = 100_000;
const ENTRY_TOTAL: usize = 250_000;
/// So many clauses of ranges count as one entry.
const ENTRY_CLAUSES: usize = 8;

/// A lockfile whose format is still to be found.
pub struct Sample {
    pub file: SourceFile,
    /// Its content, if it looks like TOML.
    pub toml: Option<Result<toml::Table>>,
}

/// How sure an ecosystem is that a file is its own. The surest reads it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// It has no marks, and takes what no other does.
    Default,
    /// It is the ecosystem's, but no lockfile. Reading it says so.
    Mistaken,
    /// By keys that other formats have too.
    Loose,
    ByTomlKeys,
    ByText,
    ByFirstLine,
}

/// What reading any lockfile comes upon. Every `place` is `FILE:LINE`, or `FILE` where the format has no lines to name.
#[derive(Debug, Default)]
pub struct Reading {
    pub skipped: Vec<Skipped>,
    /// Each file that was read, this one first, with a digest of its text that ignores how it was saved.
    pub files: Vec<(PathBuf, Digest)>,
    pub warnings: BTreeSet<Warning>,
    pasted: Option<Pasted>,
    clauses: usize,
    /// The place of the first skipped entry or warning that there was no room for.
    overflow: Option<String>,
}

/// Something that may keep an install from working. Its text is inert, and holds no credentials.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub text: String,
    /// If there are any, rules for all these names settle it.
    pub unless_allowed: Vec<Package>,
}

/// An entry that no registry serves. Its text is inert, and holds no credentials.
#[derive(Debug, Clone)]
pub struct Skipped {
    pub place: String,
    pub entry: String,
    pub why: Unserved,
    /// The rule that would serve it.
    pub rule: Option<(Spec, InlineTable)>,
    /// Hashes that the rule cannot state, by kind. Installers take a file that has any one of a kind.
    pub choices: BTreeMap<&'static str, Vec<Checksum>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unserved {
    /// The project itself, or something beside it. Nothing is missing.
    Local,
    Git,
    Url,
    /// It depends on a variable that the file does not set.
    Variable,
    /// A Dockerfile that is named but not there.
    Missing,
    /// For a reason that only its ecosystem has, in words that follow the entry.
    Other(&'static str),
}

/// Hands the file at `path`, whatever its name, to the one of `all` that it fits best.
pub fn read(entry: &str, path: &Path, all: &mut [Box<dyn Inputs>]) -> Result<()> {
    let mut reading = Reading::default();
    let sample = Sample::new(reading.open(path)?);
    let (pasted, is_empty) = (reading.pasted.clone(), sample.file.text.trim().is_empty());
    let best = all.iter_mut().rev().map(|inputs| (inputs.fit(&sample), inputs)).max_by_key(|(fit, _)| *fit);
    let handed_on = match (best.filter(|(fit, _)| *fit != Fit::No), &sample.toml) {
        (Some((_, inputs)), _) => inputs.read(entry, sample, reading).map(|()| inputs.handed_on())?,
        (None, Some(Err(error))) => return Err(explain(pasted.as_ref(), error)),
        (None, _) => {
            let fault = format!("{}: this is no lockfile that door reads. {}", path.display(), formats());
            return Err(explain(pasted.as_ref(), &Error::usage(fault)));
        }
    };
    if let Some(text) = handed_on {
        let sample = Sample { file: SourceFile { path: path.to_owned(), text }, toml: None };
        let taker = all.iter_mut().find(|inputs| inputs.fit(&sample) == Fit::Default);
        let fault = || wrong(&path.display().to_string(), "its part for pip is not a list of requirements");
        taker.ok_or_else(fault)?.read(entry, sample, Reading::default())?;
    }
    if is_empty {
        tracing::warn!("{} is empty, so it allows nothing. Did its export fail?", path.display());
    }
    Ok(())
}

/// Each file has limits of its own, and a list may name any number. `next` is about to be read.
pub fn require_room<'a>(read: impl IntoIterator<Item = &'a dyn Inputs>, next: &str) -> Result<()> {
    let others = |reading: &&Reading| reading.skipped.len() + reading.warnings.len() + reading.clauses / ENTRY_CLAUSES;
    let count = |inputs: &dyn Inputs| inputs.entry_count() + inputs.readings().iter().map(others).sum::<usize>();
    if read.into_iter().map(count).sum::<usize>() <= ENTRY_TOTAL {
        return Ok(());
    }
    let advice = "Split the list, and use `extends`";
    Err(wrong(next, format!("the list's files before this one are over the limit of {ENTRY_TOTAL} entries. {advice}")))
}

/// What to give in place of a file that is none of them.
pub fn formats() -> String {
    format!(
        "Give {}",
        one_of(&Vec::from_iter(Ecosystem::all().flat_map(|ecosystem| ecosystem.info().lockfiles).copied()))
    )
}

/// A parser's message may quote a value.
fn explain(pasted: Option<&Pasted>, error: &Error) -> Error {
    let message = without_credentials(&error.to_string());
    Error::usage(pasted.map_or(message.clone(), |pasted| pasted.explain(&message)))
}

impl Sample {
    fn new(file: SourceFile) -> Self {
        let mut sample = Self { file, toml: None };
        let has_table = sample.lines().any(|line| line.starts_with('['));
        if has_table || sample.has_key(&["version", "lock-version"], '=') {
            sample.toml = Some(sample.file.parse());
        }
        sample
    }

    /// The first that is not blank or a comment.
    pub fn first_line(&self) -> &str {
        self.lines().next().unwrap_or_default()
    }

    /// Whether a line starts with one of these keys and then the separator.
    pub fn has_key(&self, keys: &[&str], separator: char) -> bool {
        // Every format asks this, and a search is far quicker than a walk through the lines.
        if !keys.iter().any(|key| memchr::memmem::find(self.file.text.as_bytes(), key.as_bytes()).is_some()) {
            return false;
        }
        let mut pairs = self.lines().filter_map(|line| line.split_once(separator));
        pairs.any(|(key, value)| keys.contains(&key.trim_matches([' ', '"', '\''])) && !value.starts_with(separator))
    }

    pub fn table(&self) -> Option<&toml::Table> {
        self.toml.as_ref()?.as_ref().ok()
    }

    /// Frees the table, which a reader parses again with its own types.
    pub fn into_file(self) -> SourceFile {
        self.file
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.file.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    }
}

/// Names places in a file, counting each line once as long as they come in order.
pub struct Places<'a> {
    file: &'a SourceFile,
    offset: usize,
    line: usize,
}

impl<'a> Places<'a> {
    pub fn new(file: &'a SourceFile) -> Self {
        Self { file, offset: 0, line: 1 }
    }

    pub fn at(&mut self, offset: usize) -> String {
        self.line = match self.file.text.get(self.offset..offset) {
            Some(between) => self.line + between.matches('\n').count(),
            None => self.file.line(offset),
        };
        self.offset = offset;
        self.file.place(self.line)
    }
}

pub fn wrong(place: &str, why: impl fmt::Display) -> Error {
    Error::usage(format!("{place}: {why}"))
}

impl Reading {
    /// Reads a file, and notes that the result depends on it.
    pub fn open(&mut self, path: &Path) -> Result<SourceFile> {
        if self.files.len() == FILE_LIMIT {
            return Err(Error::usage(format!(
                "one lockfile may lead to {FILE_LIMIT} files at most. Join some of them"
            )));
        }
        let mut file = SourceFile::read(path)?;
        // In two steps, so that a large file is never there three times.
        file.text = file.text.replace("\r\n", "\n");
        file.text = file.text.replace('\r', "\n");
        self.clauses = file.count_clauses(self.clauses, 0)?;
        self.files.push((path.to_owned(), Digest::of(&file.text)));
        self.pasted = self.pasted.take().or_else(|| Pasted::find(&file));
        Ok(file)
    }

    /// An error of its reader as it is shown.
    pub fn explain(&self, error: Error) -> Error {
        explain(self.pasted.as_ref(), &error)
    }

    pub fn warn(&mut self, place: &str, text: impl fmt::Display) {
        self.warn_unless_allowed(place, text, &[]);
    }

    /// Rules for all of `names` settle it.
    pub fn warn_unless_allowed(&mut self, place: &str, text: impl fmt::Display, names: &[Package]) {
        if self.has_room(place) {
            self.warnings.insert(Warning::new(&format!("{place}: {text}"), names));
        }
    }

    /// A lock is of use even where the settings beside it cannot be read.
    pub fn warn_of_settings(&mut self, place: &str, read: Result<()>) {
        if let Err(error) = read {
            self.warn(place, format!("not all the settings beside it are followed, since {error}"));
        }
    }

    pub fn skip(&mut self, place: &str, entry: &str, why: Unserved) {
        if !self.has_room(place) {
            return;
        }
        let rule = rule_for(entry, why);
        let entry = printable(clip(&without_credentials(entry), ENTRY_LIMIT)).into_owned();
        self.skipped.push(Skipped { place: place.to_owned(), entry, why, rule, choices: BTreeMap::new() });
    }

    /// As [`Self::skip`]. A direct URL's rule gets the entry's `hashes`, each as `ALGORITHM:HEX`.
    pub fn skip_with_hashes(&mut self, place: &str, entry: &str, why: Unserved, hashes: &[String]) {
        let position = self.skipped.len();
        self.skip(place, entry, why);
        let skipped = self.skipped.get_mut(position).filter(|_| why == Unserved::Url && !hashes.is_empty());
        let Some(Skipped { rule: Some((spec, _)), choices, .. }) = skipped else { return };
        let stated = BTreeSet::from_iter(hashes.iter().map(|hash| hash.to_ascii_lowercase().replacen(':', "=", 1)));
        let algorithms = BTreeSet::from_iter(stated.iter().map(|hash| hash.split('=').next()));
        let in_url = spec.version.as_deref().unwrap_or("#");
        let added = String::from_iter(stated.iter().filter(|it| !in_url.contains(*it)).map(|it| format!("&{it}")));
        let hashed = spec.package.ecosystem.protocol().parse_spec(&format!("{}{in_url}{added}", spec.package.name));
        if let Some(hashed) = hashed.ok().filter(|_| algorithms.len() == stated.len()) {
            *spec = hashed;
            return;
        }
        let pairs = stated.iter().filter_map(|hash| hash.split_once('='));
        let known = Vec::from_iter(pairs.filter_map(|(kind, hex)| Checksum::new(kind, hex)));
        let has_unknown = known.len() < stated.len();
        known.into_iter().for_each(|hash| choices.entry(hash.algorithm()).or_default().push(hash));
        if has_unknown {
            self.warn(place, "door cannot compute some of this URL's hashes, so those are not checked");
        }
    }

    /// Takes over what the reading of a part has come upon.
    pub fn absorb(&mut self, place: &str, mut part: Self) {
        self.overflow = self.overflow.take().or(part.overflow);
        if self.has_room(place) {
            self.skipped.append(&mut part.skipped);
            self.warnings.append(&mut part.warnings);
        }
    }

    /// Fails if something was not kept. Rules are written and removed by what was skipped, so a part of it will not do.
    pub fn require_whole(&self) -> Result<()> {
        let Some(place) = &self.overflow else { return Ok(()) };
        let advice = "Split it, or take out what no registry serves";
        Err(wrong(
            place,
            format!("it is over the limit of {REMARK_LIMIT} entries that are skipped or warned of. {advice}"),
        ))
    }

    fn has_room(&mut self, place: &str) -> bool {
        if self.skipped.len() + self.warnings.len() >= REMARK_LIMIT {
            self.overflow.get_or_insert_with(|| place.to_owned());
        }
        self.overflow.is_none()
    }
}

/// A repository's address in the form that cargo and uv write, which [`Reading::skip`] makes a rule of. `asked` gives
/// the entry's `rev`, `branch` and `tag`.
pub fn repository<'a>(url: &str, asked: impl Fn(&str) -> Option<&'a str>, commit: Option<&str>) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(["rev", "branch", "tag"].into_iter().filter_map(|key| Some((key, asked(key)?))));
    let query = Some(query.finish()).filter(|query| !query.is_empty()).map(|query| format!("?{query}"));
    format!("{url}{}{}", query.unwrap_or_default(), commit.map(|commit| format!("#{commit}")).unwrap_or_default())
}

fn rule_for(entry: &str, why: Unserved) -> Option<(Spec, InlineTable)> {
    let word = entry.split_whitespace().find(|word| word.contains("://") || word.contains("git@"))?;
    // What is before it is a name with an `@`, where there are no blanks around that.
    let start = word.split(':').next()?.rfind('@').filter(|_| word.contains("://")).map_or(0, |at| at + 1);
    let address =
        Some(word[start..].trim_end_matches(';')).filter(|it| !it.contains("${") && !entry.starts_with("-f"))?;
    let ecosystem = match why {
        Unserved::Git => Ecosystem::named("git")?,
        // A query or a login may be a secret, which only an operator puts in a list.
        Unserved::Url if without_credentials(address) == address => Ecosystem::of_urls(),
        _ => return None,
    };
    let spec = ecosystem.protocol().parse_spec(address).ok()?;
    // A client that has a commit in its lock still fetches the branch or the tag that its manifest names.
    let query = address.split('#').next()?.split_once('?').filter(|_| why == Unserved::Git).unwrap_or_default().1;
    let names = url::form_urlencoded::parse(query.as_bytes());
    let names = names.filter(|(key, name)| matches!(&**key, "branch" | "tag") && spec.version.as_deref() != Some(name));
    let keys = names.map(|(key, name)| (key.into_owned(), name.into_owned())).collect();
    Some((spec, keys))
}

impl Warning {
    fn new(text: &str, unless_allowed: &[Package]) -> Self {
        let text = printable(clip(&without_credentials(text), WARNING_LIMIT)).into_owned();
        Self { text, unless_allowed: unless_allowed.to_vec() }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.why {
            Unserved::Local => "is local, so it was skipped",
            Unserved::Git => {
                "comes from a repository that has no rule for that revision. Give its host an [upstream.git], and this \
                 file to `door allow --from`"
            }
            Unserved::Url
                if self.rule.as_ref().is_some_and(|(spec, _)| spec.version.is_some()) || !self.choices.is_empty() =>
            {
                "is a direct URL, and no rule under `files` has it with its hashes. Give this file to `door allow --from`"
            }
            Unserved::Url => "is a direct URL, which no index serves. Use a release, or list the URL under `files`",
            Unserved::Variable => "depends on a variable, which door never takes from the environment. Write its value",
            Unserved::Missing => "does not exist, so its base images were not read. Allow them by name",
            Unserved::Other(why) => why,
        };
        write!(f, "{}: {} {why}", self.place, self.entry)
    }
}

/// `text` on one line, without the credentials and the query of any URL in it.
fn without_credentials(text: &str) -> String {
    let word = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => {
            // A password may hold a slash, and a path an `@` before a revision: only the first is a secret.
            let authority = rest.split('/').next().unwrap_or_default();
            let end = if authority.contains(':') && !authority.contains('@') { rest.len() } else { authority.len() };
            let rest = rest[..end].rfind('@').map_or(rest, |at| &rest[at + 1..]);
            let rest = rest.split('?').next().unwrap_or_default();
            match Vec::from_iter(rest.splitn(4, '/'))[..] {
                // As conda's channels take a token. Further on, `t` is a folder of names with that initial.
                [host, "t", _, path] => format!("{scheme}://{host}/{path}"),
                _ => format!("{scheme}://{rest}"),
            }
        }
        None => word.to_owned(),
    };
    text.split_whitespace()
        .map(word)
        .fold(String::new(), |all, word| if all.is_empty() { word } else { all + " " + &word })
}

/// The address of an index, without credentials or a query.
pub fn index_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_username("").ok()?;
    url.set_password(None).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    Some(url)
}
