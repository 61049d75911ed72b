"""Has Compose resolve a task's files, once it is sure that this reads nothing of the host's."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from .. import docker
from ..errors import DoorError
from ..process import Scope
from . import keys
from .bounds import Bounds

FILE_LIMIT = 1 << 20
PROJECT = "task"
"""The project's name while it is resolved."""


@dataclass(frozen=True)
class Source:
    files: Sequence[Path]
    folder: Path
    """Relative paths start here."""
    variables: Mapping[str, str]
    """For `${NAME}`, beside those of the folder's `.env`."""
    bounds: Bounds
    reads_dotenv: bool = True

    def resolve(self, scope: Scope, scratch: Path) -> dict[str, Any]:
        """The files as one, in Compose's long forms. A `$` in it stands for itself."""
        defaults = [name for file in self.files for name in self.check(file)]
        dotenv = self.folder / ".env"
        own = [self.bounds.inside(dotenv, "the file .env")] if self.reads_dotenv and dotenv.is_file() else []
        # As variables of the process, a task's LD_PRELOAD or DOCKER_HOST would act on this machine.
        with tempfile.NamedTemporaryFile("w", dir=scratch, encoding="utf-8", errors="surrogateescape") as given:
            given.writelines(_assignment(name, value) for name, value in self.variables.items())
            given.flush()
            flags = [
                *(f"--project-name={PROJECT}", f"--project-directory={self.folder}"),
                *(f"--env-file={file}" for file in [*own, given.name]),
                *(f"--file={file}" for file in self.files),
            ]
            (resolved,) = docker.run(scope, "compose", *flags, "config", "--format=json").checked().documents()
        project: dict[str, Any] = replaced(resolved, "$$", "$")
        # Its JSON has none of a service's extensions.
        for name in project.get("services", {}).keys() & defaults:
            project["services"][name]["x-default"] = True
        return project

    def check(self, file: Path) -> list[str]:
        """Refuses what would have Compose read other files. Gives the services that are marked `x-default`."""
        defaults = []
        for document in _documents(file):
            keys.require_known(_keys(document), keys.TOP | keys.HARMLESS_TO_RESOLVE, str(file))
            for name, service in (each for part in _values(document, "services") for each in _entries(part)):
                where = f"the service {name}"
                keys.require_known(_keys(service), keys.SERVICE | keys.HARMLESS_TO_RESOLVE, where)
                for extends in _values(service, "extends"):
                    keys.require_known(_keys(extends), {"service"}, f"`extends` of {where}")
                for files in _values(service, "env_file"):
                    for entry in files.value if isinstance(files, yaml.SequenceNode) else [files]:
                        self._check_env_file(entry, f"an `env_file` of {where}")
                if any(str(marked.value).lower() == "true" for marked in _values(service, "x-default")):
                    defaults.append(name)
        return defaults

    def _check_env_file(self, entry: yaml.Node, what: str) -> None:
        keys.require_known(_keys(entry), {"path", "required", "format"}, what)
        for path in _values(entry, "path") if isinstance(entry, yaml.MappingNode) else [entry]:
            text = path.value
            if path.tag != "tag:yaml.org,2002:str" or not isinstance(text, str) or "$" in text or text[:1] == "~":
                raise DoorError(f"{what} is no plain path, and so cannot be checked. Write it out")
            # Compose folds `..` before it follows a link, unless the path is absolute.
            for reading in (self.folder / text, os.path.normpath(self.folder / text)):
                self.bounds.inside(reading, what)


def replaced(value: Any, old: str, new: str) -> Any:
    """`value`, with `old` replaced in all its texts but the keys."""
    if isinstance(value, dict):
        return {key: replaced(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [replaced(each, old, new) for each in value]
    return value.replace(old, new) if isinstance(value, str) else value


def _documents(file: Path) -> list[yaml.Node]:
    """Nodes keep every key that is repeated, and every tag that is Compose's own."""
    try:
        if not file.is_file() or file.stat().st_size > FILE_LIMIT:
            raise DoorError(f"{file} is not a file of at most {FILE_LIMIT >> 20} MiB. Check the task's sandbox")
        return list(yaml.compose_all(file.read_bytes(), yaml.SafeLoader))
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise DoorError(f"cannot read {file}: {error}") from None


def _entries(node: yaml.Node) -> Iterator[tuple[str, yaml.Node]]:
    """Those of a mapping, and of all that it merges."""
    waiting, seen = [node], set()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        waiting += node.value if isinstance(node, yaml.SequenceNode) else []
        for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
            if not isinstance(key, yaml.ScalarNode) or (key.value == "<<") != key.tag.endswith(":merge"):
                raise DoorError(f"the key on line {key.start_mark.line + 1} is no plain name. Rename it")
            if key.value == "<<":
                waiting.append(value)
            else:
                yield key.value, value


def _keys(node: yaml.Node) -> list[str]:
    return [key for key, _ in _entries(node)]


def _values(node: yaml.Node, wanted: str) -> list[yaml.Node]:
    return [value for key, value in _entries(node) if key == wanted]


def _assignment(name: str, value: str) -> str:
    """A line of a `.env` file. A name that no Compose file could use gives none."""
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("$", "$$").replace("\n", "\\n")
    return f'{name}="{quoted}"\n' if name.isascii() and name.isidentifier() else ""
