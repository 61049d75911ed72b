//! What auditors ask of a log: searches, replay, exports and the report.

mod describe;
pub mod export;
mod history;
pub mod query;
mod recording;
pub mod replay;
pub mod report;
mod run;

pub use self::recording::recording;
pub use self::run::Run;
