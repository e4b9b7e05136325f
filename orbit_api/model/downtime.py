"""A planned time in which some nodes, or all, run nothing."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from orbit_api.model.node import Node
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_name, check_range, check_text
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import AffinityTerm, Constraints


@dataclass(frozen=True, kw_only=True)
class Downtime:
    """Applies to the nodes that `node_selector` and `node_affinity` select. A Downtime is deleted when it ends."""

    name: str
    start: datetime
    duration_s: float
    node_selector: Labels = Labels()
    node_affinity: tuple[AffinityTerm, ...] = ()
    reason: str = ""

    def __post_init__(self) -> None:
        _ = self.nodes  # Building the constraints validates them.
        check_name(self.name, "name")
        check_text(self.reason, "reason")
        check_range(self.duration_s, 0.001, limits.DURATION_S, "duration_s")
        check_range(self.start.year, 1900, 9000, "start")
        if self.start.tzinfo is None:
            raise InvalidInput("needs a time zone, as in 2026-01-31T09:00:00+01:00", "start")

    @cached_property
    def nodes(self) -> Constraints:
        return Constraints(node_selector=self.node_selector, node_affinity=self.node_affinity)

    @cached_property
    def start_s(self) -> float:
        return self.start.timestamp()

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    def covers(self, node: Node) -> bool:
        return self.nodes.selects(node.all_labels)

    def is_met_by(self, start_s: float, span_s: float) -> bool:
        """Whether work that starts at `start_s` and runs for `span_s` would overlap this Downtime."""
        return start_s < self.end_s and (start_s + span_s > self.start_s or start_s >= self.start_s)
