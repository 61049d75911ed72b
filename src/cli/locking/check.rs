//! `door lock --check`

use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::Context;
use super::summary::{Failure, describe_blocked, exit_code};
use crate::config::Config;
use crate::curate::lock::stale;
use crate::curate::vet::{Composer, Pending, command, pending};
use crate::error::Result;
use crate::policy::{Lists, compose};

#[derive(Serialize)]
struct Report {
    ok: bool,
    lists: Vec<Checked>,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct Checked {
    list: String,
    /// Why, if it is.
    stale: Option<String>,
    blocked: Vec<Pending>,
}

pub fn run(context: &Context, config: &Config, names: &[String], keep_going: bool) -> Result<ExitCode> {
    let (mut lists, mut seen) = (Lists::new(&config.allowlists), BTreeSet::new());
    let mut report = Report { ok: true, lists: Vec::new(), failures: Vec::new() };
    let composer = Composer::new(config)?;
    let mut open: Vec<_> = names.iter().rev().cloned().collect();
    while let Some(name) = open.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        match check(&composer, &mut lists, &name, names.contains(&name)) {
            Ok(checked) => {
                open.extend(lists.get(&name)?.allowlist.extends.iter().cloned());
                report.ok &= checked.stale.is_none() && !checked.blocked.iter().any(|file| file.needed);
                report.lists.push(checked);
            }
            Err(error) if keep_going => report.failures.push(Failure::new(name, &error)),
            Err(error) => return Err(error),
        }
    }
    report.ok &= report.failures.is_empty();
    context.report(&report, describe)?;
    Ok(exit_code(&report.failures).unwrap_or(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}

/// What waits in a base is counted under the list that was asked about, which may approve it.
fn check(composer: &Composer, lists: &mut Lists, name: &str, is_asked: bool) -> Result<Checked> {
    let (family, now) = (lists.family(name)?, Timestamp::now());
    let stale = stale(family.clone(), now)?;
    if stale.is_none() && family.len() > 1 {
        compose(&family, now)?;
    }
    let blocked = if is_asked { pending(composer, &family, now)? } else { Vec::new() };
    Ok(Checked { list: name.to_owned(), stale, blocked })
}

fn describe(report: &Report) -> String {
    let mut text = String::new();
    for Checked { list, stale, blocked } in &report.lists {
        let _ = match stale {
            Some(why) => writeln!(text, "{list} is stale: {why}. Run `{}`", command(list, &["lock"])),
            None => writeln!(text, "{list} is up to date"),
        };
        text += &describe_blocked(list, blocked);
    }
    text
}
