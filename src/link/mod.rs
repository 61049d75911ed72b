//! Messages between the gate, the keeper and commands.

mod journal;

pub use self::journal::Journal;
