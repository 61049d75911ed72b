//! `door store push`.

use std::process::ExitCode;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::cli::running::exit_code;
use crate::cli::running::fetch::{fetch, served_files};
use crate::cli::{Context, output};
use crate::config::units::Size;
use crate::error::Result;
use crate::link::FailedPin;
use crate::policy::Wanted;
use crate::store::Store;
use crate::text::count;
use crate::upstream::Bucket;

const AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this allowlist [default: all of them]
    #[arg(long, value_name = "NAME")]
    list: Option<String>,
    /// Download and hash what the bucket has already, and replace what is wrong
    #[arg(long)]
    verify: bool,
}

#[derive(Serialize)]
struct Report {
    pushed: usize,
    bytes: u64,
    present: usize,
    failed: Vec<FailedPin>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let config = context.config_of_a_door()?;
        let (bucket, store) = (Bucket::required(&config)?, Store::open(&config)?);
        let files = served_files(&config, self.list)?;
        // Its connections would end with the runtime that opened them, so each step has its own.
        let mut lacking = context.block_on(lacking(Bucket::required(&config)?, &files, self.verify))?;
        let present = files.len() - lacking.len();
        let failed = fetch(context, &config, &store, &lacking, || Ok(None))?.failed;
        lacking.retain(|wanted| !failed.iter().any(|pin| pin.sha256 == wanted.blob.sha256));
        let progress = output::progress("Pushing", lacking.len() as u64);
        let push = async |wanted: &Wanted| {
            bucket.push(wanted.blob.sha256, store.require(wanted.blob)?).await.map(|()| progress.inc(1))
        };
        context.block_on(stream::iter(&lacking).map(push).buffer_unordered(AT_ONCE).try_collect::<()>())?;
        drop(progress);
        let bytes = lacking.iter().map(|wanted| wanted.blob.size).sum();
        let report = Report { pushed: lacking.len(), bytes, present, failed };
        context.report(&report, |Report { pushed, failed, .. }| {
            let (files, size, failed) = (count(*pushed, "file"), Size(bytes), failed.len());
            format!("Pushed {files} ({size}) to {}; {present} there already, {failed} failed.", bucket.url())
        })?;
        Ok(exit_code(report.failed.is_empty()))
    }
}

async fn lacking(bucket: Bucket, files: &[Wanted], verify: bool) -> Result<Vec<Wanted>> {
    let (sizes, progress) = (bucket.files().await?, output::progress("Comparing", files.len() as u64));
    let compare = async |wanted: &Wanted| {
        let size = sizes.get(&wanted.blob.sha256);
        let is_good = size == Some(&wanted.blob.size) && (!verify || bucket.has_intact(wanted.blob).await?);
        if size.is_some() && !is_good {
            tracing::warn!("the bucket has other bytes for {}, sha256 {}", wanted.package, wanted.blob.sha256);
        }
        progress.inc(1);
        Result::<_>::Ok((!is_good).then(|| wanted.clone()))
    };
    let found: Vec<_> = stream::iter(files).map(compare).buffered(AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
