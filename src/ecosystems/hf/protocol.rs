//! What is under `/hf/`: the same paths as the hub has.

use std::collections::BTreeSet;

use http::HeaderName;

use super::pages::{self, Entry};
use super::spelling::{
    DATASETS, MAIN, REVISIONS, is_commit, is_path, is_weights, parse_name, parse_revision, revisions,
};
use super::{AGENTS, FILE, HuggingFace, INFO, TREE};
use crate::model::{
    Alias, Artifact, FileRow, Headers, Listing, Names, Package, Page, Pin, Pins, Protocol, Proxied, Refused, Reply,
    Rewritten, Route, Row, Selection, Target, Unrouted,
};

impl Protocol for HuggingFace {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        match is_commit(pin.package.version_text()) && pin.artifacts.iter().all(|artifact| is_path(&artifact.name)) {
            true => Ok(()),
            false => Err((format!("\"{}\"", pin.package), format!("{} needs a commit, and plain paths", pin.package))),
        }
    }

    fn join(&self, known: &mut Artifact, other: &Artifact) {
        let both = Vec::from_iter(BTreeSet::from_iter(revisions(known).chain(revisions(other)))).join(" ");
        known.meta = crate::model::Meta::of([(REVISIONS, Some(both).filter(|both| !both.is_empty()))]);
    }

    fn check_together(&self, pins: &[&Pin]) -> Result<(), String> {
        let mut commits = std::collections::BTreeMap::new();
        for (pin, name) in pins.iter().flat_map(|pin| pin.artifacts.iter().flat_map(revisions).map(move |it| (pin, it)))
        {
            let other = commits.insert((pin.package.folded_name(), name), &pin.package);
            if let Some(other) = other.filter(|other| other.version != pin.package.version) {
                return Err(format!("{name} is pinned as both {other} and {}", pin.package));
            }
        }
        Ok(())
    }

    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted> {
        let is_recursive = target.parameter("recursive").is_some_and(|it| it == "1" || it.eq_ignore_ascii_case("true"));
        parse(segments, is_recursive).ok_or(Unrouted::NO_SUCH_ROUTE)
    }

    fn is_normal(&self, route: &Route) -> bool {
        route.is(&AGENTS) || is_valid(route)
    }

    fn route_to(&self, package: &Package, artifact: Option<&Artifact>) -> Route {
        let (name, version) = (package.name.as_str(), package.version.as_deref().unwrap_or(MAIN));
        artifact.map_or_else(|| INFO.with([name, version]), |file| FILE.with([name, version, &file.name]))
    }

    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        let own = Rewritten { query: request.query.map(str::to_owned), ..Rewritten::below("/hf/", alias, request)? };
        Target { path: &own.path, ..Target::default() }.route().is_ok().then_some(own)
    }

    /// Clients that name no revision ask for `main`, which a name's only commit answers to.
    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        if route.is(&AGENTS) {
            return Selection::Page(Vec::new(), Listing::Always);
        }
        let (all, asked) = (Vec::from_iter(pins.named(route.text("name"))), route.text("version"));
        let named = all.iter().find(|row| self.is_version_of(**row, asked)).map(|row| row.package());
        let only = all.first().map(|row| row.package()).filter(|it| all.iter().all(|row| row.package() == *it));
        let commit = named.or(only.filter(|_| asked == MAIN)).and_then(|package| package.version.as_ref());
        let is_asked =
            |row: &Row<'_>| row.package().version.as_ref() == commit && pages::is_about(route, &row.artifact.name);
        let rows = all.into_iter().filter(is_asked);
        match route.is(&FILE) {
            true => Selection::File(rows.map(FileRow::artifact).collect()),
            // A snapshot takes every file that is listed.
            false => Selection::Page(rows.collect(), Listing::ServedFirst),
        }
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        if route.is(&AGENTS) {
            return Reply::Page(Page::new("application/json", "{}"));
        }
        let files = visible.iter().map(|Row { artifact, .. }| Entry {
            path: &artifact.name,
            size: artifact.blob.size,
            oid: artifact.blob.sha256.to_string(),
        });
        Reply::Page(pages::render(route, visible.first().map_or("", |row| row.package().version_text()), files))
    }

    fn headers_of_pin(&self, package: &Package) -> Headers {
        vec![(HeaderName::from_static("x-repo-commit"), package.version_text().to_owned().into())]
    }

    fn refusal_status(&self, _: &Route, is_ruled_out: bool) -> u16 {
        if is_ruled_out { 403 } else { 404 }
    }

    /// Loaders look for many small files that a repository may have.
    fn is_optional(&self, route: &Route, has_pins: bool) -> bool {
        has_pins && route.get("path").is_some_and(|path| path != "config.json" && !is_weights(path))
    }

    fn why_not_pinned(&self, route: &Route, package: &str, _: &str) -> Option<String> {
        let path = crate::text::shell_word(crate::text::clip(route.get("path").filter(|_| route.is(&FILE))?, 200));
        Some(format!("{path} of {package} is not pinned. An operator finds the command for it with `door suggest`"))
    }

    /// The client's own revision could bring in a later commit.
    fn allowing(&self, route: &Route, pins: Pins<'_>) -> Option<Vec<String>> {
        let (name, path) = (route.text("name"), route.get("path").filter(|_| route.is(&FILE))?);
        let Selection::Page(rows, _) = self.select(&INFO.with([name, route.text("version")]), pins) else {
            return None;
        };
        let row = rows.first()?;
        let revision = revisions(row.artifact).next().unwrap_or(row.package().version_text());
        Some(vec![format!("hf:{name}@{revision}"), format!("--files={path}")])
    }

    /// `hf` shows the server's words only where there is no code. A loader needs this one to try its next file name.
    fn refusal(&self, route: Option<&Route>, refused: &Refused<'_>) -> (Page, Headers) {
        let is_missing = refused.reason == "not-pinned" && route.is_some_and(|route| route.get("path").is_some());
        let message = refused.message.replace(|c: char| !c.is_ascii() || c.is_control(), "?");
        let headers = [("x-error-message", message.into())].into_iter();
        let headers = headers.chain(is_missing.then(|| ("x-error-code", "EntryNotFound".into())));
        (refused.as_text(), headers.map(|(name, text)| (HeaderName::from_static(name), text)).collect())
    }
}

fn parse(segments: &[&str], is_recursive: bool) -> Option<Route> {
    let (is_api, start, rest) = match segments {
        ["api", "agent-harnesses"] => return Some(AGENTS.with_optional([])),
        ["api", "models", rest @ ..] => (true, "", rest),
        ["api", "datasets", rest @ ..] => (true, DATASETS, rest),
        ["datasets", rest @ ..] => (false, DATASETS, rest),
        _ => (false, "", segments),
    };
    // The oldest repositories have no owner.
    [2, 1].into_iter().find_map(|parts| {
        let (name, rest) = rest.split_at_checked(parts)?;
        let name = Some(format!("{start}{}", name.join("/")));
        let path = |parts: &[&str]| Some(parts.join("/").trim_end_matches('/').to_owned()).filter(|it| !it.is_empty());
        let route = match (is_api, rest) {
            (true, []) => INFO.with_optional([name, Some(MAIN.into())]),
            (true, ["revision", version]) => INFO.with_optional([name, Some((*version).into())]),
            (true, ["tree", version, folder @ ..]) => {
                TREE.with_optional([name, Some((*version).into()), path(folder), Some(is_recursive.to_string())])
            }
            (false, ["resolve", version, file @ ..]) => {
                FILE.with_optional([name, Some((*version).into()), Some(path(file)?)])
            }
            _ => return None,
        };
        is_valid(&route).then_some(route)
    })
}

fn is_valid(route: &Route) -> bool {
    parse_name(route.text("name")).is_ok()
        && parse_revision(route.text("version")).is_ok()
        && route.get("path").is_none_or(is_path)
        && route.get("recursive").is_none_or(|text| text.parse::<bool>().is_ok())
}
