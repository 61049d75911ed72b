//! The report's page, from top to bottom.

use std::cmp::Reverse;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest as _, Sha256};

use super::fetches::{files, sandboxes};
use super::markup::{ROWS_SHOWN, counted, inert, left_out, number, table, time};
use super::tally::{Granted, Tally};
use crate::audit::verify::Verdict;
use crate::config::units::Size;
use crate::review::describe::{describe, event_name};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("filter.js");

const REFUSALS_SHOWN: usize = 200;
const APPROVALS_SHOWN: usize = 2000;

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
                    (sandboxes(&tally.sandboxes)) (refusals(tally)) (files(&tally.sandboxes))
                    (approvals(tally)) (events(tally))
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
            ("unsure", "Log verified, but not its whole chain", "A log before or after it was not given.".into())
        }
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
    html! {
        section #verdict class={ "banner " (class) } {
            p { strong { (headline) } " " (text) }
            @for problem in verdict.iter().flat_map(|verdict| &verdict.problems) {
                p { code { (inert(&problem.to_string())) } }
            }
            @for note in verdict.iter().flat_map(|verdict| &verdict.notes) { p.dim { (inert(note)) } }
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
    alerts.sort_by_key(|(_, time, alert)| (alert.kind, *time));
    let rows = alerts.iter().map(|(seq, at, alert)| {
        html! {
            td { span.tag.alarm { (alert.kind) } }
            td { (inert(alert.sandbox.as_deref().unwrap_or_default())) }
            td.wide { code { (inert(&alert.rule)) } }
            td.num { (number(alert.count)) }
            td.dim { (time(*at)) }
            td.num { (alert.request.unwrap_or(*seq)) }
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
    let rows = refusals.iter().map(|((subject, reason), refusals)| {
        html! {
            td.wide { code { (inert(subject)) } }
            td { span.tag { (reason) } }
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

fn approvals(tally: &Tally) -> Markup {
    let earlier = |in_force: bool| html! { @if !in_force { " " span.tag { "no longer" } } };
    let open = tally.open_lists.iter().map(|(list, in_force)| {
        html! {
            td { span.tag.alarm { "every package" } (earlier(*in_force)) }
            td { (inert(list)) }
            td.wide { code { "scripts = \"allow\"" } " serves install-time code without approval" }
            td {} td {}
        }
    });
    let granted = tally.approvals.iter().take(APPROVALS_SHOWN);
    let rows = granted.map(|((list, package, digest), Granted { approval, in_force })| {
        html! {
            td { code { (inert(package)) } (earlier(*in_force)) }
            td { (inert(list)) }
            td.wide {
                (inert(&approval.reason))
                @if let Some(expires) = approval.expires { span.dim { " Until " (time(expires.0)) } }
            }
            td { (inert(&approval.by)) }
            td { @if let Some(digest) = digest { code.digest { (digest) } } }
        }
    });
    html! {
        section #approvals {
            h2 { "Approvals in force" }
            (table(&["Package", "List", "Reason", "By", "SHA-256"], open.chain(rows), "Nothing was approved."))
            (left_out(APPROVALS_SHOWN, tally.approvals.len() as u64, "jq .approvals policies/*.json"))
        }
    }
}

fn events(tally: &Tally) -> Markup {
    let rows = tally.events.iter().map(|record| {
        html! {
            td.dim { (time(record.time)) }
            td { span.tag { (event_name(&record.event)) } }
            td.wide { (inert(record.event.sandbox().unwrap_or_default())) " " (inert(&describe(&record.event))) }
            td.num { (record.seq) }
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
