//! How pip, uv, Poetry and PDM are answered.

use http::StatusCode;
use http::header::{ETAG, VARY};
use serde_json::json;

use super::findings::SDIST;
use super::routes::{self, FILE, JSON, METADATA, PAGE, REDIRECT, ROOT};
use super::{Distribution, Format, Pypi, fold, is_file_name, package_of_file, pages, parse_version};
use crate::digest::Digest;
use crate::ecosystems::PYPI;
use crate::model::v1::key;
use crate::model::{
    Alias, Artifact, FileRow, Headers, Listing, Package, Page, Pin, Pins, Protocol, Proxied, Refused, Reply, Rewritten,
    Route, Row, Selection, Target, Unrouted,
};

impl Protocol for Pypi {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        let project = &pin.package.name;
        for file in &pin.artifacts {
            let wrong = |why: &str| Err((file.name.clone(), format!("{:?} {why}", file.name)));
            if !is_file_name(&file.name) || !fold(&file.name).starts_with(&format!("{project}-")) {
                return wrong(&format!("is not a file of {project}"));
            }
            if self.is_source(file) && !file.findings.iter().any(|finding| finding.kind == SDIST) {
                return wrong("is an sdist, but its findings do not say so");
            }
        }
        Ok(())
    }

    fn is_source(&self, artifact: &Artifact) -> bool {
        !artifact.name.ends_with(".whl")
    }

    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted> {
        routes::parse(segments, target)
    }

    fn is_normal(&self, route: &Route) -> bool {
        routes::json(route.text("name"), route.get("version"), route.text("base")).as_ref() == Ok(route)
    }

    fn route_to(&self, package: &Package, artifact: Option<&Artifact>) -> Route {
        match (artifact, &package.version) {
            (Some(file), _) => FILE.with([&file.name]),
            (None, Some(version)) => {
                FILE.with([format!("{}-{version}-py3-none-any.whl", package.name.replace('-', "_"))])
            }
            (None, None) => routes::page(package.name.clone(), Format::Json),
        }
    }

    fn package(&self, route: &Route) -> Option<Package> {
        match route.get("filename") {
            Some(filename) => package_of_file(filename),
            None => Some(Package::new(PYPI, route.get("name")?, route.get("version"))),
        }
    }

    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        let (path, last) = (request.path, request.path.rsplit('/').next()?);
        let filename = percent_encoding::percent_decode_str(last).decode_utf8_lossy();
        if package_of_file(filename.strip_suffix(".metadata").unwrap_or(&filename)).is_some() {
            return Some(Rewritten::download(format!("/pypi/packages/{last}")));
        }
        // A mirror may keep its pages elsewhere, and still answer for PyPI's own name and paths.
        Rewritten::below("/pypi/simple/", alias, request).or_else(|| {
            let is_api = path.starts_with("/pypi/") && path.trim_end_matches('/').ends_with("/json");
            let query = is_api.then(|| format!("base={}", request.site));
            let own = Rewritten { path: format!("/pypi{path}"), query, closeness: alias.path.len() };
            (is_api || path.starts_with("/simple/")).then_some(own)
        })
    }

    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        if let Some(filename) = route.get("filename") {
            // An old sdist's name does not say where the project's name ends.
            let rows = filename.match_indices('-').flat_map(|(at, _)| pins.named(&filename[..at]));
            let rows = rows.filter(|row| row.artifact.name == filename);
            let files =
                rows.filter_map(|row| if route.is(&METADATA) { metadata(row) } else { Some(FileRow::artifact(row)) });
            return Selection::File(files.collect());
        }
        let Some(name) = route.get("name") else {
            return Selection::Page(pins.all().filter(|_| route.is(&ROOT)).collect(), Listing::Always);
        };
        let asked = route.get("version").map(parse_version);
        let is_asked =
            |row: &Row<'_>| asked.as_ref().is_none_or(|asked| parse_version(row.package().version_text()) == *asked);
        Selection::Page(pins.named(name).filter(is_asked).collect(), Listing::ServedFirst)
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        let name = route.text("name");
        let files = || {
            Vec::from_iter(visible.iter().map(|row| (row.package().version_text(), Distribution::from(row.artifact))))
        };
        if route.is(&REDIRECT) {
            let up = if route.text("slash") == "true" { "../" } else { "" };
            Reply::Redirect(route.get("name").map_or("simple/".into(), |name| format!("{up}{name}/")))
        } else if route.is(&JSON) {
            Reply::Page(pages::json_api(name, &files(), route.text("base"), route.get("version").is_none()))
        } else if route.is(&PAGE) {
            Reply::Page(pages::project(name, &files(), format(route).unwrap_or(Format::Json)))
        } else {
            let mut names: Vec<_> = visible.iter().map(|row| row.package().name.as_str()).collect();
            names.dedup();
            Reply::Page(pages::root(&names, format(route).unwrap_or(Format::Json)))
        }
    }

    fn headers(&self, route: &Route, body: Digest) -> Headers {
        match format(route) {
            // Two formats have the same bytes under different types.
            Some(format) => vec![(VARY, "Accept".into()), (ETAG, format!("\"{body}-{}\"", format as u8).into())],
            None => vec![(ETAG, format!("\"{body}\"").into())],
        }
    }

    fn why_not_pinned(&self, route: &Route, package: &str, allow: &str) -> Option<String> {
        let filename = route.get("filename")?;
        Some(format!(
            "{filename} of {package} is not pinned. An operator can check `platforms` and `python`, and run `{allow}`"
        ))
    }

    /// uv shows this only if the type has no parameter.
    fn refusal(&self, _: Option<&Route>, refused: &Refused<'_>) -> (Page, Headers) {
        let Refused { status, message, reason, .. } = refused;
        let title = StatusCode::from_u16(*status).ok().and_then(|status| status.canonical_reason());
        let problem = json!({"title": title, "status": status, "detail": message, "reason": reason});
        (Page::new("application/problem+json", format!("{problem}\n")), Vec::new())
    }
}

fn metadata(row: Row<'_>) -> Option<FileRow<'_>> {
    let (file, _) = FileRow::part(row, |part| part.kind == key::METADATA)?;
    Some(file.of_type("text/plain; charset=utf-8"))
}

fn format(route: &Route) -> Option<Format> {
    Format::named(route.get("format")?)
}
