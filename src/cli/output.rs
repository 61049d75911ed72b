//! Standard output and standard error, which may be a terminal or a pipe that has closed.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::text::{printable, printable_lines};

thread_local! {
    static HELD_NOTES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Prints lines, with anything that a terminal would act on escaped.
pub fn text(text: &str) -> Result<()> {
    match text.trim_end_matches('\n') {
        "" => Ok(()),
        lines => written(writeln!(io::stdout(), "{}", printable_lines(lines))),
    }
}

pub fn json(report: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(report).map_err(|error| Error::failed(error.to_string()))?;
    written(writeln!(io::stdout(), "{json}"))
}

/// JSON on one line, for a program that reads while the command runs.
#[cfg(target_os = "linux")]
pub fn line(report: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(report).map_err(|error| Error::failed(error.to_string()))?;
    written(writeln!(io::stdout(), "{json}"))
}

/// Says something beside the report, on standard error.
pub fn note(note: impl Display) {
    let note = note.to_string();
    HELD_NOTES.with_borrow_mut(|held| match held {
        Some(held) => held.push(note),
        None => drop(writeln!(io::stderr(), "{}", printable_lines(&note))),
    });
}

/// Gives this thread's notes back unsaid, for work whose outcome may be thrown away.
pub fn holding_notes<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let outer = HELD_NOTES.replace(Some(Vec::new()));
    (work(), HELD_NOTES.replace(outer).unwrap_or_default())
}

/// A reader that left early, as `head` does, is no failure.
pub fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// A bar on standard error that shows only on a terminal, and leaves nothing behind.
pub fn progress(doing: &'static str, steps: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {wide_msg}").expect("the template is valid");
    ProgressBar::new(steps).with_style(style).with_prefix(doing).with_finish(indicatif::ProgressFinish::AndClear)
}

/// Columns under their headings, each cell on one line.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [headings.map(str::to_owned)]
        .into_iter()
        .chain(rows.map(|row| row.map(|cell| printable(&cell).into_owned())))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count())))
            .collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
