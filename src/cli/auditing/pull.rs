//! `door audit pull`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Context;
use crate::config::Fleet;
use crate::error::{Error, Result};
use crate::text::{count, shell_word};
use crate::upstream::Bucket;

#[derive(clap::Args)]
pub struct Arguments {
    /// A new or empty folder, which gets REPLICA/LOG for each log
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only this replica's logs; may be repeated
    #[arg(long = "replica", value_name = "NAME", value_parser = Fleet::parse_replica)]
    replicas: Vec<String>,
}

pub fn run(context: &Context, Arguments { out, replicas }: Arguments) -> Result<()> {
    let name = out.display().to_string();
    // An earlier copy may be the only one that the bucket has not rolled back.
    if out.exists() && !out.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::usage(format!("{name} is not an empty folder. Give --out a new one")));
    }
    let logs: Vec<_> = mirror(context, &replicas, &out)?.iter().map(|log| log.display().to_string()).collect();
    context.report(&json!({ "logs": logs }), |_| {
        let (logs, out) = (count(logs.len(), "log"), shell_word(&name));
        format!("Copied {logs}, unverified. Next: door audit verify {out}/*/* --key KEYS")
    })
}

pub fn mirror(context: &Context, replicas: &[String], out: &Path) -> Result<Vec<PathBuf>> {
    let bucket = Bucket::required(&context.config()?)?;
    context.block_on(bucket.mirror(replicas, out))
}
