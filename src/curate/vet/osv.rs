//! Advisories in the OSV format: <https://ossf.github.io/osv-schema/>.

mod headers;
mod version;
mod wording;

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use self::version::Version;
use crate::error::{AtPath, Error, Result};
use crate::model::{Ecosystem, Package};

/// The largest record. Real ones reach a few MiB.
const RECORD_LIMIT: u64 = 64 << 20;
/// Of its objects, and of its commas. Parsed, a short one takes many times its size.
const OBJECT_LIMIT: usize = 2_000_000;
const ITEM_LIMIT: usize = 5_000_000;
/// The most bytes of a field that says what kind of fault it is, in tags or in words.
const FIELD_LIMIT: usize = 1 << 20;
/// Files that may hold records, and are not read.
const OTHER_FORMATS: [&str; 12] =
    [".yaml", ".yml", ".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".zst", ".part", ".jsonl", ".ndjson"];
/// "Hidden functionality", and "embedded malicious code" with its kinds.
const MALWARE_WEAKNESSES: [&str; 8] =
    ["CWE-912", "CWE-506", "CWE-507", "CWE-508", "CWE-509", "CWE-510", "CWE-511", "CWE-512"];

#[derive(Deserialize)]
pub struct Record {
    pub id: String,
    summary: Option<String>,
    details: Option<String>,
    pub aliases: Option<Vec<String>>,
    withdrawn: Option<String>,
    affected: Option<Vec<Affected>>,
    database_specific: Option<Box<RawValue>>,
    /// Whether it tells of malware, whichever of its packages is asked about.
    #[serde(skip)]
    verdict: std::cell::OnceCell<bool>,
}

#[derive(Deserialize)]
pub struct Affected {
    package: Option<Name>,
    ranges: Option<Vec<Range>>,
    versions: Option<Vec<String>>,
    database_specific: Option<Box<RawValue>>,
    /// Parsed once, since each range and each pin asks.
    #[serde(skip)]
    last_known: std::cell::OnceCell<Option<(String, bool)>>,
}

#[derive(Deserialize)]
struct Name {
    ecosystem: String,
    name: String,
}

#[derive(Deserialize)]
struct Range {
    #[serde(rename = "type")]
    kind: String,
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    introduced: Option<String>,
    fixed: Option<String>,
    last_affected: Option<String>,
    limit: Option<String>,
}

/// A range's events at one version.
#[derive(Default)]
struct Bound {
    starts: usize,
    ends: usize,
}

/// How a source read.
#[derive(Default)]
pub struct Tally {
    pub records: usize,
    /// The names of the files that are not OSV records.
    pub unreadable: Vec<String>,
    /// Those of them that are cut short, are no JSON or are past a limit, and so may be records.
    pub damaged: Vec<String>,
    /// A link to a folder may lead in a circle.
    seen: HashSet<PathBuf>,
}

impl Tally {
    /// Shows `visit` each record of a folder, a ZIP or one JSON file.
    pub fn read_path(&mut self, path: &Path, visit: &mut impl FnMut(&Record)) -> Result<()> {
        if !path.is_dir() {
            let file = File::open(path).at("read", path).map_err(Error::into_usage)?;
            return self.read_file(file, &path.display().to_string(), visit);
        }
        if !self.seen.insert(path.canonicalize().at("read", path)?) {
            return Ok(());
        }
        for entry in fs::read_dir(path).at("read", path)? {
            let entry = entry.at("read", path)?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
            if name.starts_with('.') {
                continue;
            }
            if path.is_dir() || path.is_file() && (name.ends_with(".json") || name.ends_with(".zip")) {
                self.read_path(&path, visit)?;
            } else if !path.exists() || name.ends_with(".json") || name.ends_with(".zip") {
                self.note_damage(&path.display().to_string());
            } else if OTHER_FORMATS.iter().any(|ending| name.ends_with(ending)) {
                self.unreadable.push(path.display().to_string());
            }
        }
        Ok(())
    }

    pub fn read_file(&mut self, mut file: File, name: &str, visit: &mut impl FnMut(&Record)) -> Result<()> {
        let mut start = Vec::new();
        io::Seek::rewind(&mut file).and_then(|()| (&file).take(2).read_to_end(&mut start)).at("read", name.as_ref())?;
        if start != b"PK" {
            // A failed download may leave an error in JSON.
            match name.to_lowercase().ends_with(".zip") {
                true => self.note_damage(name),
                false => self.read_record(start.chain(file), name, visit),
            }
            return Ok(());
        }
        let Ok(mut archive) = zip::ZipArchive::new(BufReader::new(&file)) else {
            self.note_damage(name);
            return Ok(());
        };
        // What comes before an archive may be another, or the start of the true one.
        let (mut is_whole, mut last_entry) = (archive.offset() == 0, None);
        for index in 0..archive.len() {
            let Ok(member) = archive.by_index(index) else {
                self.note_damage(&format!("member {} of {name}", index + 1));
                continue;
            };
            is_whole &= headers::has_name(&file, member.header_start(), member.name_raw());
            last_entry = last_entry.max(Some(member.central_header_start()));
            let path = String::from_utf8_lossy(member.name_raw()).into_owned();
            let has_ending = |ending: &str| path.to_lowercase().ends_with(ending) && !path.starts_with("__MACOSX/");
            if has_ending(".json") {
                self.read_record(member, &format!("{path} in {name}"), visit);
            } else if OTHER_FORMATS.into_iter().any(has_ending) {
                self.unreadable.push(format!("{path} in {name}"));
            }
        }
        if !is_whole || !last_entry.is_some_and(|start| headers::is_last_entry(&file, start)) {
            self.note_damage(name);
        }
        Ok(())
    }

    fn read_record(&mut self, content: impl Read, name: &str, visit: &mut impl FnMut(&Record)) {
        let mut bytes = Vec::new();
        let read = content.take(RECORD_LIMIT).read_to_end(&mut bytes);
        let count = |byte| memchr::memchr_iter(byte, &bytes).count();
        let is_whole = read.is_ok() && count(b'{') <= OBJECT_LIMIT && count(b',') <= ITEM_LIMIT;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let text = crate::text::json::without_lone_surrogates(&text);
        match is_whole.then(|| serde_json::from_str::<Record>(&text)) {
            Some(Ok(record)) if record.can_be_judged() => {
                self.records += 1;
                visit(&record)
            }
            Some(Err(_)) if !text.contains("\"affected\"") && serde_json::from_str::<IgnoredAny>(&text).is_ok() => {
                self.unreadable.push(name.to_owned())
            }
            _ => self.note_damage(name),
        }
    }

    fn note_damage(&mut self, name: &str) {
        self.damaged.push(name.to_owned());
        self.unreadable.push(name.to_owned());
    }
}

impl Record {
    /// A tag that cannot be read might say that it is malware.
    fn can_be_judged(&self) -> bool {
        let fits = |text: &str| text.len() <= FIELD_LIMIT;
        let is_readable = |tag: &RawValue| fits(tag.get()) && serde_json::from_str::<Value>(tag.get()).is_ok();
        let fields = self.affected.iter().flatten().map(|it| &it.database_specific).chain([&self.database_specific]);
        let mut objects = fields.flatten().filter(|field| field.get().starts_with('{'));
        self.summary.iter().chain(&self.details).all(|text| fits(text))
            && objects.all(|field| written_tags(field).is_some_and(|tags| tags.into_iter().flatten().all(is_readable)))
    }

    /// What it says of each package, by folded name. A withdrawn record says nothing.
    pub fn affected(&self) -> impl Iterator<Item = (Package, &Affected)> {
        self.affected.iter().flatten().filter(|_| self.withdrawn.as_ref().is_none_or(String::is_empty)).filter_map(
            |affected| {
                let Name { ecosystem, name } = affected.package.as_ref()?;
                let family = ecosystem.split(':').next()?;
                let ecosystem = Ecosystem::all().find(|known| known.info().osv_names.contains(&family))?;
                Some((Package::new(ecosystem, &ecosystem.fold(name), None), affected))
            },
        )
    }

    /// Its summary or else its details, on one line.
    pub fn description(&self) -> String {
        match self.summary.as_deref().filter(|summary| !summary.trim().is_empty()) {
            Some(summary) => summary.to_owned(),
            None => Vec::from_iter(self.details.iter().flat_map(|details| details.split_whitespace())).join(" "),
        }
    }

    /// By the OpenSSF's list, GitHub's weaknesses, RustSec's category, or its own description.
    pub fn is_malware(&self, affected: &Affected) -> bool {
        lists(&tags(&affected.database_specific)["categories"], "malicious")
            || *self.verdict.get_or_init(|| self.tells_of_malware())
    }

    fn tells_of_malware(&self) -> bool {
        let own = tags(&self.database_specific);
        [&self.id].into_iter().chain(self.aliases.iter().flatten()).any(|id| id.starts_with("MAL-"))
            || MALWARE_WEAKNESSES.iter().any(|weakness| lists(&own["cwe_ids"], weakness))
            || wording::reports_malware(&self.description())
            // PyPA's and Go's records have no tag, and a summary need not use the word.
            || ["PYSEC-", "GO-"].iter().any(|start| self.id.starts_with(start)) && self.details.as_deref().is_some_and(wording::reports_malware)
    }
}

impl Affected {
    /// With the release of a distribution, as in `Debian:12`.
    pub fn ecosystem(&self) -> &str {
        self.package.as_ref().map_or("", |name| &name.ecosystem)
    }

    /// Each ecosystem's own order decides.
    pub fn includes(&self, package: &Package) -> bool {
        let parse = |text: &str| Version::parse(package.ecosystem, text);
        let Some(version) = parse(package.version_text()) else { return false };
        let past = |(end, is_in): &(String, bool)| parse(end).map(|end| version > end || version == end && !is_in);
        let is_past_the_known = self.last_known().and_then(past).unwrap_or(false);
        self.versions.iter().flatten().any(|listed| parse(listed).as_ref() == Some(&version))
            || self
                .ordered_ranges()
                .any(|range| range.includes(&version, parse) && (range.has_end() || !is_past_the_known))
    }

    pub fn includes_every_version(&self) -> bool {
        let is_open = |event: &Event| matches!(event.introduced.as_deref(), Some("0" | "0.0.0-0"));
        self.ordered_ranges().any(|range| !range.events.is_empty() && range.events.iter().all(is_open))
            && self.last_known().is_none()
    }

    pub fn fixed_in(&self) -> Vec<String> {
        self.ordered_ranges().flat_map(|range| &range.events).filter_map(|event| event.fixed.clone()).collect()
    }

    /// Where no version has a fix, GitHub leaves the range open and gives its end apart. With whether that is affected.
    fn last_known(&self) -> Option<&(String, bool)> {
        let read = || {
            let tags = tags(&self.database_specific);
            let end = tags["last_known_affected_version_range"].as_str()?.trim().strip_prefix('<')?;
            Some((end.trim_start_matches('=').trim().to_owned(), end.starts_with('=')))
        };
        self.last_known.get_or_init(read).as_ref()
    }

    fn ordered_ranges(&self) -> impl Iterator<Item = &Range> {
        self.ranges.iter().flatten().filter(|range| range.kind != "GIT")
    }
}

impl Range {
    fn has_end(&self) -> bool {
        self.events.iter().any(|event| event.fixed.is_some() || event.last_affected.is_some())
    }

    /// Events come in any order. A bound that cannot be read widens the range, so that no match is lost.
    fn includes(&self, version: &Version, parse: impl Fn(&str) -> Option<Version> + Copy) -> bool {
        let all =
            |field: fn(&Event) -> &Option<String>| self.events.iter().filter_map(move |event| field(event).as_deref());
        // `None` sorts before every version, as "0" must, pre-releases of 0 included.
        let starts = all(|event| &event.introduced).map(|text| parse(text).filter(|_| text != "0"));
        let mut bounds: BTreeMap<_, Bound> = BTreeMap::new();
        starts.for_each(|start| bounds.entry(start).or_default().starts += 1);
        let lasts = all(|event| &event.last_affected).filter_map(parse).filter(|last| last < version);
        for end in all(|event| &event.fixed).filter_map(parse).chain(lasts) {
            bounds.entry(Some(end)).or_default().ends += 1;
        }
        let passed = bounds.iter().take_while(|(at, _)| at.as_ref() <= Some(version));
        let is_affected = passed.fold(false, |was_affected, (_, bound)| bound.leaves_affected(was_affected));
        // A start that cannot be read may lie after any end but the last.
        let is_affected = is_affected
            || all(|event| &event.introduced).any(|text| text != "0" && parse(text).is_none()) && {
                let passed = bounds.iter().filter(|(at, _)| at.as_ref() <= Some(version));
                passed.map(|(_, bound)| bound.ends).sum::<usize>() < all(|event| &event.introduced).count()
            };
        let mut limits = all(|event| &event.limit).map(parse).peekable();
        let is_within = limits.peek().is_none() || limits.any(|limit| limit.is_none_or(|limit| *version < limit));
        is_within && is_affected
    }
}

impl Bound {
    /// An end first closes the stretch that leads up to it. Only one that is left over cancels a start at its version.
    fn leaves_affected(&self, was_affected: bool) -> bool {
        self.starts > self.ends.saturating_sub(usize::from(was_affected))
    }
}

fn lists(list: &Value, word: &str) -> bool {
    list == word || list.as_array().is_some_and(|list| list.iter().any(|item| item == word))
}

/// Only those that are used, since another may be large.
fn written_tags(field: &RawValue) -> Option<[Option<&RawValue>; 3]> {
    #[derive(Deserialize)]
    struct Tags<'a> {
        #[serde(borrow)]
        cwe_ids: Option<&'a RawValue>,
        categories: Option<&'a RawValue>,
        last_known_affected_version_range: Option<&'a RawValue>,
    }
    let tags: Tags<'_> = serde_json::from_str(field.get()).ok()?;
    Some([tags.cwe_ids, tags.categories, tags.last_known_affected_version_range])
}

fn tags(field: &Option<Box<RawValue>>) -> Value {
    let parse = |raw: Option<&RawValue>| serde_json::from_str::<Value>(raw?.get()).ok();
    let [cwe_ids, categories, last_known] = field.as_deref().and_then(written_tags).unwrap_or_default().map(parse);
    serde_json::json!({"cwe_ids": cwe_ids, "categories": categories, "last_known_affected_version_range": last_known})
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ranges_follow_each_ecosystems_order() {
        let two_ranges = "fixed=2.1 introduced=1.0 introduced=2.0 fixed=1.5";
        for (package, events, expected) in [
            ("pypi:a==1.9", "introduced=0 fixed=1.10", true),
            ("pypi:a==1.10.0", "introduced=0 fixed=1.10", false),
            ("pypi:a==1.10rc1", "introduced=0 fixed=1.10", true),
            ("pypi:a==0.dev1", "introduced=0", true),
            ("pypi:a==1!0.1", "introduced=0 fixed=2", false),
            ("pypi:a==2.0+cpu", "introduced=1 last_affected=2.0", true),
            ("pypi:a==2.0.post1", "introduced=1 last_affected=2.0", false),
            ("pypi:a==0.9", two_ranges, false),
            ("pypi:a==1.2", two_ranges, true),
            ("pypi:a==1.7", two_ranges, false),
            ("pypi:a==2.0", two_ranges, true),
            ("pypi:a==2.1", two_ranges, false),
            ("pypi:a==2.0", "introduced=1 fixed=2.0 introduced=2.0", true),
            ("pypi:a==2.0", "introduced=2.0 introduced=1 fixed=2.0", true),
            ("pypi:a==2.0", "introduced=1 fixed=2.0 introduced=2.0 fixed=2.0", false),
            ("cargo:a@1.2.0", "introduced=0.0.0-0 fixed=1.1.5 introduced=1.2.0 fixed=1.2.0", false),
            ("cargo:a@1.3.0", "introduced=0.0.0-0 fixed=1.1.5 introduced=1.2.0 fixed=1.2.0", false),
            ("pypi:a==2.0", "introduced=2.0 last_affected=2.0", true),
            ("pypi:a==2.1", "introduced=2.0 last_affected=2.0", false),
            ("pypi:a==2.5", "introduced=1 last_affected=2 introduced=2 last_affected=3", true),
            ("pypi:a==2.5", "introduced=2 last_affected=2 introduced=2 last_affected=3", true),
            ("pypi:a==3.5", "introduced=1 last_affected=2 introduced=2 last_affected=3", false),
            ("pypi:a==3", "introduced=0 fixed=someday", true),
            ("pypi:a==3", "introduced=0 limit=2", false),
            ("pypi:a==3", "introduced=0 limit=*", true),
            ("cargo:a@0.10.0", "introduced=0.0.0-0 fixed=0.9.1", false),
            ("cargo:a@1.0.0-rc.1", "introduced=0 fixed=1.0.0", true),
            ("cargo:a@1.0.0+spec-2", "introduced=0 last_affected=1.0.0", true),
            ("cargo:a@1.2.0", "introduced=0 fixed=1.2", false),
        ] {
            let events = events.split(' ').filter_map(|event| event.split_once('='));
            let events: Vec<_> = events.map(|(kind, version)| json!({ kind: version })).collect();
            let affected: Affected =
                serde_json::from_str(&json!({"ranges": [{"type": "ECOSYSTEM", "events": events}]}).to_string())
                    .unwrap();
            assert_eq!(affected.includes(&package.parse().unwrap()), expected, "{package} in {events:?}");
        }
    }

    #[test]
    fn listed_versions_match_in_any_spelling_and_commits_never_do() {
        let json = json!({"versions": ["1.0"], "ranges": [{"type": "GIT", "events": [{"introduced": "0"}]}]});
        let affected: Affected = serde_json::from_str(&json.to_string()).unwrap();
        assert!(affected.includes(&"pypi:a==1.0.0".parse().unwrap()));
        assert!(!affected.includes(&"pypi:a==1.0.1".parse().unwrap()));
    }
}
