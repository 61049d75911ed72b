//! Where an archive has folders and links, to tell whether one of its links may lead to a folder of its own.

use std::collections::HashSet;

use super::resolve;

#[derive(Default)]
pub struct Folders {
    folders: HashSet<String>,
    links: HashSet<String>,
}

impl Folders {
    pub fn add(&mut self, path: &str, is_link: bool) {
        for (at, _) in path.rmatch_indices('/') {
            if self.folders.contains(&path[..at]) {
                break;
            }
            self.folders.insert(path[..at].to_owned());
        }
        self.links.extend(is_link.then(|| path.to_owned()));
    }

    /// Whatever cannot be followed for certain may.
    pub fn may_lead_to_one(&self, link: &str, target: &str) -> bool {
        let turns_back = target.split('/').skip_while(|part| matches!(*part, ".." | ".")).any(|part| part == "..");
        let from = if target.starts_with('/') { target.to_owned() } else { format!("{link}/../{target}") };
        let Some(end) = resolve(from.trim_start_matches('/')).filter(|_| !turns_back) else { return true };
        // Debian's `/lib` is `/usr/lib`.
        [&end, &format!("usr/{end}"), end.trim_start_matches("usr/")].iter().any(|end| {
            let mut way = end.match_indices('/').map(|(at, _)| &end[..at]).chain([*end]);
            self.folders.contains(*end) || way.any(|step| self.links.contains(step))
        })
    }
}
