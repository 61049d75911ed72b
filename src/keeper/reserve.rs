//! `STATE/controls.reserve`: room set aside for the records of switches that the log cannot take yet.
//!
//! It holds JSON Lines and then zeros, and is written in place, which a full disk allows.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use crate::audit::Event;
use crate::audit::record::{Sandbox, SandboxAction};
use crate::config::State;
use crate::error::{AtPath, Result};
use crate::files;

/// Several hundred switches. More fit where the disk has room.
const SIZE: u64 = 128 << 10;
/// Far more than any door leaves here. What follows is damage.
const SIZE_LIMIT: u64 = 32 << 20;
/// Starts the `by` of a switch that was read from here, since nothing signs this file.
const MARK: &str = "reserve";

pub fn read(state: &State) -> Result<Vec<Event>> {
    let path = path(state);
    let mut bytes = Vec::new();
    match File::open(&path).and_then(|file| file.take(SIZE_LIMIT).read_to_end(&mut bytes)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::IsADirectory) => {}
        read => drop(read.at("read", &path)?),
    }
    let lines = bytes.split(|byte| matches!(byte, b'\n' | 0)).filter(|line| !line.is_empty());
    // Earlier lines are rewritten with the same bytes, so a torn one is of a command that never returned.
    let parse =
        |line| serde_json::from_slice(line).inspect_err(|_| tracing::warn!("{} has a torn line", path.display()));
    let mut switches = Vec::new();
    for mut event in lines.filter_map(|line| parse(line).ok()) {
        // What is read here gets signed, so it may only close something.
        let (Event::Lockdown { on: true, by, .. }
        | Event::Sandbox(Sandbox {
            action: SandboxAction::Revoked | SandboxAction::Rotated, terms: None, by, ..
        })) = &mut event
        else {
            tracing::warn!("{} has a line that is no lockdown or revocation. It is dropped", path.display());
            continue;
        };
        if !by.as_ref().is_some_and(|by| by.starts_with(MARK)) {
            *by = Some(by.take().map_or(MARK.into(), |by| format!("{MARK}, from {by}")));
        }
        switches.push(event);
    }
    Ok(switches)
}

/// Replaces what it holds.
pub fn write(state: &State, events: &[Event]) -> Result<()> {
    let path = path(state);
    let line = |event| serde_json::to_string(event).expect("an event has only text keys") + "\n";
    let mut bytes = events.iter().map(line).collect::<String>().into_bytes();
    let written = File::options().write(true).create(true).truncate(false).mode(0o600).open(&path).and_then(|file| {
        bytes.resize(bytes.len().max(file.metadata()?.len().clamp(SIZE, SIZE_LIMIT) as usize), 0);
        file.write_all_at(&bytes, 0)?;
        file.sync_data()
    });
    written.at("write", &path)?;
    files::sync_folder(state.root())
}

pub fn is_ready(state: &State) -> bool {
    fs::metadata(path(state)).is_ok_and(|found| found.len() >= SIZE)
}

fn path(state: &State) -> PathBuf {
    state.root().join("controls.reserve")
}
