//! Messages between the gate, the keeper and commands.
//!
//! The gate has two sockets to the keeper: its standard input carries [`ToGate`] and [`FromGate`], and its
//! standard output carries an [`Entry`] for each record and a [`Receipt`] for each batch. Records have a
//! socket of their own so that a large policy on its way never delays a response. Each further event loop has one
//! more such socket.

mod admin;
mod attribution;
mod control;
pub mod frame;
mod journal;
pub mod relay;
mod report;
mod status;
pub mod trust;

pub use self::admin::{
    ADMIN_LINE_LIMIT, Access, JUST_CLOSED, Order, Outcome, Sent, StateLock, UNKNOWN_ORDER, access, admin_socket, send,
    with_short_path,
};
pub use self::attribution::{Attribution, Remarks};
pub use self::control::{Certificates, FileState, FromGate, NetworkRule, Opened, Settings, Setup, ToGate};
pub use self::journal::Journal;
pub use self::report::{AGENT_LIMIT, Entry, PACKAGE_LIMIT, Receipt, Report, Who};
pub use self::status::{
    FailedPin, FleetStatus, GateStatus, ListStatus, LogStatus, SandboxState, SandboxStatus, Status, StoreStatus,
};
