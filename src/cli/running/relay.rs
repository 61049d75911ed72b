//! `door relay`.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, Read};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::Context;
use crate::config::HttpUrl;
use crate::error::{AtPath, Error, Result};
use crate::link::relay::Port;
use crate::link::with_short_path;
use crate::relay::{self, Door, Inlet, Relay, Token};

#[derive(clap::Args)]
pub struct Arguments {
    /// The door: its socket for relays, or its https:// address [default: the socket of the door in door.toml]
    #[arg(long, value_name = "SOCKET|URL")]
    to: Option<String>,
    /// The certificate authority of a remote door [default: SSL_CERT_FILE, or the system's]
    #[arg(long, value_name = "FILE", requires = "to")]
    ca: Option<PathBuf>,
    /// The token of the sandbox's pass. In DOOR_TOKEN it is on no command line
    #[arg(long, env = "DOOR_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// Read the token from this file for each connection. With `-`, read it from standard input, and end when that does
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Where the sandbox finds the door
    #[arg(long, value_name = "IP:PORT", default_value_t = relay::SANDBOX_PORT, value_parser = loopback)]
    listen: SocketAddr,
    /// Where it finds the proxy port
    #[arg(long, value_name = "IP:PORT", default_value_t = relay::PROXY_PORT, value_parser = loopback)]
    proxy_listen: SocketAddr,
    /// Hold no pass, and lead the relays that reach this socket to a remote door
    #[arg(long, value_name = "SOCKET", requires = "to", conflicts_with_all = ["token_file", "listen", "proxy_listen"])]
    for_relays: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        // The token is in its memory, and the sandbox may be of the same user.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        let door = self.door(context)?;
        let (inlet, places) = match &self.for_relays {
            Some(path) => (Inlet::Relays(listen_for_relays(path)?), vec![path.display().to_string()]),
            None => self.ports()?,
        };
        context.report(&json!({"listen": places, "to": door.to_string()}), |_| {
            format!("relay is open at {}, and leads to {door}", places.join(" and "))
        })?;
        let ended = Relay::new(inlet, door).run_until(end(self.reads_standard_input()));
        if let Some(path) = &self.for_relays {
            let _ = fs::remove_file(path);
        }
        ended.map(|()| ExitCode::SUCCESS).map_err(|error| Error::failed(format!("cannot relay: {error}")))
    }

    fn door(&self, context: &Context) -> Result<Door> {
        match &self.to {
            Some(url) if url.contains("://") => Door::remote(
                &*url.parse::<HttpUrl>().map_err(|why| Error::usage(format!("--to: {why}")))?,
                self.ca.as_deref(),
            ),
            Some(path) if Path::new(path).is_dir() => {
                Ok(Door::Socket(Path::new(path).join(crate::config::State::RELAY_SOCKET)))
            }
            Some(path) => Ok(Door::Socket(path.into())),
            None => Ok(Door::Socket(context.config_of_a_door()?.state.relay_socket())),
        }
    }

    fn ports(&self) -> Result<(Inlet, Vec<String>)> {
        let (token, mut listeners, mut places) = (self.token()?, Vec::new(), Vec::new());
        for (port, address, flag) in
            [(Port::Sandbox, self.listen, "--listen"), (Port::Proxy, self.proxy_listen, "--proxy-listen")]
        {
            let cannot =
                |error| Error::failed(format!("cannot listen on {address}: {error}. Give another with {flag}"));
            let listener = TcpListener::bind(address).map_err(cannot)?;
            places.push(format!("http://{}", listener.local_addr().map_err(cannot)?));
            listeners.push((port, listener));
        }
        Ok((Inlet::Ports(listeners, token), places))
    }

    fn token(&self) -> Result<Token> {
        let token = match (&self.token_file, &self.token) {
            _ if self.reads_standard_input() => {
                let mut line = String::new();
                io::stdin().lock().take(Token::MOST_BYTES).read_line(&mut line).at("read", Path::new("-"))?;
                Token::Given(line)
            }
            (Some(path), _) => return Ok(Token::File(path.clone())),
            (None, Some(token)) => Token::Given(token.clone()),
            (None, None) => {
                return Err(Error::usage(
                    "a relay needs a pass. Make one with `door sandbox create NAME`, and give DOOR_TOKEN or --token-file",
                ));
            }
        };
        token.read().map(Token::Given).map_err(|error| Error::usage(error.to_string()))
    }

    fn reads_standard_input(&self) -> bool {
        self.token_file.as_deref() == Some(Path::new("-"))
    }
}

/// As a container's first process, it would ignore a signal that it does not handle.
async fn end(with_standard_input: bool) -> io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let input_ends = async { tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await };
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = input_ends, if with_standard_input => {}
    }
    Ok(())
}

/// Relays of any user may connect, so its folder decides who reaches it.
fn listen_for_relays(path: &Path) -> Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let is_dead = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && with_short_path(path, UnixStream::connect).is_err_and(is_dead) {
        fs::remove_file(path).at("replace", path)?;
    }
    let listener = with_short_path(path, UnixListener::bind).at("listen on", path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666)).at("listen on", path)?;
    Ok(listener)
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.parse::<SocketAddr>().ok().filter(|address| address.ip().to_canonical().is_loopback());
    address.ok_or("whoever reaches a relay uses its pass, so give a loopback address, like 127.0.0.1:8417")
}
