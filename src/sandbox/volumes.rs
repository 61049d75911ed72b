//! Which of the host's files a container may be given.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{Mount, Site};
use crate::error::{AtPath, Error, Result};

/// Where the host keeps its sockets, processes and devices. Nothing that holds one of these is mounted.
const HOST_PLACES: [&str; 5] = ["/run", "/var/run", "/proc", "/sys", "/dev"];
/// The most files that are looked through for sockets, in one mount.
const SEARCH_LIMIT: usize = 5_000_000;

/// The operator's mounts, and after them the empty ones that cover the door's own files in those.
pub fn checked(asked: &[Mount], site: &Site) -> Result<Vec<Mount>> {
    let (mut mounts, mut covers) = (Vec::new(), Vec::new());
    let private = site.private_paths()?;
    for mount in asked {
        let mount = Mount { source: mount.source.canonicalize().at("mount", &mount.source)?, ..mount.clone() };
        if mount.writable && site.folder.starts_with(&mount.source) {
            return Err(Error::usage(format!(
                "{} holds the files of this run and others. Add :ro, or mount a folder in it",
                mount.source.display()
            )));
        }
        let hidden = private_in(&mount, &private)?;
        refuse_sockets(&mount.source, &hidden)?;
        for path in hidden {
            let source = if path.is_dir() { site.make_folder("empty")? } else { site.write("blank", "")? };
            let target = mount.target.join(path.strip_prefix(&mount.source).unwrap_or(&path));
            covers.push(Mount { source, target, writable: false });
        }
        mounts.push(mount);
    }
    Ok([mounts, covers].concat())
}

/// Without links, and without those that do not exist or lie in another.
pub fn outermost(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut real = Vec::from_iter(paths.iter().filter_map(|path| path.canonicalize().ok()));
    real.sort();
    real.dedup_by(|later, kept| later.starts_with(kept));
    real
}

/// The door's files that `mount` would show.
fn private_in(mount: &Mount, private: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (source, real) = (&mount.source, outermost(private));
    let refuse = |why: String| Err(Error::usage(format!("{} {why}", source.display())));
    if let Some(path) = real.iter().find(|path| source.starts_with(path)) {
        return refuse(format!("would show the door's own {}. Mount something else", path.display()));
    }
    let inside = Vec::from_iter(real.iter().filter(|path| path.starts_with(source)).cloned());
    // A cover comes off when an editor outside replaces the file, so none is trusted to stop a write.
    let is_reached =
        |path: &&PathBuf| path.ancestors().filter_map(place_of).any(|it| it.starts_with(source) && it != *source);
    match private.iter().chain(&real).find(is_reached).filter(|_| mount.writable) {
        Some(path) => refuse(format!(
            "holds the door's {}, which a sandbox could come to change. Add :ro, mount another folder, or keep the \
             door's files elsewhere and name them with --config",
            path.display()
        )),
        None => Ok(inside),
    }
}

/// Where a name lies, following every link but itself.
fn place_of(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// A socket leads out whatever the network, and even a read-only mount lets it be dialled.
pub fn refuse_sockets(source: &Path, hidden: &[PathBuf]) -> Result<()> {
    let refuse =
        |what: String| Err(Error::usage(format!("{what}, which could lead past the door. Give a folder without it")));
    if let Some(place) = HOST_PLACES.iter().find(|place| Path::new(place).starts_with(source)) {
        return refuse(format!("{} holds the host's {place}", source.display()));
    }
    if ["/proc", "/sys"].iter().any(|place| source.starts_with(place)) {
        return refuse(format!("{} is the host's kernel", source.display()));
    }
    let mut waiting = vec![(source.to_owned(), source.metadata().at("read", source)?.file_type())];
    let mut seen = 0;
    while let Some((path, kind)) = waiting.pop() {
        if kind.is_socket() {
            return refuse(format!("{} is a socket", path.display()));
        }
        if !kind.is_dir() || hidden.contains(&path) {
            continue;
        }
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            entries => entries.at("look for sockets in", &path)?,
        };
        for entry in entries {
            let (kind, entry) = entry.and_then(|it| Ok((it.file_type()?, it))).at("look for sockets in", &path)?;
            waiting.extend((kind.is_dir() || kind.is_socket()).then(|| (entry.path(), kind)));
            seen += 1;
            if seen > SEARCH_LIMIT {
                let source = source.display();
                return Err(Error::usage(format!(
                    "{source} has over {SEARCH_LIMIT} files to check. Give its folders singly"
                )));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_doors_files_are_covered_or_the_mount_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["project/state/store", "project/src", "linked"]
            .iter()
            .for_each(|it| fs::create_dir_all(root.join(it)).unwrap());
        fs::write(root.join("project/door.toml"), "").unwrap();
        std::os::unix::fs::symlink(root.join("project/state"), root.join("linked/state")).unwrap();
        let hidden = |source: &str, writable, private: &[&str]| {
            let mount = Mount { source: root.join(source), target: "/work".into(), writable };
            private_in(&mount, &Vec::from_iter(private.iter().map(|path| root.join(path)))).ok()
        };
        let usual = ["project/state", "project/state/pass.key", "project/door.toml"];
        let both = Some(vec![root.join("project/door.toml"), root.join("project/state")]);

        assert_eq!(hidden("project/src", true, &usual), Some(vec![]));
        assert_eq!(hidden("project", false, &usual), both);
        assert_eq!(hidden("project", true, &usual), None, "saving door.toml would uncover it");
        assert_eq!(hidden("", false, &usual), both);
        assert_eq!(hidden("", true, &usual), None, "their folder could be renamed");
        assert_eq!(hidden("project/state/store", false, &usual), None);
        assert_eq!(hidden("linked", true, &["linked/state"]), None, "the link could be replaced");
        assert_eq!(hidden("project", true, &["project/allowlists"]), None, "it could be made");
    }
}
