"""Harbor's `--env necessary_door.harbor:DoorEnvironment`."""

from .environment import DoorEnvironment

__all__ = ["DoorEnvironment"]
