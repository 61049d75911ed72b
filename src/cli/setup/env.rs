//! `door env`

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use url::Url;

use crate::cli::{Context, output};
use crate::clients::{Access, HEADING, Settings};
use crate::config::{self, Config, HttpUrl, Proxy};
use crate::error::{AtPath, Error, Result};
use crate::link::{self, Order, Outcome};
use crate::text::printable;
use crate::{ecosystems, keeper};

const SCRIPT: &str = "env.sh";

#[derive(clap::Args)]
pub struct Arguments {
    /// Also write the files for cargo, containerd, Docker, podman, pip and uv into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where the sandbox sees that folder [default: where it is on this machine]
    #[arg(long, value_name = "DIR", requires = "out")]
    mounted_at: Option<PathBuf>,
    /// The token of a pass, from `door sandbox create`
    #[arg(long, env = "DOOR_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// Use the proxy port: HTTPS_PROXY and the door's CA, and no index settings
    #[arg(long)]
    proxy: bool,
    /// How the sandbox reaches the door, or with --proxy its proxy port [default: from door.toml]
    #[arg(long)]
    url: Option<String>,
    /// The certificate authority for clients to trust [default: the door's own, where it is used]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Write into a folder that has such files from elsewhere
    #[arg(long, requires = "out")]
    force: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    settings: Settings,
    files: Vec<PathBuf>,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<()> {
    let config = as_running(context.config()?);
    let url = address(&config, &arguments)?;
    let ca = authority(&config, &arguments, &url)?;
    let folder = arguments.mounted_at.as_deref().or(arguments.out.as_deref()).map(path_text).transpose()?;
    let access = Access {
        proxy: arguments.proxy,
        token: arguments.token.as_deref().map(checked_token).transpose()?,
        ca: match (&ca, &folder) {
            (None, _) => None,
            (Some(_), Some(folder)) => Some(format!("{folder}/{}", Settings::CA)),
            (Some((path, _)), None) => Some(path_text(path)?),
        },
        folder,
        ca_pem: ca.map(|(_, pem)| pem),
        ..Access::of(&config, url)
    };
    let settings = ecosystems::client_settings(&access);
    let files = match &arguments.out {
        Some(out) => write(out, &settings, &access, arguments.force)?,
        None => Vec::new(),
    };
    notes(&config, &arguments, &access, &settings)
        .into_iter()
        .for_each(|note| output::note(format_args!("note: {note}")));
    context.report(&Report { settings, files }, |report| report.settings.script())
}

/// A running door may listen elsewhere than its file says: on port 0, or by `--listen`.
fn as_running(mut config: Config) -> Config {
    if config.state.root().join("admin.sock").exists()
        && let Ok(link::Access::Door(door)) = link::access(&config.state)
        && let Ok(Outcome::Status(status)) = door.send(&Order::Status)
    {
        config.listen = status.listen;
        config.proxy = status.proxy.map(|listen| Proxy { listen });
    }
    config
}

fn address(config: &Config, arguments: &Arguments) -> Result<HttpUrl> {
    let text = match (&arguments.url, arguments.proxy, &config.proxy) {
        (Some(url), ..) => url.clone(),
        (None, false, _) => config.client_url(),
        (None, true, Some(proxy)) => match config.url.as_ref().and_then(|url| url.host()) {
            Some(host) => format!("http://{host}:{}", proxy.listen.port()),
            None => format!("http://{}", config::reachable(proxy.listen)),
        },
        (None, true, None) => {
            return Err(Error::usage(format!(
                "this door has no proxy port. Add a line `[proxy]` to {}, or start it with `door serve --proxy`",
                config.path.display()
            )));
        }
    };
    let url = text.parse::<HttpUrl>().ok().filter(|url| url.query().is_none() && url.fragment().is_none());
    let url = url.ok_or_else(|| {
        Error::usage("--url takes a plain address like http://door.internal:8417. A token goes in --token")
    })?;
    if url.port() == Some(0) {
        return Err(Error::usage("the door's port is chosen when it starts. Start `door serve` first, or give --url"));
    }
    Ok(url)
}

/// The file and the text of the certificate that clients must trust, if the system's are not enough.
fn authority(config: &Config, arguments: &Arguments, url: &Url) -> Result<Option<(PathBuf, String)>> {
    let signs_itself = url.scheme() == "https" && config.tls.as_ref().is_some_and(|tls| tls.cert.is_none());
    let path = match &arguments.ca {
        Some(path) => path.clone(),
        None if signs_itself || arguments.proxy && config.proxy.is_some() => own_authority(config)?,
        None if arguments.proxy => {
            return Err(Error::usage("the proxy port belongs to another door. Give a copy of its ca.pem with --ca"));
        }
        None => return Ok(None),
    };
    let pem = crate::files::read_text(&path)?;
    if !pem.contains("-----BEGIN CERTIFICATE-----") || pem.contains("PRIVATE KEY-----") {
        return Err(Error::usage(format!("{} must hold PEM certificates and no key. Check --ca", path.display())));
    }
    Ok(Some((path, pem)))
}

fn own_authority(config: &Config) -> Result<PathBuf> {
    let path = config.state.ca_certificate();
    if !path.exists() {
        keeper::ensure_authority(&config.state)?;
        output::note(format_args!(
            "note: made {}. For a door that runs elsewhere, give its own with --ca",
            path.display()
        ));
    }
    Ok(path)
}

/// An empty token is an error, so that a failed `$(door sandbox create)` does not make an anonymous sandbox.
fn checked_token(token: &str) -> Result<String> {
    let token = token.trim();
    if token.is_empty() || !token.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~".contains(c)) {
        return Err(Error::usage(
            "--token or DOOR_TOKEN is empty or is not a token. Give the `token` that `door sandbox create NAME --json` prints",
        ));
    }
    Ok(token.into())
}

/// An absolute path that a terminal, a shell and a line of a settings file all leave as it is.
fn path_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path).at("find", path).map_err(Error::into_usage)?;
    match absolute.to_str().filter(|text| printable(text) == *text) {
        Some(text) => Ok(text.trim_end_matches('/').into()),
        None => Err(Error::usage(format!("{absolute:?} cannot go into a client's settings. Choose a plainer path"))),
    }
}

fn write(out: &Path, settings: &Settings, access: &Access, force: bool) -> Result<Vec<PathBuf>> {
    let mut files = settings.files.clone();
    files.insert(SCRIPT.into(), format!("{HEADING}{}", settings.script()));
    let ours = is_ours(&out.join(SCRIPT));
    if let Some(path) = files.keys().map(|name| out.join(name)).find(|path| !ours && !force && path.exists()) {
        return Err(Error::usage(format!(
            "{} was not written by `door env`. Choose another folder, or replace it with --force",
            path.display()
        )));
    }
    for (folder, name) in &settings.per_host {
        remove_stale_hosts(out, folder, name, &files)?;
    }
    // The script goes first, since it marks the folder as ours.
    let (script, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|(name, _)| name == SCRIPT);
    let secrets = Vec::from_iter(access.token.clone().into_iter().chain(access.basic()));
    let save = |(name, text): (String, String)| {
        let path = out.join(&name);
        let folder = crate::files::parent(&path);
        fs::create_dir_all(folder).at("create", folder)?;
        let secret = secrets.iter().any(|secret| text.contains(secret));
        if secret {
            crate::config::gitignore::add(out, &[&format!("/{name}")])?;
            crate::files::replace_secret(&path, text.as_bytes())
        } else {
            crate::files::replace(&path, text.as_bytes())
        }?;
        Ok(path)
    };
    script.into_iter().chain(others).map(save).collect()
}

/// The files for registries or addresses that are gone would keep an earlier token.
fn remove_stale_hosts(out: &Path, folder: &str, name: &str, files: &BTreeMap<String, String>) -> Result<()> {
    let folders = fs::read_dir(out.join(folder)).into_iter().flatten().flatten();
    let mut stale = folders.map(|folder| folder.path().join(name));
    stale.try_for_each(|path| match is_ours(&path) && !files.keys().any(|name| out.join(name) == path) {
        true => fs::remove_file(&path).at("remove", &path),
        false => Ok(()),
    })
}

fn is_ours(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.starts_with(HEADING))
}

fn notes(config: &Config, arguments: &Arguments, access: &Access, settings: &Settings) -> Vec<String> {
    let mut notes = Vec::new();
    if !access.proxy && arguments.out.is_none() {
        notes.push("cargo and container clients need files, which `door env --out DIR` writes".into());
    }
    notes.extend_from_slice(&settings.notes);
    if config.listen.ip().is_unspecified() && config.url.is_none() && arguments.url.is_none() {
        notes.push(format!("{} works on this machine alone. For sandboxes elsewhere, give --url", access.host()));
    }
    if access.token.is_none() && config.anonymous.is_none() && config.network.is_empty() {
        notes.push(
            "this door refuses clients without a pass. Make one with `door sandbox create NAME`, and give --token"
                .into(),
        );
    }
    notes
}
