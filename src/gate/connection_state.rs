//! What every request on one connection shares.

use std::cell::RefCell;
use std::rc::Rc;

use super::Gate;
use super::clients::Identity;
use super::connection_table::Channel;
pub use crate::link::relay::Port;
use crate::model::Site;

/// The most bytes of a request's line and headers.
pub const HEAD_LIMIT: usize = 32 << 10;

/// What a CONNECT fixed for every request inside it. `identity` is `None` where the client is known by address.
#[derive(Clone)]
pub struct Tunnel {
    pub site: Site,
    pub identity: Option<Identity>,
}

/// One HTTP connection, which may be inside TLS and inside a tunnel.
#[derive(Clone)]
pub struct Connection {
    pub gate: &'static Gate,
    pub channel: Rc<Channel>,
    pub port: Port,
    pub encrypted: bool,
    pub inside: Option<Tunnel>,
    /// Whom a relay named. No credential in a request changes that.
    pub relayed: Option<Identity>,
    /// Set by a CONNECT that was allowed.
    pub opens: RefCell<Option<Tunnel>>,
}
