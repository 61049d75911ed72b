//! The files that name each package by its URL.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{ENTRY_LIMIT, Lockfile};
use crate::error::Result;
use crate::resolve::lockfile::{Unserved, wrong};
use crate::resolve::yaml::{self, Node};
use crate::source_file::SourceFile;

const PIXI_VERSIONS: std::ops::RangeInclusive<u32> = 4..=7;

/// The hashes of each Python release, with the first line that names it.
#[derive(Default)]
struct Releases(BTreeMap<String, (usize, BTreeSet<String>)>);

/// What `conda list --explicit` writes.
pub fn explicit(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    for (line, number) in file.text.lines().map(str::trim).zip(1..) {
        let place = file.place(number);
        // conda-lock keeps Python's packages in comments.
        if let Some(requirement) = line.strip_prefix("# pip ") {
            if lockfile.for_pip.len() == ENTRY_LIMIT {
                return Err(wrong(&place, format!("it is over the limit of {ENTRY_LIMIT} packages for pip. Split it")));
            }
            lockfile.add_for_pip(number, requirement);
        } else if line.contains("://") && !line.starts_with('#') || line.starts_with(['/', '.', '~']) {
            let (address, hash) = line.split_once('#').unwrap_or((line, ""));
            let (sha256, md5) = fragment(hash.trim());
            lockfile.add_file(&place, address.trim(), sha256, md5)?;
            lockfile.reading.require_whole()?;
        } else if !line.is_empty() && !line.starts_with('#') && line != "@EXPLICIT" {
            return Err(wrong(
                &place,
                "an explicit list has a URL on each line. Write it again with `conda list --explicit`",
            ));
        }
    }
    Ok(())
}

/// A SHA-256 and an MD5, of which a URL's fragment gives one.
pub fn fragment(hash: &str) -> (&str, &str) {
    if hash.len() > 32 { (hash.trim_start_matches("sha256:"), "") } else { ("", hash) }
}

pub fn conda_lock(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let (documents, mut releases) = (yaml::load_lock(file)?, Releases::default());
    let root = documents.first().filter(|root| root.text_of("version") == "1");
    let root =
        root.ok_or_else(|| wrong(&lockfile.place, "this door reads conda-lock's files of version 1. Upgrade door"))?;
    for entry in root.get("package").map(Node::items).unwrap_or_default() {
        let hash = |key| entry.get("hash").map_or("", |hashes| hashes.text_of(key));
        if !lockfile.takes(entry.text_of("platform")) {
            continue;
        }
        match entry.text_of("manager") {
            "conda" => lockfile.add_file(&entry.place(file), entry.text_of("url"), hash("sha256"), hash("md5"))?,
            "pip" => releases.add(file, lockfile, entry, entry.text_of("url"), hash("sha256")),
            _ => return Err(wrong(&entry.place(file), "this entry's `manager` is neither conda nor pip")),
        }
    }
    releases.hand_on(lockfile);
    Ok(())
}

/// All its environments are allowed.
pub fn pixi(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let (documents, mut releases) = (yaml::load_lock(file)?, Releases::default());
    let root =
        documents.first().filter(|root| root.text_of("version").parse().is_ok_and(|it| PIXI_VERSIONS.contains(&it)));
    let root = root.ok_or_else(|| {
        wrong(&lockfile.place, "this door reads pixi's locks of versions 4 to 7. Upgrade door, or pixi")
    })?;
    let (items, mut used) = (|key| root.get(key).map(Node::items).unwrap_or_default(), HashSet::new());
    let environments = root.get("environments").map_or(&[][..], Node::entries);
    for (platform, packages) in environments.iter().filter_map(|(_, it)| it.get("packages")).flat_map(Node::entries) {
        // From version 7 a platform may have a name of its own.
        let named =
            items("platforms").into_iter().find(|it| it.text_of("name") == platform).map(|it| it.text_of("subdir"));
        if lockfile.takes(named.filter(|subdir| !subdir.is_empty()).unwrap_or(platform)) {
            used.extend(packages.items().into_iter().filter_map(|it| it.entries().first()?.1.text()));
        }
    }
    for entry in items("packages") {
        // Up to version 5 an entry has a `kind`, and later that is the key of its address.
        let first = entry.entries().first().map(|(key, value)| (key.as_str(), value.text().unwrap_or_default()));
        let own = ["conda", "pypi"].into_iter().find_map(|key| Some((key, entry.get(key)?.text()?)));
        let old = entry.get("kind").map(|_| {
            (entry.text_of("kind"), entry.get("path").map_or(entry.text_of("url"), |_| entry.text_of("path")))
        });
        match own.or(old).or(first).filter(|(_, address)| used.contains(address)) {
            Some(("conda", address)) => {
                lockfile.add_file(&entry.place(file), address, entry.text_of("sha256"), entry.text_of("md5"))?
            }
            Some(("pypi", address)) => releases.add(file, lockfile, entry, address, entry.text_of("sha256")),
            Some((_, address)) => lockfile.reading.skip(
                &entry.place(file),
                address,
                Unserved::Other("is built from source, which door does not follow"),
            ),
            None => {}
        }
    }
    releases.hand_on(lockfile);
    Ok(())
}

impl Releases {
    fn add(&mut self, file: &SourceFile, lockfile: &mut Lockfile, entry: &Node, address: &str, sha256: &str) {
        let (name, place) = (entry.text_of("name"), entry.place(file));
        if address.starts_with("git+") {
            lockfile.reading.skip(&place, &format!("{name} {address}"), Unserved::Git);
        } else if let Some(url) = address.strip_prefix("direct+") {
            lockfile.skip_url(&place, &format!("{name} {url}"), sha256, "");
        } else if address.starts_with("http") {
            let release =
                self.0.entry(format!("{name}=={}", entry.text_of("version"))).or_insert((entry.line, BTreeSet::new()));
            release.1.extend((!sha256.is_empty()).then(|| format!(" --hash=sha256:{sha256}")));
        } else {
            lockfile
                .reading
                .warn(&place, format!("what {name} needs to build is not pinned. Give its folder to --project"));
        }
    }

    fn hand_on(self, lockfile: &mut Lockfile) {
        let mut lines = Vec::from_iter(
            self.0.into_iter().map(|(release, (line, hashes))| (line, release + &String::from_iter(hashes))),
        );
        lines.sort();
        lines.iter().for_each(|(line, requirement)| lockfile.add_for_pip(*line, requirement));
    }
}
