//! `door audit policy`.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::logs::Logs;
use super::{Context, show};
use crate::cli::vetting::diff::render::{Style, render};
use crate::config::units::Size;
use crate::curate::vet::diff::Diff;
use crate::error::Result;
use crate::policy::allowlist::Scripts;
use crate::policy::{Approval, Snapshot};
use crate::review::snapshots::{self, Named, Naming};
use crate::text::{count, printable};

/// Fewer digits than this could as well be a folder's name.
const SHORTEST_DIGEST: usize = 6;

#[derive(clap::Args)]
#[command(override_usage = "door audit policy [OPTIONS] [DIGEST [LATER-DIGEST]] [DIR]...")]
#[command(mut_arg("dirs", |dirs| dirs.value_name("DIGEST|DIR").help(
    "A snapshot's digest, or its first digits, to show it; two, to compare them; none, to list them all. Then copies \
     of audit folders [default: this door's own]"
)))]
pub struct Arguments {
    #[command(flatten)]
    logs: Logs,
}

/// How the rules of two snapshots differ, one line for each.
#[derive(Serialize)]
struct RuleChanges {
    removed: Vec<String>,
    added: Vec<String>,
}

pub fn run(context: &Context, Arguments { mut logs }: Arguments) -> Result<bool> {
    let digests: Vec<_> = logs.dirs.iter().take(2).map_while(|argument| as_digest(argument)).collect();
    logs.dirs.drain(..digests.len());
    let (verdict, all) = logs.read(context, |paths| {
        let verdict = logs.check(context, paths)?;
        let all = snapshots::named(paths, verdict.as_ref())?;
        Ok((verdict, all))
    })?;
    let ok = verdict.map(|verdict| verdict.ok);
    let verified = ok == Some(true);
    let wanted = digests.iter().map(|prefix| snapshots::find(&all, prefix)).collect::<Result<Vec<_>>>()?;
    match wanted[..] {
        [] => show(context, &json!({ "verified": verified, "policies": all }), |_| lines(overview(&all))),
        [named] => {
            let snapshot = named.read()?;
            let report = json!({ "verified": verified, "policy": named, "snapshot": snapshot });
            show(context, &report, |_| lines(heading(named).into_iter().chain(contents(&snapshot))))
        }
        [old, new, ..] => compare(context, [old, new], verified),
    }?;
    Ok(ok != Some(false))
}

fn as_digest(argument: &Path) -> Option<String> {
    let text = argument.to_str().filter(|_| !argument.exists())?;
    let hex = text.strip_prefix("sha256:").unwrap_or(text);
    (hex.len() >= SHORTEST_DIGEST && hex.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| hex.to_lowercase())
}

fn compare(context: &Context, [old, new]: [&Named; 2], verified: bool) -> Result<()> {
    let (before, after) = (old.read()?, new.read()?);
    let [rules_before, rules_after] = [&before, &after].map(rules);
    let changes = RuleChanges {
        removed: rules_before.difference(&rules_after).cloned().collect(),
        added: rules_after.difference(&rules_before).cloned().collect(),
    };
    let pins = Diff::between(&before.as_lock(), &after.as_lock());
    let report = json!({ "verified": verified, "old": old, "new": new, "rules": changes, "pins": pins });
    show(context, &report, |_| {
        let removed = changes.removed.iter().map(|rule| format!("- {rule}"));
        let mut changed: Vec<_> = removed.chain(changes.added.iter().map(|rule| format!("+ {rule}"))).collect();
        changed.extend(changed.is_empty().then(|| "No denial, tripwire or approval has changed.".to_owned()));
        format!("{}\n{}\n{}", lines([heading(old), heading(new)].concat()), lines(changed), render(&pins, Style::Text))
    })
}

fn overview(all: &[Named]) -> Vec<String> {
    let rows = all.iter().flat_map(|named| {
        named
            .records
            .iter()
            .map(|naming| (naming.time, format!("{:.12}  {}  {}", named.digest, named.list, period(naming))))
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(time, _)| *time);
    let rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
    if rows.is_empty() { vec!["The log names no snapshot: no door has served a list yet.".into()] } else { rows }
}

fn heading(named: &Named) -> Vec<String> {
    let periods = named.records.iter().map(|naming| format!("  {}", period(naming)));
    [format!("snapshot {} of the list {}", named.digest, named.list)].into_iter().chain(periods).collect()
}

fn period(Naming { seq, time, replaced, unsigned, .. }: &Naming) -> String {
    let until = replaced.map(|time| format!(" until {time:.0}")).unwrap_or_default();
    format!("from {time:.0} ({}record {seq}){until}", if *unsigned { "UNSIGNED " } else { "" })
}

fn contents(snapshot: &Snapshot) -> Vec<String> {
    let mut lines = Vec::from_iter(rules(snapshot));
    lines.push(format!("{}:", count(snapshot.rows().count(), "pin")));
    for pin in snapshot.rows() {
        lines.push(format!(
            "  {}  {}  {}  {}",
            pin.package(),
            pin.artifact.name.clone(),
            Size(pin.size()),
            pin.sha256()
        ));
        lines.extend(pin.findings().iter().map(|finding| format!("    has {finding}")));
    }
    lines
}

/// All that decides beside the pins.
fn rules(snapshot: &Snapshot) -> BTreeSet<String> {
    let scripts = match snapshot.scripts {
        Scripts::Block => "install-time code needs approval",
        Scripts::Allow => "install-time code is served WITHOUT approval",
    };
    let mut rules = BTreeSet::from([scripts.to_owned()]);
    rules.extend(snapshot.deny.iter().map(|pattern| format!("deny {pattern}")));
    rules.extend(snapshot.tripwires.iter().map(|pattern| format!("tripwire {pattern}")));
    rules.extend(snapshot.unlocked.iter().map(|name| format!("not locked: {name}")));
    rules.extend(snapshot.approvals.iter().map(approval));
    rules.extend(snapshot.recorded.iter().map(|answer| format!("repeats the answer to {}", json!(answer.route))));
    rules
}

fn approval(Approval { package, sha256, finding_sha256, reason, by, expires, .. }: &Approval) -> String {
    let code = sha256.or(*finding_sha256).map(|digest| format!(" {digest:.12}")).unwrap_or_default();
    let until = expires.map(|expires| format!(" until {:.0}", expires.0)).unwrap_or_default();
    format!("approve {package}{code} by {by}{until}: {reason}")
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("{}\n", printable(&line))).collect()
}
