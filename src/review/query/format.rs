//! Records as lines of a table, of JSON or of CSV, in which no client's text can act.

use std::borrow::Cow;
use std::io::Write;

use crate::audit::{Event, Record};
use crate::review::describe::{describe, event_name};
use crate::review::remarks;
use crate::text::printable;

const IN_MEMORY: &str = "a vector takes every write";
const CSV_HEADER: &str =
    "seq,time,event,sandbox,peer,method,path,package,decision,reason,status,sha256,size,policy,detail";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    /// The records as they are stored, one on each line
    #[value(alias = "json")]
    Jsonl,
    Csv,
}

impl Format {
    pub fn header(self, several_logs: bool) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Table => {
                let titles = ["SEQ", "TIME (UTC)", "SANDBOX", "EVENT", "REASON", "HTTP", "WHAT"];
                table_row(&mut out, titles, several_logs.then_some("LOG"));
            }
            Self::Csv => writeln!(out, "{CSV_HEADER}{}", if several_logs { ",log" } else { "" }).expect(IN_MEMORY),
            Self::Jsonl => {}
        }
        out
    }

    /// `sent` is for a request whose response ended early.
    pub(super) fn write(self, out: &mut Vec<u8>, record: &Record, line: &[u8], sent: Option<u64>, log: Option<&str>) {
        match self {
            Self::Table => table(out, record, sent, log),
            Self::Jsonl => json(out, line, log),
            Self::Csv => csv_row(out, csv_cells(record, sent).iter().map(String::as_str).chain(log)),
        }
    }
}

fn table(out: &mut Vec<u8>, Record { seq, time, event }: &Record, sent: Option<u64>, log: Option<&str>) {
    let mut what = describe(event) + &remarks::of_order(event);
    let (name, reason, status) = match event {
        Event::Request(request) => {
            what.extend(remarks::of_request(request, sent).map(|remarks| format!(" [{remarks}]")));
            (request.decision.to_string(), request.reason.to_string(), request.status.to_string())
        }
        other => (event_name(other).to_owned(), String::new(), String::new()),
    };
    let (seq, time) = (seq.to_string(), format!("{time:.0}"));
    table_row(out, [&seq, &time, event.sandbox().unwrap_or("-"), &name, &reason, &status, &what], log);
}

/// The widths are fixed, since rows are printed before the rest have been read.
fn table_row(out: &mut Vec<u8>, cells: [&str; 7], log: Option<&str>) {
    let [seq, time, sandbox, event, reason, status, what] = cells.map(printable);
    if let Some(log) = log {
        write!(out, "{:20}  ", printable(log)).expect(IN_MEMORY);
    }
    write!(out, "{seq:>7}  {time:20}  {sandbox:16}  {event:9}  {reason:15}  {status:4}  {what}").expect(IN_MEMORY);
    out.truncate(out.trim_ascii_end().len());
    out.push(b'\n');
}

fn json(out: &mut Vec<u8>, line: &[u8], log: Option<&str>) {
    let line = String::from_utf8_lossy(line.trim_ascii());
    let line = match log.zip(line.strip_suffix('}')) {
        Some((log, open)) => format!("{open},\"log\":{}}}", serde_json::Value::from(log)).into(),
        None => line,
    };
    out.extend_from_slice(inert_json(&line).as_bytes());
    out.push(b'\n');
}

/// The same JSON, with the controls that JSON allows in strings and a terminal acts on written as escapes.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    if json.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) {
        return json.into();
    }
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            // Valid JSON has these only between values.
            '\t' | '\r' => inert.push(' '),
            '\n' | ' '..='~' => inert.push(c),
            _ if c.escape_debug().len() == 1 => inert.push(c),
            _ => inert.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    inert.into()
}

fn csv_cells(Record { seq, time, event }: &Record, sent: Option<u64>) -> [String; 15] {
    fn text(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let request = if let Event::Request(request) = event { Some(request) } else { None };
    let fetch = if let Event::Fetch(fetch) = event { Some(fetch) } else { None };
    [
        seq.to_string(),
        format!("{time:.6}"),
        event_name(event).to_owned(),
        text(event.sandbox()),
        text(request.map(|request| request.peer)),
        text(request.map(|request| &request.method)),
        text(request.map(|request| &request.path)),
        text(request.and_then(|request| request.package.as_ref()).or(fetch.map(|fetch| &fetch.package))),
        text(request.map(|request| request.decision)),
        text(request.map(|request| request.reason)),
        text(request.map(|request| request.status)),
        text(request.and_then(|request| request.sha256).or(fetch.map(|fetch| fetch.sha256))),
        text(request.and_then(|request| request.size).or(fetch.map(|fetch| fetch.size))),
        text(event.policy()),
        request.map_or_else(
            || describe(event) + &remarks::of_order(event),
            |request| text(remarks::of_request(request, sent)),
        ),
    ]
}

pub(super) fn csv_row<'a>(out: &mut Vec<u8>, cells: impl Iterator<Item = &'a str>) {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(1024).from_writer(out);
    writer.write_record(cells.map(no_formula)).expect(IN_MEMORY);
}

/// An apostrophe makes a spreadsheet take a cell as text. Some start a new cell at a semicolon, quoted or not.
fn no_formula(cell: &str) -> String {
    let starts_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    let guard = |part: &str| if starts_formula(part) { format!("'{part}") } else { part.to_owned() };
    printable(cell).split(';').map(guard).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula() {
        for (cell, safe) in [("=1", "'=1"), (" @A", "' @A"), ("\t=1", "\\t=1"), ("/a;-1", "/a;'-1"), ("a=1", "a=1")] {
            assert_eq!(no_formula(cell), safe);
        }
    }

    #[test]
    fn inert_json_means_the_same() {
        let text = "é\u{9b}\u{202e}\u{7f}\u{e0001}\\\"";
        let json = serde_json::to_string(text).unwrap();
        assert_eq!(inert_json(&json), r#""é\u009b\u202e\u007f\udb40\udc01\\\"""#);
        assert_eq!(serde_json::from_str::<String>(&inert_json(&json)).unwrap(), text);
    }
}
