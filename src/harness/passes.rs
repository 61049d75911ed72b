//! Mints passes by the million, which a process for each could not.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use crate::error::Result;
use crate::keeper::{PassKey, random};
use crate::policy::pass::{Pass, PassId};

pub struct Mint(PassKey);

impl Mint {
    pub fn new(key_file: &Path) -> Result<Self> {
        PassKey::load(key_file).map(Self)
    }

    /// For the list `default`, with one label.
    pub fn token(&self, name: &str, ttl: Duration, max_requests: u64) -> Result<String> {
        let issued = Timestamp::now();
        self.0.seal(&Pass {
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
}
