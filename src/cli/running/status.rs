//! `door status` and `door reload`.

use std::process::ExitCode;

use super::{ask_door, exit_code};
use crate::cli::Context;
use crate::config::units::Size;
use crate::error::{Error, Result};
use crate::link::{Order, Outcome, Status};
use crate::text::{count, printable};

const NOT_RUNNING: &str = "no door is running on this state. Start one with `door serve`";
/// `--json` has them all.
const MOST_SHOWN: usize = 20;

pub fn show(context: &Context) -> Result<ExitCode> {
    match ask_door(&context.config()?, &Order::Status)? {
        Some(Outcome::Status(status)) => context.report(&status, |status| describe(status)).map(|()| ExitCode::SUCCESS),
        _ => context.report(&serde_json::json!({"running": false}), |_| NOT_RUNNING.into()).map(|()| exit_code(false)),
    }
}

pub fn reload(context: &Context) -> Result<ExitCode> {
    let Some(Outcome::Status(status)) = ask_door(&context.config()?, &Order::Reload)? else {
        return Err(Error::failed(NOT_RUNNING));
    };
    context.report(&status, |status| {
        let done = format!(
            "Reloaded {}, with {} ready.",
            count(status.lists.len(), "allowlist"),
            count(status.store.ready, "file")
        );
        [done].into_iter().chain(troubles(status)).collect::<Vec<_>>().join("\n")
    })?;
    Ok(ExitCode::SUCCESS)
}

fn describe(status: &Status) -> String {
    let Status { gate, store, log, .. } = status;
    let state = match &status.replay {
        _ if !status.ready => "starting, at".into(),
        _ if status.lockdown => "IN LOCKDOWN at".into(),
        _ if status.fleet.as_ref().is_some_and(|fleet| fleet.cut_off) => "CUT OFF from its bucket, at".into(),
        _ if let Some(why) = &status.not_ready => format!("NOT READY, since {why}, at"),
        Some(sandbox) => format!("replaying {sandbox} at"),
        None => "open at".into(),
    };
    let mut lines = vec![format!("door    {state} {} (version {}, pid {})", status.url, status.version, status.pid)];
    lines.extend(status.proxy.map(|proxy| format!("proxy   http://{proxy}")));
    lines.extend(status.metrics.map(|metrics| format!("metrics http://{metrics}")));
    let confinement = if gate.confinement.is_empty() { "nothing".into() } else { gate.confinement.join(", ") };
    let waived = if gate.waived.is_empty() { String::new() } else { format!("; {} waived", gate.waived.join(", ")) };
    lines.push(match gate.pid {
        Some(pid) => {
            format!(
                "gate    pid {pid}, {}, confined by {confinement}{waived}",
                count(gate.restarts as usize, "restart")
            )
        }
        None => format!("gate    not running, after {}", count(gate.restarts as usize, "restart")),
    });
    lines.push(format!(
        "store   {} ready ({}), {} to come, {} failed; fill = \"{}\"",
        count(store.ready, "file"),
        Size(store.bytes),
        store.absent,
        store.failed.len(),
        status.fill.as_str()
    ));
    lines.push(format!("log     {}, key {}", count(log.records as usize, "record"), log.key));
    lines.extend(status.fleet.iter().map(|fleet| {
        let unshipped = count(fleet.unshipped as usize, "record");
        format!("fleet   replica {} of {}, {unshipped} to ship", fleet.replica, fleet.bucket)
    }));
    lines.extend(shortened(status.lists.iter().map(|list| {
        format!(
            "list    {}: {}, {} awaiting approval, policy {:.12}",
            list.name,
            count(list.files, "file"),
            list.blocked,
            list.policy
        )
    })));
    lines.extend(troubles(status));
    lines.join("\n")
}

fn troubles(status: &Status) -> impl Iterator<Item = String> {
    let log = status.log.error.iter().map(|error| format!("error   every request gets 503: {error}"));
    let failed =
        shortened(status.store.failed.iter().map(|pin| format!("failed  {}: {}", pin.package, printable(&pin.error))));
    let fleet = status.fleet.iter().filter_map(|fleet| Some(format!("error   {}", fleet.error.as_ref()?)));
    log.chain(fleet).chain(failed).chain(shortened(status.warnings.iter().map(|warning| format!("warning {warning}"))))
}

fn shortened(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = lines.len().checked_sub(MOST_SHOWN).filter(|more| *more > 0);
    lines.take(MOST_SHOWN).chain(more.map(|more| format!("        and {more} more: see --json")))
}
