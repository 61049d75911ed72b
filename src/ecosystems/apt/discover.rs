//! Turns the sources and keyrings of this machine, or of an image, into upstreams.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};

use toml_edit::Value;

use super::sources::{Entry, parse_lines, parse_paragraphs};
use super::upstream::Source;
use super::{APT, base};
use crate::clients::{Found, Index, ThisMachine, Tree};
use crate::digest::Digest;
use crate::error::{Error, Result};

pub const STATUS: &str = "/var/lib/dpkg/status";
const SOURCE_LIMIT: usize = 500;
/// The keys of apt's settings that [`Layout`] has, with the kind of path that each is.
const SETTINGS: [&str; 4] = ["sourcelist/f", "sourceparts/d", "trusted/f", "trustedparts/d"];

/// Where apt's files are.
struct Layout {
    list: String,
    lists: String,
    keyring: String,
    keyrings: String,
}

struct Reader<'a> {
    tree: &'a dyn Tree,
    layout: Layout,
    /// Whose sources these are, in words.
    owner: String,
    is_image: bool,
}

/// Adds nothing where there is no apt.
pub fn this_machine(found: &mut Found) -> Result<()> {
    let ask = |key: &str| {
        let mut command = Command::new("apt-config");
        let output = command.args(["shell", "P", &format!("Dir::Etc::{key}")]).stdin(Stdio::null()).output().ok()?;
        Some(String::from_utf8(output.stdout).ok()?.trim().trim_start_matches("P=").trim_matches('\'').to_owned())
    };
    let [Some(list), Some(lists), Some(keyring), Some(keyrings)] = SETTINGS.map(ask) else { return Ok(()) };
    let layout = Layout { list, lists, keyring, keyrings };
    let reader = Reader { tree: &ThisMachine, layout, owner: "this machine".into(), is_image: false };
    // The other ecosystems must not wait for this to be mended.
    if let Err(error) = reader.adopt(found) {
        found.notes.push(format!("apt's sources were not adopted: {error}"));
    }
    Ok(())
}

pub fn image(name: &str, tree: &dyn Tree, found: &mut Found) -> Result<Option<String>> {
    let Some(status) = tree.read(STATUS)? else { return Ok(None) };
    let [list, lists, keyring, keyrings] =
        ["sources.list", "sources.list.d", "trusted.gpg", "trusted.gpg.d"].map(|name| format!("/etc/apt/{name}"));
    let reader = Reader { tree, layout: Layout { list, lists, keyring, keyrings }, owner: name.into(), is_image: true };
    let status = String::from_utf8_lossy(&status);
    let arch = base::architecture_of(&status).unwrap_or_default();
    let is_read = |entry: &Entry| entry.architectures.is_empty() || entry.architectures.contains(&arch);
    let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, entry) in reader.adopt(found)?.into_iter().filter(|(_, entry)| is_read(entry)) {
        for suite in entry.suites {
            sources.entry((key.clone(), suite.replace("$(ARCH)", &arch))).or_default().extend(entry.components.clone());
        }
    }
    for path in tree.list("/etc/apt/preferences.d")?.into_iter().chain(["/etc/apt/preferences".into()]) {
        if reader.text(&path)?.contains("Pin-Priority") {
            found.notes.push(format!(
                "{name} has priorities in {path}, which door does not follow. Give those packages rules with a version"
            ));
        }
    }
    let source = |((upstream, suite), components)| Source { upstream, suite, components: Vec::from_iter(components) };
    let described = base::describe(name, &status, &Vec::from_iter(sources.into_iter().map(source)));
    described.map(Some).map_err(|why| Error::failed(format!("its {STATUS} cannot be read: {why}")))
}

impl Reader<'_> {
    /// Gives each entry with the key of its upstream.
    fn adopt(&self, found: &mut Found) -> Result<Vec<(String, Entry)>> {
        let mut repositories: Vec<(Index, Vec<Entry>)> = Vec::new();
        for (path, entry) in self.entries()? {
            let source = format!("{path} of {}", self.owner);
            let Some(index) = Index::new(APT, "", &self.address(&entry.uri)?, &source) else {
                found.notes.push(format!("a source in {source} is left out, since it is not HTTP"));
                continue;
            };
            match repositories.iter_mut().find(|(known, _)| known.url == index.url) {
                Some((_, entries)) => entries.push(entry),
                None => repositories.push((index, vec![entry])),
            }
        }
        let mut keyed = Vec::new();
        for (mut index, entries) in repositories {
            let notes = self.fill_in(&mut index, &entries)?;
            let known = found.indexes.len();
            let key = found.add(index);
            let is_new = found.indexes.len() > known;
            found.notes.extend(notes.into_iter().filter(|_| is_new).map(|note| format!("apt.{key} {note}")));
            keyed.extend(entries.into_iter().map(|entry| (key.clone(), entry)));
        }
        Ok(keyed)
    }

    fn entries(&self) -> Result<Vec<(String, Entry)>> {
        let mut entries = Vec::new();
        for path in [self.layout.list.clone()].into_iter().chain(self.tree.list(&self.layout.lists)?) {
            let parse = match path.rsplit('.').next() {
                Some("sources") => parse_paragraphs,
                Some("list") => parse_lines,
                _ => continue,
            };
            let own = parse(&self.text(&path)?).map_err(|why| Error::failed(format!("in {path}, {why}")))?;
            entries.extend(own.into_iter().map(|entry| (path.clone(), entry)));
        }
        match entries.iter().map(|(_, entry)| entry.suites.len()).sum::<usize>() > SOURCE_LIMIT {
            true => Err(Error::failed(format!("it is over the limit of {SOURCE_LIMIT} sources"))),
            false => Ok(entries),
        }
    }

    /// Cloud images name a file that lists mirrors.
    fn address(&self, uri: &str) -> Result<String> {
        let Some(path) = uri.strip_prefix("mirror+file:") else { return Ok(uri.into()) };
        let mirrors = self.text(&format!("/{}", path.trim_start_matches('/')))?;
        Ok(mirrors
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .find(|it| !it.starts_with('#'))
            .unwrap_or_default()
            .into())
    }

    /// Gives the index its key and its table. Gives what the operator must know of it.
    fn fill_in(&self, index: &mut Index, entries: &[Entry]) -> Result<Vec<String>> {
        let all = |field: fn(&Entry) -> &Vec<String>| {
            let mut seen = BTreeSet::new();
            Vec::from_iter(entries.iter().flat_map(field).filter(|item| seen.insert(*item)).cloned())
        };
        let (mut keyrings, mut notes) = (BTreeSet::new(), Vec::new());
        for entry in entries {
            keyrings.extend(self.keyrings(entry, index, &mut notes)?);
        }
        if entries.iter().any(|entry| entry.is_trusted) || keyrings.is_empty() {
            notes.push(
                "may have no signature to check. To take its word all the same, give it `unsigned = true`".into(),
            );
        }
        let is_own = self.is_distribution(entries)?;
        index.key = key_for(index, is_own);
        let is_limited = entries.iter().all(|entry| !entry.architectures.is_empty());
        let lists = [
            ("suites", all(|entry| &entry.suites)),
            ("components", all(|entry| &entry.components)),
            ("architectures", if is_limited { all(|entry| &entry.architectures) } else { Vec::new() }),
            ("keyrings", Vec::from_iter(keyrings)),
        ];
        index.keys = Vec::from_iter(
            lists.into_iter().filter(|(_, it)| !it.is_empty()).map(|(key, it)| (key, Value::from_iter(it))),
        );
        // A sandbox has neither another image's sources nor this machine's third parties, unless it says so.
        index.keys.extend((self.is_image || !is_own).then(|| ("use", "if-named".into())));
        Ok(notes)
    }

    /// The paths for `keyrings`. A key that the door could not read later is copied.
    fn keyrings(&self, entry: &Entry, index: &mut Index, notes: &mut Vec<String>) -> Result<Vec<String>> {
        let mut copy = |bytes: Vec<u8>| {
            let name = format!("keyrings/{:.16}.pgp", Digest::of(&bytes));
            index.files.push((name.clone(), bytes));
            name
        };
        if entry.signed_by.starts_with("-----") {
            return Ok(vec![copy(format!("{}\n", entry.signed_by).into())]);
        }
        let named = entry.signed_by.split([',', ' ', '\n']).filter(|word| !word.is_empty());
        let (mut paths, fingerprints): (Vec<_>, Vec<_>) =
            named.map(str::to_owned).partition(|word| word.starts_with('/'));
        if !fingerprints.is_empty() {
            notes
                .push("is limited to some fingerprints, and door takes any key of its `keyrings`. Narrow those".into());
        }
        if paths.is_empty() {
            paths = self.tree.list(&self.layout.keyrings)?;
            paths.retain(|path| path.ends_with(".gpg") || path.ends_with(".asc"));
            paths.push(self.layout.keyring.clone());
        }
        let mut keyrings = Vec::new();
        for path in paths {
            let Some(bytes) = self.tree.read(&path)?.filter(|bytes| !bytes.is_empty()) else { continue };
            keyrings.push(self.tree.lasting_path(&path).map_or_else(|| copy(bytes), |path| path.display().to_string()));
        }
        Ok(keyrings)
    }

    /// Whether these are the system's own, by their suite and their key.
    fn is_distribution(&self, entries: &[Entry]) -> Result<bool> {
        let system = self.text("/etc/os-release")?;
        let codename =
            system.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME=")).map(|it| it.trim_matches('"'));
        let is_own_suite = |suite: &String| {
            let name = suite.split(['-', '/']).next();
            name == codename || matches!(name, Some("sid" | "unstable" | "testing"))
        };
        let is_own_key = |key: &str| ["debian", "ubuntu"].iter().any(|it| key.contains(&format!("/{it}-archive-")));
        Ok(entries
            .iter()
            .any(|it| is_own_key(&it.signed_by) || it.signed_by.is_empty() && it.suites.iter().any(is_own_suite)))
    }

    /// Empty if there is no such file.
    fn text(&self, path: &str) -> Result<String> {
        Ok(encoding_rs::UTF_8.decode(&self.tree.read(path)?.unwrap_or_default()).0.into_owned())
    }
}

/// Locks name upstreams by key, so two machines should give one repository the same, whichever mirror each uses.
fn key_for(index: &Index, is_distribution: bool) -> String {
    let labels = Vec::from_iter(index.url.domain().unwrap_or_default().split('.'));
    let folder = index.url.path().split('/').rfind(|part| !part.is_empty());
    let words = match is_distribution {
        true => [folder, Some("security").filter(|word| labels[0] == *word && !index.url.path().contains(word))],
        false => [labels.iter().rev().nth(1).copied(), folder],
    };
    let key = Vec::from_iter(words.into_iter().flatten()).join("-");
    let key = key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    if key.is_empty() { "repository".into() } else { key }
}
