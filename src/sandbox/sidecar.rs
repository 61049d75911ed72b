//! The relay's container, whose network a sandbox joins: loopback, and nothing else.
//!
//! Its image is empty. This program and its libraries are mounted, so it is always of the door's own version.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::json;

use super::engine::{ENGINE_WAIT, Engine, mount_flag};
use super::program::{self, Transcript};
use super::{Mount, Site};
use crate::config::State;
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};

const IMAGE: &str = "localhost/door-relay:empty";
const PROGRAM: &str = "/door";
const SOCKETS: &str = "/relay";
/// What a container that only keeps a network says once it runs.
const IDLE: &str = "the network is kept";
/// The sandbox shares the relay's host name, and programs such as sudo look theirs up.
const OWN_NETWORK: [&str; 3] = ["--network=none", "--hostname=sandbox", "--add-host=sandbox:127.0.0.1"];
const FLAGS: [&str; 12] = [
    "run",
    "--rm",
    "--interactive",
    "--pull=never",
    "--user=65534:65534",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--security-opt=label=disable",
    "--log-driver=none",
    "--workdir=/",
    "--entrypoint=/door",
];

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// In a network of its own.
    Relay,
    /// In the network of this container.
    RelayIn(&'a str),
    /// No relay: it only keeps a network, in which these are names for loopback.
    Keeper(&'a [String]),
}

/// The relay ends with its standard input: when this is dropped, or this process is gone.
pub struct Sidecar {
    _client: Child,
}

impl Sidecar {
    /// Returns once the relay listens.
    pub fn start(engine: Engine, container: &str, role: Role, site: &Site) -> Result<Self> {
        let mut command = command(engine, container, role, site)?;
        let started = match Self::try_start(&mut command, site.token) {
            Err(_) if engine.id_of(IMAGE).is_none() => {
                engine.load(&site.write("relay.tar", empty_image().at("write in", site.folder)?)?)?;
                Self::try_start(&mut command, site.token)
            }
            // Another run may have made the image meanwhile.
            Err(_) => Self::try_start(&mut command, site.token),
            started => started,
        };
        started.map_err(|error| error.context(format_args!("{} did not start the relay's container", engine.name())))
    }

    fn try_start(command: &mut Command, token: &str) -> Result<Self> {
        let complaints = Transcript::new()?;
        let mut client = program::spawn(command.stderr(complaints.sink()?))?;
        // This way the token is in no argument, variable or file. A client that has already ended is noticed below.
        let _ = client.stdin.as_ref().map(|mut input| writeln!(input, "{token}"));
        let (output, (tell, told)) = (client.stdout.take(), mpsc::channel());
        std::thread::spawn(move || tell.send(output.and_then(|output| BufReader::new(output).lines().next())));
        match told.recv_timeout(ENGINE_WAIT) {
            Ok(Some(Ok(line))) if line.starts_with("relay is open") || line == IDLE => {
                return Ok(Self { _client: client });
            }
            Ok(_) => drop(program::wait(&mut client, ENGINE_WAIT)),
            Err(_) => {}
        }
        let _ = (client.kill(), client.wait());
        let complaints = Some(complaints.end()).filter(|text| !text.is_empty());
        Err(Error::failed(complaints.unwrap_or_else(|| format!("it said nothing in {} s", ENGINE_WAIT.as_secs()))))
    }
}

/// The process in a container that only keeps a network.
pub fn idle() {
    let _ = writeln!(std::io::stdout(), "{IDLE}");
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
}

fn command(engine: Engine, container: &str, role: Role, site: &Site) -> Result<Command> {
    let door = program::path_of_door()?;
    if door.metadata().at("read", &door)?.permissions().mode() & 0o005 != 0o005 {
        let door = door.display();
        return Err(Error::failed(format!(
            "the relay runs {door} as another user, who may not. Run `chmod o+rx {door}`"
        )));
    }
    let libraries = libraries(&door)?;
    let folders = BTreeSet::from_iter(libraries.iter().filter_map(|library| library.parent()?.to_str()));
    let mut command = engine.command(&FLAGS);
    command.args([format!("--name={container}"), format!("--label=door.relay={}", site.name)]);
    let (socket, to) = ((site.gate.relay_folder(), SOCKETS.into()), format!("--to={SOCKETS}/{}", State::RELAY_SOCKET));
    let (mut own, mut arguments) = (vec![(door, PROGRAM.into()), socket], vec!["relay", "--token-file=-", &to]);
    match role {
        Role::Relay => command.args(OWN_NETWORK),
        Role::RelayIn(keeper) => command.arg(format!("--network=container:{keeper}")),
        Role::Keeper(hosts) => {
            own.truncate(1);
            arguments = vec!["idle"];
            command.args(OWN_NETWORK).args(hosts.iter().map(|host| format!("--add-host={host}:127.0.0.1")))
        }
    };
    command.arg(format!("--env=LD_LIBRARY_PATH={}", Vec::from_iter(folders).join(":")));
    for (source, target) in libraries.iter().map(|path| (path.clone(), path.clone())).chain(own) {
        let source = source.canonicalize().at("find", &source)?;
        command.arg(mount_flag(&Mount { source, target, writable: false }));
    }
    command.arg(IMAGE).args(arguments);
    // Ctrl-C is for the sandbox, which may need its route while it ends.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

/// Those that `program` loads, its loader among them. A static program has none.
fn libraries(program: &Path) -> Result<Vec<PathBuf>> {
    if cfg!(target_feature = "crt-static") {
        return Ok(Vec::new());
    }
    let listed = program::output(Command::new("ldd").arg(program).env_remove("LD_PRELOAD"), ENGINE_WAIT)
        .map_err(|error| error.context("cannot list the libraries that the relay needs"))?;
    let path = |line: &str| Some(line[line.find('/')?..line.rfind(" (0x")?].split(" => ").next()?.into());
    Ok(Vec::from_iter(BTreeSet::from_iter(listed.lines().filter_map(path))))
}

/// Always the same bytes, so that runs which race to make it make one image.
fn empty_image() -> std::io::Result<Vec<u8>> {
    let layer = vec![0; 1024];
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let layers = json!({"type": "layers", "diff_ids": [Digest::of(&layer).prefixed()]});
    let config = json!({"os": "linux", "architecture": architecture, "config": {}, "rootfs": layers});
    let manifest = json!([{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]);
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in [
        ("layer.tar", layer),
        ("config.json", config.to_string().into()),
        ("manifest.json", manifest.to_string().into()),
    ] {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, &bytes[..])?;
    }
    archive.into_inner()
}
