"""Gives capsules their ports as they are placed."""

import itertools
import zlib
from collections.abc import Collection, Iterable

from constellation.core.ledger.state import State
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, refused

_CHOSEN = range(20000, 30000)  # Below the ephemeral ports that Linux gives to connections.


class PortAllocator:
    """Allocates ports for one commit. `fixed` are the ports that its capsules ask for, which `choose` never picks."""

    def __init__(self, state: State, seed: str, fixed: Iterable[int]) -> None:
        self._state = state
        self._fixed = set(fixed)
        self._given: dict[int, set[str]] = {}
        self._next = zlib.crc32(seed.encode())  # An arbitrary start, as another Constellation may share the machine.

    def allocate(self, module: Module, node: Node) -> tuple[int, ...]:
        """Returns the ports for one capsule on the node. Raises Refused if a port is not available."""
        ports = module.ports_taken(with_agent=bool(node.agent))
        return tuple(self._take(each.number or self.choose([node.name]), node.name) for each in ports)

    def choose(self, nodes: Collection[str]) -> int:
        """Picks a port that is free on these nodes, and on all nodes if possible, as nodes may share a machine."""
        is_crowded = len(self._state.ports) + len(self._given) > len(_CHOSEN) // 2
        taken = self._fixed | {each.port for node in nodes for each in self._state.capsules_on(node).values()}
        first = self._next % len(_CHOSEN)
        for port in itertools.chain(_CHOSEN[first:], _CHOSEN[:first]):
            is_used = port in self._state.ports or port in self._given
            if port not in taken and not (is_used and (not is_crowded or any(self._is_taken(port, n) for n in nodes))):
                self._next = port - _CHOSEN.start + 1
                return port
        raise refused(Cause.NO_ROOM, f"node {min(nodes)} has no port left")

    def _is_taken(self, port: int, node: str) -> bool:
        return node in self._state.ports.get(port, ()) or node in self._given.get(port, ())

    def _take(self, port: int, node: str) -> int:
        if self._is_taken(port, node):
            raise refused(Cause.NO_ROOM, f"port {port} is taken on node {node}")
        self._given.setdefault(port, set()).add(node)
        return port
