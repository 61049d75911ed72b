//! The container engine, through its own command.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::janitor::{Chore, Janitor};
use super::{Mount, Site, program};
use crate::digest::Digest;
use crate::ecosystems::oci;
use crate::error::{Error, Result};
use crate::link::relay::Port;
use crate::relay::{Door, Inlet, Relay, Token};

/// For an engine that is starting a hundred containers.
pub const ENGINE_WAIT: Duration = Duration::from_secs(300);
/// For moving a whole image.
pub const IMAGE_WAIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Engine {
    Docker,
    Podman,
}

impl Engine {
    /// The one that was asked for, or else the first that is installed.
    pub fn find(asked: Option<Self>) -> Result<Self> {
        let wanted = asked.map_or(vec![Self::Docker, Self::Podman], |engine| vec![engine]);
        wanted.iter().copied().find(|engine| program::on_path(engine.name()).is_some()).ok_or_else(|| {
            let names = Vec::from_iter(wanted.iter().map(|engine| engine.name())).join(" or ");
            Error::failed(format!("images need {names}, which is not on the PATH. Install it"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub(super) fn command(self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.name());
        command.args(arguments);
        command
    }

    pub(super) fn ask(self, arguments: &[&str], limit: Duration) -> Result<String> {
        program::output(&mut self.command(arguments), limit)
            .map_err(|error| error.context(format_args!("{} {} failed", self.name(), arguments[0])))
    }

    pub(super) fn chore(self, arguments: &[&str]) -> Chore {
        Chore::Run([self.name()].iter().chain(arguments).map(|word| (*word).into()).collect())
    }

    /// `None` if the engine has no such image, or cannot say.
    pub(super) fn id_of(self, image: &str) -> Option<String> {
        self.ask(&["image", "inspect", "--format={{.Id}}", "--", image], ENGINE_WAIT).ok()
    }

    /// Gives the name or id of the archive's image.
    pub(super) fn load(self, archive: &Path) -> Result<String> {
        let said = self.ask(&["load", "--quiet", &format!("--input={}", archive.display())], IMAGE_WAIT)?;
        Ok(said.split_whitespace().last().unwrap_or_default().into())
    }

    /// The id of an image, which is pulled if the engine lacks it, and stays after the run.
    pub fn obtain(self, image: &str, platform: Option<&str>, site: &Site, janitor: &Janitor) -> Result<String> {
        // A pull by digest leaves the image no name, by which it would be kept or found again.
        let stand_in = image.contains('@').then(|| {
            format!("localhost/door-pulled:{}", Digest::of(format!("{image} {}", platform.unwrap_or_default())))
        });
        if let Some(id) = self.id_of(image).or_else(|| self.id_of(stand_in.as_ref()?)) {
            return Ok(id);
        }
        let id = self.pull(image, platform, site, janitor)?;
        stand_in.iter().try_for_each(|name| self.ask(&["tag", &id, name], ENGINE_WAIT).map(drop)).map(|()| id)
    }

    /// Pulls under the run's pass, and gives the image's id.
    ///
    /// The engine is on the host, and knows nothing of the door. So for as long as this takes, a relay on the host's
    /// loopback is a registry to it, and the image gets its own name afterwards.
    pub(super) fn pull(self, image: &str, platform: Option<&str>, site: &Site, janitor: &Janitor) -> Result<String> {
        let (name, reference) = oci::split_reference(image);
        let name = oci::parse_name(name).map_err(Error::usage)?;
        let oci::Reference { tag, digest } = reference.unwrap_or("latest").parse().map_err(Error::usage)?;
        let cannot_relay = |error| Error::failed(format!("cannot listen on loopback to pull {image}: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(cannot_relay)?;
        let registry = listener.local_addr().map_err(cannot_relay)?;
        let inlet = Inlet::Ports(vec![(Port::Sandbox, listener)], Token::Given(site.token.into()));
        let _relay = Relay::new(inlet, Door::Socket(site.gate.relay_socket())).start().map_err(cannot_relay)?;

        let pulled = match digest {
            Some(digest) => format!("{registry}/{name}@{}", digest.prefixed()),
            None => format!("{registry}/{name}:{}", tag.as_deref().unwrap_or_default()),
        };
        let forget = self.chore(&["rmi", &pulled]);
        janitor.add(forget.clone())?;
        let platform = platform.map(|platform| format!("--platform={platform}"));
        let flags = platform.as_deref().into_iter().chain((self == Self::Podman).then_some("--tls-verify=false"));
        self.ask(&Vec::from_iter(["pull", "--quiet"].into_iter().chain(flags).chain([pulled.as_str()])), IMAGE_WAIT)
            .map_err(|error| {
                error.context(format_args!("{image} is not on this machine, and did not come through the door"))
            })?;
        let id = self.ask(&["image", "inspect", "--format={{.Id}}", &pulled], ENGINE_WAIT)?;
        // An engine gives no image a digest for a name, and a tag that comes with a digest may be another image's by now.
        if let Some(tag) = tag.filter(|_| digest.is_none()) {
            self.ask(&["tag", &id, &format!("{name}:{tag}")], ENGINE_WAIT)?;
            janitor.do_now(forget)?;
        }
        Ok(id)
    }
}

/// Unlike `--volume`, this fails where the source is missing, as it is on an engine that runs on another machine.
pub(super) fn mount_flag(Mount { source, target, writable }: &Mount) -> String {
    let field = |key, path: &Path| format!("\"{key}={}\"", path.display().to_string().replace('"', "\"\""));
    let access = if *writable { "" } else { ",readonly" };
    format!("--mount=type=bind,{},{}{access}", field("source", source), field("target", target))
}
