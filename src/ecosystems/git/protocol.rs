//! What is under `/git/HOST/PATH`: version 0 of smart HTTP, in which every answer is fixed.

use std::cmp::Reverse;

use super::negotiation::{Negotiation, packet};
use super::pinned::{self, HEAD, SHALLOW_NAK};
use super::spelling::parse_name;
use super::{Git, PACK, REFS, ROUND};
use crate::digest::Digest;
use crate::model::{
    Alias, Artifact, Chooser, FileRow, Headers, Listing, Package, Page, Pin, Pins, Protocol, Proxied, Reply, Rewritten,
    Route, Row, Selection, Target, Unrouted,
};

pub const RESULT: &str = "application/x-git-upload-pack-result";
/// With no side band, the pack goes out as it is stored.
const CAPABILITIES: &str = "multi_ack_detailed ofs-delta shallow deepen-since deepen-not deepen-relative no-progress \
                            include-tag allow-tip-sha1-in-want allow-reachable-sha1-in-want";
const FLUSH: &str = "0000";
const ENDINGS: [&str; 3] = ["/info/refs", "/git-upload-pack", "/git-receive-pack"];

impl Protocol for Git {
    fn check(&self, pin: &Pin) -> Result<(), (String, String)> {
        let fault =
            || (format!("\"{}\"", pin.package), format!("{} lacks its commit, its pack or valid refs", pin.package));
        pinned::is_sound(pin).then_some(()).ok_or_else(fault)
    }

    fn check_together(&self, pins: &[&Pin]) -> Result<(), String> {
        let has_all = |pin: &Pin, same: &[&Pin]| {
            let mut all = same.iter().flat_map(|other| pinned::commits(&other.artifacts[0].name));
            all.all(|commit| pin.artifacts[0].name.contains(commit))
        };
        let mut rivals = pins.chunk_by(|a, b| a.package.same_name(&b.package)).filter(|same| same.len() > 1);
        match rivals.find(|same| !same.iter().any(|pin| has_all(pin, same))) {
            Some(same) => Err(two_commits(&same[0].package, same[1].package.version_text())),
            None => Ok(()),
        }
    }

    fn route(&self, segments: &[&str], target: &Target<'_>) -> Result<Route, Unrouted> {
        let (repository, kind) = match (segments, target.parameter("service").as_deref()) {
            ([repository @ .., "info", "refs"], Some("git-upload-pack")) => (repository, &REFS),
            ([repository @ .., "git-upload-pack"], _) => (repository, &ROUND),
            ([.., "git-receive-pack"], _) | (_, Some("git-receive-pack")) => {
                return Err(Unrouted::new(403, "DENIED", "nothing can be pushed through the door"));
            }
            _ => return Err(Unrouted::NO_SUCH_ROUTE),
        };
        let name = parse_name(&repository.join("/"));
        let name = name.or(Err(Unrouted::new(400, "NAME_INVALID", "this is not a repository's name")))?;
        Ok(if *kind == REFS { REFS.with([name]) } else { ROUND.with([name.as_str(), "nothing"]) })
    }

    fn chooser(&self, route: &Route) -> Option<Box<dyn Chooser>> {
        Some(Box::new(Negotiation::about(route.text("name"))))
    }

    fn bytes_left_out(&self, route: &Route) -> u64 {
        if route.text("answer") == "nak" { FLUSH.len() as u64 } else { 0 }
    }

    fn is_normal(&self, route: &Route) -> bool {
        let is_answer = |answer: &str| ["nothing", "shallow", "nak", "shallow-nak"].contains(&answer);
        parse_name(route.text("name")).as_deref() == Ok(route.text("name")) && route.get("answer").is_none_or(is_answer)
    }

    fn route_to(&self, package: &Package, _: Option<&Artifact>) -> Route {
        PACK.with([package.name.as_str(), "nak"])
    }

    /// Any other path of a forge, such as an archive's, may be a plain file.
    fn rewrite(&self, alias: &Alias, request: &Proxied<'_>) -> Option<Rewritten> {
        ENDINGS.iter().any(|ending| request.path.ends_with(ending)).then(|| Rewritten {
            query: request.query.map(str::to_owned),
            ..Rewritten::download(format!("/git/{}{}", alias.key, request.path))
        })
    }

    /// Where lists that extend each other have several, the one that has all their commits answers.
    fn select<'a>(&self, route: &Route, pins: Pins<'a>) -> Selection<'a> {
        let mut rows = Vec::from_iter(pins.named(route.text("name")));
        rows.sort_by_key(|row| Reverse(pinned::commits(&row.artifact.name).count()));
        let pack = |row| Some(FileRow::part(row, |part| part.kind == pinned::PACK)?.0.of_type(RESULT));
        match route.is(&PACK) {
            true => Selection::File(rows.into_iter().filter_map(pack).collect()),
            false => Selection::Page(rows, Listing::OnlyServed),
        }
    }

    fn render(&self, route: &Route, visible: &[Row<'_>]) -> Reply {
        Reply::Page(match route.text("answer") {
            _ if route.is(&REFS) => Page::new("application/x-git-upload-pack-advertisement", refs(visible.first())),
            "shallow" => Page::new(RESULT, FLUSH),
            "nak" => Page::new(RESULT, &SHALLOW_NAK[FLUSH.len()..]),
            "shallow-nak" => Page::new(RESULT, SHALLOW_NAK),
            _ => Page::new(RESULT, ""),
        })
    }

    fn headers(&self, _: &Route, _: Digest) -> Headers {
        Vec::new()
    }

    fn refusal_status(&self, _: &Route, _: bool) -> u16 {
        403
    }
}

/// Logs hold its digest, so its bytes must never change.
fn refs(row: Option<&Row<'_>>) -> String {
    let mut page = packet("# service=git-upload-pack\n") + FLUSH;
    if let Some((row, pack)) = row.and_then(|row| Some((row, pinned::pack(row.artifact)?))) {
        let branch = pack.meta.get(HEAD).unwrap_or_default();
        let commit = pack.meta.get(branch).unwrap_or(row.package().version_text());
        page += &packet(&format!("{commit} {HEAD}\0{CAPABILITIES} symref={HEAD}:{branch}\n"));
        for (name, object, commit) in pinned::refs(&pack.meta) {
            page += &packet(&format!("{object} {name}\n"));
            page.extend(commit.map(|commit| packet(&format!("{commit} {name}^{{}}\n"))));
        }
    }
    page + FLUSH
}

pub fn two_commits(package: &Package, other: &str) -> String {
    format!(
        "{package} and its commit {other} are both asked for, so a sandbox that needs the earlier would see the later. \
         Remove one, or name both in one list with `several_commits = true`"
    )
}
