//! Commands that run and control the door.

mod fetch;
mod keys;
mod lockdown;
mod relay;
mod remarks;
mod sandbox;
mod serve;
mod status;
mod store;
pub(super) mod terms;

use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::Context;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::keeper;
use crate::link::{self, Order, Outcome, Remarks, Sent};

const HEAD_START: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open the door
    Serve(serve::Arguments),
    /// Have the running door read door.toml, its credentials and the allowlists again
    Reload,
    /// Show what the running door serves, and what holds it
    Status,
    /// Fill the store with every pinned file that is served
    Fetch(fetch::Arguments),
    /// Look after the verified files
    #[command(subcommand)]
    Store(store::Command),
    /// Give sandboxes passes, and take them back
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Be a sandbox's only route: hold its pass, and lead its loopback to the door
    Relay(relay::Arguments),
    /// Refuse every request and cut every download, or stop doing so
    Lockdown(lockdown::Arguments),
    /// Make the keys that the replicas of a fleet share
    Keys(keys::Arguments),
    /// The process that `serve` starts to face the sandboxes
    #[command(hide = true)]
    Gate,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Serve(arguments) => arguments.run(context),
            Self::Reload => status::reload(context),
            Self::Status => status::show(context),
            Self::Fetch(arguments) => arguments.run(context),
            Self::Store(command) => command.run(context),
            Self::Sandbox(command) => command.run(context),
            Self::Relay(arguments) => arguments.run(context),
            Self::Lockdown(arguments) => arguments.run(context),
            Self::Keys(arguments) => arguments.run(context),
            Self::Gate => {
                crate::gate::run().map(|()| ExitCode::SUCCESS).map_err(|error| Error::failed(error.to_string()))
            }
        }
    }
}

/// The running door's answer, or `None` if there is no door.
pub(super) fn ask_door(config: &Config, order: &Order) -> Result<Option<Outcome>> {
    if !config.state.root().exists() {
        return Ok(None);
    }
    match link::send(&config.state, order)? {
        Sent::Answered(outcome) => Ok(Some(outcome)),
        Sent::NoDoor(_) => Ok(None),
    }
}

/// Throws a kill switch on this door and, in a fleet, on all of them. `None` is a machine with no door of its own.
fn throw_switch(context: &Context, order: Order, remarks: Remarks) -> Result<Option<Outcome>> {
    let ends_passes = !matches!(order, Order::Lockdown(_));
    let outcome = throw(context, order, remarks)?;
    let has_door = ends_passes && outcome.is_some();
    let status = has_door.then(|| ask_door(&Config::state_alone(&context.config_path()), &Order::Status));
    if matches!(status, Some(Ok(Some(Outcome::Status(status)))) if status.replay.is_some()) {
        super::output::note("warning: a replay asks for no pass, and goes on. Only `door lockdown on` stops it");
    }
    Ok(outcome)
}

fn throw(context: &Context, order: Order, remarks: Remarks) -> Result<Option<Outcome>> {
    let closes = !matches!(order, Order::Lockdown(false));
    let order = order.with(remarks);
    let config = context
        .config_of_a_door()
        .map_err(|error| if closes { close_despite(context, &order, error) } else { error })?;
    if config.fleet.is_none() {
        if !config.state.audit().exists() {
            super::output::note(format_args!(
                "warning: no door has run on {}. Is `state` right?",
                config.state.root().display()
            ));
        }
        let outcome = keeper::carry_out(&config, order)?;
        if closes && matches!(ask_door(&config, &Order::Status), Ok(None)) {
            super::output::note(format_args!(
                "note: no door is running on {}, so this is for the next. One that began with another `state` goes on",
                config.state.root().display()
            ));
        }
        return Ok(Some(outcome));
    }
    let order = order.by_name();
    let is_replica = ["replica", "admin.sock"].iter().any(|name| config.state.root().join(name).exists());
    let throw_here = || is_replica.then(|| keeper::carry_out(&config, order.clone())).transpose();
    let tell_fleet = |given| context.block_on(keeper::tell_fleet(&config, &order, given));
    let (here, told) = if closes {
        // The replica here closes first, whatever the bucket does, and the fleet hears even if this one fails or hangs.
        with_head_start(throw_here, || tell_fleet(None))
    } else {
        // Taken first, so that an alert on the opened replica is later than this order.
        let given = is_replica.then(|| context.block_on(keeper::fleet_time(&config))).transpose()?;
        // The fleet's word would open this replica too.
        let here = throw_here().map_err(|error| error.context("the fleet has not been told"))?;
        (Ok(here), tell_fleet(given))
    };
    told.map_err(|error| match here {
        Ok(Some(_)) => error.context("only this replica has it so far, and will pass it on when it can"),
        _ => error.context("the fleet may not have been told"),
    })?;
    here.map_err(|error| error.context("the fleet has been told, but this replica failed"))
}

/// Starts `second` when `first` has ended, or has had [`HEAD_START`].
fn with_head_start<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let second = scope.spawn(move || {
            let _ = ended.recv_timeout(HEAD_START);
            second()
        });
        let first = first();
        drop(running);
        (first, second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// A door that refused a bad `door.toml` is still serving, and a mistake there must not keep it open.
fn close_despite(context: &Context, order: &Order, error: Error) -> Error {
    let config = Config::state_alone(&context.config_path());
    let has_door = config.state.audit().exists() || config.state.root().join("admin.sock").exists();
    // A fleet passes on only names.
    let order = if config.state.root().join("replica").exists() { order.clone().by_name() } else { order.clone() };
    match has_door.then(|| keeper::carry_out(&config, order)) {
        Some(Ok(_)) if matches!(ask_door(&config, &Order::Status), Ok(None)) => error.context(format_args!(
            "NO RUNNING DOOR HAS OBEYED, though the next on {} will",
            config.state.root().display()
        )),
        Some(Ok(_)) => error.context("the door here has obeyed, but its configuration is wrong"),
        Some(Err(failure)) => error.context(format_args!("NO DOOR HAS OBEYED ({failure})")),
        None => error.context("NO DOOR HAS OBEYED"),
    }
}

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
