//! What every command starts from.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::output;
use super::scratch::Scratch;
use crate::audit::Sink;
use crate::config::{self, Config};
use crate::curate::vet::remedy;
use crate::error::{Error, Result};
use crate::link::Journal;

pub struct Context {
    /// From `--config` or `DOOR_CONFIG`.
    named_config: Option<PathBuf>,
    pub json: bool,
    scratch: Mutex<Vec<Scratch>>,
}

impl Context {
    pub fn new(named_config: Option<PathBuf>, json: bool) -> Self {
        // A command that is pasted into the same shell has DOOR_CONFIG already.
        let inherited = std::env::var_os("DOOR_CONFIG").map(PathBuf::from);
        if let Some(path) = named_config.as_ref().filter(|_| named_config != inherited) {
            remedy::set_config_flag(path);
        }
        Self { named_config, json, scratch: Mutex::default() }
    }

    pub fn config_path(&self) -> PathBuf {
        self.named_config.clone().unwrap_or_else(|| config::FILE_NAME.into())
    }

    /// The configuration, or the defaults where the working directory has none.
    pub fn config(&self) -> Result<Config> {
        match &self.named_config {
            Some(path) if !path.exists() => Err(Error::usage(format!(
                "there is no {}. Check --config and DOOR_CONFIG, or write it with `door init`",
                path.display()
            ))),
            _ => Config::load(&self.config_path()),
        }
    }

    /// For a command that needs upstreams: runs `init` first where the working directory has no configuration.
    pub fn config_or_init(&self) -> Result<Config> {
        if self.named_config.is_none() && !self.config_path().exists() {
            super::setup::init_with_defaults(self)?;
        }
        self.config()
    }

    /// For a command that acts on a door: in the wrong folder it must fail, not succeed on a new, empty state.
    pub fn config_of_a_door(&self) -> Result<Config> {
        let config = self.config()?;
        if !config.path.exists() && !config.state.root().exists() {
            return Err(Error::usage(
                "there is no door.toml here. Run this in the door's folder, or name its file with --config",
            ));
        }
        Ok(config)
    }

    /// A new folder, which is removed when the command ends.
    pub fn scratch(&self) -> Result<PathBuf> {
        let folder = Scratch::new()?;
        let path = folder.path().to_owned();
        self.scratch.lock().push(folder);
        Ok(path)
    }

    /// Where this command's records go.
    pub fn journal(&self, config: &Config) -> Arc<dyn Sink> {
        Arc::new(Journal::new(&config.state))
    }

    /// Prints `report` as JSON with `--json`, and otherwise what `text` gives, made safe for a terminal.
    pub fn report<T: Serialize>(&self, report: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { output::json(report) } else { output::text(&text(report)) }
    }

    /// Runs asynchronous work to its end.
    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::failed(format!("cannot start threads: {error}")))?;
        let outcome = runtime.block_on(work);
        // A name lookup that hangs must not keep the process alive.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        outcome
    }
}
