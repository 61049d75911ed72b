//! The auditor's commands, and what the log survives.

mod adoptions;
mod chains;
mod crashes;
mod damage;
mod deliveries;
mod evidence;
mod exports;
mod forging;
mod indexing;
mod logs;
mod released;
mod replaying;
mod searching;
mod verifying;
mod written;
