"""Puts into words why work does not fit."""

from collections.abc import Sequence
from typing import NamedTuple

from fleet.core.node_groups import NodeGroups
from orbit_api.model.hints import Need
from orbit_api.rules.constraints import Objection
from orbit_api.rules.resources import Resources


class Exclusion(NamedTuple):
    """Why a Constellation was passed over. Of those with one reason, the least `distance` came closest."""

    reason: str
    detail: str = ""
    distance: float = 0.0


def exclusion_for_room(whole: NodeGroups, parts: Sequence[Need]) -> Exclusion:
    """Why the nodes do not hold the parts. Call it only once they are known not to, because it is slower."""
    if not (shortage := whole.shortage(parts)):
        raise ValueError("the parts fit")
    groups, part, room = shortage
    besides = "" if groups is whole else ", beside the other Modules"
    if room:
        detail = f"room for {room} of {part.replicas} replicas{besides}"
        return Exclusion("room for too few replicas", detail, 1 - room / part.replicas)
    if nearest := groups.nearest(part):
        distance, name, needed, has = nearest
        needs, free = Resources.describe(name, needed), Resources.describe(name, has)
        where = "in total" if groups.by_totals else "on one node"
        return Exclusion(f"short of {name}", f"needs {name} {needs}, with {free} free {where}{besides}", distance)
    if untold := groups.untold_labels(part):
        return Exclusion(f"the node label {untold[0]} is not in the summary")
    if not (objections := groups.objections(part.demand.constraints)):
        return Exclusion("no room: no schedulable node has a free slot for pods")
    objection = max(objections)
    return Exclusion("only tainted nodes" if objection == Objection.TAINTED else f"only nodes {objection}")
