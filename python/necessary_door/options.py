"""An operator's settings, which a command line gives as text and a job's file as lists."""

import re
import shlex
from collections.abc import Sequence

from .errors import DoorError

Many = str | Sequence[str] | None


def names(given: Many) -> tuple[str, ...]:
    """Text is split at commas and spaces."""
    return tuple(re.findall(r"[^,\s]+", given) if isinstance(given, str) else map(str, given or ()))


def flags(given: Many) -> tuple[str, ...]:
    """Text is split as a shell would."""
    try:
        return tuple(shlex.split(given) if isinstance(given, str) else map(str, given or ()))
    except ValueError as error:
        raise DoorError(f"cannot read the terms {given!r}: {error}. Write them as for `door sandbox create`") from None


def name_part(text: object, limit: int) -> str:
    """As much of `text` as may stand in a sandbox's name."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", str(text)).lstrip("_.-")[:limit] or "unnamed"
