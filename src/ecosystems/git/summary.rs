//! A pin's own file: the files of its commits that make an installer run code. An approval names its digest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::BUILD_FILE;
use super::scratch::{Scratch, finish};
use crate::archive::{Doubt, condense};
use crate::error::Result;
use crate::inspect::Code;
use crate::model::Finding;

const NAMES: [&str; 6] = ["setup.py", "pyproject.toml", "build.rs", "Cargo.toml", "package.json", "binding.gyp"];
/// Those of `NAMES` that run code only for what they hold.
const MANIFESTS: [&str; 2] = ["Cargo.toml", "package.json"];
const NPM_SCRIPTS: [&str; 6] = ["preinstall", "install", "postinstall", "prepare", "prepack", "prepublish"];
const FILE_LIMIT: u64 = 1 << 20;
const TOTAL_LIMIT: u64 = 16 << 20;

/// Locks hold its digest, so the same commits must give the same bytes in every release.
#[derive(Serialize, Deserialize)]
struct Summary {
    version: u32,
    commits: Vec<String>,
    /// By path, which for any but the first commit follows its id, and in history `earlier` and the file's own. A link, or one past a limit, has no text.
    files: BTreeMap<String, Option<String>>,
}

/// The object of each of a summary's paths. A link has none.
type Objects = BTreeMap<String, Option<String>>;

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

pub async fn write(scratch: &Scratch, commits: &[&str]) -> Result<Vec<u8>> {
    let mut found = BTreeMap::new();
    for commit in commits {
        let tree = tree(scratch, commit).await?;
        for Entry { mode, object, path } in entries(&tree).filter(|entry| NAMES.contains(&name_of(entry.path))) {
            let key = if *commit == commits[0] { path.to_owned() } else { format!("{commit}/{path}") };
            found.insert(key, mode.starts_with("100").then(|| object.to_owned()));
        }
    }
    // A client can install any commit of the history, so one file there that always runs is enough.
    let always_runs = |path: &String| !MANIFESTS.contains(&name_of(path));
    let mut earlier = BTreeMap::new();
    if !found.keys().any(always_runs) {
        earlier = history(scratch, commits).await?;
        if let Some(first) = earlier.keys().find(|path| always_runs(path)).cloned() {
            earlier.retain(|path, _| *path == first);
        }
    }
    let (mut files, mut room) = (BTreeMap::new(), TOTAL_LIMIT);
    for found in [found, earlier] {
        files.extend(texts(scratch, found, &mut room).await?);
    }
    let commits = commits.iter().map(|commit| (*commit).to_owned()).collect();
    Ok(serde_json::to_vec(&Summary { version: 1, commits, files }).expect("it has only text"))
}

/// Every version of each of `NAMES`.
async fn history(scratch: &Scratch, commits: &[&str]) -> Result<Objects> {
    let patterns = NAMES.map(|name| format!(":(glob)**/{name}"));
    let log = ["log", "--format=", "--raw", "-z", "-c", "--root", "--no-abbrev", "--no-renames", "--full-history"];
    let log = log.into_iter().chain(commits.iter().copied()).chain(["--"]).chain(patterns.iter().map(String::as_str));
    let log = scratch.ask(&Vec::from_iter(log), "").await?;
    let (mut words, mut found) = (log.split('\0'), Objects::new());
    while let Some(change) = words.find(|word| word.trim_start().starts_with(':')) {
        // It has each parent's mode and then the new one, the same of objects, and a status.
        let (facts, path) = (Vec::from_iter(change.split_whitespace()), words.next().unwrap_or_default());
        let (mode, object) = (facts[facts.len().saturating_sub(2) / 2], facts[facts.len().saturating_sub(2)]);
        if mode != "000000" && NAMES.contains(&name_of(path)) {
            found.insert(format!("earlier/{object}/{path}"), mode.starts_with("100").then(|| object.to_owned()));
        }
    }
    Ok(found)
}

/// `room` is how many more bytes may be read.
async fn texts(scratch: &Scratch, files: Objects, room: &mut u64) -> Result<BTreeMap<String, Option<String>>> {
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
    let text = |object: Option<String>| Some(texts.get(&*object?)?.to_string());
    Ok(files.into_iter().map(|(path, object)| (path, text(object))).collect())
}

/// This and [`code`] run in the confined child. `commits` are those that the lock says it is of.
pub fn findings(file: &File, commits: &str) -> Result<Vec<Finding>, Doubt> {
    let summary = read(file)?;
    if summary.commits.join("+") != commits {
        return Err(Doubt::new("its summary is of other commits"));
    }
    let running = summary.files.iter().filter(|(path, text)| runs(path, text.as_deref()));
    Ok(condense(running.map(|(path, _)| Finding::new(BUILD_FILE).at(path)).collect()))
}

pub fn code(file: &File) -> Result<Code, Doubt> {
    let mut files = read(file)?.files;
    files.retain(|path, text| runs(path, text.as_deref()));
    let has_gaps = files.values().any(Option::is_none);
    Ok(Code { files: files.into_iter().filter_map(|(path, text)| Some((path, text?.into()))).collect(), has_gaps })
}

fn read(mut file: &File) -> Result<Summary, Doubt> {
    file.rewind()?;
    // Escapes make a text at most six times as long.
    let summary = serde_json::from_reader(BufReader::new(file.take(8 * TOTAL_LIMIT)));
    summary.ok().filter(|it: &Summary| it.version == 1).ok_or_else(|| Doubt::new("this is no summary of a repository"))
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What cannot be read counts as running.
fn runs(path: &str, text: Option<&str>) -> bool {
    let text = text.map(|text| text.trim_start_matches('\u{feff}'));
    match name_of(path) {
        "Cargo.toml" => text.and_then(|text| text.parse::<toml::Table>().ok()).is_none_or(|manifest| {
            let is_set = |table, key| {
                manifest.get(table).and_then(|it| it.get(key)).is_some_and(|it| it.as_bool() != Some(false))
            };
            let kinds = ["crate-type", "crate_type"].map(|key| manifest.get("lib").and_then(|lib| lib.get(key)));
            [("package", "build"), ("project", "build"), ("lib", "proc-macro"), ("lib", "proc_macro")]
                .into_iter()
                .any(|(table, key)| is_set(table, key))
                || kinds.into_iter().flatten().any(|kinds| kinds.to_string().contains("proc-macro"))
        }),
        "package.json" => text
            .and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok())
            .is_none_or(|manifest| NPM_SCRIPTS.iter().any(|script| !manifest["scripts"][script].is_null())),
        _ => true,
    }
}
