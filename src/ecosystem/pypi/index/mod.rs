//! Reads an upstream's project page, in JSON or HTML. A bad entry is skipped, never the page.

use std::collections::HashSet;

use html5gum::{StartTag, Token, Tokenizer};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use url::Url;
use uv_pep440::Version;

use super::{is_file_name, package_of_file, parse_version};
use crate::digest::Digest;
use crate::text::clip;

/// The most that is kept of a yank's or a status's reason.
const REASON_LIMIT: usize = 1024;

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
}

/// A wheel or an sdist, as the page describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub name: String,
    pub version: Version,
    /// May carry a signed query, so it is never shown or stored.
    pub url: Url,
    pub sha256: Option<Digest>,
    pub size: Option<u64>,
    pub uploaded: Option<Timestamp>,
    pub requires_python: Option<String>,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
    /// Whether the upstream offers the file's `.metadata`.
    pub has_metadata: bool,
    pub metadata_sha256: Option<Digest>,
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
        let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(body);
        // Static hosts label pages by their file's ending, so the body has a say too.
        let json = match text.trim_start().chars().next() {
            Some(first @ ('{' | '<')) => first == '{',
            _ => content_type.contains("json"),
        };
        let listing = if json { read_json(&text)? } else { read_html(&text) };
        if let Some(version) = listing.api_version.filter(|version| version.split('.').next() != Some("1")) {
            return Err(format!("it has API version {:?}, and door reads only version 1", clip(&version, 20)));
        }
        let base = listing.base.and_then(|base| page.join(&base).ok()).unwrap_or_else(|| page.clone());
        let (mut files, mut skipped_sha256, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for link in listing.links.into_iter().flatten() {
            let sha256 = link.sha256().and_then(|hex| hex.parse::<Digest>().ok());
            match link.into_file(name, &base) {
                Some(file) if seen.insert(file.name.clone()) => files.push(file),
                _ => skipped_sha256.extend(sha256),
            }
        }
        Ok(Self {
            skipped_sha256,
            files,
            status: listing.status.filter(|status| status != "active").map(short),
            status_reason: listing.status_reason.map(short),
        })
    }
}

impl Link {
    fn sha256(&self) -> Option<&str> {
        self.sha256.as_deref().or_else(|| sha256_of(self.href.split_once('#')?.1))
    }

    fn into_file(self, project: &str, base: &Url) -> Option<File> {
        let mut url = base.join(&self.href).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let sha256 = self.sha256().map(str::to_owned);
        url.set_fragment(None);
        let (version, name) = self.names.into_iter().find_map(|name| Some((version_of(project, &name)?, name)))?;
        // A digest that cannot be read must not pass for no digest.
        let digest = |hex: Option<String>| hex.filter(|hex| !hex.is_empty()).map(|hex| hex.parse()).transpose().ok();
        Some(File {
            name,
            version,
            url,
            sha256: digest(sha256)?,
            size: self.size.filter(|size| *size > 0),
            uploaded: self.uploaded.and_then(|time| time.parse().ok()),
            requires_python: self.requires_python.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
            yanked: self.yanked.map(short),
            has_metadata: self.has_metadata,
            metadata_sha256: digest(self.metadata_sha256)?,
        })
    }
}

fn version_of(project: &str, filename: &str) -> Option<Version> {
    let whole = !filename.ends_with(".whl") || matches!(filename.split('-').count(), 5 | 6);
    let package = package_of_file(filename).filter(|package| package.name == project)?;
    parse_version(&package.version?).ok().filter(|_| whole && is_file_name(filename))
}

fn sha256_of(fragment: &str) -> Option<&str> {
    fragment.split('&').find_map(|part| part.strip_prefix("sha256="))
}

fn short(text: String) -> String {
    clip(&text, REASON_LIMIT).to_owned()
}

fn read_json(text: &str) -> Result<Listing, String> {
    #[derive(Deserialize)]
    struct Page<'a> {
        #[serde(default)]
        meta: Value,
        #[serde(borrow)]
        files: Vec<&'a RawValue>,
        #[serde(default, rename = "project-status")]
        status: Value,
    }
    let page: Page = serde_json::from_str(text)
        .map_err(|why| format!("it is not a project page in JSON ({})", clip(&why.to_string(), 200)))?;
    Ok(Listing {
        api_version: string(&page.meta["api-version"]),
        base: None,
        links: page.files.iter().map(|entry| json_link(&serde_json::from_str(entry.get()).ok()?)).collect(),
        status: string(&page.status["status"]),
        status_reason: string(&page.status["reason"]),
    })
}

fn json_link(entry: &Value) -> Option<Link> {
    let metadata = entry.get("core-metadata").unwrap_or(&entry["dist-info-metadata"]);
    Some(Link {
        href: string(&entry["url"])?,
        names: vec![string(&entry["filename"])?],
        sha256: string(&entry["hashes"]["sha256"]),
        size: entry["size"].as_u64(),
        uploaded: string(&entry["upload-time"]),
        requires_python: string(&entry["requires-python"]),
        yanked: match &entry["yanked"] {
            Value::Null | Value::Bool(false) => None,
            // pip reads an empty reason as "not yanked" here, though not in HTML.
            Value::String(reason) => Some(reason.clone()).filter(|reason| !reason.is_empty()),
            _ => Some(String::new()),
        },
        has_metadata: metadata.is_object() || *metadata == true,
        metadata_sha256: string(&metadata["sha256"]),
    })
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn read_html(text: &str) -> Listing {
    let mut listing = Listing::default();
    let mut in_anchor = false;
    for Ok(token) in Tokenizer::new(text) {
        match token {
            Token::StartTag(tag) => match tag.name.as_slice() {
                b"a" => {
                    listing.links.push(html_link(&tag));
                    in_anchor = true;
                }
                b"base" => listing.base = listing.base.or(attribute(&tag, "href")),
                b"meta" => match attribute(&tag, "name").as_deref() {
                    Some("pypi:repository-version") => listing.api_version = attribute(&tag, "content"),
                    Some("pypi:project-status") => listing.status = attribute(&tag, "content"),
                    Some("pypi:project-status-reason") => listing.status_reason = attribute(&tag, "content"),
                    _ => {}
                },
                _ => {}
            },
            Token::String(words) if in_anchor => {
                if let Some(Some(link)) = listing.links.last_mut() {
                    link.names.push(String::from_utf8_lossy(&words).trim().to_owned());
                }
            }
            Token::EndTag(tag) if tag.name.as_slice() == b"a" => in_anchor = false,
            _ => {}
        }
    }
    listing
}

fn html_link(tag: &StartTag<()>) -> Option<Link> {
    let href = attribute(tag, "href")?;
    // pip names a file by its URL. The anchor's text serves where that is opaque.
    let last_segment = href.split(['?', '#']).next()?.rsplit('/').next()?;
    let metadata = attribute(tag, "data-core-metadata").or_else(|| attribute(tag, "data-dist-info-metadata"));
    Some(Link {
        names: vec![percent_decode_str(last_segment).decode_utf8_lossy().into_owned()],
        href,
        sha256: None,
        size: attribute(tag, "data-size").and_then(|size| size.parse().ok()),
        uploaded: attribute(tag, "data-upload-time"),
        requires_python: attribute(tag, "data-requires-python"),
        yanked: attribute(tag, "data-yanked"),
        has_metadata: metadata.as_ref().is_some_and(|value| value != "false"),
        metadata_sha256: metadata.as_deref().and_then(sha256_of).map(str::to_owned),
    })
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).into_owned())
}

#[cfg(test)]
mod tests;
