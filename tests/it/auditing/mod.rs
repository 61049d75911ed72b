//! The auditor's commands, and what the log survives.

mod crashes;
mod evidence;
mod exports;
mod forging;
mod logs;
mod released;
mod replaying;
mod searching;
mod verifying;
