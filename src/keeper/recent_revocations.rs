//! `STATE/controls.recent`: the revocations since a large `controls.json` was written, one on each line.
//!
//! The log has them too. This is their second copy, at a cost that does not grow with their number.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::audit::Event;
use crate::audit::record::{OnePass, Sandbox};
use crate::config::State;
use crate::error::{AtPath, Error, Result};
use crate::files;

const FORMAT_VERSION: u32 = 1;
/// Far more than any door leaves here. What follows is damage.
const SIZE_LIMIT: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Revocation {
    Name { name: String, until: Timestamp },
    Pass { only: OnePass },
}

#[derive(Serialize, Deserialize)]
struct Line<R> {
    version: u32,
    #[serde(flatten)]
    revocation: R,
}

impl Revocation {
    pub fn of(event: &Event) -> Option<Self> {
        match event {
            Event::Sandbox(Sandbox { only: Some(only), .. }) => Some(Self::Pass { only: OnePass::clone(only) }),
            Event::Sandbox(Sandbox { sandbox: Some(name), until: Some(until), .. }) => {
                Some(Self::Name { name: name.clone(), until: *until })
            }
            _ => None,
        }
    }
}

pub fn add(state: &State, revoked: &[Revocation]) -> Result<()> {
    let path = path(state);
    // The newline comes first, so that a line which a crash has torn spoils no other.
    let line = |revocation: &Revocation| {
        let line = Line { version: FORMAT_VERSION, revocation };
        format!("\n{}", serde_json::to_string(&line).expect("its keys are all text"))
    };
    let is_new = !path.exists();
    let mut file = File::options().append(true).create(true).mode(0o600).open(&path).at("write", &path)?;
    let lines: String = revoked.iter().map(line).collect();
    file.write_all(lines.as_bytes()).and_then(|()| file.sync_data()).at("write", &path)?;
    if is_new { files::sync_folder(state.root()) } else { Ok(()) }
}

pub fn read(state: &State, mut each: impl FnMut(Revocation)) -> Result<()> {
    let path = path(state);
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file.at("read", &path)?,
    };
    for line in BufReader::new(file.take(SIZE_LIMIT)).split(b'\n') {
        match serde_json::from_slice(&line.at("read", &path)?) {
            Ok(Line { version: FORMAT_VERSION, revocation }) => each(revocation),
            Ok(Line { version, .. }) => {
                return Err(Error::failed(format!("{} has version {version}. Upgrade door", path.display())));
            }
            Err(_) => {}
        }
    }
    Ok(())
}

/// For when `controls.json` has them all. If the file stays, it only says the same again.
pub fn clear(state: &State) {
    let _ = fs::remove_file(path(state));
}

fn path(state: &State) -> PathBuf {
    state.root().join("controls.recent")
}
