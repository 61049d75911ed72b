//! Runs an image in the network of a relay's container.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::clients::Settings;
use super::engine::{ENGINE_WAIT, Engine, mount_flag};
use super::janitor::Janitor;
use super::sidecar::{Role, Sidecar};
use super::signals::{Signals, ignores_hangups};
use super::{Mount, Site, families, program, volumes};
use crate::error::{AtPath, Result};

/// The first release of Docker whose seccomp profile does.
const REFUSES_VSOCK: u32 = 23;

pub struct Container {
    pub engine: Engine,
    pub image: String,
    pub platform: Option<String>,
    pub volumes: Vec<Mount>,
    /// `NAME=VALUE`, or the `NAME` of one of this process's.
    pub variables: Vec<String>,
    /// The engine's own, each one word, of kinds that open no route.
    pub flags: Vec<String>,
    pub command: Vec<std::ffi::OsString>,
}

impl Container {
    /// Gives the command's exit status.
    pub fn run(&self, site: &Site, janitor: &Janitor) -> Result<u8> {
        let (settings, volumes) = (Settings::for_an_image(site)?, volumes::checked(&self.volumes, site)?);
        let name = format!("door-{}", hex::encode(crate::keeper::random::<6>()?));
        let relay = format!("{name}-relay");
        // With the relay gone, a sandbox that is still being made cannot start. So it is removed both before and after.
        for container in [&name, &relay, &name] {
            janitor.add(self.engine.chore(&["rm", "--force", "--volumes", container]))?;
        }
        let (sidecar, is_here) = std::thread::scope(|scope| {
            scope.spawn(|| warn_of_vsock(self.engine));
            let looking = scope.spawn(|| self.engine.id_of(&self.image).is_some());
            (Sidecar::start(self.engine, &relay, Role::Relay, site), looking.join().unwrap_or(false))
        });
        let _sidecar = sidecar?;
        let image = match is_here {
            true => self.image.clone(),
            false => self.engine.pull(&self.image, self.platform.as_deref(), site, janitor)?,
        };

        // Raw sockets have no use on loopback, and the probe could not vouch for a sandbox that has them.
        let mut command = self.engine.command(&["run", "--rm", "--interactive", "--pull=never", "--cap-drop=NET_RAW"]);
        command.args([format!("--name={name}"), format!("--label=door.sandbox={}", site.name)]);
        command.arg(format!("--network=container:{relay}"));
        // A container's terminal has one stream for output and errors.
        let is_all_terminal = io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
        command.args(is_all_terminal.then_some("--tty"));
        // The engine's client passes on even a signal that it was told to ignore.
        let is_apart = ignores_hangups() && !io::stdin().is_terminal();
        if is_apart {
            command.process_group(0);
        }
        command.args(settings.mounts.iter().chain(&volumes).map(mount_flag));
        if self.engine == Engine::Podman {
            command.arg(podmans_profile(site)?);
        }
        self.set_variables(&mut command, &settings);
        command.args(self.platform.iter().map(|platform| format!("--platform={platform}"))).args(&self.flags);
        command.args(["--", &image]).args(&self.command);
        let signals = Signals::catch()?;
        Ok(signals.stand_in(program::spawn(&mut command)?, !is_apart))
    }

    fn set_variables(&self, command: &mut Command, settings: &Settings) {
        for name in &settings.unset {
            match self.engine {
                // A bare name whose variable the client lacks unsets it.
                Engine::Docker => command.env_remove(name).arg(format!("--env={name}")),
                Engine::Podman => command.arg(format!("--unsetenv={name}")),
            };
        }
        command.args((self.engine == Engine::Podman).then_some("--http-proxy=false"));
        command.args(settings.variables.iter().map(|(name, value)| format!("--env={name}={value}")));
        command.args(self.variables.iter().map(|variable| format!("--env={variable}")));
    }
}

/// Docker's profile is built in, so it cannot be narrowed as podman's is.
pub(super) fn warn_of_vsock(engine: Engine) {
    if engine != Engine::Docker || !Path::new("/dev/vsock").exists() {
        return;
    }
    let version = engine.ask(&["version", "--format={{.Server.Version}}"], ENGINE_WAIT).unwrap_or_default();
    if version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major < REFUSES_VSOCK)
    {
        tracing::warn!(
            "Docker {version} lets a container dial this virtual machine's host over vsock. Use Docker \
             {REFUSES_VSOCK} or later, or --engine podman"
        );
    }
}

fn podmans_profile(site: &Site) -> Result<String> {
    let path = Engine::Podman.ask(&["info", "--format={{.Host.Security.SECCOMPProfilePath}}"], ENGINE_WAIT)?;
    let text = crate::files::read_text(Path::new(&path)).map_err(|error| error.context("podman's seccomp profile"))?;
    let mut profile = serde_json::from_str(&text).at("read", Path::new(&path))?;
    families::narrow(&mut profile)?;
    Ok(format!("--security-opt=seccomp={}", site.write("seccomp.json", profile.to_string())?.display()))
}
