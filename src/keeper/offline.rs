//! Carries out an order where no door is running.

use super::books::Books;
use super::{PassKey, key_in_use, switches};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::link::{Attribution, Order, Outcome, StateLock};

pub fn carry_out(config: &Config, lock: StateLock, order: Order) -> Result<Outcome> {
    let (order, remarks) = order.into_parts();
    let user = || Attribution::this_user(remarks);
    match order {
        Order::Revoke(_) | Order::Lockdown(true) => close(config, lock, order, user()),
        Order::Lockdown(false) => with_books(config, lock, |books| books.switch(order, user(), drop)),
        Order::RotatePassKey => {
            key_in_use::require_same_file(&config.state)?;
            let outcome = with_books(config, lock.clone(), |books| books.switch(order, user(), drop))?;
            key_in_use::note(&config.state, &PassKey::of(config)?).map(|()| outcome)
        }
        _ => with_books(config, lock, |books| books.carry_out(order)),
    }
}

fn with_books(config: &Config, lock: StateLock, work: impl FnOnce(&mut Books) -> Result<Outcome>) -> Result<Outcome> {
    let mut books = Books::open(&config.state, lock)?;
    let outcome = work(&mut books)?;
    books.close().map(|()| outcome)
}

/// No damage to the state may keep a switch from holding when a door next starts on it.
fn close(config: &Config, lock: StateLock, order: Order, attribution: Attribution) -> Result<Outcome> {
    let put_off = |error: Error| {
        tracing::warn!("this holds, and goes on record before the door next opens. It cannot now: {error}");
        Ok(Outcome::Done)
    };
    let mut books = match Books::open(&config.state, lock.clone()) {
        Ok(books) => books,
        Err(error) => {
            switches::leave_in_reserve(&config.state, order, attribution).map_err(|failure| failure.context(&error))?;
            return put_off(error);
        }
    };
    match books.switch(order, attribution, drop) {
        Ok(outcome) => {
            books.close().unwrap_or_else(|error| tracing::warn!("its record is not signed yet: {error}"));
            Ok(outcome)
        }
        Err(error) if books.switches.reserved => put_off(error),
        failed => failed,
    }
}
