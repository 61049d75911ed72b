//! Index pages. Logs hold their digests, so the same pins must give the same bytes in every release.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, html};
use serde::Serialize;

use super::{Distribution, Format};
use crate::digest::Digest;
use crate::model::Page;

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

/// `files` has the version of each, and is in that order.
pub fn project(name: &str, files: &[(&str, Distribution)], format: Format) -> Page {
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
    let mut versions: Vec<_> = files.iter().map(|(version, _)| *version).collect();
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

/// PyPI's JSON API, as far as pins can fill it in. `files` is in the order of their
/// versions, and not empty. The page is about the last, and with `all_releases` it lists the others too.
pub fn json_api(name: &str, files: &[(&str, Distribution)], base: &str, all_releases: bool) -> Page {
    #[derive(Serialize)]
    struct Project<'a> {
        info: Info<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        releases: Option<BTreeMap<&'a str, Vec<Link<'a>>>>,
        urls: Vec<Link<'a>>,
    }
    #[derive(Serialize)]
    struct Info<'a> {
        name: &'a str,
        version: &'a str,
        summary: &'a str,
        /// Null, as PyPI has it where it does not know. Poetry then reads the wheel's own metadata.
        requires_dist: (),
        requires_python: Option<&'a str>,
        yanked: bool,
        yanked_reason: Option<&'a str>,
    }
    #[derive(Serialize)]
    struct Link<'a> {
        filename: &'a str,
        packagetype: &'a str,
        /// In full on the proxy port, since Poetry does not resolve a relative one.
        url: String,
        digests: Hashes,
        size: u64,
        requires_python: Option<&'a str>,
        upload_time_iso_8601: Option<String>,
        yanked: bool,
        yanked_reason: Option<&'a str>,
    }
    fn link<'a>(base: &str, name: &str, file: &'a Distribution) -> Link<'a> {
        Link {
            filename: &file.name,
            packagetype: if file.is_wheel() { "bdist_wheel" } else { "sdist" },
            url: format!("{base}/pypi/packages/{name}/{}", file.name.replace('+', "%2B")),
            digests: Hashes { sha256: file.sha256 },
            size: file.size,
            requires_python: file.requires_python.as_deref(),
            upload_time_iso_8601: file.uploaded.map(|time| format!("{time:.6}")),
            yanked: file.yanked.is_some(),
            yanked_reason: file.yanked.as_deref().filter(|reason| !reason.is_empty()),
        }
    }
    let links = |version: &str| -> Vec<_> {
        let of_version = files.iter().filter(|(own, _)| *own == version);
        of_version.map(|(_, file)| link(base, name, file)).collect()
    };
    let (last, _) = files.last().expect("a page with no file is refused");
    let urls = links(last);
    let yanked = urls.iter().all(|link| link.yanked);
    let info = Info {
        name,
        version: last,
        summary: "",
        requires_dist: (),
        requires_python: urls.iter().find_map(|link| link.requires_python),
        yanked,
        yanked_reason: urls.iter().find_map(|link| link.yanked_reason).filter(|_| yanked),
    };
    let releases = all_releases.then(|| {
        let mut releases: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (version, file) in files {
            releases.entry(*version).or_default().push(link(base, name, file));
        }
        releases
    });
    let body = serde_json::to_vec(&Project { info, releases, urls }).expect("a page has only text keys");
    Page::new("application/json", body)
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
