//! Which logs a command reads, and what vouches for them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Context;
use crate::audit::index::Selection;
use crate::audit::verify::{Verdict, verify, verify_for_reading};
use crate::audit::{Folder, Note, Ring, Signer, VerifierKey, between_rotations};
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
    #[arg(long)]
    fleet: bool,
    /// With --fleet, only this replica's logs; may be repeated
    #[arg(long = "replica", value_name = "NAME", requires = "fleet", value_parser = Fleet::parse_replica)]
    replicas: Vec<String>,
}

/// For a command that reads one log.
#[derive(clap::Args)]
pub struct OneLog {
    /// A log's folder [default: this door's own]
    dir: Option<PathBuf>,
    /// A verifier key, or a file of them, to check the signature with [default: this door's own]
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

impl From<OneLog> for Logs {
    fn from(OneLog { dir, keys }: OneLog) -> Self {
        Self { dirs: dir.into_iter().collect(), keys, ..Self::default() }
    }
}

impl Logs {
    /// Gives `read` the folders, of which there is at least one, and each holds a log. If a rotation moves one
    /// meanwhile, `read` is called again.
    pub fn read<T>(&self, context: &Context, mut read: impl FnMut(&[PathBuf]) -> Result<T>) -> Result<T> {
        if self.fleet && !self.dirs.is_empty() {
            return Err(Error::usage("--fleet reads the bucket, so it cannot be used with a folder. Give one of them"));
        }
        if self.fleet {
            return read(&self.mirrored(context)?);
        }
        let paths = if self.dirs.is_empty() { vec![context.config()?.state.audit()] } else { each_once(&self.dirs) };
        let mut attempt = || {
            paths.iter().try_for_each(|path| Folder::chain(path).map(drop))?;
            paths.iter().for_each(|path| warn_of_ring(path));
            read(&paths)
        };
        // A sound log fails verification if it is moved meanwhile.
        let (outcome, notes) = between_rotations(&paths, || Ok(output::holding_notes(&mut attempt)))?;
        notes.into_iter().for_each(output::note);
        outcome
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

    pub fn are_the_doors_own(&self) -> bool {
        self.dirs.is_empty() && !self.has_key() && !self.fleet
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
        self.check_part(context, paths, None).map(|(_, verdict)| verdict)
    }

    /// The same for what `selection` leaves of them, which comes back to be read.
    pub fn check_part(
        &self,
        context: &Context,
        paths: &[PathBuf],
        selection: Option<&Selection>,
    ) -> Result<(Vec<Folder>, Option<Verdict>)> {
        let mut folders = Folder::chains(paths)?;
        if let Some(selection) = selection {
            folders = selection.narrow(&folders);
        }
        let keys = self.keys(context)?;
        let is_own = |path: &PathBuf| {
            Folder::at(path).checkpoint().is_ok_and(|note| keys.iter().any(|key| key.origin() == note.origin))
        };
        if keys.is_empty() || !(self.has_key() || self.dirs.is_empty() || paths.iter().all(is_own)) {
            warn_unverified(&folders);
            return Ok((folders, None));
        }
        let verdict = self.expecting_all(verify_for_reading(&mut folders, &keys), &keys);
        if let Some(problem) = verdict.problems.first() {
            output::note(format_args!("error: the log fails verification: {}", printable(&problem.to_string())));
        } else if verdict.unsigned > 0 {
            let unsigned = count(verdict.unsigned as usize, "unsigned record");
            output::note(format_args!("note: the log is verified, but for {unsigned} at its end"));
        }
        verdict.notes.iter().for_each(|note| output::note(format_args!("note: {}", printable(note))));
        if verdict.adopted > 0 {
            let adopted = count(verdict.adopted as usize, "record");
            output::note(format_args!("note: {adopted} adopted by a later writer. `door audit verify` says which"));
        }
        Ok((folders, Some(verdict)))
    }

    /// With `--replica`, the keys of the other replicas have no log on purpose.
    pub fn expecting_all(&self, mut verdict: Verdict, keys: &[VerifierKey]) -> Verdict {
        if self.replicas.is_empty() {
            verdict.expect_logs_of(keys);
        }
        verdict
    }

    /// Fails unless `checkpoint`, of the log in `folder`, has a good signature. False means that no key was at hand.
    pub fn check_signature(&self, context: &Context, folder: &Folder, checkpoint: &Note) -> Result<bool> {
        let keys = self.keys(context)?;
        let is_its_key = |key: &VerifierKey| key.origin() == checkpoint.origin;
        let key = match keys.iter().find(|key| is_its_key(key)) {
            Some(key) => key.clone(),
            None if !self.has_key() && (keys.is_empty() || !self.dirs.is_empty()) => {
                output::note("warning: the checkpoint's signature was not checked. Pass --key to check it");
                return Ok(false);
            }
            // Any key of a chain leads to the others.
            None => {
                let chain = verify(&[folder.outermost()], &keys, &[])?.logs;
                chain.into_iter().map(|log| log.key).find(is_its_key).unwrap_or_else(|| keys[0].clone())
            }
        };
        let path = folder.checkpoint_path();
        checkpoint.check(&key).map_err(|why| Error::failed(format!("{}: the checkpoint {why}", path.display())))?;
        Ok(true)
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

/// Verification is what refuses a second copy of a log, so a reader that goes without must hear of it here.
pub fn warn_unverified(folders: &[Folder]) {
    output::note("note: the log was not verified. Pass --key to verify it first");
    if let Some((first, second)) = Folder::repeated(folders) {
        let [first, second] = [first, second].map(|log| log.path.display().to_string());
        output::note(format_args!(
            "warning: {} is the same log as {}, so its records count twice. Name one of them",
            printable(&second),
            printable(&first)
        ));
    }
}

/// Leaves out each folder that is read anyway: one named before, or a sealed log of one that is named.
fn each_once(dirs: &[PathBuf]) -> Vec<PathBuf> {
    let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    let (named, mut seen): (HashSet<_>, _) = (dirs.iter().map(real).collect(), HashSet::new());
    let is_new = |path: &&PathBuf| {
        let (own, holder) = (real(path), real(&Folder::at(path).outermost()));
        (own == holder || !named.contains(&holder)) && seen.insert(own)
    };
    dirs.iter().filter(is_new).cloned().collect()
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
