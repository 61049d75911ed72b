//! Mints and ends passes by the million, which a process for each could not.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use crate::config::State;
use crate::error::{Error, Result};
use crate::keeper::{PassKey, random};
use crate::link::{Order, Outcome, Sent, send};
use crate::policy::pass::{Pass, PassId};

pub struct Mint(PassKey);

impl Mint {
    pub fn new(key_file: &Path) -> Result<Self> {
        PassKey::load(key_file).map(Self)
    }

    /// For the list `default`, with one label.
    pub fn token(&self, name: &str, ttl: Duration, max_requests: u64) -> Result<String> {
        self.0.seal(&pass(name, ttl, max_requests)?)
    }

    /// As a machine mints it whose clock is `ahead`.
    pub fn token_from_ahead(&self, name: &str, ahead: Duration) -> Result<String> {
        let pass = pass(name, 2 * ahead, 1000)?;
        self.0.seal(&Pass { issued: pass.issued + ahead, ..pass })
    }

    /// Tells the door that runs on `state` of a new pass, lets `work` use its token, and ends it, as `door run` does.
    pub fn run(&self, state: &Path, name: &str, ttl: Duration, work: impl FnOnce(&str)) -> Result<()> {
        let (state, pass) = (State(state.into()), pass(name, ttl, 1_000_000)?);
        send(&state, &Order::Announce(Box::new(pass.clone())))?;
        work(&self.0.seal(&pass)?);
        match send(&state, &Order::revoke(pass.name, Some(pass.id)))? {
            Sent::Answered(Outcome::RevokedPass) => Ok(()),
            _ => Err(Error::failed("no door has revoked that one pass")),
        }
    }
}

fn pass(name: &str, ttl: Duration, max_requests: u64) -> Result<Pass> {
    let issued = Timestamp::now();
    Ok(Pass {
        id: PassId(u128::from_be_bytes(random()?)),
        name: name.to_owned(),
        list: "default".into(),
        deny: Vec::new(),
        as_of: None,
        max_requests,
        max_bytes: None,
        labels: [("task".into(), "made-up".into())].into(),
        issued,
        expires: issued + ttl,
    })
}
