//! How plain files are spelt, and the facts that shared code needs.

use std::cmp::Ordering;

use super::{PlainFiles, ROUTE};
use crate::digest::Digest;
use crate::digest::stated::Stated;
use crate::ecosystems::FILE;
use crate::error::Result;
use crate::model::{
    Info, Names, Package, PageUse, Pin, Purl, RouteKind, RuleTable, Rules, Spec, Terms, Versions, file_url,
};
use crate::text::redact;

static INFO: Info = Info {
    table: "files",
    prefix: "files",
    component: "file",
    page_use: PageUse::Browsing,
    has_dates: false,
    names_are_urls: true,
    ..Info::new("file", "/files/door-probe.invalid/unlisted", ROUTES)
};
static ROUTES: &[&RouteKind] = &[&ROUTE];

impl Names for PlainFiles {
    fn info(&self) -> &'static Info {
        &INFO
    }

    fn parse_package(&self, text: &str) -> Result<(String, Option<String>), String> {
        Ok((file_url::parse(text)?, None))
    }

    fn parse_pattern(&self, text: &str) -> Result<(String, Option<Versions>), String> {
        let name = if text.starts_with('*') {
            text.to_owned()
        } else if text.ends_with('*') && text.matches('/').count() == 2 {
            // Parsing would end a bare `https://host*` with a slash.
            text.to_ascii_lowercase()
        } else {
            file_url::parse(text)?
        };
        Ok((name, None))
    }

    fn parse_spec(&self, text: &str) -> Result<Spec, String> {
        let url = file_url::parse(text)?;
        Ok(Spec::new(FILE, &url, Some(Stated::in_url(text)?.to_string()).filter(|hashes| !hashes.is_empty())))
    }

    fn read_rules(&self, table: RuleTable<'_>) -> Result<Box<dyn Rules>> {
        table.listed(|url| Ok((file_url::parse(url)?, Stated::in_url(url)?)))
    }

    fn fold(&self, name: &str) -> String {
        redact::url(name).into_owned()
    }

    /// All that can follow a URL is the fragment with its hashes.
    fn separator(&self, _: &str) -> &'static str {
        ""
    }

    fn compare_versions(&self, _: &str, _: &str) -> Option<Ordering> {
        None
    }

    fn purl(&self, package: &Package, file: Option<Digest>, _: Option<crate::model::Row<'_>>) -> Purl {
        let url = &package.name;
        let last_part = url.split('?').next().and_then(|path| path.rsplit('/').find(|part| !part.is_empty()));
        Purl {
            kind: "generic",
            namespace: None,
            name: last_part.unwrap_or(url).to_owned(),
            version: None,
            qualifiers: vec![("download_url", Some(url.clone())), ("checksum", file.as_ref().map(Digest::prefixed))],
        }
    }
}

/// A rule is a URL, and its terms are the hashes in the fragment.
impl Terms for Stated {
    fn admits(&self, pin: &Pin) -> bool {
        pin.rows().all(|row| self.sha256.is_none_or(|digest| digest == row.sha256()))
    }

    fn asks_for(&self, hashes: Option<&str>) -> bool {
        let is_stated = |asked: Self| {
            asked.sha256.is_none_or(|digest| self.sha256 == Some(digest))
                && asked.others.iter().all(|hash| self.others.contains(hash))
        };
        hashes.is_none_or(|hashes| Self::in_url(hashes).is_ok_and(is_stated))
    }
}
