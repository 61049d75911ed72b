//! The report's page, from top to bottom.

use std::cmp::Reverse;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest as _, Sha256};

use super::fetches::{files, sandboxes};
use super::markup::{ROWS_SHOWN, counted, inert, left_out, number, table, time, unsigned};
use super::tally::Tally;
use crate::audit::record::RecordNumber;
use crate::audit::verify::Verdict;
use crate::config::units::Size;
use crate::review::describe::{describe, event_name};
use crate::review::remarks::of_order;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("filter.js");

const ADOPTIONS_SHOWN: usize = 10;
const REFUSALS_SHOWN: usize = 200;

pub fn render(tally: &Tally, paths: &[PathBuf], sandbox: Option<&str>, verdict: Option<&Verdict>) -> Markup {
    let hash = |text| BASE64_STANDARD.encode(Sha256::digest(text));
    let policy = format!(
        "default-src 'none'; base-uri 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'",
        hash(STYLE),
        hash(SCRIPT)
    );
    let title = sandbox.map_or("Audit report".into(), |name| format!("Audit report for {}", inert(name)));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body data-rows-shown=(ROWS_SHOWN) {
                header {
                    h1 { (title) }
                    p.dim {
                        @if let Some((first, last)) = tally.span { (time(first)) " to " (time(last)) " UTC · " }
                        (counted(tally.records, "record", "records"))
                        @for path in paths { " · " code { (inert(&path.to_string_lossy())) } }
                    }
                }
                main {
                    (banner(verdict, tally.unreadable))
                    (figures(tally))
                    (alerts(tally))
                    section #timeline { h2 { "Requests over time" } div.card.padded { (tally.timeline.render()) } }
                    search hidden {
                        input #filter type="search" aria-label="Filter the page"
                            placeholder="Filter by sandbox, label, package, digest or reason";
                        output #matches for="filter" {}
                    }
                    (sandboxes(&tally.sandboxes, &tally.approvals)) (refusals(tally)) (files(&tally.sandboxes))
                    (tally.approvals.served_section()) (tally.approvals.section()) (events(tally))
                    @if let Some(verdict) = verdict { (logs(verdict)) }
                }
                footer.dim {
                    "Made by door " (env!("CARGO_PKG_VERSION")) ". "
                    "This page is not signed: if someone else made it, run "
                    code { "door audit verify" } " on the log yourself."
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    }
}

fn banner(verdict: Option<&Verdict>, unreadable: u64) -> Markup {
    let (class, headline, text) = match verdict {
        None => ("unsure", "Not verified", "There was no key to check the log with. Pass --key.".to_owned()),
        Some(verdict) if !verdict.ok => ("bad", "Verification failed", "Do not rely on anything below.".into()),
        Some(Verdict { unsigned: 0, notes, .. }) if !notes.is_empty() => {
            ("unsure", "Log verified, but not its whole chain", "A log that belongs with it was not given.".into())
        }
        Some(Verdict { unsigned: 0, adopted: adopted @ 1.., .. }) => (
            "unsure",
            "Log verified, with adopted records",
            format!("Counted below, but not signed by their writer: {}.", counted(*adopted, "record", "records")),
        ),
        Some(Verdict { signed, unsigned: 0, .. }) => {
            ("good", "Log verified", format!("{} signed and whole.", counted(*signed, "record is", "records are")))
        }
        Some(Verdict { signed, unsigned, .. }) => (
            "unsure",
            "Log verified up to its checkpoint",
            format!(
                "{} signed and whole. Counted below, but unsigned: {}.",
                counted(*signed, "record is", "records are"),
                counted(*unsigned, "later record", "later records")
            ),
        ),
    };
    let mut adoptions: Vec<_> = verdict.iter().flat_map(|verdict| &verdict.logs).flat_map(|log| &log.adopted).collect();
    adoptions.sort_by_key(|adoption| adoption.crash_explains);
    let by_index: u64 = verdict.iter().flat_map(|verdict| &verdict.logs).map(|log| log.by_index).sum();
    html! {
        section #verdict class={ "banner " (class) } {
            p { strong { (headline) } " " (text) }
            @for problem in verdict.iter().flat_map(|verdict| &verdict.problems) {
                p { code { (inert(&problem.to_string())) } }
            }
            @for note in verdict.iter().flat_map(|verdict| &verdict.notes) { p.dim { (inert(note)) } }
            @if by_index > 0 {
                p.dim {
                    "Other records, " (number(by_index)) " in all, were not read again. An index gave their "
                    "hashes, and said whose they are. " code { "door audit verify" } " reads every record."
                }
            }
            @for adoption in adoptions.iter().take(ADOPTIONS_SHOWN) {
                p.dim[adoption.crash_explains] { "ADOPTED: " (adoption) "." }
            }
            (left_out(ADOPTIONS_SHOWN, adoptions.len() as u64, "door audit verify"))
            @if unreadable > 0 {
                p { (counted(unreadable, "line or snapshot", "lines or snapshots")) " could not be read." }
            }
        }
    }
}

fn figures(Tally { requests, alert_count, sandboxes, .. }: &Tally) -> Markup {
    let figure = |class: &str, name: &str, value: String| html! { div class=(class) { dt { (name) } dd { (value) } } };
    html! {
        dl.figures {
            (figure(if *alert_count > 0 { "alarm" } else { "" }, "Alerts", number(*alert_count)))
            (figure("", "Sandboxes", number(sandboxes.len() as u64) + if sandboxes.overflowed { "+" } else { "" }))
            (figure("", "Allowed", number(requests.allowed)))
            (figure("", "Refused", number(requests.refused)))
            (figure("", "Failed", number(requests.failed)))
            (figure("", "Served", Size(requests.bytes).to_string()))
        }
    }
}

fn alerts(tally: &Tally) -> Markup {
    let mut alerts: Vec<_> = tally.alerts.iter().collect();
    alerts.sort_by_key(|(seen, alert)| (alert.kind, seen.time));
    let rows = alerts.iter().map(|(seen, alert)| {
        let rule = match alert.kind {
            crate::audit::record::AlertKind::Tripwire => super::markup::inert_patterns(&alert.rule),
            _ => inert(&alert.rule).into_owned(),
        };
        html! {
            td { span.tag.alarm { (alert.kind) } }
            td { (inert(alert.sandbox.as_deref().unwrap_or_default())) }
            td.wide { code { (rule) } }
            td.num { (number(alert.count)) }
            td.dim { (time(seen.time)) (unsigned(seen.signed)) }
            td.num { (RecordNumber(alert.request.unwrap_or(seen.seq), alert.logs_ago).to_string()) }
        }
    });
    html! {
        section #alerts {
            h2 { "Alerts" }
            (table(&["Kind", "Sandbox", "Rule", "#Times", "Time", "#Record"], rows, "No alerts."))
            (left_out(alerts.len(), tally.alert_count, "door audit log --event alert"))
        }
    }
}

fn refusals(tally: &Tally) -> Markup {
    let mut refusals: Vec<_> = tally.refusals.iter().collect();
    refusals.sort_by_key(|(key, refusals)| (Reverse(refusals.count), *key));
    refusals.truncate(REFUSALS_SHOWN);
    let rows = refusals.iter().map(|(refused, refusals)| {
        html! {
            td.wide { code { (inert(&refused.subject)) } (unsigned(refused.signed)) }
            td { span.tag { (refused.reason) } }
            td { (inert(&refusals.last_sandbox)) }
            td.num { (number(refusals.count)) }
        }
    });
    html! {
        section #refusals {
            h2 { "Top refusals and failures" }
            (table(&["Asked for", "Reason", "Last from", "#Times"], rows, "Nothing was refused."))
            (left_out(refusals.len(), tally.refusals.len() as u64, "door audit log --decision deny,error"))
            @if tally.refusals_thinned {
                p.dim { "There were too many to count each, so rare ones may be counted low." }
            }
        }
    }
}

fn events(tally: &Tally) -> Markup {
    let rows = tally.events.iter().map(|(seen, event)| {
        html! {
            td.dim { (time(seen.time)) (unsigned(seen.signed)) }
            td { span.tag { (event_name(event)) } }
            td.wide { (inert(event.sandbox().unwrap_or_default())) " " (inert(&describe(event)))
                (inert(&of_order(event))) }
            td.num { (seen.seq) }
        }
    });
    html! {
        section #events {
            h2 { "The door itself" }
            (table(&["Time", "Event", "What", "#Record"], rows, "Nothing else happened."))
            (left_out(tally.events.len(), tally.event_count, "door audit log --event start,stop,policy,lockdown"))
        }
    }
}

fn logs(verdict: &Verdict) -> Markup {
    let rows = verdict.logs.iter().map(|log| {
        html! {
            td.wide { code { (inert(&log.key.to_string())) } }
            td.wide { code { (log.root) } }
            td.num { (number(log.size)) }
        }
    });
    html! {
        section #logs { h2 { "Checkpoints" } (table(&["Verifier key", "Root", "#Records"], rows, "None was good.")) }
    }
}
