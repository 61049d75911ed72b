//! `door record`.

mod images;
mod report;

use std::sync::atomic::Ordering;

use clap::{Args, FromArgMatches};

use self::report::Report;
use super::build::DockerBuild;
use super::harness::Harness;
use super::run::Sandbox;
use super::session::{self, Identity, Work};
use super::{hold, pull};
use crate::cli::running::ask_door;
use crate::cli::setup::starter;
use crate::cli::{Context, output};
use crate::config::{Config, DEFAULT_LIST};
use crate::error::{Error, Result};
use crate::link::Order;
use crate::model::Platform;
use crate::policy::Lists;
use crate::record::pin::{Destination, conclude};
use crate::record::{Notes, Recorder, rehearsal};
use crate::sandbox::engine::Engine;
use crate::sandbox::signals::WAS_INTERRUPTED;
use crate::sandbox::{FAILED, Site};
use crate::store::Store;
use crate::upstream::Upstreams;

const WARNING: &str =
    "door record: FOR TRUSTED SCRIPTS ONLY. It fetches whatever the script asks for, and runs no check first";
/// What shells and engines give a command that HUP, INT, KILL or TERM ended. git and others fail with 128 or more too.
const SIGNALLED: [u8; 4] = [129, INTERRUPTED, 137, 143];
/// What Ctrl-C gives.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Arguments {
    /// The allowlist, which is made if there is none
    #[arg(long, default_value = DEFAULT_LIST, value_name = "NAME", value_parser = Lists::parse_name)]
    list: String,
    /// Afterwards, run it again as `door run` would. A running door is reloaded for that
    #[arg(long)]
    verify: bool,
    /// Rehearse a Dockerfile: what follows -- is as for `door build`
    #[arg(long, conflicts_with_all = ["image", "env"])]
    build: bool,
    /// Rehearse `door pull`: what follows -- is images
    #[arg(long, conflicts_with_all = ["image", "env", "build"])]
    pull: bool,
    /// Rehearse `door hold pass`: what follows -- is a network's folder. A line on standard input ends it
    #[arg(long, conflicts_with_all = ["image", "env", "build", "pull", "verify"])]
    hold: bool,
    /// Let the Dockerfile start from this image of the engine's; repeat for more
    #[arg(long, value_name = "IMAGE", requires = "build")]
    local_image: Vec<String>,
    /// The container engine [default: the first that is installed]
    #[arg(long)]
    engine: Option<Engine>,
    #[command(flatten)]
    harness: Harness,
    #[command(flatten)]
    sandbox: Sandbox,
}

struct Script<'a> {
    work: Work<'a>,
    /// Those that it runs in.
    images: Vec<String>,
    platform: Platform,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<u8> {
        output::note(WARNING);
        // It holds the upstreams' credentials, and the command may be of the same user.
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        let (list, verifies, harness) = (self.list.clone(), self.verify, self.harness);
        let Some(Script { work, images, platform }) = self.into_script(context)? else { return Ok(0) };
        let work = harness.adopt(work);
        let config = images::adopt(context, &images, &platform)?;
        let (journal, progress) = (context.journal(&config), indicatif::ProgressBar::hidden());
        let destination = Destination {
            config: &config,
            list: &list,
            starter: starter::allowlist,
            platform: &platform,
            journal,
            progress,
        };

        let (status, notes) = rehearse(&destination, &work)?;
        if SIGNALLED.contains(&status) || WAS_INTERRUPTED.load(Ordering::Relaxed) {
            output::note(format_args!("door record: the script was interrupted, so {list} is as it was"));
            return Ok(if status == 0 { INTERRUPTED } else { status });
        }
        let report =
            learn(context, &Destination { progress: output::progress("locking", 0), ..destination }, status, notes)?;
        let verified = (verifies && status == 0).then(|| verify(context, &config, &list, &work));
        let report = Report { verified: verified.map(|status| status.unwrap_or_else(failed)), ..report };
        match work.is_for_harness {
            true => output::line(&report)?,
            false => report.print(context.json),
        }
        Ok(report.exit_status())
    }

    fn into_script(mut self, context: &Context) -> Result<Option<Script<'_>>> {
        if self.build {
            let Some(asked) = DockerBuild::read(self.sandbox.command)? else { return Ok(None) };
            let (images, platform) = (images::of_build(&asked, &self.local_image), platform(&asked.platform)?);
            return Ok(Some(Script {
                work: asked.into_work(context, self.engine, self.local_image)?,
                images,
                platform,
            }));
        }
        if self.hold {
            let [folder] = &self.sandbox.command[..] else {
                return Err(Error::usage("--hold takes one folder after --: that of a running `door hold network`"));
            };
            let work = hold::work(folder.into(), INTERRUPTED);
            return Ok(Some(Script { work, images: Vec::new(), platform: platform(&None)? }));
        }
        if self.pull {
            let images = Vec::from_iter(self.sandbox.command.iter().map(|it| it.to_string_lossy().into_owned()));
            let work = pull::work(context, self.engine, images.clone(), None)?;
            return Ok(Some(Script { work, images, platform: platform(&None)? }));
        }
        if self.sandbox.image.is_none() {
            output::note("door record: what this machine has installed or cached is not learnt. With --image, all is");
            let fresh = ["PIP_NO_CACHE_DIR=1", "UV_NO_CACHE=1"];
            self.sandbox.env.splice(..0, fresh.map(String::from));
        }
        let (images, platform) =
            (Vec::from_iter(self.sandbox.image.clone()), platform(&self.sandbox.container.platform)?);
        Ok(Some(Script { work: self.sandbox.into_work(self.engine)?, images, platform }))
    }
}

/// This machine's, unless one is given.
fn platform(given: &Option<String>) -> Result<Platform> {
    match given {
        Some(given) => given.parse().map_err(Error::usage),
        None => Ok(format!("linux/{}", std::env::consts::ARCH).parse().unwrap_or_default()),
    }
}

/// Gives the script's exit status. The folder of allowlists is not held meanwhile.
fn rehearse(destination: &Destination, work: &Work) -> Result<(u8, Notes)> {
    let Destination { config, list, platform, .. } = *destination;
    let family = destination.open()?.lists().family(list)?;
    let (folder, janitor) = session::prepare(&work.scratch)?;
    let recorder = Recorder::start(config, family, platform, folder.path())?;
    let Recorder { state: gate, token, ca_pem, .. } = &recorder;
    let status = (work.run)(&Site { config, gate, ca_pem, name: "record", token, folder: folder.path() }, &janitor);
    Ok((status.unwrap_or_else(failed), recorder.stop()))
}

fn learn(context: &Context, destination: &Destination, status: u8, mut notes: Notes) -> Result<Report> {
    let Destination { config, list, platform, .. } = *destination;
    let upstreams = Upstreams::new(config, Store::open(config)?, destination.journal.clone())?;
    let rehearsal = rehearsal(config, upstreams, destination.open()?.lists().family(list)?, platform)?;
    let mut change = context.block_on(async {
        let rules = conclude(&rehearsal, &mut notes).await;
        destination.lock(&rules, &mut notes).await
    })?;
    change.transaction.save()?;
    Report::new(config, list, status, change, notes)
}

fn verify(context: &Context, config: &Config, list: &str, work: &Work) -> Result<u8> {
    output::note("door record: running it again, behind the door");
    ask_door(config, &Order::Reload)?;
    let matches =
        Identity::augment_args(clap::Command::new("door")).get_matches_from(["door", &format!("--list={list}")]);
    session::run(context, Identity::from_arg_matches(&matches).expect("a list is all that it needs"), work)
}

/// What was seen before a failure is still reported, as it may hold the cause.
fn failed(error: Error) -> u8 {
    output::note(format_args!("error: {error}"));
    FAILED
}
