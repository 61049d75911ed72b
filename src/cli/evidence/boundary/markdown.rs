//! The statement as Markdown. A probe's result comes from inside a sandbox, so every cell is made inert.

use super::Statement;
use super::contents::Refused;
use crate::config::units::Size;
use crate::policy::Approval;
use crate::probe::Report;
use crate::text::{count, printable};

const PROMISES: [&str; 7] = [
    "Only pinned bytes come in",
    "No unverified byte is sent",
    "Nothing a sandbox sends goes out",
    "Sandboxes cannot talk through it",
    "Install-time code needs approval",
    "No record, no response",
    "A broken door still leads nowhere",
];

pub fn render(statement: &Statement) -> String {
    let sections = [
        ("May fetch", may_fetch(statement)),
        ("May not fetch", may_not_fetch(&statement.may_not_fetch)),
        ("What leaves", leaves(statement)),
        ("Exceptions", exceptions(&statement.exceptions)),
        ("Settings that weaken a promise", weakened(statement)),
        ("Layers", layers(statement)),
        ("Probe", statement.probe.as_ref().map_or_else(|| "Not tested: no result was joined.\n".into(), probe)),
        ("Not claimed", bullets(statement.not_claimed.map(String::from))),
    ];
    let sections = sections.map(|(heading, text)| format!("\n## {heading}\n\n{text}"));
    format!("# Boundary statement for the list {}\n\n{}{}", code(&statement.list), facts(statement), sections.concat())
}

fn facts(statement: &Statement) -> String {
    let facts = [
        format!("Made at {:.0}, for the door at {}.", statement.time, code(&statement.url)),
        format!("Applies to: {}.", statement.clients.join("; ")),
        format!("Policy: {}.", code(statement.policy)),
    ];
    let key = statement.key.iter().map(|key| format!("Verifier key of the log: {}.", code(key)));
    let seams = statement.probe.iter().map(|probe| format!("Probe: **{}**.", probe.totals()));
    bullets(facts.into_iter().chain(key).chain(seams).chain(statement.notes.iter().map(|note| plain(note))))
}

fn may_fetch(statement: &Statement) -> String {
    let rows = statement.may_fetch.iter();
    let rows = rows.map(|row| [code(&row.package), row.sha256.len().to_string(), Size(row.bytes).to_string()]);
    let total = count(statement.may_fetch.len(), "package");
    format!("{total}. Every file is pinned by SHA-256, and verified before it is served.\n\n")
        + &table(["Package", "Files", "Size"], rows, "Every request for a file is refused.")
}

fn may_not_fetch(refused: &Refused) -> String {
    let row = |what: String, why: &str| [code(what), why.to_owned()];
    let blocked = refused.blocked.iter().map(|file| {
        let findings = Vec::from_iter(file.findings.iter().map(ToString::to_string)).join("; ");
        row(file.package.to_string(), &format!("The file {:.12} is not approved: {findings}", file.sha256))
    });
    let tripwire = |rule: &crate::model::Pattern| match rule.is_never_asked_for() {
        true => row(rule.to_string(), "A tripwire for its file's URL. Its client asks only for what the index lists"),
        false => row(rule.to_string(), "A tripwire: asking raises an alert"),
    };
    let rows = (refused.denied.iter().map(|rule| row(rule.to_string(), "Denied")))
        .chain(refused.tripwires.iter().map(tripwire))
        .chain(blocked)
        .chain(refused.unlocked.iter().map(|name| row(name.to_string(), "It has a rule but no pin")));
    "Any other package, version or file. Nothing can be uploaded, and no tunnel leads to another host.\n\n".to_owned()
        + &table(["In particular", "Why"], rows, "The list has no denial, tripwire or blocked file.")
}

fn leaves(statement: &Statement) -> String {
    let rows = statement.leaves.iter().map(|flow| {
        [code(&flow.to), flow.what.into(), flow.when.into(), if flow.sandbox_can_cause { "yes" } else { "no" }.into()]
    });
    "No registry gets anything that a sandbox sends. The log keeps each request's method and path, cut short.\n\n"
        .to_owned()
        + &table(["To", "What", "When", "Can a sandbox cause it?"], rows, "The running door sends nothing.")
}

fn exceptions(approvals: &[Approval]) -> String {
    let rows = approvals.iter().map(|approval| {
        let covers = match (approval.sha256, approval.finding_sha256) {
            (None, Some(finding)) => format!("the code {finding:.12}, in any release"),
            (file, _) => file.map(|file| format!("the file {file:.12}")).unwrap_or_default(),
        };
        let expires = approval.expires.map_or_else(|| "never".into(), |moment| format!("{:.0}", moment.0));
        [code(&approval.package), covers, plain(&approval.by), plain(&approval.reason), expires]
    });
    table(["Install-time code of", "Covers", "Approved by", "Reason", "Expires"], rows, "No approval stands.")
}

fn weakened(statement: &Statement) -> String {
    let rows = statement.weakened.iter().map(|weakness| {
        let promise = format!("{}. {}", weakness.promise, PROMISES[usize::from(weakness.promise) - 1]);
        [code(&weakness.setting), promise, plain(&weakness.effect)]
    });
    table(["Setting", "Promise", "Effect"], rows, "None.")
}

fn layers(statement: &Statement) -> String {
    let rows = statement.layers.iter().map(|layer| {
        let name = layer.layer.replace('-', " ");
        [name, layer.enforcement.words().into(), layer.door.into(), layer.sandbox.into(), layer.probe.to_string()]
    });
    table(["Layer", "Enforced by the door", "The door's part", "The sandbox's job, not claimed", "Probe"], rows, "")
}

fn probe(report: &Report) -> String {
    let mut checks = Vec::from_iter(&report.checks);
    checks.sort_by_key(|check| check.result);
    let rows =
        checks.iter().map(|it| [it.result.to_string(), it.check.to_string(), code(&it.subject), code(&it.detail)]);
    let against = report.url.as_ref().map(|url| format!(" against {}", code(url))).unwrap_or_default();
    let at = report.time.map(|time| format!(" at {time:.0}")).unwrap_or_default();
    format!("Reported from inside one sandbox{against}{at}: {}.\n\n", report.totals())
        + &table(["Result", "Check", "Subject", "Detail"], rows, "")
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>, if_empty: &str) -> String {
    let rows = String::from_iter(rows.map(|row| format!("| {} |\n", row.join(" | "))));
    if rows.is_empty() {
        return format!("{if_empty}\n");
    }
    format!("| {} |\n|{}\n{rows}", headings.join(" | "), "---|".repeat(N))
}

fn bullets(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("- {line}\n")).collect()
}

/// A code span, in which nothing is a link or a tag. What could end the span or its cell is written as an escape.
fn code(text: impl ToString) -> String {
    let text = printable(&text.to_string()).replace('`', "\\u{60}").replace('|', "\\u{7c}");
    if text.is_empty() { text } else { format!("`{text}`") }
}

fn plain(text: &str) -> String {
    let escaped = |c| "\\`*_[]<>|&~$".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).chars().flat_map(escaped).collect()
}
