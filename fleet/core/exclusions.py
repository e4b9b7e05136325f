"""Puts into words why work does not fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleet.core.nodes.fitting import Shortage
from fleet.core.nodes.groups import NodeGroups
from fleet.core.steps import Steps
from orbit_api.model.hints import Need
from orbit_api.model.reasons import Reason
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import AffinityTerm, Objection, Operator, Toleration
from orbit_api.rules.fit import comparisons
from orbit_api.rules.resources import PODS, Resources
from orbit_api.rules.room_arrays import Mask

_ANY_TAINT = (Toleration(operator=Operator.EXISTS),)


class Exclusion(NamedTuple):
    """Why a Constellation was passed over. Among exclusions with one reason, the least `distance` came closest."""

    code: Reason
    reason: str
    detail: str = ""
    distance: float = 0.0
    omitted_label: str = ""
    would_fit_otherwise: bool = False


OTHER_LABELS = Exclusion(Reason.SELECTOR, "its labels do not match the selector")


class Passed(NamedTuple):
    """`times` Constellations were passed over for one reason, and the Constellation `name` came closest."""

    why: Exclusion
    name: str
    times: int = 1


def short_of(name: str, needed: int, has: int, where: str = "on one node") -> Exclusion:
    needs, free = Resources.describe(name, needed), Resources.describe(name, has)
    detail = f"needs {name} {needs}, with {free} free {where}"
    return Exclusion(Reason.NO_ROOM, f"short of {name}", detail, (needed - has) / needed)


def exclusion_for(shortage: Shortage, parts: Sequence[Need]) -> Steps[Exclusion]:
    """Explains a shortage. An omitted label, taint or spread rule is blamed only if every part would otherwise fit."""
    exclusion, groups = _of_one_part(shortage), shortage.groups
    for part in parts if exclusion.would_fit_otherwise and not shortage.is_beside_others else ():
        if part is not shortage.part and (room := groups.room_for(part, part.replicas)) < part.replicas:
            other = _of_one_part(Shortage(groups, part, room))
            if not other.would_fit_otherwise:
                return other
        yield
    return exclusion


def _of_one_part(shortage: Shortage) -> Exclusion:
    groups, part, room, is_beside_others = shortage
    besides = ", beside the other Modules" * is_beside_others
    if untold := groups.layout.kinds.untold_labels(part):
        if _fits(groups, part := without_labels(part, untold)):
            reason = f"cannot tell: the node label {untold[0]} is not in the summary"
            return Exclusion(Reason.OMITTED_LABEL, reason, omitted_label=untold[0], would_fit_otherwise=True)
        room = groups.room_for(part, part.replicas)
    count = f"room for {room} of {part.replicas} replicas{besides}"
    tolerant, allowed = replace(part, tolerations=_ANY_TAINT), groups.allowed(part)
    if (tainted := groups.allowed(tolerant) & ~allowed).any() and _fits(groups, tolerant):
        nodes = tainted & groups.rooms.fits(groups.demand_of(part))
        taint = groups.layout.kinds.barring_taint(part, groups.kinds.item(nodes.argmax()))
        reason = "only tainted nodes" + " have room" * bool(allowed.any())
        return Exclusion(Reason.NO_MATCHING_NODE, reason, f"needs to tolerate {taint}", would_fit_otherwise=True)
    if part.spread and _fits(groups, replace(part, spread=())):
        keys = ", ".join(dict.fromkeys(each.key for each in part.spread if each.required))
        return Exclusion(
            Reason.SPREAD,
            f"too little room to spread over {keys}",
            count,
            1 - room / part.replicas,
            would_fit_otherwise=True,
        )
    if room:
        return Exclusion(Reason.NO_ROOM, "room for too few replicas", count, 1 - room / part.replicas)
    has_slots = groups.rooms.free_of(PODS) > 0
    too_few = Exclusion(Reason.NO_ROOM, "room for too few replicas", count, 1.0)
    for nodes in (allowed & has_slots, tainted & has_slots):
        if nodes.any():
            return _nearest(groups, part, nodes, besides) or too_few
    if (allowed | tainted).any() or not has_slots.any():
        return Exclusion(Reason.NO_ROOM, "no room: no schedulable node has a free slot for pods")
    is_selected = groups.allowed(replace(tolerant, gpu_models=())).any()
    return Exclusion(Reason.NO_MATCHING_NODE, f"only nodes {Objection.GPU_MODEL if is_selected else Objection.LABELS}")


def without_labels(part: Need, keys: list[str]) -> Need:
    """Removes the part's constraints on these labels, as if every node met them."""
    terms = [
        AffinityTerm(tuple(each for each in term.requirements if each.key not in keys))
        for term in part.node_affinity
        if term.requirements
    ]
    return replace(
        part,
        node_selector=Labels({key: value for key, value in part.node_selector.items() if key not in keys}),
        node_affinity=() if AffinityTerm() in terms else tuple(terms) or part.node_affinity,
        spread=tuple(each for each in part.spread if each.key not in keys),
    )


def _fits(groups: NodeGroups, part: Need) -> bool:
    return groups.room_for(part, part.replicas) == part.replicas


def _nearest(groups: NodeGroups, part: Need, nodes: Mask, besides: str) -> Exclusion | None:
    """Names the worst shortage of the group that comes closest to fitting. None if a group has room for a replica."""
    compared = sorted(comparisons(groups.rooms, groups.demand_of(part)), key=lambda row: row[0], reverse=True)
    gaps = np.array([1 - has[nodes] / needed for _, needed, has in compared])
    group = gaps.max(axis=0).argmin()
    name, needed, has = compared[gaps[:, group].argmax()]
    where = "in total" if groups.layout.by_totals else "on one node"
    return short_of(name, needed, free, where + besides) if (free := has[nodes].item(group)) < needed else None
