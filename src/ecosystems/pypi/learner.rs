//! How Python's installers are recorded. Each rule names the files that were taken, so no solver is asked.

use std::collections::{BTreeMap, HashSet};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use maud::{DOCTYPE, html};
use serde_json::json;
use toml_edit::Value;

use super::index::File;
use super::routes::{FILE, JSON, METADATA, PAGE};
use super::rule::PypiRule;
use super::upstream::Indexes;
use super::{Distribution, Format, Pypi, pages, parse_version};
use crate::ecosystems::PYPI;
use crate::error::Result;
use crate::model::{Package, Page, Reply, Route};
use crate::policy::allowlist::Sdists;
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Remark, Seen, Taken, Visit};

impl Learner for Pypi {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }

    /// A resolver that locks for every platform reads of packages that it never installs, and fails without them.
    fn conclude<'a>(&self, rehearsal: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        let is_download = |seen: &&Seen| seen.visit.route.is(&FILE) && seen.taken != Taken::Nothing;
        let mut rules = Vec::from_iter(seen.iter().filter(is_download).filter_map(|seen| seen.learnt.clone()));
        let downloaded: HashSet<_> = rules.iter().map(|rule| rule.package.name.clone()).collect();
        let only_read = seen.iter().filter_map(|seen| seen.learnt.as_ref()).map(|rule| (&rule.package.name, rule));
        let mut last_read: BTreeMap<_, _> = only_read.collect();
        last_read.retain(|name, rule| !downloaded.contains(*name) && !rule.is_in(&rehearsal.snapshot));
        let why = "was not installed, and is pinned because the resolver read its metadata";
        let cautions = last_read.values().map(|rule| Remark::new(&rule.package, why)).collect();
        rules.extend(last_read.into_values().cloned());
        async { Ok(Lessons { rules, cautions, ..Lessons::default() }) }.boxed()
    }
}

async fn answer(rehearsal: &Rehearsal, visit: &Visit) -> Result<Answer> {
    let route = &visit.route;
    let asked = route.package().filter(|_| [&PAGE, &FILE, &METADATA, &JSON].iter().any(|kind| route.is(kind)));
    let Some(Package { name, version, .. }) = asked else {
        return Ok(if route.kind().role.is_file() { Answer::Missing } else { Answer::empty_page(route) });
    };
    let (indexes, key) = (Indexes::of(&rehearsal.upstreams), rehearsal.upstream_of(&name, visit));
    let (remote, _) = rehearsal.upstreams.registry(PYPI, key)?;
    let Some(project) = indexes.project(key, &name).await? else { return Ok(Answer::Missing) };
    let version = version.as_deref().map(parse_version);
    let is_asked = |file: &&File| match route.get("filename") {
        Some(filename) => file.name == filename,
        None => version.as_ref().is_none_or(|version| version.as_ref() == Ok(&file.version)),
    };
    let (files, withheld): (Vec<_>, Vec<_>) =
        project.files.iter().filter(is_asked).partition(|file| objection(rehearsal, &name, file).is_none());
    let Some(file) = files.iter().min_by_key(|file| (!file.name.ends_with("-any.whl"), !is_wheel(file))) else {
        let why = withheld.last().and_then(|file| objection(rehearsal, &name, file));
        return Ok(why.map_or(Answer::Missing, |why| Answer::Refused(why.into())));
    };
    let package = Package::new(PYPI, &name, Some(&file.version.to_string()));
    let learnt = Learnt::new(package.clone(), file.sha256).with("files", Value::from_iter([&file.name]));
    let learnt = learnt.at_upstream(key);
    Ok(if route.is(&PAGE) {
        Answer::Page(Reply::Page(page(&name, &files, Format::named(route.text("format")))), None)
    } else if route.is(&FILE) {
        Answer::forward(remote, file.url.clone(), Some(learnt))
    } else if route.is(&JSON) {
        if files.iter().all(|file| file.sha256.is_none()) {
            return Ok(Answer::Refused("has no sha256 at its index, which PyPI's JSON API needs".into()));
        }
        Answer::Page(Reply::Page(json_api(route, &files)), version.and(Some(learnt)))
    } else if is_wheel(file) {
        let metadata = indexes.metadata(key, &package, file).await?;
        Answer::Page(Reply::Page(Page::new("text/plain; charset=utf-8", metadata)), Some(learnt))
    } else {
        Answer::Missing
    })
}

fn is_wheel(file: &File) -> bool {
    file.name.ends_with(".whl")
}

/// Why the list could not pin a file.
fn objection(rehearsal @ Rehearsal { request, .. }: &Rehearsal, name: &str, file: &File) -> Option<&'static str> {
    if request.denies(&Package::new(PYPI, name, Some(&file.version.to_string()))) {
        return Some("is denied by the list");
    }
    if rehearsal.pins(PYPI).named(name).any(|row| row.artifact.name == file.name) {
        return None;
    }
    if !is_wheel(file) && request.allowlist().sdists == Sdists::Never {
        return Some("is an sdist, and the list has `sdists = \"never\"`");
    }
    let rules = request.allowlist().rules::<PypiRule>().iter().filter(|rule| rule.name == name);
    request.dates(rules.map(|rule| rule.terms.min_age)).objection(file.uploaded)
}

/// Many mirrors lack this API, and a door's has less in it than PyPI's, so its client asks for other files.
fn json_api(route: &Route, files: &[&File]) -> Page {
    let mut files = files.to_vec();
    files.sort_by_key(|file| &file.version);
    let versions = Vec::from_iter(files.iter().map(|file| file.version.to_string()));
    let described = |file: &File| {
        Some(Distribution {
            name: file.name.clone(),
            sha256: file.sha256?,
            size: file.size.unwrap_or_default(),
            uploaded: file.uploaded,
            requires_python: file.requires_python.clone(),
            yanked: file.yanked.clone(),
            metadata: None,
            findings: Vec::new(),
        })
    };
    let files = Vec::from_iter(versions.iter().zip(files).filter_map(|(of, file)| Some((&**of, described(file)?))));
    pages::json_api(route.text("name"), &files, route.text("base"), route.get("version").is_none())
}

/// As a door does, it offers every wheel's metadata, so a client downloads only what it installs. Its links stay below
/// the page, which tells upstreams on one host apart.
fn page(name: &str, files: &[&File], format: Option<Format>) -> Page {
    let link = |file: &File| format!("./{}", file.name.replace('+', "%2B"));
    if format != Some(Format::Json) {
        let page = html! {
            (DOCTYPE) html { body { @for file in files {
                @let metadata = is_wheel(file).then_some("true");
                a href={ (link(file)) @if let Some(sha256) = file.sha256 { "#sha256=" (sha256) } }
                    data-requires-python=[&file.requires_python] data-yanked=[&file.yanked]
                    data-core-metadata=[metadata] data-dist-info-metadata=[metadata] { (file.name) }
                br; "\n"
            } } }
        };
        return Page::new("text/html; charset=utf-8", page.into_string());
    }
    let entry = |file: &&File| {
        json!({
            "filename": file.name,
            "url": link(file),
            "hashes": BTreeMap::from_iter(file.sha256.map(|sha256| ("sha256", sha256))),
            "requires-python": file.requires_python,
            "upload-time": file.uploaded.map(|time| format!("{time:.6}")),
            "core-metadata": is_wheel(file),
            "yanked": file.yanked.is_some(),
        })
    };
    let versions = std::collections::BTreeSet::from_iter(files.iter().map(|file| file.version.to_string()));
    let files = Vec::from_iter(files.iter().map(entry));
    let page = json!({"meta": {"api-version": "1.0"}, "name": name, "versions": versions, "files": files});
    Page::new("application/vnd.pypi.simple.v1+json", page.to_string())
}
