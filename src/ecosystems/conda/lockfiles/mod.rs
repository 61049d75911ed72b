//! `environment.yml`, explicit lists, `conda-lock.yml` and `pixi.lock`. What they take from PyPI is handed on.

mod environment;
mod locks;

use std::collections::{BTreeMap, BTreeSet};

use rattler_conda_types::MatchSpec;
use serde::Serialize;

use super::spelling::{NOARCH, is_folder, package_of};
use crate::digest::Digest;
use crate::error::Result;
use crate::resolve::lockfile::{Fit, Reading, Sample, Unserved, index_url, wrong};
use crate::resolve::{Asked, Inputs};
use crate::source_file::SourceFile;

const ENTRY_LIMIT: usize = 50_000;

type Reader = fn(&SourceFile, &mut Lockfile) -> Result<()>;

pub struct CondaInputs {
    /// The list's.
    pub subdirs: BTreeSet<String>,
    /// Each under its spelling in the allowlist.
    pub lockfiles: Vec<(String, Lockfile)>,
}

#[derive(Default)]
pub struct Lockfile {
    pub place: String,
    /// Names or URLs.
    pub channels: Vec<String>,
    /// To be solved together.
    pub specs: Vec<Wanted>,
    /// Of the specs, in bytes of memory.
    weight: usize,
    pub files: Vec<Exact>,
    /// The list's subdirs, and the others that the file has packages for.
    subdirs: BTreeSet<String>,
    others: BTreeSet<String>,
    /// Lines of a requirements file, each by its line in this one.
    for_pip: BTreeMap<usize, String>,
    reading: Reading,
}

pub struct Wanted {
    /// Without its channel.
    pub spec: MatchSpec,
    pub channel: Option<String>,
    pub place: String,
}

/// A file that is named by its URL.
#[derive(Default, Serialize)]
pub struct Exact {
    /// Its URL, without a login.
    pub channel: String,
    /// `SUBDIR/FILE`
    pub path: String,
    pub sha256: Option<Digest>,
    pub md5: Option<String>,
    #[serde(skip)]
    pub place: String,
}

impl Inputs for CondaInputs {
    fn fit(&self, sample: &Sample) -> Fit {
        reader(sample).map_or(Fit::No, |_| Fit::ByText)
    }

    fn read(&mut self, entry: &str, sample: Sample, reading: Reading) -> Result<()> {
        let (reader, place) = (reader(&sample).expect("it fits"), sample.file.path.display().to_string());
        let mut lockfile = Lockfile { place, subdirs: self.subdirs.clone(), reading, ..Lockfile::default() };
        reader(&sample.into_file(), &mut lockfile).map_err(|error| lockfile.reading.explain(error))?;
        if !lockfile.others.is_empty() && lockfile.files.iter().all(|file| file.path.starts_with(NOARCH)) {
            let (others, own) =
                (Vec::from_iter(lockfile.others).join(", "), Vec::from_iter(lockfile.subdirs).join(", "));
            return Err(wrong(
                &lockfile.place,
                format!("this is for {others}, and the list for {own}. Give --platform"),
            ));
        }
        self.lockfiles.push((entry.to_owned(), lockfile));
        Ok(())
    }

    fn handed_on(&mut self) -> Option<String> {
        let (mut text, mut number) = (String::new(), 1);
        for (own, line) in std::mem::take(&mut self.lockfiles.last_mut()?.1.for_pip) {
            text += &("\n".repeat(own - number) + &line);
            number = own;
        }
        Some(text).filter(|text| !text.is_empty())
    }

    fn entry_count(&self) -> usize {
        self.lockfiles.iter().map(|(_, it)| it.specs.len() + it.files.len() + it.weight / 1024).sum()
    }

    fn readings(&self) -> Vec<&Reading> {
        self.lockfiles.iter().map(|(_, lockfile)| &lockfile.reading).collect()
    }
}

fn reader(sample: &Sample) -> Option<Reader> {
    let has = |key| sample.has_key(&[key], ':');
    if sample.file.text.lines().any(|line| line.trim() == "@EXPLICIT") {
        Some(locks::explicit)
    } else if sample.first_line().starts_with('{') || has("services") {
        None
    } else if has("environments") && has("packages") {
        Some(locks::pixi)
    } else if has("metadata") && has("package") {
        Some(locks::conda_lock)
    } else {
        has("dependencies").then_some(environment::read)
    }
}

impl Lockfile {
    /// All that its pins depend on.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let specs = self.specs.iter().map(|it| Asked::line(&(&self.channels, &it.channel, it.spec.to_string())));
        specs.chain(self.files.iter().map(Asked::line))
    }

    /// Whether the list is for this subdir.
    fn takes(&mut self, subdir: &str) -> bool {
        let is_taken = subdir == NOARCH || self.subdirs.contains(subdir);
        self.others.extend((!is_taken && is_folder(subdir) && self.others.len() < 20).then(|| subdir.to_owned()));
        is_taken
    }

    /// The hashes are in hex, or empty.
    fn skip_url(&mut self, place: &str, entry: &str, sha256: &str, md5: &str) {
        let stated = [("sha256", sha256), ("md5", md5)].into_iter().filter(|(_, hex)| !hex.is_empty());
        let hashes = Vec::from_iter(stated.map(|(algorithm, hex)| format!("{algorithm}:{hex}")));
        self.reading.skip_with_hashes(place, entry, Unserved::Url, &hashes);
    }

    /// The hashes are in hex, or empty.
    fn add_file(&mut self, place: &str, address: &str, sha256: &str, md5: &str) -> Result<()> {
        let Some(mut url) = index_url(address).map(super::channels::without_token) else {
            self.reading.skip(place, address, if address.contains("git+") { Unserved::Git } else { Unserved::Local });
            return Ok(());
        };
        if url.path().ends_with(".whl") {
            self.skip_url(place, url.as_str(), sha256, md5);
            return Ok(());
        }
        let whole = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
        let [file, subdir, channel] = Vec::from_iter(whole.rsplitn(3, '/'))[..] else {
            return Err(not_a_package(place));
        };
        if package_of(file).is_none() || !is_folder(subdir) {
            return Err(not_a_package(place));
        }
        if self.files.len() == ENTRY_LIMIT {
            return Err(wrong(place, format!("a lock may have {ENTRY_LIMIT} packages at most")));
        }
        if self.takes(subdir) {
            url.set_path(&format!("{channel}/"));
            let sha256 = Some(sha256)
                .filter(|hex| !hex.is_empty())
                .map(str::parse)
                .transpose()
                .map_err(|why| wrong(place, why))?;
            let (path, md5) =
                (format!("{subdir}/{file}"), Some(md5.to_ascii_lowercase()).filter(|hex| !hex.is_empty()));
            self.files.push(Exact { channel: url.into(), path, sha256, md5, place: place.to_owned() });
        }
        Ok(())
    }

    /// Entries that share a line, as in `[a, b]`, take the lines after it.
    fn add_for_pip(&mut self, line: usize, requirement: &str) {
        let last = self.for_pip.last_key_value().map_or(0, |(last, _)| *last);
        self.for_pip.insert(line.max(last + 1), requirement.replace('\n', " "));
    }
}

fn not_a_package(place: &str) -> crate::error::Error {
    wrong(
        place,
        "this URL does not end in SUBDIR/NAME-VERSION-BUILD.conda or .tar.bz2. Write the file again with its tool",
    )
}
