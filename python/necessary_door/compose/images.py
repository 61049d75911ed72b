"""Builds and pulls a plan's images through the door."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import docker
from ..door import Door
from ..errors import DoorError
from ..grants import Grant, Pass, Use
from ..program import WORK_WAIT
from .plan import Build, Plan, Pull


@dataclass(frozen=True)
class Image:
    id: str
    working_dir: str
    ports: tuple[str, ...]


class Images:
    """Each is made once, for any number of threads. Those that are built are removed when the door is closed."""

    def __init__(self, door: Door, grant: Callable[[Build | Pull], Grant], local_images: Sequence[str]) -> None:
        """`local_images` are those of the engine's that a Dockerfile may start from."""
        self._program, self._scope, self._job = door.program, door.scope, door.job
        self._grant, self._local_images = grant, local_images
        self._locks: dict[Build | Pull, threading.Lock] = {}
        self._made: dict[Build | Pull, Image | DoorError] = {}

    def of(self, plan: Plan) -> dict[str, Image]:
        return {name: self._once(service.origin) for name, service in plan.services.items()}

    def _once(self, origin: Build | Pull) -> Image:
        with self._locks.setdefault(origin, threading.Lock()):
            if origin not in self._made:
                try:
                    self._made[origin] = self._build(origin) if isinstance(origin, Build) else self._pull(origin)
                except DoorError as error:
                    self._made[origin] = error
        if isinstance(made := self._made[origin], DoorError):
            raise DoorError(str(made))
        return made

    def _build(self, build: Build) -> Image:
        with tempfile.TemporaryDirectory(dir=self._job.folder) as folder:
            dockerfile = build.dockerfile
            if isinstance(dockerfile, str):
                (dockerfile := Path(folder, "Dockerfile")).write_text(str(build.dockerfile), encoding="utf-8")
            local = [f"--local-image={image}" for image in self._local_images if _mentions(dockerfile, build, image)]
            flags = [*build.flags, f"--file={dockerfile}", f"--label={self._job.label}"]
            report = self._run(self._grant(build), "build", *local, "--", *flags, str(build.context))
        return self._describe(report["image"])

    def _pull(self, pull: Pull) -> Image:
        grant = self._grant(pull)
        # A rehearsal also learns the package sources of an image that is here.
        if isinstance(grant, Pass) and (image := self._look_up(pull.image)):
            return image
        platform = [f"--platform={pull.platform}"] if pull.platform and isinstance(grant, Pass) else []
        return self._describe(self._run(grant, "pull", *platform, "--", pull.image)["images"][pull.image])

    def _run(self, grant: Grant, use: Use, *arguments: str) -> Any:
        words = [*grant.arguments(use), "--engine=docker", *arguments]
        result = self._program.start(self._scope, *words, follows_input=True).wait(WORK_WAIT)
        grant.settle(result)
        return result.documents()[0]

    def _describe(self, image: str) -> Image:
        if not (found := self._look_up(image)):
            raise DoorError(f"the image {image} has gone from the engine. Is something pruning it?")
        return found

    def _look_up(self, image: str) -> Image | None:
        result = docker.run(self._scope, "image", "inspect", "--", image)
        if result.status:
            return None
        ((found,),) = result.documents()
        config = found.get("Config") or {}
        return Image(found["Id"], config.get("WorkingDir") or "/", tuple(config.get("ExposedPorts") or ()))


def _mentions(dockerfile: Path, build: Build, image: str) -> bool:
    """Copying an image in takes long, so one that a build cannot be naming is left out."""
    try:
        text = dockerfile.read_text(errors="replace") + " ".join(build.flags)
    except OSError as error:
        raise DoorError(f"cannot read {dockerfile}: {error.strerror}") from None
    return image.rpartition("/")[2].partition(":")[0] in text
