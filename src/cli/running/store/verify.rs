//! `door store verify`.

use std::process::ExitCode;

use serde::Serialize;

use crate::cli::running::{ask_door, exit_code};
use crate::cli::{Context, output};
use crate::config::units::Size;
use crate::digest::Digest;
use crate::error::Result;
use crate::link::Order;
use crate::store::{Presence, Store};
use crate::text::count;

#[derive(Default, Serialize)]
struct Verification {
    good: usize,
    bytes: u64,
    damaged: Vec<Damage>,
}

#[derive(Serialize)]
struct Damage {
    expected: Digest,
    actual: Digest,
}

pub fn run(context: &Context) -> Result<ExitCode> {
    let config = context.config_of_a_door()?;
    let (store, mut report) = (Store::open(&config)?, Verification::default());
    let digests = store.digests()?;
    for expected in output::progress("Hashing", digests.len() as u64).wrap_iter(digests.into_iter()) {
        match store.rehash(expected)? {
            Presence::Good(stamp) => (report.good, report.bytes) = (report.good + 1, report.bytes + stamp.size),
            Presence::Damaged(found) => report.damaged.push(Damage { expected, actual: found.sha256 }),
            Presence::Missing => {}
        }
    }
    ask_door(&config, &Order::Recheck)?;
    context.report(&report, |report| {
        let damage = report
            .damaged
            .iter()
            .map(|file| format!("damaged: expected sha256 {}, got sha256 {}\n", file.expected, file.actual));
        let advice = if report.damaged.is_empty() { "" } else { " Those are removed: `door fetch` brings them back." };
        format!(
            "{}{} good ({}), {} damaged.{advice}",
            damage.collect::<String>(),
            count(report.good, "file"),
            Size(report.bytes),
            report.damaged.len()
        )
    })?;
    Ok(exit_code(report.damaged.is_empty()))
}
