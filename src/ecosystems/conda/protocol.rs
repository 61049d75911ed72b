//! What is under `/conda/CHANNEL/`: the same paths as that channel has.

use super::record::{self, Record};
use super::spelling::{Location, NOARCH, is_folder, package_of};
use super::{Conda, OPTIONAL, PACKAGE, PACKED, REPODATA};
use crate::model::{
    Alias, Artifact, FileRow, Listing, Package, Page, Pin, Pins, Protocol, Proxied, Reply, Rewritten, Route, RouteKind,
    Row, Selection, Target, Unrouted,
};

static INDEXES: [(&RouteKind, &str); 2] = [(&REPODATA, "repodata.json"), (&PACKED, "repodata.json.zst")];
/// How the names start of the files that clients do without.
const OPTIONAL_NAMES: [&str; 7] =
    ["repodata", "current_repodata", "notices.json", "channeldata.json", "terms.json", "tos.json", "run_exports.json"];

impl Protocol for Conda {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        let is_own = |artifact: &&Artifact| {
            let place = Location::of(&artifact.name);
            place.is_valid()
                && package_of(place.file).as_ref() == Some(&pin.package)
                && (artifact.meta.get(record::KEY).is_none() || Record::pinned(artifact).is_some())
        };
        match pin.artifacts.iter().find(|artifact| !is_own(artifact)) {
            Some(other) => {
                Err((other.blob.sha256.to_string(), format!("this file or its record is not of {}", pin.package)))
            }
            None => Ok(()),
        }
    }

    fn join(&self, known: &mut Artifact, other: &Artifact) {
        if known.meta.get(record::KEY).is_none() {
            known.meta = other.meta.clone();
        }
    }

    fn route(&self, segments: &[&str], _: &Target<'_>) -> Result<Route, Unrouted> {
        parse(segments).ok_or(Unrouted::NO_SUCH_ROUTE)
    }

    fn is_normal(&self, route: &Route) -> bool {
        let fields = route.values().iter().flatten().flat_map(|value| value.split('/'));
        let page = INDEXES.iter().find(|(kind, _)| route.is(kind)).map(|(_, name)| *name);
        parse(&Vec::from_iter(fields.chain(page))).as_ref() == Some(route)
    }

    fn route_to(&self, package: &Package, artifact: Option<&Artifact>) -> Route {
        match artifact.map(|artifact| Location::of(&artifact.name)) {
            Some(place) => PACKAGE.with([place.channel, place.subdir, place.file]),
            None => PACKAGE.with([
                "",
                NOARCH,
                &format!("{}-{}-0.conda", package.name, package.version.as_deref().unwrap_or("0")),
            ]),
        }
    }

    fn package(&self, route: &Route) -> Option<Package> {
        package_of(route.get("file")?)
    }

    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        let own = Rewritten::below(&format!("/conda/{}/", alias.key), alias, request)?;
        Target { path: &own.path, ..Target::default() }.route().is_ok().then_some(own)
    }

    /// Clients fail on a missing `noarch`. A package that waits is listed, so that its download says why.
    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let is_there = |row: &Row<'_>| {
            let place = Location::of(&row.artifact.name);
            place.channel == route.text("channel")
                && place.subdir == route.text("subdir")
                && route.get("file").is_none_or(|file| file == place.file)
        };
        match self.package(route) {
            Some(package) => {
                Selection::File(pins.named(&package.name).filter(is_there).map(FileRow::artifact).collect())
            }
            None if !route.is(&OPTIONAL) => Selection::Page(pins.all().filter(is_there).collect(), Listing::Always),
            None => Selection::File(Vec::new()),
        }
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        let entries = visible
            .iter()
            .filter_map(|row| Some((Location::of(&row.artifact.name).file, Record::pinned(row.artifact)?.to_text())));
        Reply::Page(record::repodata(route, entries))
    }

    fn unpacked(&self, route: &Route, page: &Page) -> Option<Vec<u8>> {
        route.is(&PACKED).then(|| record::unframed(&page.body))
    }

    fn is_optional(&self, route: &Route, _: bool) -> bool {
        route.is(&OPTIONAL)
    }

    /// Its version alone would be solved anew, and could give another build.
    fn allowing(&self, route: &Route, _: Pins<'_>) -> Option<Vec<String>> {
        let [name, version, build] = super::spelling::parts(route.get("file")?)?;
        Some(vec![format!("conda:{name}={version}={build}"), format!("--upstream={}", route.text("channel"))])
    }
}

fn parse(segments: &[&str]) -> Option<Route> {
    let (channel, rest) = segments.split_first().filter(|(channel, _)| is_folder(channel))?;
    match *rest {
        [subdir, page]
            if is_folder(subdir)
                && let Some((kind, _)) = INDEXES.iter().find(|(_, name)| *name == page) =>
        {
            Some(kind.with([*channel, subdir]))
        }
        [subdir, file] if is_folder(subdir) && package_of(file).is_some() => {
            Some(PACKAGE.with([*channel, subdir, file]))
        }
        [name] | [_, name]
            if rest.iter().all(|it| is_folder(it)) && OPTIONAL_NAMES.iter().any(|it| name.starts_with(it)) =>
        {
            Some(OPTIONAL.with([(*channel).to_owned(), rest.join("/")]))
        }
        _ => None,
    }
}
