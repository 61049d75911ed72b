//! `door lock`

use std::process::ExitCode;

use super::{Context, check, summary};
use crate::config::{Config, DEFAULT_LIST};
use crate::curate::lock::{Options, Transaction};
use crate::error::{Error, Result};
use crate::policy::Lists;

#[derive(clap::Args)]
pub struct Arguments {
    /// The allowlist; those that it extends are locked too
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST)]
    list: Vec<String>,
    /// Every allowlist
    #[arg(long, conflicts_with = "list")]
    all: bool,
    /// Change nothing and make no request; exit 1 if a lock is stale or a needed approval waits
    #[arg(long, conflicts_with_all = ["upgrade", "dry_run"])]
    check: bool,
    /// Move every pin to the newest that its rule admits
    #[arg(long)]
    upgrade: bool,
    /// Print the files and bytes that it would download, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Write the locks that succeed although others fail
    #[arg(long)]
    keep_going: bool,
}

pub fn run(arguments: Arguments, context: &Context) -> Result<ExitCode> {
    let Arguments { upgrade, dry_run, keep_going, .. } = arguments;
    if arguments.check {
        let config = context.config()?;
        return check::run(context, &config, &arguments.names(&config)?, keep_going);
    }
    let config = context.config_or_init()?;
    let mut transaction = Transaction::open(&config)?;
    summary::lock_and_report(
        context,
        &config,
        &mut transaction,
        &arguments.names(&config)?,
        Options { upgrade, dry_run, keep_going, from_pins: false },
    )
}

impl Arguments {
    fn names(self, config: &Config) -> Result<Vec<String>> {
        let names = if self.all { Lists::new(&config.allowlists).names()? } else { self.list };
        if names.is_empty() {
            let folder = config.allowlists.display();
            return Err(Error::usage(format!("there is no allowlist in {folder}. Make one with `door allow PACKAGE`")));
        }
        Ok(names)
    }
}
