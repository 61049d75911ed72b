//! `door build`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;
use serde_json::json;

use super::harness::Harness;
use super::routes;
use super::session::{self, Identity, Work};
use crate::cli::{Context, output};
use crate::error::{Error, Result};
use crate::sandbox::Site;
use crate::sandbox::builder::Build;
use crate::sandbox::engine::Engine;
use crate::sandbox::janitor::Janitor;

/// Images are large, and /tmp is often in memory.
const SCRATCH: &str = "/var/tmp";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    identity: Identity,
    /// The container engine that gets the image [default: the first that is installed]
    #[arg(long)]
    engine: Option<Engine>,
    /// Let the Dockerfile start from this image of the engine's, which no list pins; repeat for more
    #[arg(long, value_name = "IMAGE")]
    local_image: Vec<String>,
    #[command(flatten)]
    harness: Harness,
    /// Those of `docker build`. For the ones that are taken, give --help here
    #[arg(last = true, required = true, value_name = "DOCKER-BUILD-ARGUMENTS")]
    arguments: Vec<OsString>,
}

/// The arguments of `docker build` that open no route
#[derive(Parser)]
#[command(name = "door build --", no_binary_name = true)]
pub struct DockerBuild {
    /// A folder
    pub context: PathBuf,
    /// A name for the image
    #[arg(short, long, value_name = "NAME[:TAG]")]
    tag: Vec<String>,
    /// The Dockerfile [default: the one in the context]
    #[arg(short, long)]
    pub file: Option<String>,
    /// Set an ARG, or pass on a variable of this shell's
    #[arg(long, value_name = "NAME[=VALUE]")]
    build_arg: Vec<String>,
    /// The stage to build
    #[arg(long, value_name = "STAGE")]
    target: Option<String>,
    /// Such as linux/amd64
    #[arg(long)]
    pub platform: Option<String>,
    /// A label for the image
    #[arg(long, value_name = "K=V")]
    label: Vec<String>,
    /// A secret for RUN --mount=type=secret
    #[arg(long, value_name = "id=ID,src=FILE|env=NAME")]
    secret: Vec<String>,
    /// The most memory of a step
    #[arg(short, long, value_name = "SIZE")]
    memory: Option<String>,
    /// The size of /dev/shm
    #[arg(long, value_name = "SIZE")]
    shm_size: Option<String>,
    /// Another limit, such as nofile=1024
    #[arg(long, value_name = "NAME=N")]
    ulimit: Vec<String>,
    /// Write the image's id here
    #[arg(long, value_name = "FILE")]
    iidfile: Option<PathBuf>,
    /// Print only the image's id
    #[arg(short, long)]
    quiet: bool,
    /// `default` and `host` are both the relay's
    #[arg(long, value_parser = ["default", "host", "none"])]
    network: Option<String>,
    /// Changes nothing, and nor do --pull, --load, --rm and --force-rm: every build starts from nothing
    #[arg(long, aliases = ["pull", "load", "rm", "force-rm"], action = clap::ArgAction::Count)]
    no_cache: u8,
    /// Changes nothing: it is always plain
    #[arg(long, value_name = "STYLE")]
    progress: Option<String>,
    #[command(flatten)]
    _refused: routes::Refused,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<u8> {
        let Some(asked) = DockerBuild::read(self.arguments)? else { return Ok(0) };
        let work = asked.into_work(context, self.engine, self.local_image)?;
        session::run(context, self.identity, &self.harness.adopt(work))
    }
}

impl DockerBuild {
    /// `None` once it has printed the help that was asked for.
    pub fn read(arguments: Vec<OsString>) -> Result<Option<Self>> {
        match Self::try_parse_from(arguments) {
            Ok(asked) => Ok(Some(asked)),
            Err(help) if !help.use_stderr() => output::text(&help.to_string()).map(|()| None),
            Err(error) => Err(Error::usage(error.to_string().trim_start_matches("error: ").trim_end())),
        }
    }

    pub fn into_work(self, context: &Context, engine: Option<Engine>, local_images: Vec<String>) -> Result<Work<'_>> {
        let build = Build {
            engine: Engine::find(engine)?,
            flags: self.flags(context.json),
            variables: self.variables(),
            context: self.context,
            tags: self.tag,
            local_images,
        };
        let run = move |site: &Site, janitor: &Janitor| {
            let id = match build.run(site, janitor)? {
                Ok(id) => id,
                Err(status) => return Ok(status),
            };
            self.iidfile.iter().try_for_each(|path| crate::files::replace(path, id.as_bytes()))?;
            context.report(&json!({"image": id, "tags": build.tags}), |_| id.clone()).map(|()| 0)
        };
        let scratch = std::env::var_os("TMPDIR").map_or(SCRATCH.into(), PathBuf::from);
        Ok(Work { kind: "build", scratch, is_for_harness: false, run: Box::new(run) })
    }

    /// Each is one word, so that no value can be read as another option.
    fn flags(&self, is_silent: bool) -> Vec<String> {
        let no_network = self.network.clone().filter(|network| network == "none");
        // Buildah would prefer a Containerfile.
        let usual = Some(self.context.join("Dockerfile")).filter(|path| path.is_file());
        let file = self.file.clone().or_else(|| Some(std::path::absolute(usual?).ok()?.to_str()?.into()));
        // As a variable of the builder's, one such as HTTPS_PROXY would replace the door's.
        let with_value = |argument: &String| match argument.contains('=') {
            true => Some(argument.clone()),
            false => Some(format!("{argument}={}", std::env::var(argument).ok()?)),
        };
        let (arguments, secrets) = (Vec::from_iter(self.build_arg.iter().filter_map(with_value)), self.secrets());
        let valued: [(&str, &[String]); 10] = [
            ("file", file.as_slice()),
            ("build-arg", &arguments),
            ("target", self.target.as_slice()),
            ("platform", self.platform.as_slice()),
            ("label", &self.label),
            ("secret", &secrets),
            ("memory", self.memory.as_slice()),
            ("shm-size", self.shm_size.as_slice()),
            ("ulimit", &self.ulimit),
            ("network", no_network.as_slice()),
        ];
        let valued =
            valued.into_iter().flat_map(|(name, values)| values.iter().map(move |it| format!("--{name}={it}")));
        let output = [("--quiet", self.quiet), ("--logfile=/dev/stderr", is_silent)];
        valued.chain(output.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into())).collect()
    }

    /// As in Docker, one with no source is the variable of its own name.
    fn secrets(&self) -> Vec<String> {
        let sourced = |secret: &String| match secret.strip_prefix("id=").filter(|id| std::env::var_os(id).is_some()) {
            Some(id) => format!("{secret},env={id}"),
            None => secret.clone(),
        };
        self.secret.iter().map(sourced).collect()
    }

    fn variables(&self) -> Vec<String> {
        let secrets = self.secrets();
        secrets.iter().flat_map(|it| it.split(',')).filter_map(|it| it.strip_prefix("env=")).map(String::from).collect()
    }
}
