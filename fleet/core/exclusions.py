"""Puts into words why work does not fit."""

from collections.abc import Sequence
from typing import NamedTuple

from fleet.core.node_groups import Pool
from orbit_api.model.hints import Need
from orbit_api.rules.constraints import Objection
from orbit_api.rules.resources import Resources


class Miss(NamedTuple):
    """Why a Constellation was passed over. Among misses for one reason, the least `distance` came closest."""

    reason: str
    detail: str = ""
    distance: float = 0.0


def room_miss(whole: Pool, parts: Sequence[Need]) -> Miss:
    """For parts that the pool does not hold. It is slower than finding that out."""
    if not (shortage := whole.shortage(parts)):
        raise ValueError("the parts fit")
    pool, part, room = shortage
    besides = "" if pool is whole else ", beside the other Modules"
    if room:
        detail = f"room for {room} of {part.replicas} replicas{besides}"
        return Miss("room for too few replicas", detail, 1 - room / part.replicas)
    if nearest := pool.nearest(part):
        distance, name, needed, has = nearest
        needs, free = Resources.describe(name, needed), Resources.describe(name, has)
        where = "in total" if pool.by_totals else "on one node"
        return Miss(f"short of {name}", f"needs {name} {needs}, with {free} free {where}{besides}", distance)
    if untold := pool.untold_labels(part):
        return Miss(f"the node label {untold[0]} is not in the summary")
    if not (objections := pool.objections(part.demand.constraints)):
        return Miss("no room: no schedulable node has a free slot for pods")
    objection = max(objections)
    return Miss("only tainted nodes" if objection == Objection.TAINTED else f"only nodes {objection}")
