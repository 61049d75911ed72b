//! The auditor's commands, and what the log survives.

mod crashes;
mod exports;
mod logs;
mod replaying;
mod searching;
mod verifying;
