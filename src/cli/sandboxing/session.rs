//! What surrounds any sandbox that the door makes: a door, a pass and a folder, and at the end an account.

use std::fs::File;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::statement::Statement;
use super::summary::{Start, Summary};
use crate::audit::between_rotations;
use crate::cli::running::terms::Terms;
use crate::cli::{Context, output};
use crate::config::Config;
use crate::curate::vet::Composer;
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};
use crate::keeper::{self, PassKey};
use crate::link::{Order, SandboxState, Status};
use crate::policy::Lists;
use crate::policy::pass::Pass;
use crate::sandbox::janitor::{Chore, Janitor};
use crate::sandbox::run_door::RunDoor;
use crate::sandbox::{FAILED, Site};
use crate::text::count;

#[derive(clap::Args)]
pub struct Identity {
    /// What records will call the sandbox [default: a new name]
    #[arg(long, value_name = "SANDBOX", value_parser = Pass::parse_name)]
    name: Option<String>,
    #[command(flatten)]
    terms: Terms,
}

/// A command, a container or a build, which can be run more than once.
pub struct Work<'a> {
    /// It starts a name that is made up.
    pub kind: &'static str,
    /// Where a run's folder is made.
    pub scratch: PathBuf,
    /// Whether a program waits for the account, on standard output.
    pub is_for_harness: bool,
    pub run: Box<Run<'a>>,
}

/// Gives an exit status.
type Run<'a> = dyn Fn(&Site, &Janitor) -> Result<u8> + 'a;

/// A folder in `scratch` for one run, and the process that removes it if this one cannot.
pub fn prepare(scratch: &Path) -> Result<(TempDir, Janitor)> {
    let (janitor, scratch) = (Janitor::start()?, scratch.canonicalize().at("find", scratch)?);
    let folder = tempfile::Builder::new().prefix("door-").permissions(owner_only()).tempdir_in(&scratch);
    let folder = folder.at("write in", &scratch)?;
    janitor.add(Chore::RemoveFolder(folder.path().into())).map(|()| (folder, janitor))
}

/// Gives the exit status that `work` does.
pub fn run(context: &Context, identity: Identity, work: &Work) -> Result<u8> {
    // It holds the key of every pass, and the command may be of the same user.
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // A harness may wait for the end of a pipe that this process inherited, and the door may outlive this run.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let config = context.config_or_init()?;
    identity.terms.require_list(&config)?;
    let mut door = RunDoor::find_or_start(&config)?;
    let status = identity.pass(work.kind).and_then(|(pass, is_named)| {
        door.catch_up(&config, &pass.list, || digest_on_disk(&config, &pass.list))?;
        let turn = is_named.then(|| reserve_name(&config, &pass.name)).transpose()?;
        with_pass(context, &config, &door.status, (pass, turn), work)
    });
    door.leave();
    status
}

fn with_pass(
    context: &Context,
    config: &Config,
    door: &Status,
    (pass, turn): (Pass, Option<File>),
    work: &Work,
) -> Result<u8> {
    let (token, ca_pem) = (seal(config, door, &pass)?, crate::files::read_text(&config.state.ca_certificate())?);
    let (folder, janitor) = prepare(&work.scratch)?;
    let state = std::path::absolute(config.state.root()).at("find", config.state.root())?;
    let revoke = Chore::Revoke { state, name: pass.name.clone(), pass: config.fleet.is_none().then_some(pass.id) };
    janitor.add(revoke.clone())?;
    keeper::carry_out(config, Order::Announce(Box::new(pass.clone())))?;
    drop(turn);

    let (gate, name) = (&config.state, &pass.name);
    let worked =
        (work.run)(&Site { config, gate, ca_pem: &ca_pem, name, token: &token, folder: folder.path() }, &janitor);
    // First, so that the account is of all that the sandbox was served.
    let revoked = janitor.do_now(revoke).map_err(|error| error.context(format_args!("cannot revoke {}", pass.name)));
    // The account comes last even after a failure, as it may have the remedy.
    let status = worked.and_then(|status| revoked.map(|()| status)).unwrap_or_else(|error| {
        output::note(format_args!("error: {error}"));
        FAILED
    });
    let start = Start::of(door, &pass);
    let summary = || Summary::read(config, &start, status != 0);
    let logs = [config.state.audit()];
    let told = match work.is_for_harness {
        true => {
            between_rotations(&logs, || Statement::read(config, &start, summary()?)).and_then(|it| output::line(&it))
        }
        false => between_rotations(&logs, summary).map(|summary| summary.print(context.json)),
    };
    if let Err(error) = told {
        output::note(format_args!("warning: cannot say what {} fetched: {error}", pass.name));
    }
    Ok(status)
}

impl Identity {
    /// With whether its name was given.
    fn pass(self, kind: &str) -> Result<(Pass, bool)> {
        let made_up = format!("{kind}-{}", hex::encode(keeper::random::<6>()?));
        let is_named = self.name.is_some();
        Ok((self.terms.pass(self.name.unwrap_or(made_up))?, is_named))
    }
}

/// Until the file is closed, no other run can find a name free.
fn reserve_name(config: &Config, name: &str) -> Result<File> {
    let path = config.state.root().join("names.lock");
    let turn = File::options().create(true).append(true).open(&path).at("open", &path)?;
    turn.lock().at("lock", &path)?;
    if keeper::list_sandboxes(config, Some(name))?.iter().any(|other| other.state == SandboxState::Active) {
        return Err(Error::usage(format!(
            "{name} has a live pass, whose requests would be taken for this run's. Give another --name, or run \
             `door sandbox revoke {name}`"
        )));
    }
    Ok(turn)
}

/// `None` for a list that no reload would take either.
fn digest_on_disk(config: &Config, list: &str) -> Option<Digest> {
    let family = Lists::new(&config.allowlists).family(list).ok()?;
    Some(Digest::of(Composer::new(config).ok()?.snapshot(&family, jiff::Timestamp::now()).ok()?.to_json()))
}

/// Fails where the door would refuse the sandbox everything.
fn seal(config: &Config, door: &Status, pass: &Pass) -> Result<String> {
    let key = PassKey::of(config)?;
    let why = if door.lockdown {
        "the door is in lockdown. End that with `door lockdown off`".into()
    } else if !config.state.relay_socket().exists() {
        "the running door has no socket for relays. Restart it, so that both are of one version".into()
    } else if door.replay.is_none() && !door.lists.iter().any(|list| list.name == pass.list) {
        format!("the running door does not have the list `{}`. Run `door reload`", pass.list)
    } else if let Some(path) = keeper::key_in_use::other_than(&config.state, &key) {
        format!("the door runs with another key, {}. Set DOOR_PASS_KEY_FILE as the door has it", path.display())
    } else {
        if !door.store.failed.is_empty() {
            let files = count(door.store.failed.len(), "pinned file");
            output::note(format_args!("warning: the door lacks {files}. See why with `door fetch`"));
        }
        return key.seal(pass);
    };
    Err(Error::failed(why))
}

fn owner_only() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}
