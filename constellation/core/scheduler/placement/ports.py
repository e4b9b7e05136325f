"""Where a Module's fixed ports are free."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.state import State
from constellation.core.scheduler.placement.eligibility import Eligibility
from constellation.core.scheduler.placement.node_table import NodeTable
from constellation.core.scheduler.work import ReplicaGroup
from orbit_api.model.node import AGENT_LABEL
from orbit_api.rules.room_arrays import Mask


class FixedPorts(NamedTuple):
    """`needed` maps each port to the nodes where a replica would use it. On `taken` nodes, a port is already in use."""

    needed: Mapping[int, Mask]
    taken: Mask

    @classmethod
    def of(
        cls, replicas: ReplicaGroup, state: State, table: NodeTable, eligibility: Eligibility
    ) -> "FixedPorts | None":
        module = replicas.module
        if not module.ports or not (numbers := module.fixed_ports(with_agent=bool(state.agents))):
            return None
        everywhere, agents = np.ones(table.width, bool), eligibility.domains(AGENT_LABEL) > 0
        needed = dict.fromkeys(numbers, agents) | dict.fromkeys(module.fixed_ports(with_agent=False), everywhere)
        taken = np.zeros(table.width, bool)
        for number, nodes in needed.items():
            users = state.ports.get(number, {}).keys()
            taken |= nodes & table.mask_of(
                [table.columns[n] for n in ({replicas.node} & users if replicas.node else users)]
            )
        return cls(needed, taken)

    @property
    def exclusive(self) -> Mask:
        """The nodes that can hold only one replica."""
        nodes: Mask = np.logical_or.reduce(list(self.needed.values()))
        return nodes

    def numbers_on(self, column: int) -> Iterable[int]:
        return (number for number, nodes in self.needed.items() if nodes[column])

    def barred(self, drafted: Mapping[int, Mask]) -> Mask:
        """Returns the `taken` nodes, plus the nodes where a draft has already assigned one of the ports."""
        clashes = [nodes & drafted[number] for number, nodes in self.needed.items() if number in drafted]
        barred: Mask = np.logical_or.reduce([self.taken, *clashes])
        return barred

    @property
    def reason(self) -> str:
        return f"with port {' or '.join(map(str, list(self.needed)[:3]))}{' or another' * (len(self.needed) > 3)} taken"
