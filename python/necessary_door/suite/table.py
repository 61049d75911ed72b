"""What `door-suite` ends with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..errors import printable

State = Literal["passes", "waits for approval", "cannot be pinned", "fails"]
REASON_LIMIT = 400
"""Characters of one reason. The trial's logs have all."""
REASONS_SHOWN = 5


@dataclass
class Row:
    task: str
    state: State
    reasons: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """The digests of its files that need an approval."""
    logs: str | None = None


def render(rows: Sequence[Row], approve: str, run: str) -> str:
    """`approve` and `run` are the commands that may come next."""
    width = max(len(printable(name)) for name in ["TASK", *(row.task for row in rows)]) + 2
    lines = ["TASK".ljust(width) + "STATE"]
    for row in rows:
        lines.append(printable(row.task).ljust(width) + row.state)
        more = len(row.reasons) - REASONS_SHOWN
        details = [*map(_clipped, row.reasons[:REASONS_SHOWN]), *([f"and {more} more"] if more > 0 else [])]
        details += [f"logs: {row.logs}"] if row.logs and row.state in ("fails", "cannot be pinned") else []
        lines += [" " * (width + 2) + printable(detail) for detail in details]
    lines += ["", ", ".join(f"{state}: {count}" for state, count in Counter(row.state for row in rows).items())]
    if waiting := {digest for row in rows for digest in row.waiting}:
        lines += [f"Files that wait: {len(waiting)}. Review each once, and then run this again:", f"  {approve}"]
    elif all(row.state == "passes" for row in rows):
        lines += ["To run an agent on them:", f"  {run}"]
    return "\n".join(lines)


def _clipped(reason: str) -> str:
    """An error's start says what failed, and its end why."""
    line, half = " ".join(reason.split()), REASON_LIMIT // 2
    return line if len(line) <= REASON_LIMIT else f"{line[:half]} ... {line[-half:]}"
