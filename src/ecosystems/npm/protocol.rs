//! What is under `/npm/`: the same paths as a registry has.

use std::collections::BTreeSet;

use super::manifest::Manifest;
use super::pages::{self, Entry};
use super::spelling::{is_tag, parse_name, parse_version, without_scope, words};
use super::{AUDIT, Npm, PACKUMENT, RELEASE, TARBALL, key};
use crate::model::{
    Alias, Artifact, FileRow, Headers, Listing, Package, Page, Pin, Pins, Protocol, Proxied, Refused, Reply, Rewritten,
    Route, Row, Selection, Target, Unrouted,
};

/// Records hold it whole.
const BASE_LIMIT: usize = 300;
const NO_BASE: Unrouted = Unrouted::new(400, "NAME_INVALID", "the request has no Host that a page could link to");

impl Protocol for Npm {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        let has_manifest = |artifact: &Artifact| artifact.meta.get(key::MANIFEST).and_then(Manifest::parse).is_some();
        match pin.package.version.is_some() && pin.artifacts.iter().all(has_manifest) {
            true => Ok(()),
            false => Err((format!("\"{}\"", pin.package), format!("{} needs a version and a manifest", pin.package))),
        }
    }

    fn join(&self, known: &mut Artifact, other: &Artifact) {
        let both = |key| [BTreeSet::from_iter(words(known, key)), BTreeSet::from_iter(words(other, key))];
        let ([tags, more], [left_out, there_too]) = (both(key::TAGS), both(key::LEFT_OUT));
        let joined = [(key::TAGS, &tags | &more), (key::LEFT_OUT, &left_out & &there_too)];
        let joined = joined.map(|(key, words)| (key.to_owned(), Vec::from_iter(words).join(" ")));
        known.meta = known.meta.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).chain(joined).collect();
    }

    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted> {
        let own = || target.base.map(|base| format!("{base}/npm"));
        let base = target.parameter("base").map(String::from).or_else(own).filter(|base| is_base(base));
        let route = parse(&segments.join("/"), base).ok_or(Unrouted::NO_SUCH_ROUTE)?;
        if self.is_normal(&route) { Ok(route) } else { Err(NO_BASE) }
    }

    fn is_normal(&self, route: &Route) -> bool {
        route.values().iter().all(Option::is_some)
            && route.get("name").is_none_or(|name| parse_name(name).is_ok())
            && route.get("version").is_none_or(|version| parse_version(version).is_ok())
            && route.get("asked").is_none_or(is_version_or_tag)
            && route.get("base").is_none_or(is_base)
    }

    fn route_to(&self, package: &Package, _: Option<&Artifact>) -> Route {
        match &package.version {
            Some(version) => TARBALL.with([&package.name, version]),
            None => PACKUMENT.with([package.name.as_str(), "http://door.invalid/npm"]),
        }
    }

    fn route_to_version(&self, page: &Route) -> Option<Route> {
        let version = page.get("asked").filter(|asked| parse_version(asked).is_ok())?;
        Some(TARBALL.with([page.text("name"), version]))
    }

    /// Links stay at the upstream's own address, since clients write them into their locks.
    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        let base = format!("{}{}", request.site, alias.path.trim_end_matches('/'));
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("base", &base).finish();
        let own = Rewritten { query: Some(query), ..Rewritten::below("/npm/", alias, request)? };
        Target { path: &own.path, query: own.query.as_deref(), ..Target::default() }.route().is_ok().then_some(own)
    }

    /// A version that waits for approval is listed, so that its download says why.
    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let rows = pins.named(route.text("name"));
        if route.is(&TARBALL) || route.is(&AUDIT) {
            let rows = rows.filter(|row| row.package().version.as_deref() == route.get("version"));
            return Selection::File(rows.map(FileRow::artifact).collect());
        }
        let is_asked = |row: &Row<'_>| route.get("asked").is_none_or(|asked| Entry::pinned(*row).answers_to(asked));
        Selection::Page(rows.filter(is_asked).collect(), Listing::UnlessEmpty)
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        Reply::Page(pages::render(route, visible.iter().copied().map(Entry::pinned).collect()))
    }

    fn is_optional(&self, route: &Route, _: bool) -> bool {
        route.is(&AUDIT)
    }

    fn refusal(&self, route: Option<&Route>, refused: &Refused<'_>) -> (Page, Headers) {
        let is_audit = refused.status == 404 && route.is_some_and(|route| route.is(&AUDIT));
        let message =
            if is_audit { "door: there is no audit here. An operator can run `door scan`" } else { refused.message };
        (Page::new("application/json", serde_json::json!({ "error": message }).to_string()), Vec::new())
    }
}

fn parse(path: &str, base: Option<String>) -> Option<Route> {
    if path.starts_with("-/npm/v1/security/") {
        return Some(AUDIT.with_optional([]));
    }
    let slash = path.match_indices('/').nth(usize::from(path.starts_with('@'))).map_or(path.len(), |(at, _)| at);
    let (name, rest) = (parse_name(&path[..slash]).ok()?, path[slash..].trim_start_matches('/'));
    match rest.strip_prefix("-/").or(rest.strip_prefix("download/")) {
        // Artifactory and cnpm repeat the scope.
        Some(file) => {
            let stem = file.strip_prefix(&name).or(file.strip_prefix(without_scope(&name)))?;
            let version = stem.strip_prefix('-')?.strip_suffix(".tgz")?;
            parse_version(version).is_ok().then(|| TARBALL.with([name.as_str(), version]))
        }
        None if rest.is_empty() => Some(PACKUMENT.with_optional([Some(name), base])),
        None => (name != "-" && is_version_or_tag(rest))
            .then(|| RELEASE.with_optional([Some(name), Some(rest.into()), base])),
    }
}

fn is_version_or_tag(text: &str) -> bool {
    is_tag(text) || parse_version(text).is_ok()
}

fn is_base(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/[]%".contains(&byte);
    text.len() <= BASE_LIMIT
        && text.bytes().all(is_plain)
        && ["http://", "https://"].iter().any(|it| text.starts_with(it))
}
