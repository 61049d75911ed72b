//! Reads an upstream's sparse index: a crate's lines, and the `config.json` that says where downloads are.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use semver::{BuildMetadata, Version, VersionReq};
use serde::Deserialize;
use url::Url;

use super::{fold, parse_name, prefix};
use crate::digest::Digest;
use crate::ecosystems::CARGO;
use crate::model::Package;
use crate::text::clip;

/// Cargo skips lines with a later `v`.
const NEWEST_SCHEMA: u32 = 2;
const LINE_LIMIT: usize = 4 << 20;
/// The most memory that one crate's versions may come to. Parsed, a line can be thirty times its text.
const WEIGHT_LIMIT: usize = 256 << 20;

/// One version of a crate.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// The upstream's line, byte for byte, without its line ending.
    pub line: String,
    /// Spelt as the index spells it.
    pub name: String,
    pub version: Version,
    pub sha256: Digest,
    pub yanked: bool,
    pub uploaded: Option<Timestamp>,
    /// About how many bytes its [`Needs`] take.
    pub needs_weight: usize,
}

/// The rest of a line. Most versions are never looked at, so it stays text until one is.
#[derive(Default)]
pub struct Needs {
    pub dependencies: Vec<Dependency>,
    /// `features` and `features2` together.
    pub features: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Dependency {
    /// What features call it. [`Dependency::crate_name`] is what the index calls it.
    pub name: String,
    package: Option<String>,
    pub req: VersionReq,
    #[serde(default, deserialize_with = "null_as_default")]
    pub features: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub optional: bool,
    #[serde(default = "yes")]
    pub default_features: bool,
    #[serde(default, deserialize_with = "null_as_default")]
    pub kind: Kind,
    /// The index that it comes from, where that is not this one.
    pub registry: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Dev,
    Build,
    #[default]
    #[serde(other)]
    Normal,
}

/// An index's `config.json`.
#[derive(Debug, Clone, Deserialize)]
pub struct IndexConfig {
    dl: String,
    /// Whether downloads need the index's credentials too.
    #[serde(default, rename = "auth-required", deserialize_with = "null_as_default")]
    pub auth_required: bool,
}

#[derive(Deserialize)]
struct Line {
    name: String,
    vers: Version,
    cksum: Digest,
    deps: Option<Vec<Dependency>>,
    features: Option<BTreeMap<String, Vec<String>>>,
    features2: Option<BTreeMap<String, Vec<String>>>,
    yanked: Option<bool>,
    pubtime: Option<String>,
    v: Option<u32>,
}

/// Where a valid name's file is, below the index's root.
pub fn path(name: &str) -> String {
    format!("{}/{name}", prefix(name)).to_ascii_lowercase()
}

/// The lines of `name` that cargo would use, each version once. It is an error if there are only others.
pub fn parse(name: &str, body: &[u8]) -> Result<Vec<Entry>, String> {
    let text = str::from_utf8(body).map_err(|_| "it is not UTF-8 text")?;
    let (name, mut seen) = (fold(name), HashSet::new());
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
    let (mut entries, mut fault, mut weight) = (Vec::new(), None, 0);
    for line in lines {
        if line.len() > LINE_LIMIT {
            return Err("one of its lines is over the limit of 4 MiB".into());
        }
        match Entry::parse(line) {
            Ok(entry) if fold(&entry.name) != name => fault = Some(format!("it lists {}", entry.name)),
            Ok(entry) if seen.insert(Version { build: BuildMetadata::EMPTY, ..entry.version.clone() }) => {
                weight += entry.weight() + entry.needs_weight;
                if weight > WEIGHT_LIMIT {
                    return Err("its versions are over the limit of 256 MiB of memory".into());
                }
                entries.push(entry);
            }
            Ok(_) => {}
            Err(why) => fault = Some(why),
        }
    }
    fault.filter(|_| entries.is_empty()).map_or(Ok(entries), Err)
}

impl Entry {
    pub fn parse(line: &str) -> Result<Self, String> {
        Self::read(line).map(|(entry, _)| entry)
    }

    pub fn needs(&self) -> Needs {
        Self::read(&self.line).map(|(_, needs)| needs).unwrap_or_default()
    }

    fn read(line: &str) -> Result<(Self, Needs), String> {
        let read: Line = serde_json::from_str(line)
            .map_err(|why| format!("it is not a cargo index line ({})", clip(&why.to_string(), 200)))?;
        if let Some(schema) = read.v.filter(|schema| *schema > NEWEST_SCHEMA) {
            return Err(format!("it has schema version {schema}, and door reads up to {NEWEST_SCHEMA}"));
        }
        let dependencies = read.deps.unwrap_or_default();
        // These names become paths of further requests.
        for dependency in &dependencies {
            parse_name(dependency.crate_name())?;
        }
        let mut features = read.features.unwrap_or_default();
        for (feature, enables) in read.features2.unwrap_or_default() {
            features.entry(feature).or_default().extend(enables);
        }
        let needs = Needs { dependencies, features };
        let entry = Self {
            line: line.to_owned(),
            name: parse_name(&read.name)?,
            version: read.vers,
            sha256: read.cksum,
            yanked: read.yanked.unwrap_or(false),
            uploaded: read.pubtime.and_then(|time| time.parse().ok()),
            needs_weight: needs.weight(),
        };
        Ok((entry, needs))
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.line.len() + self.name.len()
    }

    pub fn package(&self) -> Package {
        Package::new(CARGO, &self.name, Some(&self.version.to_string()))
    }
}

impl Needs {
    fn weight(&self) -> usize {
        // A string's header, and the least that is allocated for one.
        const TEXT: usize = size_of::<String>() + 32;
        let of_dependency = |dependency: &Dependency| {
            let comparators = dependency.req.comparators.len() * size_of::<semver::Comparator>();
            size_of::<Dependency>() + comparators + TEXT * (1 + dependency.features.len())
        };
        let features: usize = self.features.values().map(|enables| TEXT * (2 + enables.len())).sum();
        features + self.dependencies.iter().map(of_dependency).sum::<usize>()
    }
}

impl Dependency {
    pub fn crate_name(&self) -> &str {
        self.package.as_deref().unwrap_or(&self.name)
    }
}

impl IndexConfig {
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        serde_json::from_str(&encoding_rs::UTF_8.decode_with_bom_removal(body).0)
            .map_err(|why| format!("it is not a cargo index's config.json ({})", clip(&why.to_string(), 200)))
    }

    /// Where a crate is. `name` is valid and spelt as the index spells it; `index` is the index's own URL.
    pub fn download_url(&self, index: &Url, name: &str, version: &str, sha256: Digest) -> Result<Url, String> {
        let markers = [
            ("{crate}", name.to_owned()),
            // Buckets read a raw `+` as a space, and every server decodes this.
            ("{version}", version.replace('+', "%2B")),
            ("{prefix}", prefix(name)),
            ("{lowerprefix}", prefix(name).to_ascii_lowercase()),
            ("{sha256-checksum}", sha256.to_string()),
        ];
        let template = if markers.iter().any(|(marker, _)| self.dl.contains(marker)) {
            self.dl.clone()
        } else {
            format!("{}/{{crate}}/{{version}}/download", self.dl.trim_end_matches('/'))
        };
        let url = markers.iter().fold(template, |url, (marker, value)| url.replace(marker, value));
        index.join(&url).map_err(|why| format!("its `dl` is not a URL ({why})"))
    }
}

fn yes() -> bool {
    true
}

fn null_as_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn line(version: &str, rest: &str) -> String {
        format!(r#"{{"name": "Abc", "vers": "{version}", "cksum": "{}"{rest}}}"#, Digest::of(version))
    }

    #[test]
    fn a_line_gives_its_dependencies_and_both_feature_tables() {
        let rest = r#", "v": 2, "features": {"a": ["b"]}, "features2": {"a": ["dep:c"]}, "pubtime": "soon",
            "deps": [{"name": "c", "package": "real-c", "req": "^1", "kind": null, "features": null}]"#;
        let entry = Entry::parse(&line("1.0.0", rest)).unwrap();
        assert_eq!(entry.needs().features["a"], ["b", "dep:c"]);
        let dependency = &entry.needs().dependencies[0];
        assert_eq!((dependency.crate_name(), dependency.kind), ("real-c", Kind::Normal));
        assert!(dependency.default_features && !dependency.optional && entry.uploaded.is_none());
    }

    #[test]
    fn a_bad_line_is_skipped_unless_there_is_no_other() {
        for bad in [
            "<html>".to_owned(),
            line("1", ""),
            line("2.0.0", r#", "v": 3"#),
            line("2.0.0", r#", "cksum": "twice""#),
            line("2.0.0", r#", "deps": [{"name": "../a", "req": "1"}]"#),
            line("2.0.0", "").replace("Abc", "abd"),
        ] {
            assert!(parse("abc", bad.as_bytes()).is_err(), "{bad}");
            let body = format!("{bad}\n{}\n{}", line("1.0.0", ""), line("1.0.0+again", ""));
            assert_eq!(parse("abc", body.as_bytes()).unwrap(), [Entry::parse(&line("1.0.0", "")).unwrap()]);
        }
    }

    #[test]
    fn dl_is_filled_in_or_else_extended() {
        let (index, digest) = ("https://index.example/i/".parse().unwrap(), Digest::of(""));
        for (dl, url) in [
            ("https://dl.example:443/a", "https://dl.example/a/Abc/1.0.0%2Bb/download".to_owned()),
            ("https://dl.example/a/", "https://dl.example/a/Abc/1.0.0%2Bb/download".into()),
            ("https://dl.example/{prefix}/{lowerprefix}/{crate}", "https://dl.example/3/A/3/a/Abc".into()),
            ("../{sha256-checksum}?v={version}", format!("https://index.example/{digest}?v=1.0.0%2Bb")),
        ] {
            let found =
                IndexConfig { dl: dl.into(), auth_required: false }.download_url(&index, "Abc", "1.0.0+b", digest);
            assert_eq!(found.unwrap().as_str(), url);
        }
        assert_eq!(["A", "Ab", "Abc", "Ab-c"].map(path), ["1/a", "2/ab", "3/a/abc", "ab/-c/ab-c"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn lines_are_kept_byte_for_byte(notes in prop::collection::vec("[ a-zé]{0,9}", 1..6), ending in "\n|\r\n|\n\n") {
            let noted = |(minor, note)| line(&format!("1.{minor}.0"), &format!(r#" , "note":"{note}""#));
            let lines: Vec<_> = notes.iter().enumerate().map(noted).collect();
            let entries = parse("ABC", lines.join(&ending).as_bytes()).unwrap();
            prop_assert_eq!(Vec::from_iter(entries.into_iter().map(|entry| entry.line)), lines);
        }
    }
}
