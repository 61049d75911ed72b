//! The variables and files that send a sandbox's clients through the relay, with no settings of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Mount, Site};
use crate::clients::{self, Access};
use crate::ecosystems;
use crate::error::Result;
use crate::relay::{PROXY_PORT, SANDBOX_PORT};

/// Where an image sees the clients' files.
const IN_AN_IMAGE: &str = "/door";
const SCRATCH: &str = "/door-scratch";
/// The sandbox's own servers.
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1";
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// An image or an engine may set these, and each would lead a client away from the relay.
const OTHER_PROXIES: [&str; 2] = ["FTP_PROXY", "ftp_proxy"];

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub variables: BTreeMap<String, String>,
    pub unset: BTreeSet<String>,
    /// The folder of files comes first. Each of the others is a file that a client looks for at a fixed path.
    pub mounts: Vec<Mount>,
}

impl Settings {
    pub fn for_an_image(site: &Site) -> Result<Self> {
        Self::write(site, "image", Path::new(IN_AN_IMAGE), None)
    }

    pub fn for_a_build(site: &Site) -> Result<Self> {
        let mut settings = Self::write(site, "steps", Path::new(IN_AN_IMAGE), Some(SCRATCH.into()))?;
        settings.mounts.push(Mount { source: site.make_folder("scratch")?, target: SCRATCH.into(), writable: true });
        Ok(settings)
    }

    /// For a process that sees the host's files. It gets no file at a fixed path.
    pub fn for_this_host(site: &Site) -> Result<Self> {
        let mut settings = Self::write(site, "host", &site.folder.join("host"), None)?;
        settings.mounts.truncate(1);
        Ok(settings)
    }

    /// For further names of the sandbox's own servers.
    pub fn leave_unproxied(&mut self, hosts: &[String]) {
        let all = Vec::from_iter([NOT_PROXIED].into_iter().chain(hosts.iter().map(String::as_str))).join(",");
        self.variables.extend(NO_PROXY.map(|name| (name.to_owned(), all.clone())));
    }

    /// A build has settings of two kinds, so each has a `folder` of its own.
    fn write(site: &Site, folder: &str, seen_at: &Path, scratch: Option<String>) -> Result<Self> {
        let mut needed = ecosystems::client_settings(&Access { scratch, ..access(site, seen_at) });
        needed.set(&NO_PROXY, NOT_PROXIED);
        needed.set(&["DOOR_URL"], &format!("http://{SANDBOX_PORT}"));
        let mut mounts = vec![Mount { source: site.make_folder(folder)?, target: seen_at.into(), writable: false }];
        for (path, text) in &needed.files {
            let source = site.write(Path::new(folder).join(path), text)?;
            if needed.read_from_etc.contains(&path.as_str()) {
                mounts.push(Mount { source, target: Path::new("/etc").join(path), writable: false });
            }
        }
        let unset = needed.unset.into_iter().chain(OTHER_PROXIES).filter(|name| !needed.variables.contains_key(name));
        Ok(Self {
            unset: unset.map(String::from).collect(),
            variables: needed.variables.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            mounts,
        })
    }
}

fn access(site: &Site, folder: &Path) -> Access {
    let folder = folder.display().to_string();
    Access {
        proxy: true,
        ca: Some(format!("{folder}/{}", clients::Settings::CA)),
        ca_pem: Some(site.ca_pem.into()),
        folder: Some(folder),
        ..Access::of(site.config, format!("http://{PROXY_PORT}").parse().expect("the relay's address is a URL"))
    }
}
