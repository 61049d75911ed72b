//! `door audit prove`.

use std::path::PathBuf;

use serde_json::json;

use super::logs::{Logs, OneLog};
use super::{Context, checkpoint, deliver, show};
use crate::audit::Folder;
use crate::audit::proof::Proof;
use crate::cli::output;
use crate::error::{Error, Result};
use crate::text::count;

#[derive(clap::Args)]
pub struct Arguments {
    /// The record's `seq`
    seq: u64,
    #[command(flatten)]
    log: OneLog,
    /// Write to this file, such as 41.tlog-proof, instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(context: &Context, Arguments { seq, log, out }: Arguments) -> Result<()> {
    let logs = Logs::from(log);
    let proof = logs.read(context, |paths| prove(context, &logs, &Folder::at(&paths[0]), seq))?;
    let (size, proof) = (proof.checkpoint.size, proof.to_string());
    if out.is_some() || !context.json {
        deliver(out.as_deref(), &proof)?;
    }
    show(context, &json!({ "seq": seq, "size": size, "proof": proof }), |_| String::new())
}

fn prove(context: &Context, logs: &Logs, folder: &Folder, seq: u64) -> Result<Proof> {
    let (checkpoint, written) = checkpoint::newest(folder, seq.saturating_add(1))?;
    logs.check_signature(context, folder, &checkpoint)?;
    if seq >= checkpoint.size {
        return Err(Error::failed(if seq < written {
            format!("record {seq} is not signed yet. The door signs it when it next starts")
        } else {
            let has = count(written as usize, "record");
            format!("there is no record {seq}: the log has {has}, from 0. For a sealed log, name its folder")
        }));
    }
    if folder.adopted_since(seq)?.covers(seq) {
        output::note(format_args!(
            "warning: record {seq} was adopted, so the door may not have written it. A proof cannot show that"
        ));
    }
    Proof::make(folder, checkpoint, seq)
}
