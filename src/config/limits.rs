//! `[limits]`: what one client, and all of them, may take.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::units::{Period, Size};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Time to send a request's head, a TLS handshake included.
    pub request_time: Period,
    /// Time between requests on one connection.
    pub idle_time: Period,
    /// Time that a client may take none of a response.
    pub stall_time: Period,
    pub connections: NonZeroU32,
    pub connections_per_identity: NonZeroU32,
    pub refusals_per_second: NonZeroU32,
    /// The requests of all clients together that have neither a pass nor a network. The rest wait their turn.
    pub anonymous_per_second: Option<NonZeroU32>,
    /// Requests get 503 below this much free space, and fills stop below twice as much.
    pub free_space: Size,
}

impl Default for Limits {
    fn default() -> Self {
        let number = |value| NonZeroU32::new(value).expect("defaults are positive");
        Self {
            request_time: Period::from_secs(15),
            idle_time: Period::from_secs(120),
            stall_time: Period::from_secs(120),
            connections: number(16_384),
            connections_per_identity: number(1024),
            refusals_per_second: number(100),
            anonymous_per_second: None,
            free_space: Size(64 << 20),
        }
    }
}
