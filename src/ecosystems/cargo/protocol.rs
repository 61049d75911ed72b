//! How cargo is answered.

use http::header::ETAG;

use super::routes::{self, CONFIG, CRATE, INDEX};
use super::{Cargo, parse_version};
use crate::digest::Digest;
use crate::model::v1::key;
use crate::model::{
    Alias, Artifact, FileRow, Headers, Listing, Package, Page, Pin, Pins, Protocol, Proxied, Reply, Rewritten, Route,
    Row, Selection, Target, Unrouted,
};

impl Protocol for Cargo {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        for row in pin.rows() {
            let (line, sha256) = (index_line(row), row.sha256().to_string());
            if line.contains('\n') || !line.to_ascii_lowercase().contains(&sha256) {
                return Err((sha256, format!("the index line of {} does not go with its sha256", pin.package)));
            }
        }
        Ok(())
    }

    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted> {
        routes::parse(segments, target)
    }

    fn route_to(&self, package: &Package, _: Option<&Artifact>) -> Route {
        match &package.version {
            Some(version) => CRATE.with([&package.name, version]),
            None => INDEX.with([&package.name]),
        }
    }

    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        download_path(request.path)
            .map(Rewritten::download)
            .or_else(|| Rewritten::below("/cargo/index/", alias, request))
    }

    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let Some(name) = route.get("name") else { return Selection::Page(Vec::new(), Listing::Always) };
        let rows = pins.named(name).filter(|row| row.package().name.eq_ignore_ascii_case(name));
        match route.get("version") {
            Some(version) => Selection::File(
                rows.filter(|row| row.package().version_text() == version).map(FileRow::artifact).collect(),
            ),
            None => Selection::Page(rows.collect(), Listing::UnlessEmpty),
        }
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        if route.is(&CONFIG) {
            // There is no `api`, so cargo knows that it cannot publish or search.
            let dl = serde_json::Value::from(format!("{}/cargo/crates", route.text("base")));
            let body = format!("{{\"dl\":{dl},\"auth-required\":{}}}\n", route.text("auth_required"));
            return Reply::Page(Page::new("application/json", body));
        }
        let lines: String = visible.iter().flat_map(|row| [index_line(*row), "\n"]).collect();
        Reply::Page(Page::new("text/plain; charset=utf-8", lines))
    }

    /// cargo cannot take a 304 for its configuration.
    fn headers(&self, route: &Route, body: Digest) -> Headers {
        Vec::from_iter((!route.is(&CONFIG)).then(|| (ETAG, format!("\"{body}\"").into())))
    }
}

fn index_line(row: Row<'_>) -> &str {
    row.artifact.meta.get(key::INDEX).unwrap_or_default()
}

/// Registries end it with `NAME/VERSION/download` or with `NAME-VERSION.crate`.
fn download_path(path: &str) -> Option<String> {
    let of_crate = |name: &str, version: &str| {
        let version = percent_encoding::percent_decode_str(version).decode_utf8_lossy();
        parse_version(&version).is_ok().then(|| format!("/cargo/crates/{name}/{version}/download"))
    };
    let mut segments = path.rsplit('/');
    match segments.next()? {
        "download" => {
            let version = segments.next()?;
            of_crate(segments.next()?, version)
        }
        last => {
            let stem = last.strip_suffix(".crate")?;
            stem.match_indices('-').find_map(|(at, _)| of_crate(&stem[..at], &stem[at + 1..]))
        }
    }
}
