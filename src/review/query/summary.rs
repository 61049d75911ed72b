//! The requests that a search found, counted for each sandbox.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::format::{Format, csv_row, inert_json};
use crate::audit::{Decision, Event, Record};
use crate::config::units::Size;
use crate::text::printable;

#[derive(Default)]
pub struct Summary(BTreeMap<String, Totals>);

#[derive(Default, Serialize)]
struct Totals {
    allowed: u64,
    refused: u64,
    failed: u64,
    bytes: u64,
    first: Timestamp,
    last: Timestamp,
    /// Allowed requests whose responses ended early.
    aborted: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    sandbox: &'a str,
    #[serde(flatten)]
    totals: &'a Totals,
}

impl Summary {
    /// `sent` is for a request whose response ended early.
    pub fn add(&mut self, Record { time, event, .. }: &Record, sent: Option<u64>) {
        let Event::Request(request) = event else { return };
        if request.is_for_absent_file() {
            return;
        }
        let new = || Totals { first: *time, last: *time, ..Totals::default() };
        let totals = self.0.entry(request.sandbox.clone()).or_insert_with(new);
        (totals.first, totals.last) = (totals.first.min(*time), totals.last.max(*time));
        totals.bytes = totals.bytes.saturating_add(sent.unwrap_or(request.body_bytes()));
        totals.aborted += u64::from(sent.is_some());
        *match request.decision {
            Decision::Allow => &mut totals.allowed,
            Decision::Deny => &mut totals.refused,
            Decision::Error => &mut totals.failed,
        } += 1;
    }

    pub fn render(&self, format: Format) -> Vec<u8> {
        let width = self.0.keys().map(|name| printable(name).chars().count()).max().unwrap_or(0).clamp(7, 64);
        let table_row = |[name, allowed, refused, failed, bytes, first, last, aborted]: [String; 8]| {
            let name = printable(&name);
            format!(
                "{name:width$}  {allowed:>8}  {refused:>8}  {failed:>6}  {bytes:>10}  {first:20}  {last:20}  {aborted:>7}\n"
            )
        };
        let titles = ["sandbox", "allowed", "refused", "failed", "bytes", "first", "last", "aborted"];
        let mut out = Vec::new();
        match format {
            Format::Table => out.extend(table_row(titles.map(str::to_uppercase)).bytes()),
            Format::Csv => csv_row(&mut out, titles.into_iter()),
            Format::Jsonl => {}
        }
        for (sandbox, totals) in &self.0 {
            let [allowed, refused, failed, aborted] =
                [totals.allowed, totals.refused, totals.failed, totals.aborted].map(|count| count.to_string());
            let [first, last] = [totals.first, totals.last].map(|time| format!("{time:.0}"));
            let cells = |bytes| [sandbox.clone(), allowed, refused, failed, bytes, first, last, aborted];
            match format {
                Format::Table => out.extend(table_row(cells(Size(totals.bytes).to_string())).bytes()),
                Format::Csv => csv_row(&mut out, cells(totals.bytes.to_string()).iter().map(String::as_str)),
                Format::Jsonl => {
                    let json = serde_json::to_string(&Row { sandbox, totals }).expect("a row has only text keys");
                    out.extend(inert_json(&json).bytes().chain([b'\n']));
                }
            }
        }
        out
    }
}
