"""Sandboxes whose only route is the door. Each call runs the `door` command, which makes every decision."""

from .account import Account, Download, Refusal
from .door import Door
from .errors import DoorError
from .sandbox import Sandbox

__all__ = ["Account", "Door", "DoorError", "Download", "Refusal", "Sandbox"]
