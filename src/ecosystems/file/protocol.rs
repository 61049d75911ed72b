//! What is under `/files/`.

use super::{PlainFiles, ROUTE};
use crate::ecosystems::FILE;
use crate::model::{
    Alias, Artifact, FileRow, Package, Pin, Pins, Protocol, Proxied, Reply, Rewritten, Route, Row, Selection, Target,
    Unrouted, file_url,
};
use crate::text::redact;

impl Protocol for PlainFiles {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        let url = &pin.package.name;
        match file_url::parse(url) {
            Ok(normal) if normal == *url => Ok(()),
            _ => Err((url.clone(), "this is not a URL as door writes one".into())),
        }
    }

    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted> {
        if segments.len() < 2 {
            return Err(Unrouted::NO_SUCH_ROUTE);
        }
        let location = target.path.strip_prefix("/files/").ok_or(Unrouted::MALFORMED)?;
        // A scheme would pass for a host, and the login after it for a path.
        if segments[0].ends_with(':') {
            return Err(Unrouted::MALFORMED);
        }
        let query = target.query.map(|query| format!("?{query}")).unwrap_or_default();
        // Redacting can lengthen it, so the limit is applied again.
        let url = file_url::parse(&format!("https://{location}{query}"));
        let url = url.and_then(|url| file_url::parse(&redact::url(&url))).map_err(|_| {
            Unrouted::new(400, "NAME_INVALID", "a plain file's path is /files/HOST/PATH, of up to 2048 bytes")
        })?;
        Ok(ROUTE.with([file_url::location(&url)]))
    }

    fn route_to(&self, package: &Package, _: Option<&Artifact>) -> Route {
        ROUTE.with([file_url::location(&package.name)])
    }

    fn package(&self, route: &Route) -> Option<Package> {
        Some(Package::new(FILE, &url(route), None))
    }

    /// A plain file has no upstream. The gate tries its URL for every request to the proxy port.
    fn rewrite(&self, _: &Alias, _: &Proxied<'_>) -> Option<Rewritten> {
        None
    }

    /// Either side may be redacted or whole: a lock's pins are whole, and so is all that older logs hold.
    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        Selection::File(pins.named(&url(route)).take(1).map(FileRow::artifact).collect())
    }

    fn render(&self, _: &Route, _: &[Row<'_>]) -> Reply {
        unreachable!("no page is ever selected")
    }
}

fn url(route: &Route) -> String {
    format!("https://{}", route.text("location"))
}
