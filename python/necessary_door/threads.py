"""Blocking work, from a harness's event loop.

Each call has a thread of its own, so that no number of builds can keep a cleaning up from starting.
"""

from collections.abc import Callable
from typing import TypeVar

import anyio
import anyio.to_thread

T = TypeVar("T")


async def until_cancelled(work: Callable[[], T]) -> T:
    """After a cancellation the work goes on, until the caller closes its scope."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


async def to_its_end(work: Callable[[], object]) -> None:
    with anyio.CancelScope(shield=True):
        await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
