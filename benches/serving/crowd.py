"""Many sandboxes that install at once, through the door and through warm caches. It needs Debian 12 and Docker.

Only one nginx, the origin, dials this machine's Debian mirror, and it asks for each file once. All sides fill from it.
"""

import os
import socket
import subprocess
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import catalogue
import mirror
from load import heading, ratio, row
from rig import DOOR, REPOSITORY, Rig, Server, free_port, run

SANDBOXES = 50
DEBS = ("jq", "tree")
WHEELS = ("pytest", "rich")
# The sandboxes know the mirror by a name that only a proxy can answer for.
HOST = "mirror.example"
# By the mirror's folder: the ending that `debian_mirror` finds it by, and its suites.
ARCHIVES = {"debian": ("", ["bookworm", "bookworm-updates"]), "security": ("-security", ["bookworm-security"])}
RELAY = "http://127.0.0.1:8417"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@dataclass
class Side:
    name: str
    servers: Sequence[Server]
    launcher: Sequence[str]
    """What starts a sandbox, up to its command."""
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)

    def install(self, script: str, sandboxes: int) -> None:
        """Notes the time until the last has ended. Fails if one did."""
        os.sync()
        command, folder = [*self.launcher, "sh", "-ec", script], self.servers[0].folder
        cpu, start = sum(server.cpu_seconds() for server in self.servers), time.perf_counter()
        with ThreadPoolExecutor(sandboxes) as pool:
            list(pool.map(run, [command] * sandboxes, [folder] * sandboxes))
        self.seconds.append(time.perf_counter() - start)
        self.cpu_seconds.append(sum(server.cpu_seconds() for server in self.servers) - cpu)


def all_at_once(rig: Rig) -> None:
    versions, image, origin = mirror.stack(rig.root, WHEELS), make_image(rig), start_origin(rig)
    door, nginx = start_door(rig, origin, image, versions), rig.cache("nginx-crowd", of=origin)
    cacher = start_apt_cacher(rig, origin)
    pins = " ".join(f"{name}=={versions[name]}" for name in WHEELS)
    script = f"""apt-get update --error-on=any
        DEBIAN_FRONTEND=noninteractive apt-get install -y {" ".join(DEBS)}
        no_proxy=127.0.0.1 pip install --break-system-packages --index-url $INDEX/pypi/simple/ {pins}
        jq --version; tree --version; pytest --version"""

    def through(proxy: Server) -> list[str]:
        variables = [f"http_proxy={proxy.url}", f"INDEX={nginx.url}"]
        return ["docker", "run", "--rm", "--network=host", *(f"--env={it}" for it in variables), image]

    ours = Side("`door run`", [door], [DOOR, "run", f"--image={image}", f"--env=INDEX={RELAY}", "--"])
    theirs = Side("nginx", [nginx], through(nginx))
    sides = [ours, theirs, Side("apt-cacher-ng, and nginx for pip", [cacher, nginx], through(cacher))]
    for warming in sides:
        warming.install(script, 1)
    heading("Sandboxes", "Through", "Seconds", "Against nginx (spread)", "Servers' CPU seconds", "Servers' peak MiB")
    for size in rig.sizes(SANDBOXES):
        for side in sides:
            side.seconds, side.cpu_seconds = [], []
        for turn in range(rig.pairs):
            for side in sides[::-1] if turn % 2 else sides:
                side.install(script, size)
        for side in sides:
            against = ratio(side.seconds, theirs.seconds, most=0.5 if side is ours else 0)
            peak = sum(server.mebibytes("VmHWM") for server in side.servers)
            seconds, cpu = median(side.seconds), median(side.cpu_seconds)
            row(size, side.name, f"{seconds:.1f}", against, f"{cpu:.2f}", f"{peak:.0f}")
    door.answered = (1 + rig.pairs * sum(rig.sizes(SANDBOXES))) * (len(DEBS) + len(versions))
    # apt asks for optional indexes that the door does not have.
    door.stop_and_audit(refusals=True)


def make_image(rig: Rig) -> str:
    """Debian 12 with pip, and as in Debian's images no translations and no cache of the indexes."""
    files, archive, tag = rig.folder / "image", rig.folder / "image.tar", f"door-bench-{uuid.uuid4().hex[:8]}"
    sources = (
        f"Types: deb\nURIs: http://{HOST}/{key}\nSuites: {' '.join(suites)}\nComponents: main\nSigned-By: {KEYRING}\n"
        for key, (_, suites) in ARCHIVES.items()
    )
    settings = 'Acquire::Languages "none";\nDir::Cache::pkgcache "";\nDir::Cache::srcpkgcache "";\n'
    contents = {"sources.list.d/debian.sources": "\n".join(sources), "apt.conf.d/image": settings}
    for path, text in contents.items():
        catalogue.write(files / "etc/apt" / path, text)
    run(["cp", Path(os.environ["DOOR_TEST_TOOLS"], "debian-12-pip.tar"), archive])
    run(["tar", "--delete", "--wildcards", "--file", archive, "./etc/apt/sources.list.d/*.sources"])
    run(["tar", "--append", "--file", archive, *(f"./etc/apt/{path}" for path in contents)], files)
    run(["docker", "import", archive, tag])
    rig.running.callback(subprocess.run, ["docker", "rmi", "--force", tag], capture_output=True)
    return tag


def start_origin(rig: Rig) -> Server:
    locations = [f"location /pypi/ {{ proxy_pass {rig.upstream.url}; }}"]
    for key, (ending, _) in ARCHIVES.items():
        url = run(["bash", "-c", f"source .ci/tools.sh; debian_mirror {ending}"], REPOSITORY).strip()
        if not url:
            raise RuntimeError(f"this machine's apt has no source for bookworm{ending}")
        locations.append(f"location /{key}/ {{ proxy_pass {url.rstrip('/')}/; }}")
    once = """proxy_cache all; proxy_cache_valid 200 404 1d; proxy_cache_lock on; proxy_ssl_server_name on;
        proxy_http_version 1.1; proxy_ignore_headers Cache-Control Expires Set-Cookie Vary;"""
    http = "access_log off; proxy_cache_path cache keys_zone=all:20m inactive=1d;"
    return rig.nginx("origin", http, once + " ".join(locations), port=low_port())


def start_door(rig: Rig, origin: Server, image: str, versions: dict[str, str]) -> Server:
    settings = f'proxy.listen = "127.0.0.1:{free_port()}"\n'
    for key, (_, suites) in ARCHIVES.items():
        settings += f"""[upstream.apt.{key}]
            url = "{origin.url}/{key}/"
            aliases = ["{HOST}/{key}"]
            suites = {suites}
            keyrings = ["{KEYRING}"]
        """
    rules = "".join(f'{name} = "=={version}"\n' for name, version in versions.items())
    project = rig.project("door-crowd", f'scripts = "allow"\npython = "3.11"\n[pypi]\n{rules}', settings)
    run([DOOR, "allow", *(f"apt:{name}" for name in DEBS), f"--base={image}"], project)
    return rig.serve(project)


def start_apt_cacher(rig: Rig, origin: Server) -> Server:
    port, folder = low_port(), rig.folder / "apt-cacher-ng"
    settings = {"CacheDir": folder / "cache", "LogDir": folder, "SocketPath": folder / "socket", "Proxy": origin.url}
    settings |= {"BindAddress": "127.0.0.1", "Port": str(port), "ForeGround": "1"}
    (folder / "cache").mkdir(parents=True)
    catalogue.write(folder / "acng.conf", "".join(f"{key}: {value}\n" for key, value in settings.items()))
    return rig.start(folder.name, port, ["apt-cacher-ng", "-c", folder])


def low_port() -> int:
    """apt-cacher-ng 3.7 cannot listen above 32767, where the kernel's free ports are."""
    for port in range(20_000, 32_768):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port below 32768 is free")
