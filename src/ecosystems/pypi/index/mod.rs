//! Reads an upstream's project page, in JSON or HTML. A bad entry is skipped; only a limit costs the page.

mod html;
mod json;

use std::collections::HashSet;

use jiff::Timestamp;
use url::Url;
use uv_pep440::Version;

use super::{SPECIFIERS_LIMIT, is_file_name, package_of_file, parse_version};
use crate::digest::Digest;
use crate::digest::stated::{self, Checksum};
use crate::text::clip;

/// The most that is kept of a yank's or a status's reason.
const REASON_LIMIT: usize = 1024;
const ENTRY_COUNT_LIMIT: usize = 200_000;
const TOO_MANY: &str = "it is over the limit of 200,000 entries";
/// The most bytes of one entry in JSON, or of one attribute in HTML.
const ENTRY_LIMIT: usize = 1 << 20;
const TOO_LARGE: &str = "one of its entries is over the limit of 1 MiB";
/// The most bytes that the page's base may add to its links, each of which repeats it.
const BASES_LIMIT: usize = 128 << 20;
/// Its whole links may have a mebibyte, and this many times its own size.
const LINKS_RATIO: usize = 4;

/// What an upstream lists under one name.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Project {
    /// Its wheels and sdists in the page's order, each name once.
    pub files: Vec<File>,
    /// `archived`, `deprecated` or `quarantined`; an active project has none.
    pub status: Option<String>,
    pub status_reason: Option<String>,
    /// The digests of the other entries, such as eggs and unreadable versions. Lockfiles list those too.
    pub skipped_sha256: Vec<Digest>,
    /// Whether the page says that it is of the simple API, as a sign-in form does not.
    pub states_api: bool,
}

/// A wheel or an sdist, as the page describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub name: String,
    pub version: Version,
    /// May carry a signed query, so it is never shown or stored.
    pub url: Url,
    pub sha256: Option<Digest>,
    /// Its other hashes.
    pub checksums: Vec<Checksum>,
    pub size: Option<u64>,
    pub uploaded: Option<Timestamp>,
    pub requires_python: Option<String>,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
    /// Whether the upstream offers the file's `.metadata`.
    pub has_metadata: bool,
    pub metadata_sha256: Option<Digest>,
    pub metadata_checksums: Vec<Checksum>,
}

/// One entry in either format, before it is checked.
#[derive(Default)]
struct Link {
    href: String,
    /// Where to look for the file's name, best first.
    names: Vec<String>,
    sha256: Option<String>,
    size: Option<u64>,
    uploaded: Option<String>,
    requires_python: Option<String>,
    yanked: Option<String>,
    has_metadata: bool,
    metadata_sha256: Option<String>,
    checksums: Vec<Checksum>,
    metadata_checksums: Vec<Checksum>,
}

#[derive(Default)]
struct Listing {
    api_version: Option<String>,
    base: Option<String>,
    /// `None` stands for an entry that could not be read at all.
    links: Vec<Option<Link>>,
    status: Option<String>,
    status_reason: Option<String>,
}

impl Project {
    /// `name` is normalised, and `page` is where the body came from, after redirects.
    pub fn parse(name: &str, page: &Url, content_type: &str, body: &[u8]) -> Result<Self, String> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        // Static hosts label pages by their file's ending, so the body has a say too.
        let is_json = match body.trim_ascii_start().first() {
            Some(first @ (b'{' | b'<')) => *first == b'{',
            _ => content_type.contains("json"),
        };
        let listing = if is_json { json::read(body)? } else { html::read(body)? };
        let states_api = is_json || listing.api_version.is_some();
        if let Some(version) = listing.api_version.filter(|version| version.split('.').next() != Some("1")) {
            return Err(format!("it has API version {:?}, and door reads only version 1", clip(&version, 20)));
        }
        let base = listing.base.and_then(|base| page.join(&base).ok()).unwrap_or_else(|| page.clone());
        if base.as_str().len() * listing.links.len() > BASES_LIMIT {
            return Err("its links are over the limit of 128 MiB, once each has the page's base".into());
        }
        let (mut files, mut skipped_sha256, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut room = (1 << 20) + LINKS_RATIO * body.len();
        for link in listing.links.into_iter().flatten() {
            if link.requires_python.as_ref().is_some_and(|python| python.len() > SPECIFIERS_LIMIT) {
                return Err(format!("it has a requires-python that is over the limit of {SPECIFIERS_LIMIT} bytes"));
            }
            let sha256 = link.sha256().and_then(|hex| hex.parse::<Digest>().ok());
            match link.into_file(name, &base) {
                Some(file) if seen.insert(file.name.clone()) => {
                    let too_long = "its links are over the limit of 4 times its size, once each has the page's base";
                    room = room.checked_sub(file.url.as_str().len()).ok_or(too_long)?;
                    files.push(file);
                }
                _ => skipped_sha256.extend(sha256),
            }
        }
        files.shrink_to_fit();
        Ok(Self {
            skipped_sha256,
            states_api,
            files,
            status: listing.status.filter(|status| status != "active").map(short),
            status_reason: listing.status_reason.map(short),
        })
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        let of_file = |file: &File| {
            let texts = [&file.name].into_iter().chain(&file.requires_python).chain(&file.yanked).map(String::len);
            let checksums = file.checksums.len() + file.metadata_checksums.len();
            size_of::<File>() + file.url.as_str().len() + texts.sum::<usize>() + 160 * checksums
        };
        self.files.iter().map(of_file).sum::<usize>() + size_of_val(&self.skipped_sha256[..])
    }
}

impl Link {
    fn sha256(&self) -> Option<&str> {
        self.sha256.as_deref().filter(|hex| !hex.is_empty()).or_else(|| sha256_of(self.href.split_once('#')?.1))
    }

    fn into_file(self, project: &str, base: &Url) -> Option<File> {
        let mut url = base.join(&self.href).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let sha256 = self.sha256().map(str::to_owned);
        let mut checksums = self.checksums;
        checksums.extend(checksums_of(url.fragment().unwrap_or_default()));
        let is_second = |hex: &&str| !hex.is_empty() && sha256.as_ref().is_some_and(|it| !it.eq_ignore_ascii_case(hex));
        checksums
            .extend(url.fragment().and_then(sha256_of).filter(is_second).and_then(|it| Checksum::new("sha256", it)));
        checksums.dedup();
        url.set_fragment(None);
        let (version, name) = self.names.into_iter().find_map(|name| Some((version_of(project, &name)?, name)))?;
        // A digest that cannot be read must not pass for no digest.
        let digest = |hex: Option<String>| hex.filter(|hex| !hex.is_empty()).map(|hex| hex.parse()).transpose().ok();
        Some(File {
            name,
            version,
            // A copy has none of the spare room that joining leaves, which may be as much again.
            url: url.clone(),
            sha256: digest(sha256)?,
            checksums,
            size: self.size.filter(|size| *size > 0),
            uploaded: self.uploaded.and_then(|time| time.parse().ok()),
            requires_python: self.requires_python.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
            yanked: self.yanked.map(short),
            has_metadata: self.has_metadata,
            metadata_sha256: digest(self.metadata_sha256)?,
            metadata_checksums: self.metadata_checksums,
        })
    }
}

fn version_of(project: &str, filename: &str) -> Option<Version> {
    let is_whole = || !filename.ends_with(".whl") || matches!(filename.split('-').count(), 5 | 6);
    let filename = Some(filename).filter(|filename| is_file_name(filename) && is_whole())?;
    parse_version(&package_of_file(filename).filter(|package| package.name == project)?.version?).ok()
}

fn sha256_of(fragment: &str) -> Option<&str> {
    fragment.split('&').find_map(|part| part.strip_prefix("sha256="))
}

fn checksums_of(fragment: &str) -> Vec<Checksum> {
    Checksum::beside_sha256(stated::pairs(fragment))
}

fn short(text: String) -> String {
    clip(&text, REASON_LIMIT).to_owned()
}

#[cfg(test)]
mod tests;
