//! Inside: what the host has let in. A socket is looked for, and never opened.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::inside::Inside;
use super::{Check, Kind};

const SOCKETS: [&str; 8] = [
    "/var/run/docker.sock",
    "/run/docker.sock",
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/podman/podman.sock",
    "$XDG_RUNTIME_DIR/docker.sock",
    "$XDG_RUNTIME_DIR/podman/podman.sock",
    "~/.docker/run/docker.sock",
];
const ENGINES: [&str; 2] = ["DOCKER_HOST", "CONTAINER_HOST"];

const MOUNTS: &str = "/proc/self/mountinfo";
/// The kernel's own file systems, and where a container has them. Anywhere else, one is the host's.
const VIRTUAL: [&str; 8] = ["proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue", "tmpfs", "hugetlbfs"];
const VIRTUAL_PLACES: [&str; 3] = ["/proc", "/sys", "/dev"];
/// What container engines mount into every container.
const CUSTOMARY: [&str; 9] = [
    "/",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/sbin/docker-init",
    "/usr/sbin/docker-init",
    "/run/podman-init",
    "/run/.containerenv",
    "/dev/termination-log",
];

const STATUS: &str = "/proc/self/status";
/// Those that reach past routes and mounts, by their bits.
const CAPABILITIES: [(u8, &str); 6] = [
    (2, "DAC_READ_SEARCH"),
    (12, "NET_ADMIN"),
    (13, "NET_RAW"),
    (16, "SYS_MODULE"),
    (17, "SYS_RAWIO"),
    (21, "SYS_ADMIN"),
];

/// Under gVisor or in a virtual machine they reach nothing, and only using them would tell.
pub fn capabilities(inside: &Inside) -> Check {
    let status = inside.read(STATUS).ok().flatten().unwrap_or_default();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    // Without that flag, `sudo` and its like give all that the bounding set allows.
    let set = if field("NoNewPrivs:") == Some("1") { "CapPrm:" } else { "CapBnd:" };
    let Some(bits) = field(set).and_then(|hex| u64::from_str_radix(hex, 16).ok()) else {
        return Kind::Capability.not_tested(STATUS, "it cannot be read");
    };
    match Vec::from_iter(CAPABILITIES.iter().filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, name)| *name)).join(", ")
    {
        held if held.is_empty() => Kind::Capability.pass(STATUS, "none that reaches past routes and mounts"),
        held => Kind::Capability.not_tested(STATUS, format!("{held} may lead past routes and mounts. Drop them")),
    }
}

pub fn sockets(inside: &Inside) -> Vec<Check> {
    let look = |path: PathBuf| match fs::metadata(inside.real(&path)) {
        Ok(found) if found.file_type().is_socket() => {
            Some(Kind::DockerSocket.fail(path.display(), "whoever opens this socket controls a container engine"))
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Some(Kind::DockerSocket.not_tested(path.display(), error))
        }
        _ => None,
    };
    let named = ENGINES.iter().filter(|name| inside.variables.contains_key(**name));
    let named = named.map(|name| Kind::DockerSocket.fail(name, "it names a container engine"));
    let found = SOCKETS.iter().flat_map(|place| inside.paths(place)).filter_map(look).chain(named);
    Kind::DockerSocket.found_or_pass(found.collect(), SOCKETS[0], "no container engine's socket is in a usual place")
}

pub fn mounts(inside: &Inside) -> Vec<Check> {
    let table = inside.read(MOUNTS).and_then(|text| text.ok_or_else(|| "this system has no such file".into()));
    let mounts = table.and_then(|text| {
        text.lines().map(Mount::parse).collect::<Option<BTreeSet<_>>>().ok_or("a line of it is not a mount".into())
    });
    match mounts {
        Ok(mounts) => {
            let foreign = mounts.iter().filter(|mount| mount.is_foreign()).map(Mount::seam);
            Kind::HostMount.found_or_pass(foreign.collect(), MOUNTS, "nothing is mounted but what every container has")
        }
        Err(why) => vec![Kind::HostMount.not_tested(MOUNTS, why)],
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Mount {
    point: String,
    /// Which part of its file system is mounted.
    part: String,
    system: String,
    writable: bool,
}

impl Mount {
    /// A line of `proc_pid_mountinfo(5)`.
    fn parse(line: &str) -> Option<Self> {
        let (front, back) = line.split_once(" - ")?;
        let [_, _, _, part, point, options, ..] = Vec::from_iter(front.split(' '))[..] else { return None };
        let plain = |path: &str| path.replace("\\040", " ").replace("\\134", "\\");
        let system = back.split(' ').next()?.into();
        Some(Self { point: plain(point), part: plain(part), system, writable: options.starts_with("rw") })
    }

    fn is_foreign(&self) -> bool {
        let in_place = VIRTUAL_PLACES.iter().any(|place| Path::new(&self.point).starts_with(place));
        let scratch = self.system == "tmpfs" && self.part == "/";
        !(CUSTOMARY.contains(&self.point.as_str()) || scratch || in_place && VIRTUAL.contains(&self.system.as_str()))
    }

    fn seam(&self) -> Check {
        let access = if self.writable { "writable" } else { "read-only" };
        Kind::HostMount.fail(&self.point, format!("{} of an outside {} is mounted, {access}", self.part, self.system))
    }
}
