//! Which logs a command reads, and what vouches for them.

use std::path::{Path, PathBuf};

use super::Context;
use crate::audit::verify::{Verdict, verify};
use crate::audit::{Folder, Ring, Signer, VerifierKey};
use crate::cli::output;
use crate::config::{Fleet, State};
use crate::error::{Error, Result};
use crate::files;
use crate::text::{count, printable};

#[derive(Default, clap::Args)]
pub struct Logs {
    /// Copies of audit folders [default: this door's own]
    #[arg(value_name = "DIR")]
    pub dirs: Vec<PathBuf>,
    /// A verifier key, or a file of them; repeat it for several doors [default: this door's own]
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// Read every replica's logs from the bucket that [fleet] names
    #[arg(long, conflicts_with = "dirs")]
    fleet: bool,
    /// With --fleet, only this replica's logs; may be repeated
    #[arg(long = "replica", value_name = "NAME", requires = "fleet", value_parser = Fleet::parse_replica)]
    replicas: Vec<String>,
}

/// The folder of one log.
pub fn one(context: &Context, dir: Option<PathBuf>) -> Result<Folder> {
    let logs = Logs { dirs: dir.into_iter().collect(), ..Logs::default() };
    Ok(Folder::at(logs.paths(context)?.remove(0)))
}

impl Logs {
    /// At least one, and each holds a log.
    pub fn paths(&self, context: &Context) -> Result<Vec<PathBuf>> {
        if self.fleet {
            return self.mirrored(context);
        }
        let paths = if self.dirs.is_empty() { vec![context.config()?.state.audit()] } else { self.dirs.clone() };
        paths.iter().try_for_each(|path| Folder::chain(path).map(drop))?;
        paths.iter().for_each(|path| warn_of_ring(path));
        Ok(paths)
    }

    /// A bucket that lost a whole log would leave nothing to fail, so each key must find its own.
    fn mirrored(&self, context: &Context) -> Result<Vec<PathBuf>> {
        let keys = self.keys(context)?;
        let paths = super::pull::mirror(context, &self.replicas, &context.scratch()?)?;
        let origins: Vec<_> =
            paths.iter().filter_map(|path| Some(Folder::at(path).checkpoint().ok()?.origin)).collect();
        match keys.iter().find(|key| !origins.iter().any(|origin| origin == key.origin())) {
            Some(key) if self.replicas.is_empty() => Err(Error::failed(format!(
                "the bucket lacks the log {}: it was deleted, or never shipped. If it is archived, leave its key out",
                key.origin()
            ))),
            _ => Ok(paths),
        }
    }

    /// A fleet's copies lie in a temporary folder, whose name would tell a reader nothing.
    pub fn name_of(&self, path: &Path) -> String {
        let folder = path.ancestors().nth(2).filter(|_| self.fleet);
        folder.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path).display().to_string()
    }

    pub fn has_key(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Those given, or else this door's own, if there is a door here.
    pub fn keys(&self, context: &Context) -> Result<Vec<VerifierKey>> {
        if self.has_key() {
            return Ok(self.keys.iter().map(|key| read_keys(key)).collect::<Result<Vec<_>>>()?.concat());
        }
        if self.fleet {
            return Ok(Vec::new());
        }
        let state = context.config()?.state;
        state.signing_key().exists().then(|| Ok(Signer::of(&state)?.key)).into_iter().collect()
    }

    /// Verifies the logs if there is a key for them, and says on standard error whatever limits trust in them.
    pub fn check(&self, context: &Context, paths: &[PathBuf]) -> Result<Option<Verdict>> {
        let keys = self.keys(context)?;
        let is_own = |path: &PathBuf| {
            Folder::at(path).checkpoint().is_ok_and(|note| keys.iter().any(|key| key.origin() == note.origin))
        };
        if keys.is_empty() || !(self.has_key() || self.dirs.is_empty() || paths.iter().all(is_own)) {
            warn_unverified();
            return Ok(None);
        }
        let verdict = verify(paths, &keys, &[])?;
        if let Some(problem) = verdict.problems.first() {
            output::note(format_args!("error: the log fails verification: {}", printable(&problem.to_string())));
        } else if verdict.unsigned > 0 {
            let unsigned = count(verdict.unsigned as usize, "unsigned record");
            output::note(format_args!("note: the log is verified, but for {unsigned} at its end"));
        }
        verdict.notes.iter().for_each(|note| output::note(format_args!("note: {}", printable(note))));
        Ok(Some(verdict))
    }
}

fn warn_of_ring(log: &Path) {
    let state = State(files::parent(log).into());
    if log.ends_with("audit") && Ring::is_needed(&state) {
        output::note(format_args!(
            "warning: the log lacks its newest records, which are in {}. Start the door once to put them back",
            Ring::path(&state).display()
        ));
    }
}

pub fn warn_unverified() {
    output::note("note: the log was not verified. Pass --key to verify it first");
}

fn read_keys(argument: &str) -> Result<Vec<VerifierKey>> {
    let path = Path::new(argument);
    if !path.exists() {
        return Ok(vec![
            argument.parse().map_err(|why| Error::usage(format!("--key is no file, and as a key: {why}")))?,
        ]);
    }
    let text = files::read_text(path)?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty() && !line.trim().starts_with('#'));
    let parse =
        |(line, number): (&str, u32)| line.parse().map_err(|why| Error::usage(format!("{argument}:{number}: {why}")));
    match lines.map(parse).collect::<Result<Vec<_>>>()? {
        keys if keys.is_empty() => Err(Error::usage(format!("{argument} holds no key. Save `door audit key` in it"))),
        keys => Ok(keys),
    }
}
