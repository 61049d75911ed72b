//! What passes between `policy/`, the gate and an ecosystem on the way to a response.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Ecosystem, Part, Row};
use crate::digest::Blob;

/// The rows that could answer a route.
pub enum Selection<'a> {
    /// The first of these that is served is the answer.
    File(Vec<FileRow<'a>>),
    Page(Vec<Row<'a>>, Listing),
}

/// Which of its rows a page names, of those that are served or only wait for approval.
#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    /// All. It is there even if it has none.
    Always,
    /// All. With none it is refused.
    UnlessEmpty,
    /// As that, but those that wait only if none is served: one would stop a resolver that could have taken another.
    ServedFirst,
    /// None that waits, for a client that shows only a page's refusal.
    OnlyServed,
}

/// A file is named by its row, so no ecosystem can answer with one that is not pinned.
pub struct FileRow<'a> {
    pub row: Row<'a>,
    blob: Blob,
    pub content_type: Cow<'static, str>,
}

pub enum Reply {
    Page(Page),
    /// To the page's proper spelling, relative to the request.
    Redirect(String),
}

/// A response that is built, not stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub content_type: Cow<'static, str>,
    pub body: Bytes,
    /// For a list that goes on: the last entry of this page.
    pub more_after: Option<String>,
}

/// What a client is told of a refusal.
pub struct Refused<'a> {
    pub status: u16,
    pub message: &'a str,
    pub reason: &'a str,
    /// Where the path was no route.
    pub code: Option<&'static str>,
}

/// A name that an upstream answers to on the proxy port.
#[derive(Clone, Serialize, Deserialize)]
pub struct Alias {
    pub host: String,
    /// With none, 443 and 80.
    pub port: Option<u16>,
    pub ecosystem: Ecosystem,
    /// The upstream's key.
    pub key: String,
    /// The path of its URL, with a final slash.
    pub path: String,
}

/// A request on the proxy port.
pub struct Proxied<'a> {
    /// The scheme and host that the client believes it is asking.
    pub site: &'a str,
    pub path: &'a str,
    pub query: Option<&'a str>,
}

/// A path and a query of the sandbox port.
pub struct Rewritten {
    pub path: String,
    pub query: Option<String>,
    /// How many bytes of the path the upstream accounts for. Of several upstreams on one host, the closest wins.
    pub closeness: usize,
}

impl<'a> FileRow<'a> {
    pub fn artifact(row: Row<'a>) -> Self {
        Self { row, blob: row.artifact.blob, content_type: "application/octet-stream".into() }
    }

    /// The row's first part that is `wanted`.
    pub fn part(row: Row<'a>, wanted: impl Fn(&Part) -> bool) -> Option<(Self, &'a Part)> {
        let part = row.artifact.parts.iter().find(|part| wanted(part))?;
        Some((Self { blob: part.blob, ..Self::artifact(row) }, part))
    }

    pub fn of_type(self, content_type: impl Into<Cow<'static, str>>) -> Self {
        Self { content_type: content_type.into(), ..self }
    }

    pub fn blob(&self) -> Blob {
        self.blob
    }
}

impl Page {
    pub fn new(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { content_type: content_type.into(), body: body.into(), more_after: None }
    }
}

impl Refused<'_> {
    /// What asks a client for its token.
    pub const CHALLENGE: &'static str = "Basic realm=\"door\"";

    pub fn as_text(&self) -> Page {
        Page::new("text/plain; charset=utf-8", format!("{}\n", self.message))
    }
}

impl Rewritten {
    /// A download is known by the end of its path, and beats an index at `/` that would take every path.
    pub fn download(path: String) -> Self {
        Self { path, query: None, closeness: usize::MAX }
    }

    /// The same path below `prefix` as the request has below the alias's own.
    pub fn below(prefix: &str, alias: &Alias, request: &Proxied<'_>) -> Option<Self> {
        let rest = request.path.strip_prefix(&alias.path)?;
        Some(Self { path: format!("{prefix}{rest}"), query: None, closeness: alias.path.len() })
    }
}
