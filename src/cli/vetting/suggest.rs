//! `door suggest`

use std::process::ExitCode;

use jiff::Timestamp;

use super::{Context, listed};
use crate::audit::{self, Reason};
use crate::config::DEFAULT_LIST;
use crate::config::units::Moment;
use crate::curate::vet::suggest::{Filter, Suggestion, Suggestions, suggest};
use crate::error::Result;
use crate::policy::Lists;
use crate::text::{count, printable};

/// How many sandboxes the text names for one package.
const SANDBOXES_SHOWN: usize = 5;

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
    context.report(&suggest(audit::records(&config.state)?, &mut lists, &filter, Timestamp::now())?, text)?;
    Ok(ExitCode::SUCCESS)
}

fn text(report: &Suggestions) -> String {
    let mut lines: Vec<_> = report.suggestions.iter().flat_map(suggestion).collect();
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
    lines.join("\n")
}

fn suggestion(suggestion: &Suggestion) -> Vec<String> {
    let Suggestion { package, list, reason, .. } = suggestion;
    let mut sandboxes: Vec<_> = suggestion.sandboxes.iter().collect();
    sandboxes.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let shown = sandboxes.iter().take(SANDBOXES_SHOWN).map(|(name, count)| format!("{} ({count})", printable(name)));
    let rest = (sandboxes.len() > SANDBOXES_SHOWN).then(|| format!("and {} more", sandboxes.len() - SANDBOXES_SHOWN));
    let in_list = if list == DEFAULT_LIST { String::new() } else { format!(" in the list `{list}`") };
    let mut lines = vec![
        format!("{package}: {} ({reason}){in_list}", count(suggestion.count as usize, "refusal")),
        format!("  from {}", listed(shown.chain(rest))),
    ];
    lines.extend(
        suggestion.looks_like.iter().map(|allowed| format!("  CAUTION: it looks like {allowed}, which is allowed")),
    );
    lines.push(match (&suggestion.command, reason) {
        (Some(command), _) => format!("  {command}\n"),
        (None, Reason::Tripwire) => "  This is a tripwire. Find out why the sandbox wanted it.\n".into(),
        (None, Reason::Denied) => "  This is denied on purpose.\n".into(),
        (None, _) => "  No command: a tripwire or a denial names it, or its list is gone.\n".into(),
    });
    lines
}
