//! What a package tells clients to link. They copy each listed path through the package's own links, so a file can land
//! under a name that no member has.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Read;

use serde::Deserialize;

use crate::archive::tar::Kind;
use crate::archive::{Doubt, HELD_LIMIT, fold};
use crate::digest::Digest;

#[derive(Default)]
pub struct Listing {
    /// Of members, and of listed paths.
    folders: BTreeSet<String>,
    links: BTreeSet<String>,
    /// By each path as it is spelled, since a link and a file often differ only in case.
    is_link: HashMap<Digest, bool>,
    listed_twice: HashSet<Digest>,
    held: usize,
}

#[derive(Deserialize)]
struct Paths<'a> {
    #[serde(borrow)]
    paths: Vec<Listed<'a>>,
}

#[derive(Deserialize)]
struct Listed<'a> {
    #[serde(borrow, rename = "_path")]
    path: Cow<'a, str>,
    prefix_placeholder: Option<String>,
}

/// Folding would cut a name at its colon, which only Windows does.
pub fn folded(path: &str) -> String {
    fold(&path.replace(':', "_"))
}

/// One name for the paths that land in one place, since a client moves these two folders of a noarch package.
fn landing(path: &str) -> Cow<'_, str> {
    let in_library = path.strip_prefix("lib/python").and_then(|rest| Some(rest.split_once('/')?.1));
    match path.strip_prefix("python-scripts/") {
        Some(command) => format!("bin/{command}").into(),
        None => in_library.filter(|rest| rest.starts_with("site-packages/")).unwrap_or(path).into(),
    }
}

impl Listing {
    /// Takes a member or an entry point. Clients write them in an order of their own.
    pub fn add_written(&mut self, path: &str, kind: &Kind) -> Result<(), Doubt> {
        let is_link = match kind {
            Kind::File => false,
            Kind::Symlink(_) | Kind::HardLink(_) => true,
            Kind::Folder | Kind::Special => return Ok(()),
        };
        match self.is_link.insert(Digest::of(&*landing(path)), is_link) {
            Some(was_link) if was_link || is_link => {
                Err(Doubt::at(path, "a client could write this through a link of its name"))
            }
            _ => Ok(()),
        }
    }

    pub fn add(&mut self, folded: &str, is_link: bool) -> Result<(), Doubt> {
        let folded = &*landing(folded);
        let folder = folded.rsplit_once('/').map_or("", |(folder, _)| folder);
        if !self.folders.contains(folder) {
            self.folders.insert(folder.to_owned());
            self.held += folder.len() + 64;
        }
        if is_link && self.links.insert(folded.to_owned()) {
            self.held += folded.len() + 64;
        }
        if self.held > HELD_LIMIT { Err(Doubt::new("its folders' names are over the limit of 64 MiB")) } else { Ok(()) }
    }

    /// Takes `info/paths.json`, or the `info/files` and `info/has_prefix` of older packages.
    pub fn read(&mut self, name: &str, content: &mut dyn Read) -> Result<(), Doubt> {
        let mut bytes = Vec::new();
        if content.take(HELD_LIMIT as u64 + 1).read_to_end(&mut bytes)? > HELD_LIMIT {
            return Err(Doubt::at(name, "this member is over the limit of 64 MiB"));
        }
        if name.ends_with("has_prefix") {
            return String::from_utf8_lossy(&bytes).split(['\n', '\r']).try_for_each(|line| {
                // A line is a path alone, or a placeholder, a mode and a path.
                let words = Vec::from_iter(line.split_whitespace().map(|word| word.replace(['"', '\''], "")));
                let mode = words.iter().skip(1).position(|word| word == "text" || word == "binary");
                mode.map_or(Ok(()), |at| check_placeholder(name, &words[..=at].join(" ")))
            });
        }
        let seen = &mut HashSet::new();
        if !name.ends_with(".json") {
            return String::from_utf8_lossy(&bytes)
                .split(['\n', '\r'])
                .try_for_each(|line| self.list(line.trim(), seen));
        }
        let Paths { paths } = serde_json::from_slice(&bytes).map_err(|why| Doubt::at(name, why))?;
        let mut placeholders = paths.iter().filter_map(|listed| listed.prefix_placeholder.as_deref());
        placeholders.try_for_each(|placeholder| check_placeholder(name, placeholder))?;
        paths.iter().try_for_each(|listed| self.list(&listed.path, seen))
    }

    fn list(&mut self, path: &str, seen: &mut HashSet<Digest>) -> Result<(), Doubt> {
        let parts = Vec::from_iter(path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")));
        let plain = folded(&parts.join("/"));
        // A client takes `site-packages/` off the start, and what is left may be absolute.
        if format!("/{path}").replace('\\', "/").contains("//") || parts.contains(&"..") || plain.starts_with("info/") {
            return Err(Doubt::at(
                path,
                "this listed path is absolute, has an empty part, goes through `..`, or is in info/",
            ));
        }
        let place = Digest::of(&*landing(&parts.join("/")));
        self.listed_twice.extend((!seen.insert(place)).then_some(place));
        self.add(&plain, false)
    }

    pub fn check(&self) -> Result<(), Doubt> {
        if self.listed_twice.iter().any(|place| self.is_link.get(place) == Some(&true)) {
            return Err(Doubt::new("it lists a link twice, so a client could write the second through the first"));
        }
        let leads_on = |link: &&String| {
            let below = format!("{link}/");
            self.folders.contains(*link)
                || self.folders.range(below.clone()..).next().is_some_and(|it| it.starts_with(&below))
        };
        self.links.iter().find(leads_on).map_or(Ok(()), |link| Err(Doubt::at(link, "files are put below this link")))
    }
}

/// Clients put the environment's path in its place, which must not turn a comment into a line that counts.
fn check_placeholder(member: &str, placeholder: &str) -> Result<(), Doubt> {
    let is_absolute = placeholder.starts_with('/') || placeholder.get(1..2) == Some(":");
    let is_plain = placeholder.chars().all(|c| c.is_alphanumeric() || "/\\:._-+~@".contains(c));
    (is_absolute && is_plain).then_some(()).ok_or_else(|| Doubt::at(member, "a prefix placeholder is no plain path"))
}
