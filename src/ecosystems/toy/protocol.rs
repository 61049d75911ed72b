//! What is under `/toy/`: the same paths as an upstream has.

use super::{FILE, PAGE, Toy};
use crate::model::{
    Alias, Artifact, FileRow, Listing, Names, Package, Page, Pins, Protocol, Proxied, Reply, Rewritten, Route, Row,
    Selection, Target, Unrouted,
};

impl Protocol for Toy {
    fn route(&self, segments: &[&str], _: &Target<'_>) -> Result<Route, Unrouted> {
        let [last] = segments else { return Err(Unrouted::NO_SUCH_ROUTE) };
        let release = last.strip_suffix(".toy").and_then(|stem| stem.rsplit_once('-'));
        let text = release.map(|(name, version)| format!("{name}@{version}"));
        let text = text.as_deref().or(last.strip_suffix(".json")).ok_or(Unrouted::NO_SUCH_ROUTE)?;
        let package: Package = format!("toy:{text}").parse().or(Err(Unrouted::NO_SUCH_ROUTE))?;
        Ok(self.route_to(&package, None))
    }

    fn is_normal(&self, route: &Route) -> bool {
        let is_valid = |package: Package| package.to_string().parse().as_ref() == Ok(&package);
        self.package(route).is_some_and(is_valid) && route.values().iter().all(Option::is_some)
    }

    fn route_to(&self, package: &Package, _: Option<&Artifact>) -> Route {
        match &package.version {
            Some(version) => FILE.with([&package.name, version]),
            None => PAGE.with([&package.name]),
        }
    }

    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        Rewritten::below(&format!("/{}/", self.info().prefix), alias, request)
    }

    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let rows = pins.named(route.text("name"));
        match route.get("version") {
            Some(version) => {
                Selection::File(rows.filter(|row| self.is_version_of(*row, version)).map(FileRow::artifact).collect())
            }
            None => Selection::Page(rows.collect(), Listing::UnlessEmpty),
        }
    }

    fn render(&self, _: &Route, visible: &[Row<'_>]) -> Reply {
        let release = |row: &Row<'_>| serde_json::json!({"version": row.package().version, "sha256": row.sha256()});
        Reply::Page(Page::new(
            "application/json",
            serde_json::Value::from_iter(visible.iter().map(release)).to_string(),
        ))
    }
}
