//! Carries out an order where no door is running.

use super::state_writer::StateWriter;
use super::{PassKey, key_in_use, switches};
use crate::audit::Event;
use crate::audit::record::Sandbox;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::link::{Attribution, Order, Outcome, StateLock};

pub fn carry_out(config: &Config, lock: StateLock, order: Order) -> Result<Outcome> {
    let (order, remarks) = order.into_parts();
    let user = || Attribution::this_user(remarks);
    match order {
        Order::Revoke(_) | Order::RevokePass { .. } | Order::Lockdown(true) => close(config, lock, order, user()),
        Order::Lockdown(false) => with_writer(config, lock, |writer| {
            config.fleet.as_ref().map_or_else(|| super::fleet::joining::leave(&config.state), |_| Ok(()))?;
            writer.switch(order, user(), drop)
        }),
        Order::RotatePassKey => {
            key_in_use::require_same_file(&config.state)?;
            let unchanged = "NO PASS HAS ENDED, though `door lockdown on` would hold";
            let mut writer =
                StateWriter::open(&config.state, lock.clone()).map_err(|error| error.context(unchanged))?;
            let outcome = writer.switch(order, user(), drop)?;
            writer.close()?;
            key_in_use::note(&config.state, &PassKey::of(config)?).map(|()| outcome)
        }
        _ => with_writer(config, lock, |writer| writer.carry_out(order)),
    }
}

fn with_writer(
    config: &Config,
    lock: StateLock,
    work: impl FnOnce(&mut StateWriter) -> Result<Outcome>,
) -> Result<Outcome> {
    let mut writer = StateWriter::open(&config.state, lock)?;
    let outcome = work(&mut writer)?;
    writer.close().map(|()| outcome)
}

/// No damage to the state may keep a switch from holding when a door next starts on it.
fn close(config: &Config, lock: StateLock, order: Order, attribution: Attribution) -> Result<Outcome> {
    let put_off = |error: Error| {
        tracing::warn!("this holds, and goes on record before the door next opens. It cannot now: {error}");
        Ok(Outcome::Done)
    };
    let mut writer = match StateWriter::open(&config.state, lock.clone()) {
        Ok(writer) => writer,
        Err(error) => {
            switches::leave_in_reserve(&config.state, order, attribution).map_err(|failure| failure.context(&error))?;
            return put_off(error);
        }
    };
    match writer.switch(order, attribution, drop) {
        Ok(outcome) => {
            writer.close().unwrap_or_else(|error| tracing::warn!("its record is not signed yet: {error}"));
            Ok(outcome)
        }
        Err(error) if writer.switches.reserved => {
            let last = writer.switches.unrecorded.last();
            let is_one_pass = matches!(last, Some(Event::Sandbox(Sandbox { only: Some(_), .. })));
            put_off(error).map(|outcome| if is_one_pass { Outcome::RevokedPass } else { outcome })
        }
        failed => failed,
    }
}
