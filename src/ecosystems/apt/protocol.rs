//! What is under `/apt/UPSTREAM/`: the same paths as that upstream has.

use super::deb::{self, Listing};
use super::spelling::{normal_path, parse_name};
use super::{APT, Apt, DEB, OPTIONAL, PACKAGES, RELEASE, pages};
use crate::model::{
    self, Alias, Artifact, FileRow, Package, Page, Pin, Pins, Protocol, Proxied, Reply, Rewritten, Route, Row,
    Selection, Target, Unrouted,
};

/// How the names start of the files that apt does without.
const OPTIONAL_NAMES: [&str; 9] = [
    "InRelease",
    "Release.gpg",
    "Packages.",
    "Sources",
    "Translation-",
    "Contents-",
    "Components-",
    "Commands-",
    "icons-",
];

impl Protocol for Apt {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        if pin.package.version.is_none() {
            return Err((format!("\"{}\"", pin.package), format!("{} has no version", pin.package)));
        }
        let check = |artifact: &Artifact| deb::check(artifact).map_err(|why| (artifact.blob.sha256.to_string(), why));
        pin.artifacts.iter().try_for_each(check)
    }

    fn join(&self, known: &mut Artifact, other: &Artifact) {
        deb::add_listings(known, other);
    }

    fn route(&self, segments: &[&str], _: &Target<'_>) -> Result<Route, Unrouted> {
        parse(&segments.join("/")).ok_or(Unrouted::NO_SUCH_ROUTE)
    }

    fn is_normal(&self, route: &Route) -> bool {
        let page = if route.is(&RELEASE) { "Release" } else { "Packages" };
        let path = route.get("path").map_or_else(|| format!("{}/{page}", route.text("folder")), str::to_owned);
        parse(&format!("{}/{path}", route.text("upstream"))).as_ref() == Some(route)
    }

    fn route_to(&self, package: &Package, artifact: Option<&Artifact>) -> Route {
        match artifact.map(|artifact| deb::location(&artifact.name)) {
            Some((upstream, path)) => DEB.with([upstream, path]),
            None => DEB.with([String::new(), format!("{}_.deb", package.name)]),
        }
    }

    /// A file's name lacks the epoch of its version, so it says only which package it is of.
    fn package(&self, route: &Route) -> Option<Package> {
        let file = route.get("path").filter(|_| route.is(&DEB))?.rsplit('/').next()?;
        Some(Package::new(APT, &parse_name(file.split_once('_')?.0).ok()?, None))
    }

    /// Any other path, such as that of the repository's key, may be a plain file.
    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        // apt asks a flat repository for `./Packages`.
        let rest = request.path.strip_prefix(&alias.path)?.split('/').filter(|part| *part != ".");
        let path = format!("{}/{}", alias.key, Vec::from_iter(rest).join("/"));
        parse(&path).map(|_| Rewritten { path: format!("/apt/{path}"), query: None, closeness: alias.path.len() })
    }

    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let rows = pins.all().filter(|row| deb::location(&row.artifact.name).0 == route.text("upstream"));
        if let Some(path) = route.get("path") {
            let rows = rows.filter(|row| deb::location(&row.artifact.name).1 == path);
            let file = |row| FileRow::artifact(row).of_type("application/vnd.debian.binary-package");
            return Selection::File(rows.map(file).collect());
        }
        let is_asked = |listing: Listing<'_>| match route.is(&RELEASE) {
            true => listing.folder == route.text("folder"),
            false => listing.packages_folder() == route.text("folder"),
        };
        // `apt-get update` fails on a missing suite. A deb that waits is listed, so that its download says why.
        Selection::Page(rows.filter(|row| Listing::all(row.artifact).any(is_asked)).collect(), model::Listing::Always)
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        let text = match route.is(&RELEASE) {
            true => pages::release(route.text("folder"), visible),
            false => pages::packages(visible),
        };
        Reply::Page(Page::new("text/plain; charset=utf-8", text))
    }

    fn is_optional(&self, route: &Route, _: bool) -> bool {
        route.is(&OPTIONAL)
    }
}

/// `path` starts with the upstream's key.
fn parse(path: &str) -> Option<Route> {
    let whole = normal_path(path)?;
    let (upstream, path) = whole.split_once('/')?;
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    match name {
        "Release" => Some(RELEASE.with([upstream, folder])),
        "Packages" => Some(PACKAGES.with([upstream, folder])),
        _ if name.ends_with(".deb") => Some(DEB.with([upstream, path])),
        _ if folder.contains("by-hash/") || folder.ends_with(".diff") => Some(OPTIONAL.with([upstream, path])),
        _ => OPTIONAL_NAMES.iter().any(|start| name.starts_with(start)).then(|| OPTIONAL.with([upstream, path])),
    }
}
