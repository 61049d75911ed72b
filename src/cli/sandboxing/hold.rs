//! `door hold`: the parts of `door run`, one by one, for a harness that makes its own containers.
//!
//! Each prints a line of JSON once its part is there, and ends that with the next line on standard input, or its end.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::run::volume;
use super::session::{self, Identity, Work};
use crate::cli::{Context, output};
use crate::config::Config;
use crate::error::{AtPath, Result};
use crate::sandbox::janitor::Janitor;
use crate::sandbox::label::Label;
use crate::sandbox::network::{Member, Network};
use crate::sandbox::run_door::RunDoor;
use crate::sandbox::{Mount, Site, private_paths};

/// As the DNS has it.
const HOST_LIMIT: usize = 253;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a door or find the running one, with a folder and a label for what a job makes
    Door,
    /// Make a network of loopback alone for Docker's containers, with the clients' settings
    Network {
        /// A name for loopback, which clients do not ask of the door; repeat for more
        #[arg(long, value_name = "NAME", value_parser = host)]
        host: Vec<String>,
        /// Check a mount as `door run` would, and say what covers the door's files in it
        #[arg(short, long, value_name = "HOST:INSIDE[:ro]", value_parser = volume)]
        volume: Vec<Mount>,
    },
    /// Give such a network a pass and its relay, and at the end print what it fetched
    Pass {
        #[command(flatten)]
        identity: Box<Identity>,
        /// The network's folder
        folder: PathBuf,
    },
}

/// What ends with the command: the folder, and every container, volume and image that has the label.
#[derive(Serialize)]
struct Held<'a, T> {
    folder: &'a Path,
    label: &'a Label,
    #[serde(flatten)]
    part: T,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<u8> {
        // The door may outlive this process, and must not keep a pipe of the harness's open.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        match self {
            Self::Door => door(&context.config_or_init()?).map(|()| 0),
            Self::Network { host, volume } => network(&context.config_or_init()?, &host, &volume).map(|()| 0),
            Self::Pass { identity, folder } => session::run(context, *identity, &work(folder, 0)),
        }
    }
}

/// A relay in the network that has this folder. The status is `if_abandoned` where the input ended with no line.
pub fn work(folder: PathBuf, if_abandoned: u8) -> Work<'static> {
    let run = move |site: &Site, janitor: &Janitor| {
        let relay = Member::relay(&folder, site, janitor)?;
        output::line(&json!({"sandbox": site.name, "relay": relay.container}))?;
        let status = if await_the_end() { 0 } else { if_abandoned };
        relay.end(janitor);
        Ok(status)
    };
    Work { kind: "held", scratch: std::env::temp_dir(), is_for_harness: true, run: Box::new(run) }
}

fn door(config: &Config) -> Result<()> {
    let door = RunDoor::find_or_start(config)?;
    let (folder, janitor) = session::prepare(&std::env::temp_dir())?;
    let label = Label::new("door.job", &janitor)?;
    let allowlists = std::path::absolute(&config.allowlists).at("find", &config.allowlists)?;
    let part = json!({"allowlists": allowlists.to_string_lossy(), "private": lossy(&private_paths(config)?)});
    output::line(&Held { folder: folder.path(), label: &label, part })?;
    await_the_end();
    let swept = label.sweep(&janitor);
    door.leave();
    swept
}

fn network(config: &Config, hosts: &[String], volumes: &[Mount]) -> Result<()> {
    let (folder, janitor) = session::prepare(&std::env::temp_dir())?;
    let label = Label::new("door.network", &janitor)?;
    // A door that has never opened has no authority yet. Each pass writes the one that is in force.
    let ca_pem = crate::files::read_text(&config.state.ca_certificate()).unwrap_or_default();
    let site = Site { config, gate: &config.state, ca_pem: &ca_pem, name: "", token: "", folder: folder.path() };
    let network = Network::start(hosts, volumes, &site, &janitor)?;
    output::line(&Held { folder: folder.path(), label: &label, part: &network })?;
    await_the_end();
    let swept = label.sweep(&janitor);
    network.end(&janitor);
    swept
}

/// Whether the harness said anything. One that was killed has not.
pub fn await_the_end() -> bool {
    io::stdin().read_exact(&mut [0]).is_ok()
}

fn lossy(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_name = (1..=HOST_LIMIT).contains(&text.len()) && text.chars().all(is_plain) && !text.starts_with(['-', '.']);
    is_name.then(|| text.into()).ok_or("a host's name is up to 253 letters, digits, `-`, `_` and `.`")
}
