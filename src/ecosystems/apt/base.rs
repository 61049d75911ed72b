//! What is installed in an image, and where it takes packages from.
//!
//! A base is a dpkg status file. The one that `--base IMAGE` writes has fewer fields, and the image's sources too.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use deb822_fast::borrowed::{BorrowedParagraph, parse_borrowed};

use super::index::one_line;
use super::relation::Facts;
use super::spelling::parse_name;
use super::upstream::Source;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::resolve::Inputs;
use crate::resolve::lockfile::{Fit, Reading, Sample};
use crate::source_file::SourceFile;
use crate::text::{clip, printable};

const FORMAT_VERSION: &str = "1";
/// Parsed, a short line or relation takes a hundred times its size. A desktop's file has a tenth of each.
const LINE_LIMIT: usize = 1_000_000;
const RELATION_LIMIT: usize = 500_000;
const SIZE_LIMIT: usize = 64 << 20;
/// What locking reads of an installed package.
const FIELDS: [&str; 9] =
    ["Package", "Status", "Architecture", "Version", "Provides", "Pre-Depends", "Depends", "Conflicts", "Breaks"];

#[derive(Default)]
pub struct Base {
    pub arch: String,
    /// `None` for a bare status file, which does not say.
    pub sources: Option<Vec<Source>>,
    pub installed: BTreeMap<String, Facts>,
}

/// A list's bases, and the status files among its `lockfiles`. Each is under its entry.
#[derive(Default)]
pub struct AptInputs {
    pub bases: BTreeMap<String, Base>,
    pub lockfiles: BTreeMap<String, Base>,
    readings: Vec<Reading>,
}

impl Inputs for AptInputs {
    fn fit(&self, sample: &Sample) -> Fit {
        if sample.has_key(&["Package"], ':') && sample.has_key(&["Status"], ':') { Fit::ByText } else { Fit::No }
    }

    fn read(&mut self, entry: &str, sample: Sample, mut reading: Reading) -> Result<()> {
        self.lockfiles.insert(entry.to_owned(), Base::parse(&sample.into_file(), &mut reading)?);
        self.readings.push(reading);
        Ok(())
    }

    fn read_base(&mut self, entry: &str, path: &Path) -> Result<()> {
        let mut reading = Reading::default();
        self.bases.insert(entry.to_owned(), Base::parse(&reading.open(path)?, &mut reading)?);
        self.readings.push(reading);
        Ok(())
    }

    fn entry_count(&self) -> usize {
        self.bases.values().chain(self.lockfiles.values()).map(|it| it.installed.len()).sum()
    }

    fn readings(&self) -> Vec<&Reading> {
        self.readings.iter().collect()
    }
}

impl Base {
    fn parse(file: &SourceFile, reading: &mut Reading) -> Result<Self> {
        let place = file.path.display().to_string();
        let wrong = |why: &str| {
            let advice = "Give a copy of /var/lib/dpkg/status, or write it again with `door allow --base IMAGE`";
            Error::usage(format!("{place}: {}. {advice}", printable(clip(why, 300))))
        };
        let paragraphs = paragraphs(&file.text).map_err(|why| wrong(&why))?;
        let mut base = Self::default();
        if let Some(version) = paragraphs.iter().find_map(|paragraph| paragraph.get_single("Door-Base")) {
            if version.trim() != FORMAT_VERSION {
                return Err(wrong(&format!("this door reads bases of version {FORMAT_VERSION}, not {version}")));
            }
            let sources = paragraphs.iter().filter(|paragraph| paragraph.get("Upstream").is_some());
            let source = |paragraph: &BorrowedParagraph<'_>| Source {
                upstream: text(paragraph, "Upstream"),
                suite: text(paragraph, "Suite"),
                components: text(paragraph, "Components").split_whitespace().map(str::to_owned).collect(),
            };
            base.sources = Some(sources.map(source).collect());
        }
        base.arch = architecture(&paragraphs).ok_or_else(|| wrong("it names no installed package's architecture"))?;
        for paragraph in paragraphs.iter().filter(|paragraph| is_installed(paragraph)) {
            let fields = BTreeMap::from(FIELDS.map(|key| (key, text(paragraph, key))));
            let (name, arch) = (parse_name(&fields["Package"]).map_err(|why| wrong(&why))?, &fields["Architecture"]);
            if !["all", &base.arch].contains(&arch.as_str()) {
                reading.warn(
                    &place,
                    format_args!("packages for {arch} are left out: door locks one architecture for each base"),
                );
                continue;
            }
            let facts = Facts::read(&name, &fields["Version"], &base.arch, |key| &fields[key]);
            base.installed.insert(name.clone(), facts.map_err(|why| wrong(&format!("in {name}, {why}")))?);
        }
        Ok(base)
    }

    /// Of all that locking reads, so that how the file was saved makes no difference.
    pub fn digest(&self) -> Digest {
        let mut text = format!("{}\n", self.arch);
        for Source { upstream, suite, components } in self.sources.iter().flatten() {
            let _ = writeln!(text, "{upstream} {suite} {}", components.join(" "));
        }
        for Facts { name, version, provides, needs, excludes } in self.installed.values() {
            let relations = provides.iter().chain(needs.iter().flatten()).chain(excludes);
            let relations = Vec::from_iter(relations.map(|relation| relation.text.as_str()));
            let _ = writeln!(text, "{name} {version} {}", relations.join(","));
        }
        Digest::of(text)
    }
}

/// The file for an image with this status file and these sources. It names upstreams by their keys, and has no URL.
pub fn describe(image: &str, status: &str, sources: &[Source]) -> Result<String, String> {
    let mut paragraphs = paragraphs(status)?;
    paragraphs.retain(is_installed);
    paragraphs.sort_by_cached_key(|paragraph| text(paragraph, "Package"));
    let mut file = format!("# Written by `door allow --base`. Commit it.\nDoor-Base: {FORMAT_VERSION}\n");
    let _ = writeln!(file, "Image: {}", one_line(&[image]));
    for Source { upstream, suite, components } in sources {
        let _ = write!(file, "\nUpstream: {upstream}\nSuite: {suite}\n");
        file.extend((!components.is_empty()).then(|| format!("Components: {}\n", components.join(" "))));
    }
    for paragraph in &paragraphs {
        file.push('\n');
        file.extend(FIELDS.iter().filter_map(|key| Some(format!("{key}: {}\n", one_line(paragraph.get(key)?)))));
    }
    Ok(file)
}

/// That of the image with this status file.
pub fn architecture_of(status: &str) -> Option<String> {
    architecture(&paragraphs(status).ok()?)
}

fn paragraphs(status: &str) -> Result<Vec<BorrowedParagraph<'_>>, String> {
    let count = |byte| memchr::memchr_iter(byte, status.as_bytes()).count();
    if status.len() > SIZE_LIMIT || count(b'\n') > LINE_LIMIT || count(b',') + count(b'|') > RELATION_LIMIT {
        return Err(format!("it is over the limit of 64 MiB, {LINE_LIMIT} lines or {RELATION_LIMIT} relations"));
    }
    parse_borrowed(status).map_err(|why| clip(&why.to_string(), 200).to_owned())
}

fn architecture(paragraphs: &[BorrowedParagraph<'_>]) -> Option<String> {
    let built = paragraphs.iter().filter(|it| is_installed(it) && !["all", ""].contains(&&*text(it, "Architecture")));
    built.min_by_key(|paragraph| text(paragraph, "Package") != "dpkg").map(|paragraph| text(paragraph, "Architecture"))
}

/// One that was removed may have left its configuration, and so its entry.
fn is_installed(paragraph: &BorrowedParagraph<'_>) -> bool {
    let status = text(paragraph, "Status");
    !matches!(status.rsplit(' ').next(), Some("" | "config-files" | "not-installed"))
}

fn text(paragraph: &BorrowedParagraph<'_>, key: &str) -> String {
    paragraph.get(key).map(one_line).unwrap_or_default()
}
