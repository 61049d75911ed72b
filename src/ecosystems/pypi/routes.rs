//! What is under `/pypi/`.

use super::{Format, is_file_name, parse_name, parse_version};
use crate::ecosystems::PYPI;
use crate::model::{Role, Route, RouteKind, Target, Unrouted};

pub static ROOT: RouteKind = RouteKind::new(PYPI, "root", &["format"], Role::Index);
pub static PAGE: RouteKind = RouteKind::new(PYPI, "page", &["name", "format"], Role::Index).labelled("index");
/// A page asked for without its final slash (`slash` is false), or by another spelling.
pub static REDIRECT: RouteKind = RouteKind::new(PYPI, "redirect", &["name", "slash"], Role::Page).labelled("redirect");
pub static FILE: RouteKind = RouteKind::new(PYPI, "file", &["filename"], Role::Package).immutable();
pub static METADATA: RouteKind =
    RouteKind::new(PYPI, "metadata", &["filename"], Role::Metadata).labelled("metadata").immutable();
/// PyPI's JSON API, for a project or one release. `base` is the site that its links name, or empty for the same one.
pub static JSON: RouteKind =
    RouteKind::new(PYPI, "json", &["name", "version", "base"], Role::Index).labelled("JSON API");

const VERSION_LIMIT: usize = 200;
/// With its port.
const HOST_LIMIT: usize = 261;

const BAD_NAME: Unrouted = Unrouted::new(400, "NAME_INVALID", "this is not a PyPI project's or file's name");
const NOT_ACCEPTABLE: Unrouted =
    Unrouted::new(406, "UNSUPPORTED", "pages are application/vnd.pypi.simple.v1+json, v1+html or text/html");

pub fn parse(segments: &[&str], target: &Target) -> Result<Route, Unrouted> {
    let format = || negotiate(target.accept.unwrap_or("*/*")).ok_or(NOT_ACCEPTABLE);
    // The proxy port says which site was asked, as it does for images with `ns`.
    let base = || target.parameter("base").unwrap_or_default();
    match *segments {
        ["simple"] => Ok(redirect(None, false)),
        ["simple", ""] => Ok(ROOT.with([format()?.as_str()])),
        ["simple", asked] | ["simple", asked, ""] => {
            let (name, slash) = (parse_name(asked).map_err(|_| BAD_NAME)?, segments.len() == 3);
            Ok(if slash && name == asked { page(name, format()?) } else { redirect(Some(name), slash) })
        }
        // Any folders will do, so that the URLs in other tools' locks need only a new prefix.
        ["packages", .., last] if !is_file_name(last) => Err(BAD_NAME),
        ["packages", .., last] => Ok(match last.strip_suffix(".metadata") {
            Some(filename) => METADATA.with([filename]),
            None => FILE.with([last]),
        }),
        ["pypi", name, "json"] | ["pypi", name, "json", ""] => json(name, None, &base()),
        ["pypi", name, version, "json"] | ["pypi", name, version, "json", ""] => json(name, Some(version), &base()),
        _ => Err(Unrouted::NO_SUCH_ROUTE),
    }
}

pub fn page(name: String, format: Format) -> Route {
    PAGE.with([name, format.as_str().into()])
}

fn redirect(name: Option<String>, slash: bool) -> Route {
    REDIRECT.with_optional([name, Some(slash.to_string())])
}

/// The route of a page of the JSON API, with its name and version normalised. `base` may be empty.
pub fn json(name: &str, version: Option<&str>, base: &str) -> Result<Route, Unrouted> {
    let normal = |version: &str| {
        let parsed = parse_version(version).map(|parsed| parsed.to_string()).ok();
        let fault = Unrouted::new(404, "NAME_UNKNOWN", "this is not a PEP 440 version of up to 200 bytes");
        parsed.filter(|normal| normal.len() <= VERSION_LIMIT).ok_or(fault)
    };
    let host = base.strip_prefix("https://").or(base.strip_prefix("http://")).filter(|host| host.len() <= HOST_LIMIT);
    let is_host = |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte));
    if !base.is_empty() && !host.is_some_and(is_host) {
        return Err(Unrouted::new(400, "NAME_INVALID", "`base` is a scheme and a host, like https://index.example"));
    }
    let name = parse_name(name).map_err(|_| BAD_NAME)?;
    Ok(JSON.with_optional([Some(name), version.map(normal).transpose()?, Some(base.to_owned())]))
}

/// The representation with the highest `q`, taken from the most specific range that names it.
fn negotiate(accept: &str) -> Option<Format> {
    // In rising order of preference among equals: JSON where it was named, and plain HTML for a wildcard.
    let offers = [
        (
            Format::Html,
            ["application/vnd.pypi.simple.v1+html", "application/vnd.pypi.simple.latest+html", "application/*"],
        ),
        (Format::LegacyHtml, ["text/html", "text/html", "text/*"]),
        (
            Format::Json,
            ["application/vnd.pypi.simple.v1+json", "application/vnd.pypi.simple.latest+json", "application/*"],
        ),
    ];
    let mut weights = [(0, 0.0f32); 3];
    for range in accept.split(',') {
        let mut parts = range.split(';').map(str::trim);
        let media = parts.next().unwrap_or_default();
        let weight = parts
            .find_map(|part| part.strip_prefix("q=").or(part.strip_prefix("Q=")))
            .map_or(1.0, |q| q.parse().unwrap_or(0.0));
        for ((_, names), best) in offers.iter().zip(&mut weights) {
            let precision = match names.iter().position(|name| name.eq_ignore_ascii_case(media)) {
                Some(0 | 1) => 3,
                Some(_) => 2,
                None if media == "*/*" || accept.is_empty() => 1,
                None => continue,
            };
            if precision > best.0 {
                *best = (precision, weight);
            }
        }
    }
    let rank = |format: Format, (precision, weight): (u8, f32)| {
        (weight, precision, precision == 1 && format == Format::LegacyHtml)
    };
    let acceptable = offers
        .iter()
        .zip(weights)
        .map(|((format, _), found)| (*format, rank(*format, found)))
        .filter(|(_, rank)| rank.0 > 0.0);
    acceptable.max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then((a.1, a.2).cmp(&(b.1, b.2)))).map(|(format, _)| format)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accept_picks_the_format() {
        for (accept, format) in [
            (
                "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01",
                Some(Format::Json),
            ),
            ("application/vnd.pypi.simple.v1+json;q=0.2, application/vnd.pypi.simple.v1+html", Some(Format::Html)),
            ("application/vnd.pypi.simple.latest+json", Some(Format::Json)),
            ("text/html", Some(Format::LegacyHtml)),
            ("*/*", Some(Format::LegacyHtml)),
            ("", Some(Format::LegacyHtml)),
            ("text/html;q=0, */*", Some(Format::Json)),
            ("application/vnd.pypi.simple.v2+json", None),
            ("text/html;q=NaN", None),
        ] {
            assert_eq!(negotiate(accept), format, "{accept}");
        }
    }
}
