//! `door scan`

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::{Context, listed};
use crate::cli::output;
use crate::config::{Config, DEFAULT_LIST, Fill};
use crate::curate::lock::{Transaction, stale};
use crate::curate::vet::scan::{Advisory, Change, Export, Scan, State, Subjects};
use crate::ecosystems;
use crate::error::{Error, Result};
use crate::model::Package;
use crate::policy::{Lists, Table, compose};
use crate::store::Store;
use crate::text::{count, printable};
use crate::upstream::Upstreams;

/// Above the size of OSV's export of every ecosystem.
const EXPORT_LIMIT: u64 = 8 << 30;

#[derive(clap::Args)]
pub struct Arguments {
    /// An OSV export: a folder, a ZIP or the URL of one. May be repeated
    #[arg(long, value_name = "SOURCE")]
    osv: Vec<String>,
    /// The allowlist
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST, value_parser = Lists::parse_name)]
    list: String,
    /// Scan every allowlist
    #[arg(long, conflicts_with = "list")]
    all: bool,
    /// Add the malware that is found, and quarantined projects, to `deny`
    #[arg(long)]
    deny: bool,
    /// Do not ask the upstreams what was yanked or has vanished
    #[arg(long, requires = "osv")]
    offline: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    scan: Scan,
    asked_upstreams: bool,
    /// What `--deny` wrote, by list.
    denied: BTreeMap<String, BTreeSet<Package>>,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<ExitCode> {
    let config = if arguments.offline { context.config()? } else { context.config_or_init()? };
    let asked_upstreams = !arguments.offline && config.fill != Fill::Never;
    if !asked_upstreams && arguments.osv.is_empty() {
        return Err(Error::usage(
            "with fill = \"never\" no upstream is asked, so there is nothing to check. Give --osv",
        ));
    }
    let mut lists = Lists::new(&config.allowlists);
    let names = if arguments.all { lists.names()? } else { vec![arguments.list.clone()] };
    let table = |name: &String| Ok(Table::new(compose(&lists.family(name)?, Timestamp::now())?));
    let tables = names.iter().map(table).collect::<Result<Vec<_>>>()?;
    warn_of_stale_locks(&mut lists, &names)?;
    note_unmatched_files(&tables);
    let scan = context.block_on(scan(context, &config, &arguments.osv, asked_upstreams, &Subjects::new(&tables)))?;
    let denied = if arguments.deny { deny(&config, &scan) } else { Ok(BTreeMap::new()) };
    let failed = scan.malware.iter().any(|found| !found.lists.is_empty()) || !scan.errors.is_empty();
    context.report(&Report { scan, asked_upstreams, denied: denied.clone().unwrap_or_default() }, text)?;
    denied.map_err(|error| error.context("the malware is not denied"))?;
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Only pins are scanned, so a clean result says nothing of what has none yet.
fn warn_of_stale_locks(lists: &mut Lists, names: &[String]) -> Result<()> {
    let mut all = BTreeSet::new();
    for name in names {
        all.extend(lists.family(name)?.iter().map(|list| list.name.clone()));
    }
    for name in all {
        let doubt = match stale(lists.family(&name)?, Timestamp::now()) {
            Ok(None) => continue,
            Ok(Some(why)) => format!("is stale: {why}. Run `door lock --list {name}`"),
            // A door's own machine may lack the lockfiles.
            Err(error) => format!("may be stale, which cannot be checked here: {error}"),
        };
        output::note(format_args!("warning: only pins are scanned, and the list {name} {doubt}"));
    }
    Ok(())
}

fn note_unmatched_files(tables: &[Table]) {
    let files = tables.iter().flat_map(|table| table.snapshot().rows()).filter(|row| row.ecosystem().names_are_urls());
    let unmatched = files.filter(|row| ecosystems::resolver(row.ecosystem()).releases(*row).is_empty());
    let unmatched = BTreeSet::from_iter(unmatched.map(|row| row.package().to_string()));
    if let Some(first) = unmatched.first() {
        output::note(format_args!(
            "note: not scanned, since no name and version of a package can be read from the URL: {}, \
             such as {}",
            count(unmatched.len(), "file"),
            printable(first)
        ));
    }
}

async fn scan(
    context: &Context,
    config: &Config,
    sources: &[String],
    ask: bool,
    subjects: &Subjects<'_>,
) -> Result<Scan> {
    let upstreams = || Upstreams::new(config, Store::open(config)?, context.journal(config));
    let mut exports = Vec::new();
    for source in sources {
        exports.push(match source.split_once("://") {
            // A query may hold a signature, so it is not repeated.
            Some(_) => Export::Downloaded {
                file: upstreams()?.download_temporary(source, EXPORT_LIMIT).await?,
                name: source.split('?').next().unwrap_or_default().to_owned(),
            },
            None => Export::Path(source.into()),
        });
    }
    let mut scan = subjects.against_advisories(exports)?;
    if ask {
        let progress = output::progress("Scanning", subjects.files() as u64);
        subjects.against_upstreams(&upstreams()?, &mut scan, || progress.inc(1)).await;
    }
    Ok(scan)
}

fn deny(config: &Config, scan: &Scan) -> Result<BTreeMap<String, BTreeSet<Package>>> {
    let mut denied: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for found in &scan.malware {
        let pattern = if found.every_version { found.package.without_version() } else { found.package.clone() };
        for list in &found.lists {
            denied.entry(list.clone()).or_default().insert(pattern.clone());
        }
    }
    let mut transaction = Transaction::open(config)?;
    for (list, packages) in &denied {
        transaction.edit(list, |editor| {
            for package in packages {
                editor.deny(&package.to_string().parse().map_err(Error::failed)?);
            }
            Ok(())
        })?;
    }
    transaction.save()?;
    Ok(denied)
}

fn text(Report { scan, asked_upstreams, denied }: &Report) -> String {
    let mut lines: Vec<_> = scan.malware.iter().map(|found| advisory("MALWARE", found)).collect();
    lines.extend(scan.advisories.iter().map(|found| advisory("warning", found)));
    lines.extend(scan.upstream.iter().filter_map(change));
    lines.extend(
        scan.unreadable
            .iter()
            .map(|name| format!("warning: {} is not an OSV record in JSON, and was not read", printable(name))),
    );
    lines.extend(scan.errors.iter().map(|error| format!("error: {error}")));
    let advisories = match scan.records {
        0 => "advisories not checked (give --osv)".into(),
        records => {
            let (malware, others) = (scan.malware.len(), scan.advisories.len());
            format!("{malware} malware and {others} other matches in {}", count(records, "OSV record"))
        }
    };
    let upstreams = match (asked_upstreams, scan.errors.is_empty()) {
        (false, _) => "upstreams not asked".into(),
        (true, false) => "some could not be looked up or read (--offline skips lookups)".into(),
        (true, true) => format!("{} upstream", count(scan.upstream.len(), "change")),
    };
    lines.push(format!("Scanned {}: {advisories}; {upstreams}.", count(scan.pins, "pin")));
    lines.extend(denied.iter().map(|(list, patterns)| format!("Denied in the list `{list}`: {}", listed(patterns))));
    if !denied.is_empty() {
        lines.push("Run `door reload` if a door is open.".into());
    } else if scan.malware.iter().any(|found| !found.lists.is_empty()) {
        lines.push("It is not denied yet: --deny writes the denials.".into());
    }
    lines.join("\n")
}

fn advisory(label: &str, found: &Advisory) -> String {
    let mut line = format!("{label}: {}: {} {}", found.package, found.id, found.summary).trim_end().to_owned();
    for (title, items) in [("also", &found.aliases), ("fixed in", &found.fixed_in)] {
        if !items.is_empty() {
            line += &format!(" ({title} {})", listed(items));
        }
    }
    if found.lists.is_empty() {
        line += " [denied already]";
    } else if found.lists.iter().any(|list| list != DEFAULT_LIST) {
        line += &format!(" [in {}]", listed(&found.lists));
    }
    printable(&line).into_owned()
}

/// A quarantine has its line among the malware.
fn change(Change { package, state, detail }: &Change) -> Option<String> {
    let what = match state {
        State::Quarantined | State::VersionQuarantined => return None,
        State::Changed => "has OTHER BYTES upstream",
        State::Vanished => "has vanished upstream",
        State::Yanked => "is yanked",
        State::Moved => "has moved",
    };
    Some(format!("warning: {package} {what}{}{}", if detail.is_empty() { "" } else { ": " }, printable(detail)))
}
