"""What a pass fetched and was refused, as the door's log has it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeVar

T = TypeVar("T", "Download", "Refusal")


@dataclass(frozen=True)
class Download:
    seq: int
    """Its record's place in the log, for `door audit prove`."""
    package: str | None
    sha256: str | None
    size: int | None


@dataclass(frozen=True)
class Refusal:
    """The sandbox chose `package`, `method` and `path`."""

    seq: int
    package: str | None
    reason: str
    method: str
    path: str


@dataclass(frozen=True)
class Account:
    sandbox: str
    """Its name in the log."""
    list: str
    fetched: tuple[Download, ...]
    """The first 10,000."""
    refused: tuple[Refusal, ...]
    """The first 1,000."""
    left_out: int
    """How many of both are only in the log."""
    tripped: bool
    """Whether it asked for a tripwire."""
    checkpoint: str
    """A signed checkpoint that covers its records, for `door audit verify --since`."""
    text: tuple[str, ...]
    """The lines with which `door run` would end, with the command that allows each refusal."""

    @classmethod
    def read(cls, statement: Mapping[str, Any]) -> "Account":
        return cls(
            sandbox=statement["sandbox"],
            list=statement["list"],
            fetched=tuple(_known(Download, each) for each in statement["downloads"]),
            refused=tuple(_known(Refusal, each) for each in statement["refusals"]),
            left_out=statement["left_out"],
            tripped=statement["tripped"],
            checkpoint=statement["checkpoint"],
            text=tuple(statement["text"]),
        )

    def as_json(self) -> dict[str, Any]:
        return {key: [*value] if isinstance(value, tuple) else value for key, value in asdict(self).items()}


def _known(kind: type[T], values: Mapping[str, Any]) -> T:
    """A later `door` may print more."""
    return kind(**{field.name: values[field.name] for field in fields(kind)})
