//! `door run`.

use std::ffi::OsString;

use super::routes;
use super::session::{self, Identity, Work};
use crate::cli::Context;
use crate::error::Result;
use crate::sandbox::Mount;
use crate::sandbox::container::Container;
use crate::sandbox::enclosure::Enclosure;
use crate::sandbox::engine::Engine;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    identity: Identity,
    /// The container engine [default: the first that is installed]
    #[arg(long, requires = "image")]
    engine: Option<Engine>,
    #[command(flatten)]
    sandbox: Sandbox,
}

#[derive(clap::Args)]
pub struct Sandbox {
    /// Run the command in this image. If it is absent, it is pulled through the door
    #[arg(long)]
    pub image: Option<String>,
    /// Set a variable, or pass on one of this shell's
    #[arg(short, long, value_name = "NAME[=VALUE]", value_parser = variable)]
    pub env: Vec<String>,
    #[command(flatten)]
    pub container: ForImages,
    #[command(flatten)]
    _refused: routes::Refused,
    #[arg(long, hide = true, value_parser = routes::no_network)]
    network: Option<String>,
    /// The command [default: the image's own]
    #[arg(last = true, required_unless_present = "image")]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --image")]
#[group(requires = "image", multiple = true)]
pub struct ForImages {
    /// Mount a file or a folder of this machine
    #[arg(short, long, value_name = "HOST:INSIDE[:ro]", value_parser = volume)]
    volume: Vec<Mount>,
    /// The working directory
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<String>,
    /// The user to run as
    #[arg(short, long, value_name = "USER[:GROUP]")]
    user: Option<String>,
    /// In place of the image's entry point
    #[arg(long, value_name = "PROGRAM")]
    entrypoint: Option<String>,
    /// Such as linux/arm64
    #[arg(long)]
    pub platform: Option<String>,
    /// The most memory, such as 2g
    #[arg(short, long, value_name = "SIZE")]
    memory: Option<String>,
    /// The most processors
    #[arg(long, value_name = "N")]
    cpus: Option<String>,
    /// The most processes
    #[arg(long, value_name = "N")]
    pids_limit: Option<String>,
    /// The size of /dev/shm
    #[arg(long, value_name = "SIZE")]
    shm_size: Option<String>,
    /// Another limit, such as nofile=1024
    #[arg(long, value_name = "NAME=N")]
    ulimit: Vec<String>,
    /// Which GPUs it gets, such as all
    #[arg(long, value_name = "GPUS")]
    gpus: Option<String>,
    /// A folder in memory
    #[arg(long, value_name = "DIR[:OPTIONS]")]
    tmpfs: Vec<String>,
    /// A capability to take away, or ALL
    #[arg(long, value_name = "NAME")]
    cap_drop: Vec<String>,
    /// Make the image's files read-only
    #[arg(long)]
    read_only: bool,
    /// Make the command the first process, which ignores the signals that it does not handle
    #[arg(long)]
    no_init: bool,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<u8> {
        session::run(context, self.identity, &self.sandbox.into_work(self.engine)?)
    }
}

impl Sandbox {
    pub fn into_work(self, engine: Option<Engine>) -> Result<Work<'static>> {
        let (kind, scratch) = ("run", std::env::temp_dir());
        let Some(image) = self.image else {
            let enclosure = Enclosure::for_command(self.command, &self.env);
            return Ok(Work {
                kind,
                scratch,
                is_for_harness: false,
                run: Box::new(move |site, _| enclosure.run(site)),
            });
        };
        let container = Container {
            engine: Engine::find(engine)?,
            image,
            flags: self.container.flags(),
            platform: self.container.platform,
            volumes: self.container.volume,
            variables: self.env,
            command: self.command,
        };
        Ok(Work {
            kind,
            scratch,
            is_for_harness: false,
            run: Box::new(move |site, janitor| container.run(site, janitor)),
        })
    }
}

impl ForImages {
    /// Each is one word, so that no value can be read as another option.
    fn flags(&self) -> Vec<String> {
        let valued: [(&str, &[String]); 11] = [
            ("workdir", self.workdir.as_slice()),
            ("user", self.user.as_slice()),
            ("entrypoint", self.entrypoint.as_slice()),
            ("memory", self.memory.as_slice()),
            ("cpus", self.cpus.as_slice()),
            ("pids-limit", self.pids_limit.as_slice()),
            ("shm-size", self.shm_size.as_slice()),
            ("ulimit", &self.ulimit),
            ("gpus", self.gpus.as_slice()),
            ("tmpfs", &self.tmpfs),
            ("cap-drop", &self.cap_drop),
        ];
        let valued =
            valued.into_iter().flat_map(|(name, values)| values.iter().map(move |it| format!("--{name}={it}")));
        let switches = [("--read-only", self.read_only), ("--init", !self.no_init)];
        valued.chain(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into())).collect()
    }
}

/// podman would take `NAME*` for every variable that starts so.
fn variable(text: &str) -> Result<String, &'static str> {
    let name = text.split('=').next().unwrap_or_default();
    let is_name = !name.is_empty() && !name.contains(|c: char| c == '*' || c.is_whitespace());
    is_name.then(|| text.into()).ok_or("a variable is NAME=VALUE, or the NAME of one of this shell's")
}

/// The source is always a path: a volume of the engine's could hold anything, the door's state too.
pub fn volume(text: &str) -> Result<Mount, &'static str> {
    match Vec::from_iter(text.split(':'))[..] {
        [source, target, ref access @ ..]
            if source.starts_with(['/', '.']) && target.starts_with('/') && matches!(access, [] | ["ro" | "rw"]) =>
        {
            Ok(Mount { source: source.into(), target: target.into(), writable: access != ["ro"] })
        }
        _ => Err("a mount is ./HOST-PATH:/PATH-INSIDE, with :ro after it to make it read-only"),
    }
}
