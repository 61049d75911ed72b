//! `door audit verify`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::logs::Logs;
use super::{Context, show};
use crate::audit::proof::{self, Proof};
use crate::audit::verify::{Checked, Verdict, verify};
use crate::audit::{Note, VerifierKey};
use crate::cli::output;
use crate::error::{Error, Result};
use crate::files;
use crate::review::query::inert_json;
use crate::text::{count, printable};

#[derive(clap::Args)]
#[command(mut_arg("dirs", |dirs| dirs.help("Audit folders, or one .tlog-proof [default: this door's log]")))]
pub struct Arguments {
    #[command(flatten)]
    logs: Logs,
    /// A file with an earlier checkpoint, which the log must extend; may be repeated
    #[arg(long, value_name = "CHECKPOINT")]
    since: Vec<PathBuf>,
    /// For a door that has stopped: also fail on unsigned records, on adopted ones that no crash explains, and on a
    /// chain of rotations that lacks an end
    #[arg(long)]
    strict: bool,
}

pub fn run(context: &Context, Arguments { logs, since, strict }: Arguments) -> Result<bool> {
    let keys = || match logs.keys(context)? {
        keys if keys.is_empty() => Err(Error::usage("pass --key with the verifier key, which `door audit key` prints")),
        keys => Ok(keys),
    };
    if let [file] = &logs.dirs[..]
        && file.is_file()
    {
        if !since.is_empty() {
            return Err(Error::usage("--since needs the log's folder, which a proof cannot stand in for"));
        }
        if strict {
            output::note("warning: --strict checks nothing more here. Only the log shows whether a record was adopted");
        }
        return verify_proof(context, file, &keys()?);
    }
    let earlier = since.iter().map(|path| read_checkpoint(path)).collect::<Result<Vec<_>>>()?;
    let verdict = logs.read(context, |paths| {
        let keys = keys()?;
        Ok(logs.expecting_all(verify(paths, &keys, &earlier)?, &keys))
    })?;
    let verdict = if strict { verdict.strict() } else { verdict };
    show(context, &verdict, |verdict| words(verdict, &earlier))?;
    Ok(verdict.ok)
}

/// The note itself, or the JSON that the webhook and `checkpoint --json` wrap it in.
fn read_checkpoint(path: &Path) -> Result<Note> {
    let text = files::read_text(path)?;
    #[derive(serde::Deserialize)]
    struct Wrapped {
        checkpoint: String,
    }
    Note::parse_kept(&serde_json::from_str::<Wrapped>(&text).map_or(text, |wrapped| wrapped.checkpoint)).ok_or_else(
        || {
            Error::usage(format!(
                "{} is not a checkpoint. Give what `door audit checkpoint` printed, whole",
                path.display()
            ))
        },
    )
}

fn words(verdict: &Verdict, earlier: &[Note]) -> String {
    let mut lines = Vec::new();
    if verdict.ok {
        let unsigned =
            if verdict.unsigned > 0 { format!(", and {} unsigned", verdict.unsigned) } else { String::new() };
        lines.push(format!("verified: {}{unsigned}", count(verdict.signed as usize, "signed record")));
        lines.extend(verdict.logs.iter().flat_map(about));
        lines.extend(
            earlier
                .iter()
                .map(|note| format!("it extends the earlier checkpoint of {}", count(note.size as usize, "record"))),
        );
    } else {
        lines.push("FAILED: the log cannot be trusted".into());
        lines.extend(verdict.problems.iter().map(|problem| format!("  {problem}")));
    }
    lines.extend(verdict.notes.iter().map(|note| format!("note: {note}")));
    lines.iter().map(|line| format!("{}\n", printable(line))).collect()
}

fn about(log: &Checked) -> Vec<String> {
    let (records, policies) = (count(log.size as usize, "record"), count(log.policies, "policy snapshot"));
    let sealed = if log.next_key.is_some() { ", sealed" } else { "" };
    let mut lines = vec![
        format!("{}: {records}, {policies}{sealed}", log.path.display()),
        format!("  key   {}", log.key),
        format!("  root  {}", log.root),
    ];
    lines.extend(log.adopted.iter().map(|adoption| format!("  ADOPTED: {adoption}")));
    if log.unsigned > 0 {
        let (unsigned, first) = (count(log.unsigned as usize, "record"), log.size);
        lines.push(format!(
            "  UNSIGNED: {unsigned} from {first} on. A running or crashed door leaves these, and so could anyone"
        ));
    }
    if log.torn_bytes > 0 {
        lines.push(format!("  UNSIGNED: an unfinished last line of {}", count(log.torn_bytes as usize, "byte")));
    }
    lines
}

fn verify_proof(context: &Context, file: &Path, keys: &[VerifierKey]) -> Result<bool> {
    let text = files::read_text(file).ok().filter(|text| text.trim_start().starts_with(proof::HEADER));
    let text = text
        .ok_or_else(|| Error::failed(format!("{} is neither a log's folder nor a .tlog-proof file", file.display())))?;
    let checked = Proof::parse(&text).map_err(str::to_owned).and_then(|proof| {
        let own = keys.iter().find(|key| key.origin() == proof.checkpoint.origin);
        let advice = ". A proof needs its own log's key, and `door audit verify --json` lists those of a chain";
        let record =
            proof.check(own.unwrap_or(&keys[0])).map_err(|why| if own.is_some() { why } else { why + advice })?;
        Ok((record, proof))
    });
    match &checked {
        Ok((record, Proof { line, checkpoint: Note { origin, size, .. }, .. })) => {
            let line = String::from_utf8_lossy(line);
            let whole = serde_json::from_str::<serde_json::Value>(&line).ok();
            show(context, &json!({ "ok": true, "origin": origin, "size": size, "record": whole }), |_| {
                format!("verified: record {} is among the {size} signed in {origin}\n{}", record.seq, inert_json(&line))
            })
        }
        Err(why) => show(context, &json!({ "ok": false, "problems": [{ "message": why }] }), |_| {
            format!("FAILED: {} proves nothing: {why}", file.display())
        }),
    }?;
    Ok(checked.is_ok())
}
