//! What auditors ask of a log: searches, replay, exports and the report.

mod aborts;
mod describe;
pub mod export;
mod history;
pub mod query;
mod recording;
mod remarks;
pub mod replay;
pub mod report;
mod run;
mod sent;
pub mod snapshots;

pub use self::recording::recording;
pub use self::run::Run;
