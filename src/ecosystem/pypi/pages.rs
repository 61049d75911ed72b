//! Index pages. Logs hold their digests, so the same pins must give the same bytes in every release.

use maud::{DOCTYPE, Markup, html};
use serde::Serialize;

use super::{Distribution, Format, Release};
use crate::digest::Digest;
use crate::ecosystem::Page;

const API_VERSION: &str = "1.1";

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Meta {
    api_version: &'static str,
}

#[derive(Serialize)]
struct Hashes {
    sha256: Digest,
}

/// There is no `dist-info-metadata` key: it crashes pip 22.3 to 23.1.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct File<'a> {
    filename: &'a str,
    url: String,
    hashes: Hashes,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    requires_python: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upload_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    core_metadata: Option<Hashes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    yanked: Option<serde_json::Value>,
}

pub fn root(names: &[&str], format: Format) -> Page {
    #[derive(Serialize)]
    struct Root<'a> {
        meta: Meta,
        projects: Vec<Project<'a>>,
    }
    #[derive(Serialize)]
    struct Project<'a> {
        name: &'a str,
    }
    match format {
        Format::Json => json(&Root {
            meta: Meta { api_version: API_VERSION },
            projects: names.iter().map(|name| Project { name }).collect(),
        }),
        _ => {
            document(format, "Simple index", html! { @for name in names { a href={ (name) "/" } { (name) } br; "\n" } })
        }
    }
}

/// `files` is in the order of their versions.
pub fn project(name: &str, files: &[(&Release, &Distribution)], format: Format) -> Page {
    #[derive(Serialize)]
    struct Project<'a> {
        meta: Meta,
        name: &'a str,
        versions: Vec<&'a str>,
        files: Vec<File<'a>>,
    }
    // Relative, so that the page is the same on every port and behind every name.
    let url = |file: &Distribution| format!("../../packages/{name}/{}", file.name.replace('+', "%2B"));
    if format != Format::Json {
        return document(
            format,
            name,
            html! {
                @for (_, file) in files {
                    @let metadata = file.metadata.map(|metadata| format!("sha256={}", metadata.sha256));
                    a href={ (url(file)) "#sha256=" (file.sha256) } data-requires-python=[&file.requires_python]
                        data-core-metadata=[&metadata] data-dist-info-metadata=[&metadata] data-yanked=[&file.yanked] { (file.name) }
                    br; "\n"
                }
            },
        );
    }
    let mut versions: Vec<_> = files.iter().map(|(release, _)| release.version.as_str()).collect();
    versions.dedup();
    let files = files.iter().map(|(_, file)| File {
        filename: &file.name,
        url: url(file),
        hashes: Hashes { sha256: file.sha256 },
        size: file.size,
        requires_python: file.requires_python.as_deref(),
        upload_time: file.uploaded.map(|time| format!("{time:.6}")),
        core_metadata: file.metadata.map(|metadata| Hashes { sha256: metadata.sha256 }),
        yanked: file.yanked.as_deref().map(|reason| if reason.is_empty() { true.into() } else { reason.into() }),
    });
    json(&Project { meta: Meta { api_version: API_VERSION }, name, versions, files: files.collect() })
}

fn json(page: &impl Serialize) -> Page {
    Page::new("application/vnd.pypi.simple.v1+json", serde_json::to_vec(page).expect("a page has only text keys"))
}

fn document(format: Format, title: &str, links: Markup) -> Page {
    let page = html! {
        (DOCTYPE) "\n"
        html {
            head { meta charset="utf-8"; meta name="pypi:repository-version" content=(API_VERSION); title { (title) } }
            body { "\n" (links) }
        }
        "\n"
    };
    let content_type =
        if format == Format::Html { "application/vnd.pypi.simple.v1+html" } else { "text/html; charset=utf-8" };
    Page::new(content_type, page.into_string())
}
