//! `door audit replay`.

use jiff::Timestamp;
use serde::Serialize;

use super::logs::Logs;
use super::{Context, show};
use crate::curate::vet::Composer;
use crate::error::Result;
use crate::policy::{Lists, Table};
use crate::review::replay::{Change, Options, Replay, replay};
use crate::store::Store;
use crate::text::{count, printable};

/// The most changes and files that the text lists. The JSON has the rest.
const SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    logs: Logs,
    /// Only this sandbox's requests
    #[arg(long, value_name = "NAME")]
    sandbox: Option<String>,
    /// Show what this allowlist, as it is today, would have changed
    #[arg(long, value_name = "LIST")]
    against: Option<String>,
    /// Also hash the store's copy of each file that was served
    #[arg(long)]
    check_store: bool,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    verified: bool,
    /// Records past the checkpoint, which were replayed too.
    unsigned: u64,
    /// Those that a later writer signed.
    adopted: u64,
    against: Option<String>,
    #[serde(flatten)]
    replay: Replay,
}

pub fn run(context: &Context, Arguments { logs, sandbox, against, check_store }: Arguments) -> Result<bool> {
    let table = |list: &str| {
        let config = context.config()?;
        let family = Lists::new(&config.allowlists).family(list)?;
        Composer::new(&config)?.snapshot(&family, Timestamp::now()).map(Table::new)
    };
    let store = check_store.then(|| Store::open(&context.config()?)).transpose()?;
    let options = Options {
        sandbox: sandbox.as_deref(),
        against: against.as_deref().map(table).transpose()?,
        store: store.as_ref().map(Store::folder),
    };
    let (verdict, replay) = logs.read(context, |paths| Ok((logs.check(context, paths)?, replay(paths, &options)?)))?;
    let adopted = verdict.as_ref().map_or(0, |verdict| verdict.adopted);
    let (verified, unsigned) = verdict.map(|verdict| (verdict.ok, verdict.unsigned)).unzip();
    // What another list would have changed is the answer to a question, not a fault.
    let as_logged = replay.changed.iter().all(|change| against.is_some() && change.replayed.is_some());
    let stored = replay.store.iter().all(|store| store.missing.is_empty() && store.altered.is_empty());
    let report = Report {
        ok: verified != Some(false) && as_logged && stored,
        verified: verified == Some(true),
        unsigned: unsigned.unwrap_or(0),
        adopted,
        against,
        replay,
    };
    show(context, &report, words)?;
    Ok(report.ok)
}

fn words(Report { against, replay, .. }: &Report) -> String {
    let (replayed, changed) = (count(replay.replayed as usize, "request"), replay.changed_requests);
    let mut lines = vec![match against {
        Some(list) => format!("decided {replayed} under the allowlist {list}: {changed} would have gone otherwise"),
        None if changed == 0 => format!("decided {replayed} again: each followed its policy"),
        None => format!("decided {replayed} again: {changed} did NOT follow the recorded policy"),
    }];
    lines.extend(replay.changed.iter().take(SHOWN).flat_map(about));
    if replay.changed.len() > SHOWN {
        lines.push(format!("  and {} more, which --json lists", replay.changed.len() - SHOWN));
    }
    if replay.as_recorded > 0 {
        lines.push(format!(
            "took {} as recorded, since no allowlist decided them",
            count(replay.as_recorded as usize, "request")
        ));
    }
    if let Some(store) = &replay.store {
        let (checked, missing, altered) =
            (count(store.checked, "served file"), store.missing.len(), store.altered.len());
        lines.push(format!("hashed {checked} in the store: {missing} missing, {altered} altered"));
        lines.extend(store.altered.iter().take(SHOWN).map(|digest| format!("  altered: {digest}")));
        lines.extend(store.missing.iter().take(SHOWN).map(|digest| format!("  missing: {digest}")));
    }
    lines.iter().map(|line| format!("{}\n", printable(line))).collect()
}

fn about(Change { package, why, recorded, replayed, requests, sandboxes, seq, path, .. }: &Change) -> [String; 2] {
    let replayed = replayed.map(|answer| format!(" -> {answer}")).unwrap_or_default();
    let (requests, sandboxes) =
        (count(*requests as usize, "request"), Vec::from_iter(sandboxes.iter().cloned()).join(", "));
    [
        format!("  {}: {why} ({recorded}{replayed})", package.as_ref().unwrap_or(path)),
        format!("    {requests} from {sandboxes}, first in record {seq}"),
    ]
}
