//! A package's code as inert text. Each of its lines has a margin, so none can pass for a line of door's own.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use similar::TextDiff;

use crate::curate::vet::Pending;
use crate::curate::vet::code::Review;
use crate::curate::vet::reach::{Power, Reach, is_compiled};
use crate::digest::Digest;
use crate::error::Result;
use crate::inspect::Code;
use crate::model::FindingKind;
use crate::text::{count, printable, printable_lines};

/// How much of one file, and of one release, is shown without `--full`.
const FILE_BYTES: usize = 24 << 10;
const RELEASE_BYTES: usize = 64 << 10;
/// How many files, and lines of each, are named for one power without `--full`.
const PLACES_SHOWN: usize = 8;

/// `reviews` go with `files`, which are those of one release.
pub fn release(files: &[Pending], reviews: &[Result<Review>], full: bool) -> String {
    let mut lines = vec![format!("\n{}", files[0].package)];
    for file in files {
        lines.push(format!("  {}, sha256 {}", file.file, file.sha256));
        lines.extend(file.findings.iter().map(|finding| format!("    has {finding}")));
    }
    // A release's wheels mostly hold the same code.
    let mut shown: Vec<&Code> = Vec::new();
    let mut budget = if full { usize::MAX } else { RELEASE_BYTES };
    for (file, review) in files.iter().zip(reviews) {
        match review {
            Ok(review) if shown.contains(&&review.code) => {}
            Ok(review) => {
                shown.push(&review.code);
                lines.extend(code(review, &mut budget, full));
            }
            Err(error) => {
                lines.push(format!("WARNING: cannot show the code of {}: {}", file.file, printable(&error.to_string())))
            }
        }
    }
    let reviewed = files.iter().zip(reviews).filter_map(|(file, review)| Some((file, &review.as_ref().ok()?.code)));
    let unshown = BTreeSet::from_iter(reviewed.flat_map(|(file, code)| unshown(file, code)));
    lines.extend(
        unshown
            .into_iter()
            .map(|path| format!("WARNING: {} is NOT SHOWN, or searched for what it reaches.", printable(path))),
    );
    let kinds: BTreeSet<_> = files.iter().flat_map(|file| &file.findings).map(|finding| finding.kind).collect();
    lines.extend(kinds.into_iter().filter_map(FindingKind::caveat).map(String::from));
    lines.join("\n")
}

/// The members that its findings name, and that its code lacks. That may be named without the archive's top folder.
fn unshown<'a>(file: &'a Pending, code: &Code) -> impl Iterator<Item = &'a str> {
    let missed = file.findings.iter().filter(|finding| finding.kind != FindingKind::AMBIGUOUS && !code.covers(finding));
    let is_shown = |path: &str| path.split_once('/').is_some_and(|(_, rest)| code.files.contains_key(rest));
    missed.filter_map(|finding| finding.path.as_deref()).filter(move |path| !is_shown(path))
}

fn code(review: &Review, budget: &mut usize, full: bool) -> Vec<String> {
    let most = if full { usize::MAX } else { PLACES_SHOWN };
    let mut lines = if review.code.files.is_empty() { Vec::new() } else { reach(&review.reach, most) };
    let earlier = review.earlier.as_ref().filter(|_| !full);
    if let Some((approval, earlier)) = earlier {
        let (by, reason) = (printable(&approval.by), printable(&approval.reason));
        lines.push(format!("\nCompared with {}, approved by {by}: {reason}", approval.package));
        let gone = earlier.files.keys().filter(|path| !review.code.files.contains_key(*path));
        lines.extend(gone.map(|path| format!("--- {}: no longer used", title(path))));
    }
    let mut files = Vec::from_iter(&review.code.files);
    files.sort_by_cached_key(|(path, _)| Reverse(review.reach.risk_of(path)));
    for (path, content) in files {
        let before = earlier.and_then(|(_, earlier)| earlier.files.get(path));
        let (note, body) = match before {
            Some(before) if before == content => (": unchanged".into(), String::new()),
            _ if is_compiled(path) => (
                format!(": compiled code, {}, sha256 {}", count(content.len(), "byte"), Digest::of(content)),
                // A build script may have any name.
                str::from_utf8(content).ok().filter(|text| !text.contains('\0')).unwrap_or_default().to_owned(),
            ),
            Some(before) => (": changed".into(), difference(before, content)),
            None => (String::new(), String::from_utf8_lossy(content).into_owned()),
        };
        lines.push(format!("--- {}{note}", title(path)));
        let is_numbered = before.is_none();
        lines.extend(quote(&body, is_numbered, budget, if full { usize::MAX } else { FILE_BYTES }));
    }
    if review.code.has_gaps {
        lines.push(
            "WARNING: this code pulls in files that door could not find for certain, so there may be more of it."
                .into(),
        );
    }
    lines
}

/// Where to start reading.
fn reach(reach: &Reach, most: usize) -> Vec<String> {
    if reach.0.is_empty() {
        return vec!["  Reaches, by its words alone: no network, process, outside file or environment".into()];
    }
    let some = |items: Vec<String>, between: &str| match items.len().saturating_sub(most) {
        0 => items.join(between),
        rest => format!("{} and {rest} more", items[..most].join(between)),
    };
    let place = |(path, numbers): (&String, &Vec<usize>)| match numbers.is_empty() {
        true => title(path),
        false => format!("{}:{}", title(path), some(numbers.iter().map(usize::to_string).collect(), ", ")),
    };
    let powers = reach.0.iter().map(|(power, files)| {
        let name = match power {
            Power::Network => "network",
            Power::Opaque => "opaque code",
            Power::Processes => "processes",
            Power::Files => "outside files",
            Power::Environment => "environment",
        };
        format!("    {name:<14} {}", some(files.iter().map(place).collect(), "; "))
    });
    ["  Reaches, by its words alone:".into()].into_iter().chain(powers).collect()
}

fn title(path: &str) -> String {
    printable(path.trim_start_matches('/')).into_owned()
}

fn difference(before: &[u8], after: &[u8]) -> String {
    let [before, after] = [before, after].map(String::from_utf8_lossy);
    let diff = TextDiff::configure().timeout(Duration::from_secs(5)).diff_lines(&*before, &*after);
    diff.unified_diff().to_string()
}

/// The lines that fit, and a plain word about those that do not.
fn quote(body: &str, is_numbered: bool, budget: &mut usize, limit: usize) -> Vec<String> {
    let fits = crate::text::clip(body, limit.min(*budget));
    *budget -= fits.len();
    let quoted = fits.lines().zip(1..).map(|(line, number): (_, usize)| {
        let number = if is_numbered { number.to_string() } else { String::new() };
        format!("{number:>5} | {}", printable_lines(line)).trim_end().to_owned()
    });
    let mut lines: Vec<_> = quoted.collect();
    if fits.len() < body.len() {
        let rest = count(body[fits.len()..].lines().count(), "more line");
        lines.push(format!("WARNING: {rest} NOT SHOWN. Add --full to read them."));
    }
    lines
}
