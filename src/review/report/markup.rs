//! The report's pieces. maud escapes every value, and [`inert`] disarms what would reorder or hide text.

use std::borrow::Cow;

use jiff::Timestamp;
use maud::{Markup, html};

use crate::review::describe::Extent;
use crate::text::{clip, printable, redact};

/// Rows past this many are in the page but hidden, which keeps it quick, until the filter finds them.
pub const ROWS_SHOWN: usize = 200;
pub const TEXT_SHOWN: usize = 1024;

/// A title that starts with `#` heads numbers.
pub fn table(titles: &[&str], rows: impl Iterator<Item = Markup>, if_empty: &str) -> Markup {
    let rows: Vec<_> = rows.collect();
    html! {
        @if rows.is_empty() { p.card.empty { (if_empty) } } @else {
            div.card { table {
                thead {
                    tr { @for title in titles { th.num[title.starts_with('#')] { (title.trim_start_matches('#')) } } }
                }
                tbody { @for (at, row) in rows.iter().enumerate() { tr hidden[at >= ROWS_SHOWN] { (row) } } }
            } }
            (show_all(rows.len()))
        }
    }
}

pub fn show_all(rows: usize) -> Markup {
    html! { @if rows > ROWS_SHOWN { button.more { "Show all " (number(rows as u64)) } } }
}

pub fn left_out(shown: usize, all: u64, command: &str) -> Markup {
    html! {
        @if (shown as u64) < all {
            p.dim.partial {
                (number(shown as u64)) " of " (number(all)) " are on this page. " code { (command) } " has them all."
            }
        }
    }
}

pub fn unsigned(signed: bool) -> Markup {
    html! { @if !signed { " " span.tag.alarm { "unsigned" } } }
}

pub fn not_whole(extent: Extent) -> Markup {
    match extent {
        Extent::Whole => html! {},
        Extent::Range => html! { " " span.tag.warn { "in ranges" } },
        Extent::Nothing => html! { " " span.tag { "not sent: 304" } },
    }
}

pub fn inert(text: &str) -> Cow<'_, str> {
    // Older logs hold signed URLs whole, and a report is passed around.
    if text.contains('?') { shown(&redact::message(text)).into_owned().into() } else { shown(text) }
}

/// As [`inert`], for text with patterns in it, whose `?` may be a wildcard.
pub fn inert_patterns(text: &str) -> String {
    let word = |word: &str| {
        let bare = word.trim_end_matches([' ', ',', ';']);
        format!("{}{}", redact::pattern(bare), &word[bare.len()..])
    };
    shown(&String::from_iter(text.split_inclusive(' ').map(word))).into_owned()
}

fn shown(text: &str) -> Cow<'_, str> {
    if text.len() > TEXT_SHOWN { format!("{}…", printable(clip(text, TEXT_SHOWN))).into() } else { printable(text) }
}

pub fn time(time: Timestamp) -> Markup {
    html! { time { (time.strftime("%F %T")) } }
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

pub fn number(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", self::number(number / 1000), number % 1000) }
}
