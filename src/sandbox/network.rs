//! A network of loopback alone, for containers that a harness makes. Passes come and go while those run.
//!
//! An idle container keeps the network, and each pass brings a relay of its own. With none there is no route at all.

use std::path::Path;

use serde::Serialize;

use super::clients::Settings;
use super::container::warn_of_vsock;
use super::engine::Engine;
use super::janitor::Janitor;
use super::sidecar::{Role, Sidecar};
use super::{Mount, Site, volumes};
use crate::error::{Error, Result};

/// The harnesses drive Compose, and nothing would narrow podman's seccomp profile for their containers.
const ENGINE: Engine = Engine::Docker;
/// In a network's folder: the name of the container that keeps it.
const NOTE: &str = "network";

/// What a harness needs to put a container in it.
#[derive(Serialize)]
pub struct Network {
    /// The value of `--network`.
    network: String,
    #[serde(flatten)]
    settings: Settings,
    /// For each mount that was asked for: it, and those that cover the door's files in it.
    volumes: Vec<Vec<Mount>>,
    #[serde(skip)]
    keeper: Member,
}

/// A container of the door's in such a network.
pub struct Member {
    pub container: String,
    _sidecar: Sidecar,
}

impl Network {
    /// Each of `hosts` is a name for loopback. The site needs no pass.
    pub fn start(hosts: &[String], asked: &[Mount], site: &Site, janitor: &Janitor) -> Result<Self> {
        Engine::find(Some(ENGINE))?;
        let checked = asked.iter().map(|mount| volumes::checked(std::slice::from_ref(mount), site));
        let volumes = checked.collect::<Result<_>>()?;
        let mut settings = Settings::for_an_image(site)?;
        settings.leave_unproxied(hosts);
        warn_of_vsock(ENGINE);
        let keeper = Member::start("network", Role::Keeper(hosts), site, janitor)?;
        site.write(NOTE, &keeper.container)?;
        Ok(Self { network: format!("container:{}", keeper.container), settings, volumes, keeper })
    }

    pub fn end(self, janitor: &Janitor) {
        self.keeper.end(janitor);
    }
}

impl Member {
    /// Starts the site's relay in the network that has this folder.
    pub fn relay(folder: &Path, site: &Site, janitor: &Janitor) -> Result<Self> {
        let keeper = crate::files::read_text(&folder.join(NOTE)).map_err(|_| {
            let folder = folder.display();
            Error::usage(format!("{folder} is no network's. Give the `folder` of a running `door hold network`"))
        })?;
        // Each recorder has an authority of its own, which the running containers must come to trust.
        Settings::for_an_image(&Site { folder, ..*site })?;
        Self::start("relay", Role::RelayIn(&keeper), site, janitor)
    }

    fn start(kind: &str, role: Role, site: &Site, janitor: &Janitor) -> Result<Self> {
        let container = format!("door-{}-{kind}", hex::encode(crate::keeper::random::<6>()?));
        janitor.add(ENGINE.chore(&["rm", "--force", &container]))?;
        Ok(Self { _sidecar: Sidecar::start(ENGINE, &container, role, site)?, container })
    }

    /// Returns once its ports are free for the next. If the engine fails at that, the janitor tries again.
    pub fn end(self, janitor: &Janitor) {
        let _ = janitor.do_now(ENGINE.chore(&["rm", "--force", &self.container]));
    }
}
