//! `door store export`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use crate::cli::running::fetch::{fetch, served_files};
use crate::cli::{Context, output};
use crate::config::units::Size;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::text::count;
use crate::upstream::Bucket;

#[derive(clap::Args)]
pub struct Arguments {
    /// The archive to write
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// Only this allowlist [default: all of them]
    #[arg(long, value_name = "NAME")]
    list: Option<String>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (config, out) = (context.config_of_a_door()?, self.out.display().to_string());
        if self.out.exists() && !self.out.is_file() {
            return Err(Error::usage(format!("{out} is not a file. Give --out a name such as files.tar")));
        }
        let (store, files) = (Store::open(&config)?, served_files(&config, self.list)?);
        fetch(context, &config, &store, &files, || Bucket::of(&config))?.require_all("nothing was exported")?;
        let blobs: Vec<_> = files.iter().map(|wanted| wanted.blob).collect();
        let progress = output::progress("Writing", blobs.len() as u64);
        store.export(&blobs, &self.out, move || progress.inc(1))?;
        let bytes = blobs.iter().map(|blob| blob.size).sum();
        context.report(&json!({"out": out, "files": blobs.len(), "bytes": bytes}), |_| {
            format!(
                "Wrote {} ({}) to {out}. Carry it over with the allowlists and their locks, and run `door store import FILE`.",
                count(blobs.len(), "file"),
                Size(bytes)
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
