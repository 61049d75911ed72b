//! The locks of npm, pnpm and Yarn, and a project's `package.json`.

mod package_lock;
mod pnpm;
mod yarn;

use serde::Serialize;
use url::Url;

use super::NPM;
use super::bounded::ENTRY_LIMIT;
use super::manifest::{Need, wishes};
use super::pick::Want;
use super::spelling::{Source, Wish, file_name, parse_name, parse_version};
use super::upstream::integrity;
use crate::config::Upstream;
use crate::digest::stated::Checksum;
use crate::error::Result;
use crate::model::{DEFAULT_UPSTREAM, Via};
use crate::resolve::lockfile::{Fit, Reading, Sample, Unserved, index_url, wrong};
use crate::resolve::{Inputs, Job};
use crate::source_file::SourceFile;
use crate::text::{clip, printable};

const PROJECT_KEYS: [&str; 4] = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
const PROJECT_LIMIT: usize = 4 << 20;

type Reader = fn(&SourceFile, &mut Lockfile) -> Result<()>;

/// Each under its spelling in the allowlist.
#[derive(Default)]
pub struct NpmInputs(Vec<(String, Lockfile)>);

#[derive(Default)]
struct Lockfile {
    entries: Vec<Entry>,
    reading: Reading,
}

/// A package from a registry. What is serialised is what a lock's freshness depends on.
#[derive(Serialize)]
pub struct Entry {
    name: String,
    /// In a lock, one version.
    wish: String,
    is_locked: bool,
    /// Whether its client passes it over on another platform.
    is_optional: bool,
    hashes: Vec<Checksum>,
    /// Its registry's address, without credentials.
    #[serde(skip)]
    registry: Option<Url>,
    #[serde(skip)]
    place: String,
}

/// An entry as a lock has it.
#[derive(Default)]
struct Locked<'a> {
    name: &'a str,
    version: &'a str,
    /// Empty where the lock leaves it to the client's registry.
    resolved: &'a str,
    integrity: &'a str,
    is_optional: bool,
}

impl NpmInputs {
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.0.iter().flat_map(|(file, lockfile)| lockfile.entries.iter().map(move |entry| (file, entry)))
    }
}

impl Inputs for NpmInputs {
    fn fit(&self, sample: &Sample) -> Fit {
        reader(sample).map_or(Fit::No, |_| Fit::ByFirstLine)
    }

    fn read(&mut self, entry: &str, sample: Sample, reading: Reading) -> Result<()> {
        let (reader, mut lockfile) = (reader(&sample).expect("it fits"), Lockfile { entries: Vec::new(), reading });
        reader(&sample.into_file(), &mut lockfile).map_err(|error| lockfile.reading.explain(error))?;
        self.0.push((entry.to_owned(), lockfile));
        Ok(())
    }

    fn entry_count(&self) -> usize {
        self.0.iter().map(|(_, it)| it.entries.len()).sum()
    }

    fn readings(&self) -> Vec<&Reading> {
        self.0.iter().map(|(_, lockfile)| &lockfile.reading).collect()
    }
}

fn reader(sample: &Sample) -> Option<Reader> {
    let has = |key: &str| sample.file.text.contains(&format!("\"{key}\""));
    if sample.first_line().starts_with('{') {
        let is_project = PROJECT_KEYS.into_iter().any(has) && !has("services") && !has("_meta");
        return if has("lockfileVersion") { Some(package_lock::read) } else { is_project.then_some(project) };
    }
    if sample.has_key(&["lockfileVersion"], ':') {
        Some(pnpm::read)
    } else if sample.has_key(&["__metadata"], ':') {
        Some(yarn::read_berry)
    } else {
        sample.file.text.lines().take(20).any(|line| line.trim() == "# yarn lockfile v1").then_some(yarn::read_classic)
    }
}

/// With no lock, its ranges are followed as a client would follow them today.
fn project(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let place = file.path.display().to_string();
    if file.text.len() > PROJECT_LIMIT {
        return Err(wrong(&place, "a package.json may have 4 MiB at most"));
    }
    let json: serde_json::Value = serde_json::from_str(&file.text).map_err(|why| not_json(file, &why))?;
    for key in ["workspaces", "overrides", "resolutions"].into_iter().filter(|key| json.get(key).is_some()) {
        lockfile
            .reading
            .warn(&place, format!("`{key}` is not followed. Give the project's lock in place of this file"));
    }
    for (key, (written, wanted)) in
        PROJECT_KEYS.iter().flat_map(|key| wishes(&json[key]).into_iter().map(move |it| (key, it)))
    {
        let Source::Registry(name, wish) = Source::of(&written, &wanted) else {
            lockfile.skip(&place, &written, &wanted);
            continue;
        };
        let name = Wish::parse(wish).and_then(|_| parse_name(name)).map_err(|why| wrong(&place, why))?;
        let (is_optional, place) = (*key == "optionalDependencies", place.clone());
        lockfile.entries.push(Entry {
            name,
            wish: wish.into(),
            is_locked: false,
            is_optional,
            hashes: Vec::new(),
            registry: None,
            place,
        });
    }
    Ok(())
}

/// The parser's own words may quote a value.
fn not_json(file: &SourceFile, error: &serde_json::Error) -> crate::error::Error {
    let why = match error.is_data() && !error.to_string().contains("over the limit") {
        true => "this value is not of the type that npm writes".to_owned(),
        false => error.to_string(),
    };
    let advice =
        if file.text.contains("\n<<<<<<<") { "Resolve its merge conflict" } else { "Write the file again with npm" };
    wrong(&format!("{}:{}", file.path.display(), error.line()), format!("{why}. {advice}"))
}

impl Lockfile {
    fn add(
        &mut self,
        place: &str,
        Locked { name, version, resolved, integrity: stated, is_optional }: Locked<'_>,
    ) -> Result<()> {
        let address = resolved.split('#').next().unwrap_or_default();
        let registry = index_url(address).and_then(|url| registry_of(url, name, version));
        // Old releases of pnpm leave the registry's own address out.
        let is_relative = !address.contains(':') && address.starts_with(&format!("{name}/"));
        if !resolved.is_empty() && registry.is_none() && !is_relative {
            self.skip_with_integrity(place, name, resolved, stated)?;
            return Ok(());
        }
        let invalid = |why: String| wrong(place, format!("in {}, {why}", printable(clip(name, 80))));
        let (name, _) = (parse_name(name).map_err(invalid)?, parse_version(version).map_err(invalid)?);
        let hashes = hashes(resolved, stated).map_err(invalid)?;
        if self.entries.len() == ENTRY_LIMIT {
            return Err(wrong(place, format!("a lock may have {ENTRY_LIMIT} packages at most")));
        }
        self.entries.push(Entry {
            name,
            wish: version.into(),
            is_locked: true,
            is_optional,
            hashes,
            registry,
            place: place.into(),
        });
        Ok(())
    }

    /// For an entry that comes from `source`, which is no registry.
    fn skip(&mut self, place: &str, name: &str, source: &str) {
        let (why, source) = unserved(name, source);
        self.reading.skip(place, &format!("{name} {source}"), why);
    }

    fn skip_with_integrity(&mut self, place: &str, name: &str, source: &str, stated: &str) -> Result<()> {
        let (why, address) = unserved(name, source);
        let hashes = if why == Unserved::Url { hashes(source, stated) } else { Ok(Vec::new()) };
        let hashes = hashes.map_err(|why| wrong(place, format!("in {}, {why}", printable(clip(name, 80)))))?;
        let hashes = Vec::from_iter(hashes.iter().map(|hash| format!("{}:{}", hash.algorithm(), hash.hex())));
        self.reading.skip_with_hashes(place, &format!("{name} {address}"), why, &hashes);
        Ok(())
    }
}

fn hashes(resolved: &str, stated: &str) -> Result<Vec<Checksum>, String> {
    // Yarn 1 puts a SHA-1 there.
    let fragment = resolved.split_once('#').map(|(_, hex)| hex).filter(|hex| hex.len() == 40);
    Ok(integrity(stated)?.into_iter().chain(fragment.and_then(|hex| Checksum::new("sha1", hex))).collect())
}

/// Why no registry serves `source`, and how a rule would spell it.
fn unserved(name: &str, source: &str) -> (Unserved, String) {
    let short = source.strip_prefix("github:").or((!source.contains(':')).then_some(source));
    let is_git = source.starts_with("git") || source.split('#').next().is_some_and(|url| url.ends_with(".git"));
    match (Source::of(name, source), short) {
        (Source::Local, _) => (Unserved::Local, source.to_owned()),
        _ if source.starts_with("workspace:") => (Unserved::Local, source.to_owned()),
        (_, Some(path)) => (Unserved::Git, format!("https://github.com/{path}")),
        _ if is_git => (Unserved::Git, source.replace("#commit=", "#")),
        _ if source.starts_with("http") => (Unserved::Url, source.split('#').next().unwrap_or_default().to_owned()),
        _ => (Unserved::Other("comes from a protocol that door does not know. Give the project's lock"), source.into()),
    }
}

/// The address of the registry, if `url` is where one keeps this version.
fn registry_of(mut url: Url, name: &str, version: &str) -> Option<Url> {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8().ok()?.into_owned();
    let file_below = |folder: &str| {
        path.split_once(&format!("/{name}/{folder}/")).filter(|(_, file)| file.ends_with(&file_name(name, version)))
    };
    // cnpm's registries and GitHub's have layouts of their own.
    let (root, _) =
        file_below("-").or(file_below("download")).or(path.split_once(&format!("/download/{name}/{version}/")))?;
    url.set_path(&format!("{root}/"));
    Some(url)
}

impl Entry {
    pub fn want(&self, file: &str, job: &Job) -> Result<Want> {
        let wish = Wish::parse(&self.wish).map_err(|why| wrong(&self.place, why))?;
        Ok(Want {
            need: if self.is_optional { Need::Optional } else { Need::Required },
            follows: !self.is_locked,
            hashes: self.hashes.clone(),
            upstream: self.registry.as_ref().and_then(|url| upstream_for(url, file, job)),
            ..Want::new(&self.name, wish, Via::Lockfile(file.to_owned()), self.place.clone())
        })
    }
}

fn upstream_for(url: &Url, file: &str, job: &Job) -> Option<String> {
    let is_there = |upstream: &Upstream| {
        upstream.url.as_str().trim_end_matches('/') == url.as_str().trim_end_matches('/') || upstream.answers_to(url)
    };
    let mut own = job.session.config.upstream.registries().filter(|(ecosystem, ..)| *ecosystem == NPM);
    let key = own.find(|(.., upstream)| is_there(upstream)).map(|(_, key, _)| key.clone());
    if key.is_none() && !NPM.info().usual_hosts.contains(&url.authority()) {
        job.warn(format!(
            "{file} takes packages from {}, which no upstream answers to, so they come from `{DEFAULT_UPSTREAM}`. Add it \
             to `aliases`, or the client will not find them",
            url.authority()
        ));
    }
    key
}
