"""Container images made of this machine's own files, and this machine's Docker engine to run them."""

import contextlib
import re
import shutil
import tarfile
import uuid

from support import DOOR, REPOSITORY, eventually, run

ROOT_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
CONFINEMENT = {"no-new-privileges", "no-capabilities", "resource-limits", "landlock", "seccomp"}


def unique(name):
    return f"door-test-{name}-{uuid.uuid4().hex[:8]}"


@contextlib.contextmanager
def image_of(folder, *programs, libraries_of=()):
    """An image with a shell, these programs, and the libraries that they load."""
    programs = {name: shutil.which(name) for name in ("sh", *programs)}
    loaded = "".join(run("ldd", path, code=None).stdout for path in [*programs.values(), *libraries_of])
    files = {f"bin/{name}": path for name, path in programs.items()}
    files |= {path[1:]: path for path in [*re.findall(r"(/\S+) \(0x", loaded), ROOT_CERTIFICATES]}
    tag = unique("base")
    with tarfile.open(folder / tag, "w", dereference=True) as archive:
        for name, path in files.items():
            archive.add(path, name)
    run("docker", "import", folder / tag, tag)
    (folder / tag).unlink()
    try:
        yield tag
    finally:
        run("docker", "rmi", "--force", tag)


@contextlib.contextmanager
def image_of_the_door(folder):
    """What the Dockerfile makes of the binary under test."""
    context, tag = folder / "context", unique("door")
    shutil.copytree(REPOSITORY / "deploy", context / "deploy")
    for name in ("Dockerfile", ".dockerignore"):
        shutil.copy(REPOSITORY / name, context)
    (context / "dist").mkdir()
    run("strip", "-o", context / "dist/door", DOOR)
    with image_of(folder, "install", libraries_of=[DOOR]) as base:
        arguments = {"BUILD_IMAGE": base, "RUNTIME_IMAGE": base, "BINARY": "dist/door"}
        flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        build = ["docker", "build", "--network=none", "--force-rm", *flags]
        # Named, the first stage can be removed afterwards.
        run(*build, "--target=build", f"--tag={tag}:build", context)
        try:
            run(*build, f"--tag={tag}", context)
            yield tag
        finally:
            run("docker", "rmi", "--force", tag, f"{tag}:build", code=None)


class Container:
    """A door in a container, once it is open. `with` removes it, and its volumes."""

    def __init__(self, image, *flags, arguments=()):
        self.name = unique("container")
        run("docker", "create", f"--name={self.name}", *flags, image, *arguments)

    def __enter__(self):
        try:
            run("docker", "start", self.name)
            eventually("the door in the container opens", self._is_open)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        run("docker", "rm", "--force", "--volumes", self.name)

    def _is_open(self):
        assert self.inspect()["State"]["Running"], self.output()
        return "door is open" in self.output()

    def output(self):
        return run("docker", "logs", self.name).text

    def inspect(self):
        return run("docker", "inspect", self.name).json()[0]

    def exec(self, *command, **options):
        return run("docker", "exec", self.name, *command, **options)
