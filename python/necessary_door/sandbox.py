"""What `Door.sandbox` gives."""

import csv
import io
import os

from .account import Account
from .errors import DoorError
from .network import Mount, Network


class Sandbox:
    """A pass and its relay. A container that is made with `docker_arguments` has no other route, and ends with them."""

    def __init__(self, name: str, network: Network, relay: str, accounts: list[Account]) -> None:
        self.name = name
        self.relay = relay
        """The name of the relay's container."""
        self._network, self._accounts = network, accounts

    @property
    def docker_arguments(self) -> list[str]:
        """For `docker run` or `docker create`: the network, the clients' settings, and the mounts."""
        network = self._network
        mounts = [*network.mounts, *(mount for checked in network.volumes.values() for mount in checked)]
        return [
            f"--network={network.mode}",
            f"--label={network.label}",
            "--cap-drop=NET_RAW",
            # The engine would pull from the host's network.
            "--pull=never",
            # A bare name unsets a variable only if Docker's client lacks it.
            *(f"--env={name}=" if name in os.environ else f"--env={name}" for name in network.unset),
            *(f"--env={name}={value}" for name, value in network.variables.items()),
            *map(_mount_flag, mounts),
        ]

    @property
    def account(self) -> Account:
        """What it fetched and was refused, once its `with` has ended in any way."""
        if not self._accounts:
            raise DoorError(f"{self.name} has no account until its `with` block has ended")
        return self._accounts[0]


def _mount_flag(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount['source']}", f"target={mount['target']}"]
    text = io.StringIO()
    csv.writer(text).writerow(fields if mount["writable"] else [*fields, "readonly"])
    return "--mount=" + text.getvalue().removesuffix("\r\n")
