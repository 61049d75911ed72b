//! The sandboxes and the files. A file's row is written once, and each sandbox names its files by number, so that a
//! million fetches take a few megabytes. The page's script copies the rows into a sandbox when it is opened.

use maud::{Markup, html};

use super::approvals::Approvals;
use super::markup::{ROWS_SHOWN, counted, inert, not_whole, number, show_all, table, time, unsigned};
use super::sandboxes::{Activity, Sandboxes};
use crate::config::units::Size;

/// With no more sandboxes than this, each starts open.
const FEW: usize = 3;

pub fn sandboxes(all: &Sandboxes, approvals: &Approvals) -> Markup {
    let ranked = all.ranked();
    let mut row_of = vec![0; all.files.len()];
    order(all).into_iter().enumerate().for_each(|(row, place)| row_of[place] = row);
    html! {
        section #sandboxes {
            h2 { "Sandboxes" }
            @if ranked.is_empty() { p.card.empty { "No sandboxes." } } @else {
                div.card {
                    div.columns.heading {
                        span { "Name" } span.num { "Files" } span.num { "Served" }
                        span.num { "Allowed" } span.num { "Refused" }
                    }
                    @for (at, (name, activity)) in ranked.iter().enumerate() {
                        @let files = rows(activity, &row_of);
                        details hidden[at >= ROWS_SHOWN] open[ranked.len() <= FEW] data-files=(files) {
                            (summary(name, activity)) (inside(activity, all, approvals))
                        }
                    }
                }
                (show_all(ranked.len()))
            }
            @if all.overflowed {
                p.dim.partial {
                    "Later sandboxes are here only if they raised an alert. "
                    code { "door audit log --summary" } " has them all."
                }
            }
        }
    }
}

pub fn files(all: &Sandboxes) -> Markup {
    let rows = order(all).into_iter().map(|place| &all.files[place]).map(|file| {
        html! {
            td { code { (inert(&file.package)) } (unsigned(file.signed)) }
            td.wide.dim { (inert(&file.part)) (not_whole(file.extent)) }
            td { code.digest { (file.sha256) } }
            td.num { (Size(file.size)) }
            td.num {
                @if file.aborted > 0 { span.tag.warn { (number(file.aborted)) " ended early" } " " }
                (number(file.requests))
            }
        }
    });
    html! {
        section #files {
            h2 { "Files served" }
            (table(&["Package", "File", "SHA-256", "#Size", "#Times"], rows, "No file was served."))
            @if all.files_overflowed {
                p.dim.partial { "There were more. " code { "door audit log" } " has them all." }
            }
        }
    }
}

/// The files' places, by package and name.
fn order(all: &Sandboxes) -> Vec<usize> {
    let mut places = Vec::from_iter(0..all.files.len());
    places.sort_by_key(|place| (&all.files[*place].package, &all.files[*place].part));
    places
}

fn rows(activity: &Activity, row_of: &[usize]) -> String {
    let mut rows: Vec<_> = activity.fetched.iter().map(|place| row_of[*place as usize]).collect();
    rows.sort_unstable();
    serde_json::Value::from(rows).to_string()
}

fn summary(name: &str, activity: &Activity) -> Markup {
    let Activity { requests, alerts, list, labels, fetched, .. } = activity;
    let not_allowed = requests.refused + requests.failed;
    html! {
        summary.columns {
            span.name {
                strong { (inert(name)) }
                @if *alerts > 0 { " " span.tag.alarm { (counted(*alerts, "alert", "alerts")) } }
                " " span.dim { (inert(list)) @if !labels.is_empty() { " · " (inert(labels)) } }
            }
            span.num { (number(fetched.len() as u64)) @if activity.fetched_more { "+" } }
            span.num { (Size(requests.bytes)) }
            span.num { (number(requests.allowed)) }
            span.num.warn[not_allowed > 0] { (number(not_allowed)) }
        }
    }
}

fn inside(activity: &Activity, all: &Sandboxes, approvals: &Approvals) -> Markup {
    let Activity { requests, span, refusals, notes, policies, unsigned_requests, .. } = activity;
    let refused = refusals.iter().map(|(refused, times)| {
        html! {
            td.wide { code { (inert(&refused.subject)) } (unsigned(refused.signed)) }
            td { span.tag { (refused.reason) } }
            td.num { (number(*times)) }
        }
    });
    let aborted = activity.aborted.iter().map(|(place, sent)| {
        let file = &all.files[*place as usize];
        html! {
            td { code { (inert(&file.package)) } (unsigned(file.signed)) }
            td.wide.dim { (inert(&file.part)) }
            td.num { "about " (Size(*sent)) " of " (Size(file.size)) }
        }
    });
    let code = activity.code.iter().map(|place| approvals.cells(&approvals.served[*place as usize]));
    let listed = refusals.iter().map(|(.., times)| times).sum::<u64>();
    html! {
        div.inside {
            @for note in notes { p { (super::markup::inert_patterns(&note.text)) (unsigned(note.seen.signed)) } }
            @if let Some((first, last)) = span {
                p.dim {
                    (counted(requests.total(), "request", "requests")) " from " (time(*first)) " to " (time(*last))
                    @if !policies.is_empty() { ", decided by" }
                    @for policy in policies { " " code.digest { (policy) } }
                    @if *unsigned_requests > 0 { " " span.tag.alarm { (number(*unsigned_requests)) " unsigned" } }
                }
            }
            @if listed > 0 { (table(&["Refused or failed", "Reason", "#Times"], refused, "")) }
            @if !activity.code.is_empty() { (table(&["Install-time code", "Approved by"], code, "")) }
            @if !activity.aborted.is_empty() { (table(&["Ended early", "File", "#Sent"], aborted, "")) }
            @if activity.fetched_more || activity.has_more || listed < requests.refused + requests.failed {
                p.dim.partial {
                    "These lists are cut short. " code { "door audit log --sandbox NAME" } " has the rest."
                }
            }
        }
    }
}
