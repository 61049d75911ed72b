"""Reads and edits a suite's allowlists, and keeps their comments."""

import codecs
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit

from .. import files
from ..errors import DoorError

Rules = dict[tuple[str, str], Any]
"""By table and name."""


class Allowlist:
    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.path, self.lock = folder / f"{name}.toml", folder / f"{name}.lock"

    def text(self) -> str:
        """In the encodings that the door reads."""
        stored = self.path.read_bytes() if self.path.exists() else b""
        return stored.decode("utf-16" if stored[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")

    def values(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text())
        except ValueError as error:
            raise DoorError(f"cannot read {self.path}: {error}. Mend it") from None

    def rules(self) -> Rules:
        values = self.values()
        tables = {table: rules for table, rules in values.items() if isinstance(rules, dict)}
        tables["files"] = {url.partition("#")[0]: url for url in values.get("files", [])}
        return {(table, name): rule for table, rules in tables.items() for name, rule in rules.items()}

    def start(self, comment: str) -> bool:
        """Whether it is new."""
        if is_new := not self.path.exists():
            files.replace(self.path, f"# {comment}\n")
        return is_new

    def add_to(self, key: str, entries: Iterable[str]) -> bool:
        """For `extends` and the like. Says whether any was new."""
        known = self.values().get(key, [])
        if new := [entry for entry in dict.fromkeys(entries) if entry not in known]:
            document = tomlkit.parse(self.text())
            document.setdefault(key, tomlkit.array().multiline(key == "files")).extend(new)
            self._write(document.as_string())
        return bool(new)

    def add(self, rules: Rules) -> None:
        self.add_to("files", [rule for (table, _), rule in rules.items() if table == "files"])
        document = tomlkit.parse(self.text())
        for (table, name), rule in rules.items():
            if table != "files":
                document.setdefault(table, tomlkit.table())[name] = _inline(rule)
        self._write(document.as_string())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self.lock.unlink(missing_ok=True)

    def _write(self, text: str) -> None:
        """With the line endings that it had."""
        files.replace(self.path, text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in self.text() else text)


def package(table: str, name: str) -> str:
    """As commands take it."""
    return f"{'file' if table == 'files' else table}:{name}"


def _inline(rule: Any) -> Any:
    if isinstance(rule, dict):
        table = tomlkit.inline_table()
        table.update(rule)
        return table
    if isinstance(rule, list):
        array = tomlkit.array()
        array.extend(map(_inline, rule))
        return array
    return rule
