"""What a modest, steady load costs. A server that spins while it waits shows here, and not at its highest rate."""

import http.client
import time
from contextlib import ExitStack, closing

from load import heading, row
from rig import PATIENCE, Rig, Server
from throughput import PAGE, RULE

RATE = 200
# As an installer asks for several pages at once.
BURST = 20


def pace(server: Server, rate: int, burst: int, seconds: int) -> tuple[float, float]:
    """Sends `burst` requests at once, each on its own connection. Gives the rate reached, and the share of a core."""
    with ExitStack() as stack:
        clients = [
            stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)))
            for _ in range(burst)
        ]
        turns, cpu, start = max(rate * seconds // burst, 1), server.cpu_seconds(), time.monotonic()
        for turn in range(1, turns + 1):
            for client in clients:
                client.request("GET", PAGE)
            for client in clients:
                response = client.getresponse()
                if response.status != 200 or not response.read():
                    raise RuntimeError(f"{server.url}{PAGE} gave {response.status}")
            time.sleep(max(start + turn * burst / rate - time.monotonic(), 0))
        cpu, elapsed = server.cpu_seconds() - cpu, time.monotonic() - start
    server.answered += turns * burst
    return turns * burst / elapsed, cpu / elapsed


def at_a_steady_rate(rig: Rig) -> None:
    door, nginx = rig.serve(rig.project("door-steady", RULE)), rig.cache("nginx-steady")
    for warming in (door, nginx):
        pace(warming, rate=1, burst=1, seconds=1)
    heading("Requests a second", "At once", "Reached: door, nginx", "% of a core: door, nginx", "The door's peak MiB")
    for rate in rig.sizes(RATE):
        for burst in (1, BURST):
            sides = [pace(server, rate, burst, rig.pairs * rig.seconds) for server in (door, nginx)]
            reached = ", ".join(f"{reached:.0f}" for reached, _ in sides)
            shares = ", ".join(f"{share * 100:.1f}" for _, share in sides)
            row(rate, burst, reached, shares, f"{door.mebibytes('VmHWM'):.0f}")
    door.stop_and_audit()
