//! `door audit prove`.

use std::path::PathBuf;

use serde_json::json;

use super::{Context, checkpoint, deliver, logs, show};
use crate::audit::proof::Proof;
use crate::error::{Error, Result};
use crate::text::count;

#[derive(clap::Args)]
pub struct Arguments {
    /// The record's `seq`
    seq: u64,
    /// A log's folder [default: this door's own]
    dir: Option<PathBuf>,
    /// Write to this file, such as 41.tlog-proof, instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(context: &Context, Arguments { seq, dir, out }: Arguments) -> Result<()> {
    let folder = logs::one(context, dir)?;
    let (checkpoint, written) = checkpoint::newest(&folder, seq.saturating_add(1))?;
    let size = checkpoint.size;
    if seq >= size {
        return Err(Error::failed(if seq < written {
            format!("record {seq} is not signed yet. The door signs it when it next starts")
        } else {
            let has = count(written as usize, "record");
            format!("there is no record {seq}: the log has {has}, from 0. For a sealed log, name its folder")
        }));
    }
    let proof = Proof::make(&folder, checkpoint, seq)?.to_string();
    if out.is_some() || !context.json {
        deliver(out.as_deref(), &proof)?;
    }
    show(context, &json!({ "seq": seq, "size": size, "proof": proof }), |_| String::new())
}
