"""Ports and node addresses, all on the loopback interface of the lab's own network."""

import itertools
import socket

from lab.confine import only_loopback
from lab.programs import run

# Below the kernel's ephemeral range, so that nothing takes a stopped server's port.
_ports = itertools.cycle(range(20000, 30000))
_hosts = itertools.cycle(range(1, 255))


def require_isolation() -> None:
    if not only_loopback():
        raise RuntimeError("the lab only runs in a network of its own: start it with tests/run")


def free_port() -> int:
    while True:
        port = next(_ports)
        with socket.socket() as probe:
            try:
                probe.bind(("0.0.0.0", port))
            except OSError:
                continue
        return port


def node_address(ipv6: bool = False) -> str:
    """A new local address from the documentation ranges: a node's may not be 127.x or ::1."""
    require_isolation()
    address = f"2001:db8::{next(_hosts)}" if ipv6 else f"192.0.2.{next(_hosts)}"
    run("ip", "address", "replace", address, "dev", "lo", *(["nodad"] if ipv6 else []))
    return address
