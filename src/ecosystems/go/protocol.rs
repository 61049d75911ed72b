//! What is under `/go/`: the same paths as any module proxy has.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::spelling::{Kind, commit_of, is_revision, parse_name, rank, revisions, unescape, version};
use super::{Go, INFO, LATEST, LIST, MOD, SUMDB, ZIP, key};
use crate::model::{
    Alias, Artifact, FileRow, Listing, Meta, Names, Package, Page, Pin, Pins, Protocol, Proxied, Reply, Rewritten,
    Route, Row, Selection, Target, Unrouted,
};

const TEXT: &str = "text/plain; charset=utf-8";

impl Protocol for Go {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        let is_own = |artifact: &Artifact| artifact.name == Kind::of(artifact).artifact_name(&pin.package);
        match version(pin.package.version_text()).is_some() && pin.artifacts.iter().all(is_own) {
            true => Ok(()),
            false => {
                Err((format!("\"{}\"", pin.package), format!("{} needs a version, and files of its name", pin.package)))
            }
        }
    }

    fn join(&self, known: &mut Artifact, other: &Artifact) {
        let both = Vec::from_iter(BTreeSet::from_iter(revisions(known).chain(revisions(other)))).join(" ");
        let h1 = known.meta.get(key::H1).map(str::to_owned);
        known.meta = Meta::of([(key::H1, h1), (key::REVISIONS, Some(both).filter(|both| !both.is_empty()))]);
    }

    fn route(&self, segments: &[&str], _: &Target<'_>) -> Result<Route, Unrouted> {
        parse(segments).filter(|route| self.is_normal(route)).ok_or(Unrouted::NO_SUCH_ROUTE)
    }

    fn is_normal(&self, route: &Route) -> bool {
        let is_version = |text: &str| version(text).is_some() || route.is(&INFO) && is_revision(text);
        route.values().iter().all(Option::is_some)
            && route.get("name").is_none_or(|name| parse_name(name).is_ok())
            && route.get("version").is_none_or(is_version)
    }

    fn route_to(&self, package: &Package, artifact: Option<&Artifact>) -> Route {
        match (&package.version, artifact.map(Kind::of)) {
            (None, _) => LIST.with([&package.name]),
            (Some(version), Some(Kind::Mod)) => MOD.with([&package.name, version]),
            (Some(version), _) => ZIP.with([&package.name, version]),
        }
    }

    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        Rewritten::below("/go/", alias, request)
            .filter(|own| Target { path: &own.path, ..Target::default() }.route().is_ok())
    }

    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let is_asked = |row: &Row<'_>| route.get("version").is_none_or(|asked| self.is_version_of(*row, asked));
        // A version with no code is not offered, since the go command would choose it and then fail.
        let kind = if route.is(&MOD) || route.is(&INFO) { Kind::Mod } else { Kind::Zip };
        let rows = pins
            .named(route.text("name"))
            .filter(is_asked)
            .filter(|row| route.is(&INFO) || Kind::of(row.artifact) == kind);
        if !route.kind().role.is_file() {
            return Selection::Page(rows.collect(), Listing::UnlessEmpty);
        }
        let rows = rows.filter(|row| row.package().version_text() == route.text("version"));
        Selection::File(
            rows.map(|row| FileRow::artifact(row).of_type(if kind == Kind::Zip { "application/zip" } else { TEXT }))
                .collect(),
        )
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        let best = visible.iter().max_by_key(|row| rank(row.package().version_text()));
        Reply::Page(match best.filter(|_| !route.is(&LIST)) {
            Some(row) => info(row.package().version_text(), row.artifact.uploaded),
            None => list(visible.iter().map(|row| row.package().version_text())),
        })
    }

    /// Any other status would end the go command's search for the module that has a package.
    fn refusal_status(&self, _: &Route, is_ruled_out: bool) -> u16 {
        if is_ruled_out { 403 } else { 404 }
    }

    /// The go command looks for newer versions of whatever it uses, to tell of those that were retracted.
    fn is_optional(&self, route: &Route, has_pins: bool) -> bool {
        route.is(&SUMDB) || has_pins && (route.is(&LIST) || route.is(&LATEST))
    }

    /// It asks for a package's path and each of its parents at once.
    fn searched_for<'a>(&self, route: &Route, pins: Pins<'a>) -> Vec<Row<'a>> {
        let is_below = |path: &str, parent: &str| path.strip_prefix(parent).is_some_and(|rest| rest.starts_with('/'));
        let asked = route.text("name");
        let is_major = asked.rsplit_once("/v").is_some_and(|(_, number)| number.parse::<u32>().is_ok());
        let is_related = |row: &Row<'_>| is_below(&row.package().name, asked) || is_below(asked, &row.package().name);
        if route.kind().role.is_file() || is_major { Vec::new() } else { pins.all().filter(is_related).collect() }
    }
}

pub fn list<'a>(versions: impl Iterator<Item = &'a str>) -> Page {
    Page::new(TEXT, String::from_iter(versions.filter(|it| commit_of(it).is_none()).flat_map(|it| [it, "\n"])))
}

pub fn info(version: &str, time: Option<Timestamp>) -> Page {
    let time = time.map(|time| format!(",\"Time\":\"{time}\"")).unwrap_or_default();
    Page::new("application/json", format!("{{\"Version\":\"{version}\"{time}}}"))
}

fn parse(segments: &[&str]) -> Option<Route> {
    let name = |path: &[&str]| unescape(&path.join("/"));
    match segments {
        ["sumdb", ..] => Some(SUMDB.with_optional([])),
        [path @ .., "@latest"] => Some(LATEST.with([name(path)?])),
        [path @ .., "@v", "list"] => Some(LIST.with([name(path)?])),
        [path @ .., "@v", file] => {
            let (version, ending) = file.rsplit_once('.')?;
            let kind = [&INFO, &MOD, &ZIP].into_iter().find(|kind| kind.name == ending)?;
            Some(kind.with([name(path)?, unescape(version)?]))
        }
        _ => None,
    }
}
