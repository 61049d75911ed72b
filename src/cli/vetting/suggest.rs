//! `door suggest`

use std::collections::BTreeMap;
use std::process::ExitCode;

use jiff::Timestamp;

use super::{Context, listed};
use crate::audit::{self, Reason};
use crate::config::DEFAULT_LIST;
use crate::config::units::Moment;
use crate::curate::vet::suggest::{Filter, PinnedFile, Stalled, Suggestion, Suggestions, suggest};
use crate::error::Result;
use crate::policy::Lists;
use crate::text::{count, printable, redact};

/// How many sandboxes or hosts the text names in one line.
const NAMES_SHOWN: usize = 5;
const FILES_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Count only the refusals of this allowlist [default: all]
    #[arg(long, value_name = "NAME", value_parser = Lists::parse_name)]
    list: Option<String>,
    /// Count only this sandbox's refusals
    #[arg(long, value_name = "NAME")]
    sandbox: Option<String>,
    /// Count only refusals from this date or time on
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// The most packages to list
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
}

pub fn run(context: &Context, Arguments { list, sandbox, since, limit }: Arguments) -> Result<ExitCode> {
    let config = context.config()?;
    let mut lists = Lists::new(&config.allowlists);
    list.as_ref().map(|name| lists.get(name)).transpose()?;
    let filter = Filter { list, sandbox, since: since.map(|moment| moment.0), limit };
    let read = || suggest(audit::records(&config.state)?, &mut lists, &filter, Timestamp::now());
    context.report(&audit::between_rotations(&[config.state.audit()], read)?, text)?;
    Ok(ExitCode::SUCCESS)
}

fn text(report: &Suggestions) -> String {
    let mut lines: Vec<_> = report.suggestions.iter().flat_map(suggestion).collect();
    lines.extend(report.advice_on_sources().map(|line| printable(&line).into_owned()));
    if lines.is_empty() && report.more == 0 {
        lines.push("The log holds no refusal to act on.".into());
    }
    if report.more > 0 {
        lines.push(format!("{} left out. Raise --limit to see more.", count(report.more, "rarer package")));
    }
    if report.uncounted > 0 {
        lines.push(format!(
            "Too many names to count: {} left out. Use --sandbox or --since.",
            count(report.uncounted as usize, "refusal")
        ));
    }
    if report.allowed_since > 0 {
        lines
            .push(format!("Left out: {} that would be served today.", count(report.allowed_since as usize, "request")));
    }
    if report.suggestions.iter().any(|suggestion| suggestion.command.is_some()) {
        lines.push(
            "Sandboxes chose these names, and `door allow` sends them upstream. Read each before you run it.".into(),
        );
    }
    if !report.unknown_hosts.is_empty() {
        lines.push(format!(
            "\nThe proxy port refused these hosts: {}.\nIf one is a registry that an upstream mirrors, add it to that \
             upstream's `aliases` in door.toml.",
            most_frequent(&report.unknown_hosts)
        ));
    }
    if !report.stalled.is_empty() {
        lines.push(
            "\nThese pages were read with no download after them. The client wanted another version, has another \
             Python or platform, gave up for another reason, or had the file already.\n"
                .into(),
        );
        lines.extend(report.stalled.iter().flat_map(stalled));
    }
    if report.more_stalled > 0 {
        let pages = count(report.more_stalled as usize, "such page");
        lines.push(format!("{pages} left out. Raise --limit, or use --sandbox or --since."));
    }
    lines.join("\n")
}

fn stalled(stalled: &Stalled) -> Vec<String> {
    let Stalled { package, list, pinned, .. } = stalled;
    let mut lines = vec![
        format!("{package}: read {}{}", count(stalled.count as usize, "time"), in_list(list)),
        format!("  from {}", most_frequent(&stalled.sandboxes)),
    ];
    lines.extend(stalled.clients.iter().map(|client| format!("  the client said: {client}")));
    let Some(command) = &stalled.command else { return [lines, vec!["  Its list is gone.\n".into()]].concat() };
    let python = stalled.python.as_ref().map(|python| format!("Python {python} on ")).unwrap_or_default();
    lines.push(format!("  the list is for: {python}{}", listed(&stalled.platforms)));
    lines.extend(pinned.iter().rev().take(FILES_SHOWN).map(pinned_file));
    match pinned.len() {
        0 => lines.push("  pinned: nothing any more".into()),
        1..=FILES_SHOWN => {}
        all => lines.push(format!("  pinned: {} more", all - FILES_SHOWN)),
    }
    lines.push(format!("  {command}\n"));
    lines
}

fn pinned_file(PinnedFile { file, requires_python, served, .. }: &PinnedFile) -> String {
    let python = requires_python.as_ref().map(|python| format!(", for Python {}", printable(python)));
    format!("  pinned: {file}{}{}", python.unwrap_or_default(), if *served { "" } else { ", which is refused" })
}

fn most_frequent(counts: &BTreeMap<String, u64>) -> String {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let shown = counts.iter().take(NAMES_SHOWN).map(|(name, count)| format!("{} ({count})", printable(name)));
    let rest = (counts.len() > NAMES_SHOWN).then(|| format!("and {} more", counts.len() - NAMES_SHOWN));
    listed(shown.chain(rest))
}

fn in_list(list: &str) -> String {
    if list == DEFAULT_LIST { String::new() } else { format!(" in the list `{list}`") }
}

fn suggestion(suggestion: &Suggestion) -> Vec<String> {
    let Suggestion { package, list, reason, .. } = suggestion;
    let mut lines = vec![
        format!("{package}: {} ({reason}){}", count(suggestion.count as usize, "refusal"), in_list(list)),
        format!("  from {}", most_frequent(&suggestion.sandboxes)),
    ];
    lines.extend(
        suggestion.looks_like.iter().map(|allowed| format!("  CAUTION: it looks like {allowed}, which is allowed")),
    );
    lines.push(match (&suggestion.command, reason) {
        (Some(command), _) => format!("  {command}\n"),
        (None, Reason::Tripwire) => "  This is a tripwire. Find out why the sandbox wanted it.\n".into(),
        (None, Reason::Denied) => "  This is denied on purpose.\n".into(),
        (None, _) if redact::is_redacted(&package.name) => {
            "  No command: only the client has the whole URL, which `door allow` needs.\n".into()
        }
        (None, _) => "  No command: a tripwire or a denial names it, or its list is gone.\n".into(),
    });
    lines
}
