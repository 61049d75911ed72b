//! A pin's own file: the files of its commits that make an installer run code. An approval names its digest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::BUILD_FILE;
use super::build_files::{Edition, is_named, runs, waits};
use super::scratch::{Scratch, finish};
use crate::archive::{Doubt, condense};
use crate::error::{Error, Result};
use crate::inspect::Code;
use crate::model::Finding;

const FILE_LIMIT: u64 = 1 << 20;
const TOTAL_LIMIT: u64 = 16 << 20;
/// Of the paths, and of the texts, that are held at once. Trees can name one object a billion times.
const HELD_LIMIT: usize = 64 << 20;
/// What a path costs beside its own bytes.
const ENTRY_SIZE: usize = 64;

/// Locks hold its digest, so the same commits and [`Edition`] must give the same bytes in every release.
#[derive(Serialize, Deserialize)]
struct Summary {
    version: u32,
    commits: Vec<String>,
    /// By path, which for any but the first commit follows its id, and in history `earlier` and the file's own.
    /// A link, an archive, or one past a limit, has no text.
    files: BTreeMap<String, Option<String>>,
}

#[derive(Default)]
struct Objects {
    /// The object of each of a summary's paths. A link has none.
    by_path: BTreeMap<String, Option<String>>,
    held: usize,
}

/// A line of `git ls-tree`.
pub struct Entry<'a> {
    pub mode: &'a str,
    pub object: &'a str,
    pub path: &'a str,
}

pub async fn tree(scratch: &Scratch, commit: &str) -> Result<String> {
    scratch.ask(&["ls-tree", "-r", "-z", commit], "").await
}

pub fn entries(tree: &str) -> impl Iterator<Item = Entry<'_>> {
    tree.split('\0').filter_map(|line| {
        let (facts, path) = line.split_once('\t')?;
        let [mode, _, object] = Vec::from_iter(facts.split_whitespace())[..] else { return None };
        Some(Entry { mode, object, path })
    })
}

pub async fn write(scratch: &Scratch, commits: &[&str], edition: Edition) -> Result<Vec<u8>> {
    let mut found = Objects::default();
    for commit in commits {
        let tree = tree(scratch, commit).await?;
        for Entry { mode, object, path } in entries(&tree).filter(|entry| edition.reads(entry.path)) {
            found.add(key(commits, commit, path), mode, object)?;
        }
    }
    // A client can install any commit of the history, so one file there that always runs is enough.
    let mut earlier = Objects::default();
    if !found.by_path.keys().any(|path| edition.goes_by_name(path)) {
        earlier = history(scratch, commits, &Vec::from_iter(edition.names())).await?;
        if let Some(first) = earlier.by_path.keys().find(|path| edition.goes_by_name(path)).cloned() {
            earlier.by_path.retain(|path, _| *path == first);
        }
    }
    let (mut files, mut room) = (BTreeMap::new(), TOTAL_LIMIT);
    for found in [found, earlier] {
        files.extend(texts(scratch, found, &mut room).await?);
    }
    // Harmless settings are left out, so that most repositories have one digest, and one approval, in every edition.
    files.retain(|path, text| Edition::First.reads(path) || edition.keeps(path, text.as_deref()));
    for names in edition.further_names() {
        if !files.iter().any(|(path, text)| runs(path, text.as_deref())) {
            files.extend(first_named(scratch, commits, names).await?.map(|path| (path, None)));
        }
    }
    let commits = commits.iter().map(|commit| (*commit).to_owned()).collect();
    Ok(serde_json::to_vec(&Summary { version: 1, commits, files }).expect("it has only text"))
}

/// The key of one file that has any of these names, and of a pinned commit if there is such a one.
async fn first_named(scratch: &Scratch, commits: &[&str], names: &[&str]) -> Result<Option<String>> {
    for commit in commits {
        let tree = tree(scratch, commit).await?;
        if let Some(entry) = entries(&tree).find(|entry| names.iter().any(|name| is_named(entry.path, name))) {
            return Ok(Some(key(commits, commit, entry.path)));
        }
    }
    Ok(history(scratch, commits, names).await?.by_path.into_keys().next())
}

fn key(commits: &[&str], commit: &str, path: &str) -> String {
    if commit == commits[0] { path.to_owned() } else { format!("{commit}/{path}") }
}

/// Every version of each file that has any of these names.
async fn history(scratch: &Scratch, commits: &[&str], names: &[&str]) -> Result<Objects> {
    let patterns = Vec::from_iter(names.iter().map(|name| format!(":(glob)**/{name}")));
    let log = ["log", "--format=", "--raw", "-z", "-c", "--root", "--no-abbrev", "--no-renames", "--full-history"];
    let log = log.into_iter().chain(commits.iter().copied()).chain(["--"]).chain(patterns.iter().map(String::as_str));
    let log = scratch.ask(&Vec::from_iter(log), "").await?;
    let (mut words, mut found) = (log.split('\0'), Objects::default());
    while let Some(change) = words.find(|word| word.trim_start().starts_with(':')) {
        // It has each parent's mode and then the new one, the same of objects, and a status.
        let (facts, path) = (Vec::from_iter(change.split_whitespace()), words.next().unwrap_or_default());
        let (mode, object) = (facts[facts.len().saturating_sub(2) / 2], facts[facts.len().saturating_sub(2)]);
        if mode != "000000" && names.iter().any(|name| is_named(path, name)) {
            found.add(format!("earlier/{object}/{path}"), mode, object)?;
        }
    }
    Ok(found)
}

/// `room` is how many more bytes may be read.
async fn texts(scratch: &Scratch, files: Objects, room: &mut u64) -> Result<BTreeMap<String, Option<String>>> {
    let files = files.by_path;
    let asked = String::from_iter(files.values().flatten().map(|object| format!("{object}\n")));
    let sizes = scratch.ask(&["cat-file", "--batch-check=%(objectname) %(objectsize)"], &asked).await?;
    let mut taken =
        Vec::from_iter(sizes.lines().filter_map(|line| {
            line.split_once(' ').and_then(|(object, size)| Some((object, size.parse::<u64>().ok()?)))
        }));
    taken.retain(|(_, size)| *size <= FILE_LIMIT && room.checked_sub(*size).map(|left| *room = left).is_some());
    let asked = String::from_iter(taken.iter().map(|(object, _)| format!("{object}\n")));
    let all = finish(scratch.start(&["cat-file", "--batch=>"], Stdio::piped())?, &asked).await?;
    let (mut rest, mut texts) = (&all[..], BTreeMap::new());
    for (object, size) in taken {
        let Some(([b'>', b'\n', text @ .., b'\n'], after)) = rest.split_at_checked(size as usize + 3) else { break };
        texts.insert(object, String::from_utf8_lossy(text));
        rest = after;
    }
    if files.values().flatten().filter_map(|object| texts.get(object.as_str())).map(|it| it.len()).sum::<usize>()
        > HELD_LIMIT
    {
        return Err(too_many());
    }
    let text = |object: Option<String>| Some(texts.get(&*object?)?.to_string());
    Ok(files.into_iter().map(|(path, object)| (path, text(object))).collect())
}

impl Objects {
    fn add(&mut self, path: String, mode: &str, object: &str) -> Result<()> {
        let size = path.len() + ENTRY_SIZE;
        if self.by_path.insert(path, mode.starts_with("100").then(|| object.to_owned())).is_none() {
            self.held += size;
        }
        if self.held > HELD_LIMIT { Err(too_many()) } else { Ok(()) }
    }
}

fn too_many() -> Error {
    Error::failed("its build files are over the limit of 64 MiB. Pin an archive of the repository instead")
}

/// This and [`code`] run in the confined child. `commits` are those that the lock says it is of.
pub fn findings(file: &File, commits: &str) -> Result<Vec<Finding>, Doubt> {
    let summary = read(file)?;
    if summary.commits.join("+") != commits {
        return Err(Doubt::new("its summary is of other commits"));
    }
    let running = summary.files.iter().filter(|(path, text)| waits(path, text.as_deref()));
    Ok(condense(running.map(|(path, _)| Finding::new(BUILD_FILE).at(path)).collect()))
}

pub fn code(file: &File) -> Result<Code, Doubt> {
    let mut files = read(file)?.files;
    files.retain(|path, text| waits(path, text.as_deref()));
    let has_gaps = files.values().any(Option::is_none);
    Ok(Code { files: files.into_iter().filter_map(|(path, text)| Some((path, text?.into()))).collect(), has_gaps })
}

fn read(mut file: &File) -> Result<Summary, Doubt> {
    file.rewind()?;
    // Escapes make a text at most six times as long.
    let summary = serde_json::from_reader(BufReader::new(file.take(8 * TOTAL_LIMIT)));
    summary.ok().filter(|it: &Summary| it.version == 1).ok_or_else(|| Doubt::new("this is no summary of a repository"))
}
