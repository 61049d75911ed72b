//! Where an archive has folders and links, to tell whether one of its links may lead to a folder of its own.

use std::collections::HashSet;

use super::resolve;
use super::tar::Kind;

#[derive(Default)]
pub struct Folders {
    folders: HashSet<String>,
    links: HashSet<String>,
    /// The last part of each folder that has a Python module or a link somewhere below it.
    packages: HashSet<String>,
}

impl Folders {
    pub fn add(&mut self, path: &str, kind: &Kind) {
        for (at, _) in path.rmatch_indices('/') {
            if self.folders.contains(&path[..at]) {
                break;
            }
            self.folders.insert(path[..at].to_owned());
        }
        let is_link = matches!(kind, Kind::Symlink(_) | Kind::HardLink(_));
        if is_link || [".py", ".pyc", ".so"].iter().any(|ending| path.ends_with(ending)) {
            self.packages.extend(path.rsplit('/').skip(1).map(String::from));
        }
        self.links.extend(is_link.then(|| path.to_owned()));
    }

    /// Whatever cannot be followed for certain may.
    pub fn may_lead_to_one(&self, link: &str, target: &str) -> bool {
        let from = if target.starts_with('/') { target.to_owned() } else { format!("{link}/../{target}") };
        let Some(end) = resolve(from.trim_start_matches('/')).filter(|_| !turns_back(target)) else { return true };
        // Debian's `/lib` is `/usr/lib`.
        let ends = [&end, &format!("usr/{end}"), end.trim_start_matches("usr/")];
        let leads_on = |end: &&str| {
            let mut way = end.match_indices('/').map(|(at, _)| &end[..at]).chain([*end]);
            self.folders.contains(*end) || way.any(|step| self.links.contains(step))
        };
        // A client may put a folder elsewhere, and another package's link may be a second way to it.
        let name = end.rsplit('/').next().unwrap_or_default();
        let is_namesake = |other: &String| other != link && other.rsplit('/').next() == Some(name);
        ends.iter().any(leads_on) || self.packages.contains(name) || self.links.iter().any(is_namesake)
    }
}

/// After another link, `..` does not lead where it seems to.
pub fn turns_back(target: &str) -> bool {
    target.split('/').skip_while(|part| matches!(*part, ".." | ".")).any(|part| part == "..")
}
